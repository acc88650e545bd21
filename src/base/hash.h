#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace eaves {

/// XXH3, which is the same on every machine and in every release.
uint64_t hash_bytes(std::span<const std::byte> bytes);

/// 128 bits of XXH3 as 32 hexadecimal digits: a key that is safe as a file's name.
std::string digest(std::string_view content);

constexpr uint64_t hash_combine(uint64_t seed, uint64_t value) {
  uint64_t mixed = seed * 0x9e3779b97f4a7c15 + value + 1;
  mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
  mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
  return mixed ^ mixed >> 31;
}

}  // namespace eaves
