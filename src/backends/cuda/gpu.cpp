#include "backends/cuda/gpu.h"

#include <algorithm>
#include <vector>

#include "base/fail.h"

namespace eaves::cuda {
namespace {

struct Described {
  std::string_view nickname;
  Gpu gpu;

  std::string target() const { return text("sm_{}", gpu.architecture); }
};

/// The first of each architecture stands for it.
const std::vector<Described>& described_gpus() {
  static const std::vector<Described> gpus = {
      {"k80", {"K80", 37, 13, 48 << 10, 875, 0.24e6, 1536 << 10}},
      {"nano", {"Jetson Nano", 53, 1, 48 << 10, 921, 0.0256e6, 256 << 10}},
      {"p100", {"P100", 60, 56, 48 << 10, 1480, 0.73e6, 4 << 20}},
      {"gtx1080", {"GTX 1080", 61, 20, 48 << 10, 1733, 0.32e6, 2 << 20}},
      {"tx2", {"Jetson TX2", 62, 2, 48 << 10, 1300, 0.0597e6, 512 << 10}},
      {"v100", {"V100", 70, 80, 96 << 10, 1530, 0.9e6, 6 << 20}},
      {"xavier", {"Jetson AGX Xavier", 72, 8, 96 << 10, 1377, 0.137e6, 512 << 10}},
      {"t4", {"T4", 75, 40, 64 << 10, 1590, 0.32e6, 4 << 20}},
      {"a100", {"A100", 80, 108, 163 << 10, 1410, 2.0e6, 40 << 20}},
      {"rtx3090", {"RTX 3090", 86, 82, 99 << 10, 1695, 0.94e6, 6 << 20}},
      {"orin", {"Jetson AGX Orin", 87, 16, 163 << 10, 1300, 0.2e6, 4 << 20}},
      {"rtx4090", {"RTX 4090", 89, 128, 99 << 10, 2520, 1.0e6, 72 << 20}},
      {"l4", {"L4", 89, 58, 99 << 10, 2040, 0.3e6, 48 << 20}},
      {"h100", {"H100", 90, 132, 227 << 10, 1980, 3.35e6, 50 << 20}},
      {"b200", {"B200", 100, 148, 227 << 10, 1965, 7.7e6, 126 << 20}},
      {"rtx5090", {"RTX 5090", 120, 170, 99 << 10, 2410, 1.8e6, 96 << 20}},
  };
  return gpus;
}

/// What the system keeps of a processor's shared memory for each block.
int64_t reserved_bytes(const Gpu& gpu) { return gpu.architecture >= 80 ? 1024 : 0; }

}  // namespace

Gpu Gpu::described(std::string_view target) {
  std::string name(target == "sm_90a" ? "sm_90" : target);
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
  for (const Described& known : described_gpus())
    if (name == known.nickname || name == known.target()) return known.gpu;
  fail(ErrorKind::Usage, "unknown target '{}'; choose an architecture or a name among {}", target,
       join(described_gpus(), ", ",
            [](const Described& known) { return text("{} ({})", known.target(), known.nickname); }));
}

Gpu Gpu::posing_as(const Gpu& older) const {
  if (older.architecture > architecture)
    fail(ErrorKind::Usage, "the {} is sm_{}, so it cannot stand in for sm_{}; name an older architecture", name,
         architecture, older.architecture);
  if (older.architecture == architecture) return *this;
  Gpu posing = *this;
  posing.hidden_architecture = architecture;
  posing.architecture = older.architecture;
  posing.shared_bytes = std::min(shared_bytes, older.shared_bytes);
  return posing;
}

DeviceInfo Gpu::info() const {
  return {"cuda", text("sm_{}{}", native_architecture(), is_posing() ? text(" as sm_{}", architecture) : ""), name};
}

bool Gpu::has_mma(Multiply multiply) const {
  switch (multiply) {
    case Multiply::Fp16:
    case Multiply::Int8: return architecture >= 75;
    case Multiply::Tf32:
    case Multiply::Bf16: return architecture >= 80;
    case Multiply::Fp8: return architecture >= 89;
    case Multiply::Exact: break;
  }
  return false;
}

int64_t Gpu::shared_bytes_for_each_of(int64_t blocks) const {
  return (shared_bytes + reserved_bytes(*this)) / blocks - reserved_bytes(*this);
}

int64_t Gpu::blocks_with(int64_t bytes) const {
  return (shared_bytes + reserved_bytes(*this)) / (bytes + reserved_bytes(*this));
}

double Gpu::transfer_us(double bytes) const {
  const bool cached = bytes < 0.5 * static_cast<double>(cache_bytes);
  return bytes / (memory_bytes_per_us * (cached ? 1.5 : 0.85));
}

double Gpu::issue_us(double instructions, double threads) const {
  // A thread's instructions follow each other a few cycles apart, so it takes about 512 to fill 128 lanes.
  const double lanes = std::clamp(threads / 4, 0.25, 128.0 * processors);
  return instructions / lanes / clock_mhz;
}

}  // namespace eaves::cuda
