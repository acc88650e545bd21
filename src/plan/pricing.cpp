#include "plan/pricing.h"

namespace eaves {
namespace {

struct Indifferent final : Pricing {
  bool narrows_to(Multiply /*multiply*/) const override { return true; }
  std::optional<double> gain_us(const Node& /*layer*/, Multiply /*multiply*/,
                                const Bindings& /*sizes*/) const override {
    return 1;
  }
  double conversion_us(int64_t /*elements*/) const override { return 0; }
};

}  // namespace

const Pricing& pricing_of(const Backend& backend) {
  static const Indifferent kIndifferent;
  const auto* own = dynamic_cast<const Pricing*>(&backend);
  return own != nullptr ? *own : kIndifferent;
}

}  // namespace eaves
