#pragma once

#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

namespace eaves::tensorflow {

/// A protobuf message, split into its fields. They refer to its bytes. One that is absent, or of another wire type than
/// is asked for, is empty or 0; of several, the last counts.
class Fields {
 public:
  /// Refuses bytes that are no message.
  explicit Fields(std::string_view bytes);

  bool has(uint32_t number) const;
  std::string_view bytes(uint32_t number) const;
  Fields message(uint32_t number) const { return Fields(bytes(number)); }
  int64_t integer(uint32_t number) const;
  uint32_t fixed32(uint32_t number) const;

  // Repeated fields. Numbers may be packed or not.
  std::vector<std::string_view> all(uint32_t number) const;
  std::vector<int64_t> integers(uint32_t number) const;
  std::vector<double> floats(uint32_t number) const;
  std::vector<double> doubles(uint32_t number) const;
  std::map<std::string_view, std::string_view> map(uint32_t number) const;

 private:
  struct Field {
    uint32_t tag;  ///< The number and the wire type.
    int64_t integer;
    std::string_view bytes;
  };

  template <class Real>
  std::vector<double> reals(uint32_t single, uint32_t packed) const;

  std::vector<Field> fields_;
};

/// Takes a varint from the front of `bytes`.
uint64_t take_varint(std::string_view& bytes);
/// Takes `size` bytes from the front.
std::string_view take(std::string_view& bytes, uint64_t size);

}  // namespace eaves::tensorflow
