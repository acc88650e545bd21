// Hopper's asynchronous instructions: barriers, bulk copies, clusters and the bookkeeping of wgmma.
// Shared memory is named by 32-bit addresses throughout.
#pragma once

struct alignas(64) TensorMap {
  u64 opaque[16];
};

DEVICE u32 shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

/// The same place in another block of the cluster.
DEVICE u32 in_block(u32 address, int rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

DEVICE void synchronize_cluster() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }

/// An mbarrier. A phase ends when all arrivals and all expected bytes are in.
struct Barrier {
  u32 address;

  DEVICE void initialize(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals));
  }
  DEVICE void arrive() const { asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory"); }
  DEVICE void arrive_in_block(int rank) const {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(in_block(address, rank)) : "memory");
  }
  DEVICE void arrive_expecting(u32 bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes) : "memory");
  }
  DEVICE void wait(u32 parity) const {
    asm volatile(
        "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra again; }" ::"r"(
            address),
        "r"(parity)
        : "memory");
  }
};

DEVICE void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster; fence.proxy.async.shared::cta;" ::: "memory");
}

/// A place in a ring of buffers. Each has a barrier that says it is full, and one that says it has been read.
template <int Stages, int StageBytes>
struct Ring {
  static constexpr int kBytes = Stages * StageBytes, kBarriers = 2 * Stages;
  u32 buffers, barriers;
  u32 stage = 0, parity = 0;

  DEVICE u32 buffer() const { return buffers + stage * StageBytes; }
  DEVICE Barrier full() const { return {barriers + 8 * stage}; }
  DEVICE Barrier empty() const { return {barriers + 8 * (Stages + stage)}; }

  DEVICE void wait_until_full() const { full().wait(parity); }
  /// In the first round this asks for the phase before the first, which counts as ended.
  DEVICE void wait_until_empty() const { empty().wait(parity ^ 1); }

  DEVICE void advance() {
    if (++stage == Stages) stage = 0, parity ^= 1;
  }

  /// Called by a whole warp.
  DEVICE void initialize(int readers) const {
    for (int i = threadIdx.x % 32; i < kBarriers; i += 32)
      Barrier{barriers + 8 * i}.initialize(i < Stages ? 1 : readers);
  }
};

DEVICE void prefetch(const TensorMap& map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory"); }

DEVICE void copy_bytes(u32 to, const void* from, u32 bytes, Barrier done) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(to),
               "l"(from), "r"(bytes), "r"(done.address)
               : "memory");
}

/// Copies to the same place, and signals the same barrier, in each block of `mask`.
DEVICE void multicast_bytes(u32 to, const void* from, u32 bytes, Barrier done, u16 mask) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1], %2, [%3], "
      "%4;" ::"r"(to),
      "l"(from), "r"(bytes), "r"(done.address), "h"(mask)
      : "memory");
}

DEVICE void copy_box(u32 to, const TensorMap& map, int column, int row, Barrier done) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4}], [%2];" ::"r"(
          to),
      "l"(&map), "r"(done.address), "r"(column), "r"(row)
      : "memory");
}

DEVICE void copy_box(u32 to, const TensorMap& map, int channel, int x, int y, int image, Barrier done) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4, %5, %6}], "
      "[%2];" ::"r"(to),
      "l"(&map), "r"(done.address), "r"(channel), "r"(x), "r"(y), "r"(image)
      : "memory");
}

/// Gathers one tap, at (dx, dy), of consecutive windows, the first of which starts at (x, y).
DEVICE void copy_im2col(u32 to, const TensorMap& map, int channel, int x, int y, int image, u16 dx, u16 dy,
                        Barrier done) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};" ::"r"(to),
      "l"(&map), "r"(done.address), "r"(channel), "r"(x), "r"(y), "r"(image), "h"(dx), "h"(dy)
      : "memory");
}

/// Writes four words into block `rank`, and counts them on its barrier.
template <class Word>
DEVICE void send_quad(u32 to, int rank, const Word* words, Barrier done) {
  float values[4];
  EAVES_LANES(4) values[lane] = same_bits<float>(words[lane]);
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%2, %3, %4, %5}, [%1];" ::"r"(
                   in_block(to, rank)),
               "r"(in_block(done.address, rank)), "f"(values[0]), "f"(values[1]), "f"(values[2]), "f"(values[3])
               : "memory");
}

DEVICE float4 load_shared_quad(u32 address) {
  float4 quad;
  asm volatile("ld.shared.v4.f32 {%0, %1, %2, %3}, [%4];"
               : "=f"(quad.x), "=f"(quad.y), "=f"(quad.z), "=f"(quad.w)
               : "r"(address)
               : "memory");
  return quad;
}

/// Describes a wgmma operand whose rows hold its depth, swizzled as wide as they are long, in groups of eight that lie
/// `GroupPitch` bytes apart. The swizzle follows the address's own bits, so the operand may start on any row.
template <int RowBytes, int GroupPitch = 8 * RowBytes>
DEVICE u64 describe_operand(u32 address) {
  constexpr u64 kSwizzle = RowBytes == 128 ? 1 : RowBytes == 64 ? 2 : 3;
  return (address & 0x3ffff) >> 4 | u64(1) << 16 | u64(GroupPitch >> 4) << 32 | kSwizzle << 62;
}

/// The descriptor of an operand `bytes` further on.
DEVICE u64 shifted(u64 descriptor, u32 bytes) { return descriptor >> 32 << 32 | (u32(descriptor) + (bytes >> 4)); }

DEVICE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
DEVICE void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int StillRunning>
DEVICE void wait_for_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(StillRunning) : "memory");
}

/// Keeps the compiler from moving other uses of the accumulators among the products, which would serialise them.
template <int N>
DEVICE void pin(float (&values)[N]) {
  EAVES_LANES(N) asm volatile("" : "+f"(values[lane])::"memory");
}

template <class Integer, int N>
DEVICE void pin(Integer (&words)[N]) {
  EAVES_LANES(N) asm volatile("" : "+r"(words[lane])::"memory");
}
