#pragma once

#include <variant>

#include "ir/shape.h"

namespace eaves {

using Attribute = std::variant<int64_t, double, std::string, Dims, Expr, Shape, Tensor>;

/// Named parameters of a node or a step. Enumerations are stored as their names, and flags as 0 or 1.
class Attributes {
 public:
  using Map = std::map<std::string, Attribute, std::less<>>;

  Attributes() = default;
  Attributes(std::initializer_list<Map::value_type> entries) : entries_(entries) {}

  /// An attribute that is missing or of another type is bad input, since it may come from an engine file.
  template <class T>
  const T& get(std::string_view name) const {
    const T* value = std::get_if<T>(find(name));
    if (value == nullptr) refuse(name);
    return *value;
  }

  const Attribute* find(std::string_view name) const;
  void set(std::string name, Attribute value);

  Map::const_iterator begin() const { return entries_.begin(); }
  Map::const_iterator end() const { return entries_.end(); }

  /// Tensors compare by content.
  bool operator==(const Attributes& other) const;

 private:
  [[noreturn]] static void refuse(std::string_view name);

  Map entries_;
};

Attributes substitute(const Attributes& attributes, const Substitution& symbols);

/// A complete description, fit for a cache key. Tensors appear as their type and hash.
std::string to_string(const Attributes& attributes);

}  // namespace eaves
