#include "plan/account.h"

#include <algorithm>

namespace eaves {

Account Account::from(const Attributes& attributes) {
  Account account{.product_flops = attributes.get<Expr>("product_flops"),
                  .other_flops = attributes.get<Expr>("other_flops"),
                  .product_ratio = attributes.get<double>("product_ratio"),
                  .multiply = static_cast<Multiply>(attributes.get<int64_t>("multiply")),
                  .operands = static_cast<Multiply>(attributes.get<int64_t>("operands")),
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
          {"operands", static_cast<int64_t>(operands)},
          {"weight_bytes", weight_bytes},
          {"activation_bytes", activation_bytes},
          {"tasks", tasks},
          {"roles", role_numbers},
          {"apart", static_cast<int64_t>(apart)}};
}

Precision precision_of(Multiply multiply) {
  switch (multiply) {
    case Multiply::Tf32: return Precision::Tf32;
    case Multiply::Fp16: return Precision::Fp16;
    case Multiply::Bf16: return Precision::Bf16;
    case Multiply::Int8: return Precision::Int8;
    case Multiply::Fp8: return Precision::Fp8;
    case Multiply::Exact: break;
  }
  return Precision::Fp32;
}

Precision precision_of(const Step& step) {
  if (step.kind != Step::Kind::Compute || step.outputs.empty()) return Precision::Fp32;
  if (const Account account = Account::from(step.account); account.product_flops != 0)
    return precision_of(account.operands);
  switch (step.outputs.front().dtype) {
    case DType::Float16: return Precision::Fp16;
    case DType::BFloat16: return Precision::Bf16;
    case DType::Int8:
    case DType::UInt8: return Precision::Int8;
    case DType::Float8E4M3FN: return Precision::Fp8;
    default: return Precision::Fp32;
  }
}

bool has_eight_bit_layers(const Plan& plan) {
  return std::ranges::any_of(plan.steps, [](const Step& step) {
    if (step.kind != Step::Kind::Compute) return std::ranges::any_of(step.regions, has_eight_bit_layers);
    const Multiply multiply = Account::from(step.account).operands;
    return multiply == Multiply::Int8 || multiply == Multiply::Fp8;
  });
}

}  // namespace eaves
