// A copy from global to shared memory that is in flight while its block computes. From Ampere on it bypasses the
// registers. On Turing it waits in four of them, so only one group of copies can be in flight.
//
// It is started, committed, and after wait_for_copies() landed. A barrier then shows it to other threads.
#pragma once

/// Of 16 bytes, of which all, Partial or none come from memory. The rest are zeros, but for the byte after an odd
/// number on Turing: only integers come in those, and it meets a weight of 0.
template <int Partial = 0>
struct Copy {
#if __CUDA_ARCH__ >= 800
  /// A predicate, unlike a branch, leaves the compiler free to mix these with the products.
  DEVICE void start(bool wanted, void* to, const void* from, int bytes = 16) {
    asm volatile(
        "{ .reg .pred p; setp.ne.b32 p, %0, 0; @p cp.async.cg.shared.global [%1], [%2], 16, %3; }" ::"r"(int(wanted)),
        "r"(u32(__cvta_generic_to_shared(to))), "l"(from), "r"(bytes)
        : "memory");
  }

  DEVICE void land(bool, void*) const {}
#else
  Vector<u16, 8> held;

  DEVICE void start(bool wanted, void*, const void* from, int bytes = 16) {
    held = load<8>(static_cast<const u16*>(from), wanted && bytes == 16);
    if (Partial > 0 && wanted && bytes == Partial)
      EAVES_LANES(ceil_div(Partial, 2))
        held.words[lane / 2] |= u32(static_cast<const u16*>(from)[lane]) << lane % 2 * 16;
  }

  DEVICE void land(bool wanted, void* to) const {
    if (wanted) *static_cast<Access<16>*>(to) = Access<16>::take(held.words, 0);
  }
#endif
};
