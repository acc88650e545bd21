#pragma once

#include <unordered_map>

#include "builder/builder.h"

namespace eaves::builder {

/// Whether a name matches a pattern in which `*` stands for any text and `?` for any character.
bool matches(std::string_view pattern, std::string_view name);

inline bool is_eight_bit(Precision precision) { return precision == Precision::Int8 || precision == Precision::Fp8; }

/// The narrowest precision that the options allow each node. They must outlive it.
class PrecisionRules {
 public:
  explicit PrecisionRules(const PlanOptions& options);

  Precision of(const Node& node) const;
  /// What a layer precision demands of the node, if any does.
  std::optional<Precision> demanded_of(const Node& node) const;
  bool allows_eight_bits() const;

 private:
  const PlanOptions& options_;
  std::unordered_map<std::string_view, Precision> budgeted_;
};

}  // namespace eaves::builder
