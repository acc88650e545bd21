// The order in which sorting kernels put the elements of a line.
#pragma once

/// Unsigned integers that ascend as the values do. NaN is the largest, and the two zeros are equal.
template <class Integer>
DEVICE Key ascending_key(Integer value) {
  return Key(value) ^ (Integer(-1) < 0 ? Key(1) << (8 * sizeof(Key) - 1) : 0);
}

DEVICE Key ascending_key(float value) {
  const u32 bits = __float_as_uint(value == 0 ? 0.0f : value);
  return value != value ? ~0u : bits >> 31 ? ~bits : bits | 1u << 31;
}

DEVICE Key ascending_key(double value) {
  const u64 bits = __double_as_longlong(value == 0 ? 0.0 : value);
  return value != value ? ~0ull : bits >> 63 ? ~bits : bits | 1ull << 63;
}

/// Equal keys keep their order. So no two entries are equal, and which thread comes first leaves no trace.
struct alignas(2 * sizeof(Key)) Entry {
  Key key;
  u32 position;

  static DEVICE Entry none() { return {Key(~Key(0)), ~0u}; }
  DEVICE bool operator<(const Entry& other) const {
    return key < other.key || (key == other.key && position < other.position);
  }
};

template <class T, class Combine>
DEVICE T across_warp(T value, Combine combine) {
  EAVES_LANES(5) value = combine(value, __shfl_xor_sync(~0u, value, 1 << lane));
  return value;
}
