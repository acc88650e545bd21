#include "backends/cpu/limits.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstring>
#include <fstream>
#include <numeric>
#include <thread>

#include "backends/cpu/kernels/kernels.h"
#include "base/memory.h"
#include "base/parallel.h"
#include "base/text.h"

namespace eaves::cpu {
namespace {

/// How often a second `burst` runs. Bursts are short and the faster ones count, so other programs hardly matter.
double bursts_per_s(const std::function<void()>& burst) {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::milliseconds kBudget(25);
  std::vector<double> seconds;
  for (const Clock::time_point first = Clock::now(); seconds.size() < 16 || Clock::now() - first < kBudget;) {
    const Clock::time_point start = Clock::now();
    burst();
    seconds.push_back(std::chrono::duration<double>(Clock::now() - start).count());
  }
  std::ranges::sort(seconds);
  return 1 / std::max(seconds[seconds.size() / 8], 1e-9);
}

double on_all_threads(const std::function<double()>& rate_of_one) {
  std::vector<double> rates(thread_count());
  parallel_for(std::ssize(rates), [&](int64_t thread) { rates[thread] = rate_of_one(); });
  return std::accumulate(rates.begin(), rates.end(), 0.0);
}

double flops_per_s(const Kernels& kernels, int64_t depth) {
  constexpr int64_t kRows = 8 * kTileRows;
  constexpr int kRepeats = 8;
  const int64_t columns = kernels.panel;
  const auto memory = allocate_zeroed((kRows * depth + depth * columns + kRows * columns) * int64_t{sizeof(float)}, 64);
  auto* const a = reinterpret_cast<float*>(memory.get());
  float* const b = a + kRows * depth;
  float* const sums = b + depth * columns;
  std::fill(a, sums, 1.0F);
  const Product product{.a = {a, depth},
                        .b = {b, depth * columns},
                        .rows = kRows,
                        .columns = columns,
                        .depth = depth,
                        .out = {sums, columns}};
  return static_cast<double>(2 * kRows * columns * depth * kRepeats) * bursts_per_s([&] {
           for (int i = 0; i < kRepeats; ++i) kernels.multiply(product);
         });
}

/// The same for a product of words that hold `in_word` numbers each.
double flops_per_s(const Dot& dot, int64_t columns, int64_t in_word) {
  constexpr int64_t kRows = 60;
  constexpr int64_t kDepth = 96;
  constexpr int kRepeats = 16;
  const auto memory = allocate_zeroed((kDepth + kDepth * columns + kRows * columns) * int64_t{sizeof(Word)}, 64);
  const std::vector<const std::byte*> rows(kRows, memory.get());
  Word* const b = reinterpret_cast<Word*>(memory.get()) + kDepth;
  const WordProduct product{.a = rows.data(),
                            .b = b,
                            .rows = kRows,
                            .columns = columns,
                            .depth = kDepth,
                            .sums = b + kDepth * columns,
                            .pitch = columns};
  return static_cast<double>(2 * kRows * columns * kDepth * in_word * kRepeats) * bursts_per_s([&] {
           for (int i = 0; i < kRepeats; ++i) dot.multiply(product);
         });
}

/// The better of reading and copying, by the C library's loops, over this much data.
double bytes_per_s(int64_t bytes) {
  constexpr int64_t kBurst = 1 << 20;
  const int64_t piece = std::min(bytes, kBurst) / 128 * 128;
  const int64_t pieces = bytes / piece;
  const auto memory = allocate_zeroed(bytes, 64);
  std::memset(memory.get(), 1, bytes);
  const int64_t in_burst = kBurst / piece;
  int64_t next = 0;
  const auto rate_of = [&](void (*touch)(std::byte*, int64_t)) {
    return static_cast<double>(in_burst * piece) * bursts_per_s([&] {
             for (int64_t i = 0; i < in_burst; ++i) touch(memory.get() + next++ % pieces * piece, piece);
           });
  };
  const auto read = [](std::byte* data, int64_t size) { data[0] = std::byte(std::memchr(data, 2, size) == nullptr); };
  const auto copy = [](std::byte* data, int64_t size) { std::memcpy(data + size / 2, data, size / 2); };
  return std::max(rate_of(read), rate_of(copy));
}

/// The data caches that the threads can fill between them, without their rates.
std::vector<Limits::Memory> caches() {
  std::vector<Limits::Memory> found;
  for (int index = 0;; ++index) {
    const auto field = [&](const char* name) {
      std::string word;
      std::ifstream(text("/sys/devices/system/cpu/cpu0/cache/index{}/{}", index, name)) >> word;
      return word;
    };
    const double kibibytes = std::atof(field("size").c_str());
    if (kibibytes < 1) break;
    if (field("type") == "Instruction") continue;
    int sharers = 0;
    for (const char digit : field("shared_cpu_map"))
      sharers += digit == ',' ? 0 : std::popcount(static_cast<unsigned>(digit <= '9' ? digit - '0' : digit - 'a' + 10));
    const int64_t copies =
        std::clamp<int64_t>(std::thread::hardware_concurrency() / std::max(sharers, 1), 1, thread_count());
    found.push_back({text("L{} cache", field("level")), 1024 * kibibytes * static_cast<double>(copies)});
  }
  // Where the system does not say, generous sizes keep the floors true.
  const auto threads = static_cast<double>(thread_count());
  if (found.empty())
    return {{"L1 cache", threads * (64 << 10)}, {"L2 cache", threads * (2 << 20)}, {"L3 cache", threads * (16 << 20)}};
  return found;
}

}  // namespace

Limits measure_limits(const InstructionSet& set) {
  Limits limits{.is_measured = true, .processors = thread_count(), .memories = caches()};
  for (const int64_t depth : {96, 384})
    limits.fp32_flops_per_s =
        std::max(limits.fp32_flops_per_s, on_all_threads([&] { return flops_per_s(*set.kernels, depth); }));
  const Dots& dots = *set.kernels->dots;
  limits.int8_flops_per_s = on_all_threads([&] { return flops_per_s(dots.bytes, dots.panel, 4); });
  if (dots.bfloats.multiply != nullptr)
    limits.bf16_flops_per_s = on_all_threads([&] { return flops_per_s(dots.bfloats, dots.panel, 2); });

  // Each level is tried with data that the one before it cannot hold.
  limits.memories.push_back({.name = "memory"});
  double held_before = 0;
  for (Limits::Memory& memory : limits.memories) {
    constexpr double kMostBytes = 1 << 30;
    const double bytes = memory.bytes == 0  ? std::min(6 * held_before, kMostBytes)
                         : held_before == 0 ? memory.bytes / 4
                                            : std::min(3 * held_before, memory.bytes / 2);
    const int64_t for_each = std::max<int64_t>(static_cast<int64_t>(bytes) / limits.processors, 4096);
    memory.bytes_per_s = on_all_threads([&] { return bytes_per_s(for_each); });
    held_before = memory.bytes;
  }

  limits.launch_us = 1e6 / bursts_per_s([&] { parallel_for(limits.processors, [](int64_t) {}); });
  return limits;
}

}  // namespace eaves::cpu
