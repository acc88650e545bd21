// How TensorFlow's files refer to tensors, types and attributes.
#pragma once

#include <algorithm>
#include <charconv>

#include "model/model.h"

namespace eaves::tensorflow {

/// One of a node's inputs, taken apart.
struct Reference {
  explicit Reference(std::string_view text) : is_control(text.starts_with('^')) {
    text.remove_prefix(is_control ? 1 : 0);
    const size_t first = text.find(':');
    node = text.substr(0, first);
    if (first == std::string_view::npos) return;
    const size_t last = text.rfind(':');
    if (last != first) result = text.substr(first + 1, last - first - 1);
    const auto parsed = std::from_chars(text.data() + last + 1, text.data() + text.size(), port);
    if (parsed.ec != std::errc() || parsed.ptr != text.data() + text.size()) node = text;
  }

  bool is_control;
  std::string_view node;
  std::string_view result;  ///< In a function: the name of the result, from whose start the port counts.
  size_t port = 0;
};

/// The codes of TensorFlow's DataType.
inline constexpr std::pair<int64_t, DType> kTypeCodes[] = {
    {1, DType::Float32},  {2, DType::Float64}, {3, DType::Int32},   {4, DType::UInt8},     {5, DType::Int16},
    {6, DType::Int8},     {9, DType::Int64},   {10, DType::Bool},   {14, DType::BFloat16}, {17, DType::UInt16},
    {19, DType::Float16}, {22, DType::UInt32}, {23, DType::UInt64},
};
inline constexpr int64_t kStringCode = 7;
inline constexpr int64_t kComplex64Code = 8;

inline std::optional<DType> dtype_of(int64_t code) {
  constexpr int64_t kByReference = 100;
  for (const auto& [known, dtype] : kTypeCodes)
    if (code == known || code == known + kByReference) return dtype;
  return std::nullopt;
}

/// What a type is that dtype_of() does not know, as in "a string tensor".
inline std::string describe_type(int64_t code) {
  if (code == kStringCode) return "string tensor";
  if (code == kComplex64Code || code == 18) return "complex tensor";
  return "tensor of TensorFlow's type " + std::to_string(code);
}

/// Null if the node lacks the attribute, or it is of another kind. Flags and types are integers, shapes are lists of
/// them, functions are their names, and a complex scalar is the list of its two parts.
template <class T>
const T* attribute_of(const model::Node& node, std::string_view name) {
  const auto found = node.attributes.find(name);
  return found != node.attributes.end() ? std::get_if<T>(&found->second) : nullptr;
}

inline bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

}  // namespace eaves::tensorflow
