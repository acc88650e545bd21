#include "builder/trials/dry_run.h"

#include <algorithm>

#include "builder/assembly/packing.h"
#include "builder/trials/random_input.h"

namespace eaves::builder {
namespace {

constexpr double kTimingMicroseconds = 1500;
constexpr int kRounds = 3;

}  // namespace

DryRun::DryRun(const Plan& plan, Workbench& bench, Bindings sizes) : bench_(bench), sizes_(std::move(sizes)) {
  std::byte* const arena = allocate(plan.arena_bytes[0]);
  for (const Buffer& buffer : plan.buffers) {
    if (buffer.kind == Buffer::Kind::Constant)
      upload(buffer.content);
    else
      buffers_.push_back(buffer.kind == Buffer::Kind::Activation ? arena + buffer.offset : allocate(buffer.bytes));
  }
  // Zeros would draw less power than real data, and so run at another clock.
  for (const Plan::Port& input : plan.inputs) {
    const RandomInput random(input.view, sizes_, {true, 2}, input.view.buffer);
    bench_.tile(buffers_[input.view.buffer], plan.buffers[input.view.buffer].bytes, random.pattern());
    bench_.device().synchronize(bench_.stream());
  }

  current_.steps = plan.steps;
  for (const Tensor& code : plan.code) current_.modules.push_back(bench_.device().load(code));
  prepare(current_);
  runs_ = static_cast<int>(std::clamp(kTimingMicroseconds / bench_.time([&] { enqueue(current_); }), 2.0, 50.0));
}

void DryRun::adopt(Version version) {
  current_.executable.reset();
  current_ = std::move(version);
}

View DryRun::upload(const Tensor& constant) {
  const auto bytes = static_cast<int64_t>(constant.byte_size());
  buffers_.push_back(allocate(bytes));
  if (bytes > 0) bench_.device().copy(buffers_.back(), constant.data(), bytes, bench_.stream());
  bench_.device().synchronize(bench_.stream());
  return view_of(static_cast<int>(buffers_.size()) - 1, constant);
}

void DryRun::prepare(Version& version) const {
  version.executable = bench_.device().prepare(version.steps, 0, version.steps.size(), version.modules);
}

/// They take turns at going first, since the clock drifts.
bool DryRun::is_beaten_by(const Version& rival, const DryRun& home) const {
  for (int round = 0; round < kRounds; ++round) {
    const double first = round % 2 == 0 ? home.time(rival, runs_) : time(current_, runs_);
    const double second = round % 2 == 0 ? time(current_, runs_) : home.time(rival, runs_);
    if (round % 2 == 0 ? first >= second : second >= first) return false;
  }
  return true;
}

std::byte* DryRun::allocate(int64_t bytes) {
  return memory_.emplace_back(bench_.device().allocate(std::max<int64_t>(bytes, 1))).get();
}

void DryRun::enqueue(const Version& version) const { version.executable->enqueue({buffers_, sizes_}, bench_.stream()); }

/// The runs before the clock starts fill the cache as this version leaves it, and hide the cost of launching.
double DryRun::time(const Version& version, int runs) const {
  for (int run = 0; run < 2; ++run) enqueue(version);
  return bench_.device().time(bench_.stream(), [&] {
    for (int run = 0; run < runs; ++run) enqueue(version);
  });
}

}  // namespace eaves::builder
