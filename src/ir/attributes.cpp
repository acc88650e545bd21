#include "ir/attributes.h"

#include <algorithm>

#include "base/fail.h"
#include "base/hash.h"

namespace eaves {
namespace {

std::span<const std::byte> bytes_of(const Tensor& tensor) { return {tensor.data(), tensor.byte_size()}; }

template <class T>
bool same(const T& a, const T& b) {
  return a == b;
}

bool same(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.shape() == b.shape() && std::ranges::equal(bytes_of(a), bytes_of(b));
}

bool same(const Attribute& a, const Attribute& b) {
  return a.index() == b.index() && std::visit([&]<class T>(const T& value) { return same(value, std::get<T>(b)); }, a);
}

struct Describe {
  std::string operator()(int64_t value) const { return text("{}", value); }
  std::string operator()(double value) const { return text("{:#}", value); }
  std::string operator()(const std::string& value) const { return text("{:?}", value); }
  std::string operator()(const Tensor& tensor) const {
    return text("{}{}#{:016x}", to_string(tensor.dtype()), to_string(tensor.shape()), hash_bytes(bytes_of(tensor)));
  }
  std::string operator()(const auto& value) const { return to_string(value); }
};

}  // namespace

const Attribute* Attributes::find(std::string_view name) const {
  const auto entry = entries_.find(name);
  return entry == entries_.end() ? nullptr : &entry->second;
}

void Attributes::set(std::string name, Attribute value) {
  entries_.insert_or_assign(std::move(name), std::move(value));
}

bool Attributes::operator==(const Attributes& other) const {
  return std::ranges::equal(entries_, other.entries_, [](const auto& a, const auto& b) {
    return a.first == b.first && same(a.second, b.second);
  });
}

void Attributes::refuse(std::string_view name) {
  fail(ErrorKind::BadInput, "the attribute '{}' is missing or of the wrong type", name);
}

Attributes substitute(const Attributes& attributes, const Substitution& symbols) {
  Attributes result = attributes;
  for (const auto& [name, attribute] : attributes) {
    if (const auto* expr = std::get_if<Expr>(&attribute)) result.set(name, substitute(*expr, symbols));
    if (const auto* shape = std::get_if<Shape>(&attribute)) result.set(name, substitute(*shape, symbols));
  }
  return result;
}

std::string to_string(const Attributes& attributes) {
  return text("{{{}}}", join(attributes, ", ", [](const auto& entry) {
                return text("{}={}", entry.first, std::visit(Describe{}, entry.second));
              }));
}

}  // namespace eaves
