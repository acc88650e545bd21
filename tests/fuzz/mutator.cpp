// Mutates a protobuf message field by field. A change of bytes alone seldom gets far: whatever lengthens a number also
// breaks each message around it, so no attribute would ever be huge or negative.
#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <protozero/buffer_string.hpp>
#include <protozero/varint.hpp>
#include <random>
#include <string>
#include <vector>

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

namespace {

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

struct Field {
  uint64_t tag;
  std::string value;  ///< As it is encoded, but without a length.

  uint64_t type() const { return tag & 7; }
};

std::string varint(uint64_t number) {
  std::string bytes;
  protozero::add_varint_to_buffer(&bytes, number);
  return bytes;
}

/// Empty, if the bytes are no message.
std::vector<Field> decode(const std::string& message) try {
  std::vector<Field> fields;
  for (const char *next = message.data(), *end = next + message.size(); next != end;) {
    Field field{.tag = protozero::decode_varint(&next, end)};
    uint64_t size = field.type() == kFixed32 ? 4 : 8;
    if (field.type() == kVarint) {
      const char* after = next;
      protozero::skip_varint(&after, end);
      size = after - next;
    } else if (field.type() == kDelimited) {
      size = protozero::decode_varint(&next, end);
    } else if (field.type() != kFixed32 && field.type() != kFixed64) {
      return {};
    }
    if (field.tag >> 3 == 0 || size > static_cast<uint64_t>(end - next)) return {};
    field.value.assign(next, size);
    next += size;
    fields.push_back(std::move(field));
  }
  return fields;
} catch (const protozero::exception&) {
  return {};
}

std::string encode(const std::vector<Field>& fields) {
  std::string message;
  for (const Field& field : fields)
    message += varint(field.tag) + (field.type() == kDelimited ? varint(field.value.size()) : "") + field.value;
  return message;
}

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  size_t below(size_t count) { return random_() % count; }

  void change(std::string& bytes) {
    std::vector<Field> fields = decode(bytes);
    if (fields.empty()) return change_data(bytes);
    // Going by size gives the deep fields of a large one their share.
    const auto field = below(4) == 0 ? fields.begin() + below(fields.size()) : at_byte(fields, below(bytes.size()));
    const size_t choice = below(32);
    if (choice == 0)
      fields.erase(field);
    else if (choice == 1)
      fields.insert(field, Field(*field));
    else if (choice == 2)
      std::swap(*field, fields[below(fields.size())]);
    else if (field->type() == kVarint)
      field->value = varint(awkward_number());
    else if (field->type() == kDelimited)
      change(field->value);
    else
      overwrite_number(field->value);
    bytes = encode(fields);
  }

 private:
  static std::vector<Field>::iterator at_byte(std::vector<Field>& fields, size_t byte) {
    size_t passed = 0;
    return std::find_if(fields.begin(), fields.end() - 1,
                        [&](const Field& field) { return (passed += field.value.size() + 2) > byte; });
  }

  /// A small number, or one beside a power of two at which some type ends.
  uint64_t awkward_number() {
    constexpr std::array kPowers{8, 16, 24, 30, 31, 32, 62, 63};
    const uint64_t size = below(2) == 0 ? below(12) : (uint64_t{1} << kPowers[below(kPowers.size())]) + below(3) - 1;
    return below(4) == 0 ? -size : size;
  }

  /// The bytes may be a tensor's elements.
  void overwrite_number(std::string& bytes) {
    const size_t width = bytes.size() % 8 == 0 && below(2) == 0 ? 8 : 4;
    uint64_t number = awkward_number();
    if (width == 4 && below(3) == 0) number = below(512) << 23 | below(2) << 22;  // Any power of two, or a NaN.
    std::memcpy(&bytes[below(bytes.size() / width) * width], &number, width);
  }

  void change_data(std::string& bytes) {
    if (!bytes.empty() && bytes.size() % 4 == 0 && below(4) != 0) return overwrite_number(bytes);
    const size_t size = bytes.size();
    bytes.resize(size + 16);
    bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
  }

  std::mt19937_64 random_;
};

}  // namespace

/// What is no message is left to libFuzzer, and so is a message now and then.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  Mutator mutator(seed);
  std::string bytes(data, data + size);
  if (mutator.below(4) == 0 || decode(bytes).empty()) return LLVMFuzzerMutate(data, size, most);
  mutator.change(bytes);
  if (bytes.size() > most) return LLVMFuzzerMutate(data, size, most);
  std::ranges::copy(bytes, data);
  return bytes.size();
}
