// Hash tables for sweeps over whole graphs. The standard ones allocate each entry by itself, and in a graph too large
// for the cache, finding and freeing those takes longer than the sweep.
#pragma once

#include <bit>
#include <cstdint>
#include <functional>
#include <utility>
#include <variant>
#include <vector>

#include "base/fail.h"

namespace eaves {

/// Nothing can be erased, and an insertion may move all values.
template <class Key, class Mapped>
class FlatMap {
 public:
  FlatMap() : FlatMap(0) {}
  explicit FlatMap(size_t expected) : slots_(std::bit_ceil(expected + expected / 2 + 8)) {}

  /// Keeps a value that is there already. Also tells whether the key is new.
  std::pair<Mapped&, bool> emplace(Key key, Mapped value = {}) {
    if (4 * size_ >= 3 * slots_.size()) grow();
    const uint64_t tag = tag_of(key);
    Slot& slot = slots_[place_of(key, tag)];
    const bool is_new = slot.tag == kVacant;
    if (is_new) {
      slot = {tag, key, std::move(value)};
      ++size_;
    }
    return {slot.value, is_new};
  }

  Mapped& operator[](Key key) { return emplace(key).first; }

  /// Null if the key is absent.
  const Mapped* find(Key key) const {
    const Slot& slot = slots_[place_of(key, tag_of(key))];
    return slot.tag != kVacant ? &slot.value : nullptr;
  }

  const Mapped& at(Key key) const {
    const Mapped* value = find(key);
    ensure(value != nullptr, "a table has the key that is asked for");
    return *value;
  }

  bool contains(Key key) const { return find(key) != nullptr; }

 private:
  static constexpr uint64_t kVacant = 0;

  struct Slot {
    uint64_t tag = kVacant;
    Key key{};
    [[no_unique_address]] Mapped value{};
  };

  /// A hash whose high bits are well mixed.
  static uint64_t tag_of(Key key) { return std::hash<Key>{}(key) * 0x9e3779b97f4a7c15 | 1; }

  /// Of the slot that has the key, or would get it.
  size_t place_of(Key key, uint64_t tag) const {
    const uint64_t last = slots_.size() - 1;
    for (size_t place = tag >> std::countl_zero(last);; place = (place + 1) & last)
      if (const Slot& slot = slots_[place]; slot.tag == kVacant || (slot.tag == tag && slot.key == key)) return place;
  }

  void grow() {
    for (Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size())))
      if (slot.tag != kVacant) slots_[place_of(slot.key, slot.tag)] = std::move(slot);
  }

  std::vector<Slot> slots_;
  size_t size_ = 0;
};

template <class Key>
class FlatSet {
 public:
  FlatSet() = default;
  explicit FlatSet(size_t expected) : members_(expected) {}

  /// Tells whether the member is new.
  bool insert(Key member) { return members_.emplace(member).second; }
  bool contains(Key member) const { return members_.contains(member); }

 private:
  FlatMap<Key, std::monostate> members_;
};

}  // namespace eaves
