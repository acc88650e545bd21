#include "plan/account.h"

namespace eaves {

Account Account::from(const Attributes& attributes) {
  Account account{.product_flops = attributes.get<Expr>("product_flops"),
                  .other_flops = attributes.get<Expr>("other_flops"),
                  .product_ratio = attributes.get<double>("product_ratio"),
                  .multiply = static_cast<Multiply>(attributes.get<int64_t>("multiply")),
                  .weight_bytes = attributes.get<Expr>("weight_bytes"),
                  .activation_bytes = attributes.get<Expr>("activation_bytes"),
                  .tasks = attributes.get<Expr>("tasks"),
                  .apart = static_cast<Apart>(attributes.get<int64_t>("apart"))};
  for (const int64_t role : attributes.get<Dims>("roles")) account.roles.push_back(static_cast<Role>(role));
  return account;
}

Attributes Account::to_attributes() const {
  Dims role_numbers;
  for (const Role role : roles) role_numbers.push_back(static_cast<int64_t>(role));
  return {{"product_flops", product_flops},
          {"other_flops", other_flops},
          {"product_ratio", product_ratio},
          {"multiply", static_cast<int64_t>(multiply)},
          {"weight_bytes", weight_bytes},
          {"activation_bytes", activation_bytes},
          {"tasks", tasks},
          {"roles", role_numbers},
          {"apart", static_cast<int64_t>(apart)}};
}

}  // namespace eaves
