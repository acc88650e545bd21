#include "builder/rehearsal.h"

#include <algorithm>

#include "base/hash.h"
#include "base/text.h"
#include "builder/packing.h"
#include "builder/random_input.h"

namespace eaves::builder {
namespace {

constexpr std::string_view kKind = "rehearsals";
/// A timing lasts about this long, and a rival must win all its rounds.
constexpr double kTimingMicroseconds = 1500;
constexpr int kRounds = 3;
/// Beyond this, trying every rival would take minutes, and the kernels are so long that their neighbours hardly matter.
constexpr double kLongestNetworkMicroseconds = 10'000;

/// Winners of one problem, such as the repeated blocks of a network. They have the same rivals, and change together.
using Part = std::vector<Winner*>;

std::vector<Part> parts_of(std::span<Winner> winners) {
  std::vector<Part> parts;
  const auto is_like = [](const Winner& a, const Winner& b) {
    return a.key == b.key && std::ranges::equal(a.rivals, b.rivals, {}, &Trial::key, &Trial::key);
  };
  for (Winner& winner : winners) {
    if (winner.rivals.empty()) continue;
    const auto part = std::ranges::find_if(parts, [&](const Part& other) { return is_like(*other[0], winner); });
    (part != parts.end() ? *part : parts.emplace_back()).push_back(&winner);
  }
  return parts;
}

/// A plan's memory on its device, and versions of its steps that run there.
class Network {
 public:
  struct Version {
    std::vector<Step> steps;
    std::vector<std::shared_ptr<const Module>> modules;
    std::unique_ptr<Executable> executable;
  };

  Network(const Plan& plan, std::span<const Winner> winners, const Facilities& build)
      : build_(build),
        backend_(*winners[0].option->backend),
        bench_(build.laboratory.bench_of(backend_)),
        sizes_(winners[0].option->site->optimal_sizes) {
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
    for (const Winner& winner : winners) {
      const std::string key = choice_key(*winner.option, build.region);
      const auto step = std::ranges::find(plan.steps, key, &Step::choice_key);
      places_[&winner] = step - plan.steps.begin();
      for (size_t i = 0; i < winner.kernel.inputs.size(); ++i)
        views_[identity_of(winner.kernel.inputs[i])] = step->inputs[i];
    }
    runs_ = static_cast<int>(std::clamp(kTimingMicroseconds / bench_.time([&] { enqueue(current_); }), 2.0, 50.0));
  }

  /// Returns whether the rival has taken over.
  bool audition(const Part& part, size_t rival) {
    Trial& trial = part[0]->rivals[rival];
    if (trial.kernel.workspace_bytes != part[0]->kernel.workspace_bytes || trial.kernel.source.empty()) return false;
    Version other{current_.steps, current_.modules};
    other.modules.push_back(bench_.device().load(build_.laboratory.code().code({&backend_, &trial.kernel.source})));
    for (const Winner* winner : part)
      recast(other.steps[places_.at(winner)], winner->rivals[rival].kernel, static_cast<int>(other.modules.size()) - 1);
    prepare(other);
    for (int round = 0; round < kRounds; ++round)
      if (!is_faster(other, round)) return false;
    if (!build_.tuner.is_right(trial)) return false;
    current_.executable.reset();  // It refers to the steps.
    current_ = std::move(other);
    return true;
  }

 private:
  using Identity = std::pair<std::vector<const Value*>, std::string>;

  static Identity identity_of(const std::variant<const Value*, PackedConstant>& input) {
    const auto* packed = std::get_if<PackedConstant>(&input);
    return packed != nullptr ? Identity{packed->sources, packed->format}
                             : Identity{{std::get<const Value*>(input)}, ""};
  }

  std::byte* allocate(int64_t bytes) {
    return memory_.emplace_back(bench_.device().allocate(std::max<int64_t>(bytes, 1))).get();
  }

  View upload(const Tensor& constant) {
    const auto bytes = static_cast<int64_t>(constant.byte_size());
    buffers_.push_back(allocate(bytes));
    if (bytes > 0) bench_.device().copy(buffers_.back(), constant.data(), bytes, bench_.stream());
    bench_.device().synchronize(bench_.stream());
    return view_of(static_cast<int>(buffers_.size()) - 1, constant);
  }

  void recast(Step& step, const Kernel& kernel, int code) {
    step.code = code;
    step.parameters = kernel.parameters;
    step.inputs.clear();
    for (const auto& input : kernel.inputs) {
      const auto [entry, is_new] = views_.try_emplace(identity_of(input));
      if (is_new) entry->second = upload(std::get<PackedConstant>(input).pack());
      step.inputs.push_back(entry->second);
    }
  }

  void prepare(Version& version) const {
    version.executable = bench_.device().prepare(version.steps, 0, version.steps.size(), version.modules);
  }

  void enqueue(const Version& version) const { version.executable->enqueue({buffers_, sizes_}, bench_.stream()); }

  /// The runs before the clock starts fill the cache as this version leaves it, and hide the cost of launching.
  double time(const Version& version) const {
    for (int run = 0; run < 2; ++run) enqueue(version);
    return bench_.device().time(bench_.stream(), [&] {
      for (int run = 0; run < runs_; ++run) enqueue(version);
    });
  }

  /// They take turns at going first, since the clock drifts.
  bool is_faster(const Version& other, int round) const {
    const double first = time(round % 2 == 0 ? other : current_);
    const double second = time(round % 2 == 0 ? current_ : other);
    return round % 2 == 0 ? first < second : second < first;
  }

  const Facilities& build_;
  const Backend& backend_;
  Workbench& bench_;
  Bindings sizes_;
  std::vector<Memory> memory_;
  std::vector<std::byte*> buffers_;
  std::map<Identity, View> views_;
  std::unordered_map<const Winner*, size_t> places_;
  Version current_;
  int runs_ = 1;
};

/// For each part, 0 to keep its winner, and otherwise one more than the number of the rival to take.
std::vector<std::byte> hold_auditions(std::span<const Part> parts, std::span<const Winner> winners, const Plan& plan,
                                      const Facilities& build) {
  std::vector<std::byte> outcome(parts.size());
  std::vector<Trial*> rivals;
  for (const Part& part : parts)
    for (Trial& rival : part[0]->rivals) rivals.push_back(&rival);
  build.laboratory.compile(rivals);

  Network network(plan, winners, build);
  for (size_t part = 0; part < parts.size(); ++part)
    for (size_t rival = 0; rival < parts[part][0]->rivals.size(); ++rival)
      if (network.audition(parts[part], rival)) outcome[part] = static_cast<std::byte>(rival + 1);
  return outcome;
}

}  // namespace

void rehearse(std::span<Winner> winners, const std::function<Plan()>& plan_of_winners, const Facilities& build) {
  const std::vector<Part> parts = parts_of(winners);
  double total_us = 0;
  std::string cast;
  for (const Winner& winner : winners) {
    const Backend& backend = *winner.option->backend;
    if (parts.empty() || &backend != parts[0][0]->option->backend || backend.device()->is_host()) return;
    total_us += winner.time_us;
    cast += text("{} {} {}\n", choice_key(*winner.option, build.region), winner.key,
                 join(winner.rivals, " ", [](const Trial& rival) { return rival.key; }));
  }
  if (winners.size() < 2 || total_us > kLongestNetworkMicroseconds) return;

  const std::string key = digest(cast);
  std::vector<std::byte> outcome;
  if (const auto file = build.disk.read(kKind, key); file && file->bytes.size() == parts.size()) {
    outcome.assign(file->bytes.begin(), file->bytes.end());
  } else {
    try {
      outcome = hold_auditions(parts, winners, plan_of_winners(), build);
    } catch (const Error& error) {
      // The engine itself needs less memory than its rehearsal.
      if (error.kind() == ErrorKind::Resource) return;
      throw;
    }
    build.disk.write(kKind, key, outcome);
  }

  for (size_t part = 0; part < parts.size(); ++part) {
    if (outcome[part] == std::byte{0}) continue;
    for (Winner* winner : parts[part]) {
      Trial& rival = winner->rivals.at(std::to_integer<size_t>(outcome[part]) - 1);
      winner->candidate = rival.candidate;
      winner->kernel = std::move(rival.kernel);
      winner->time_us = build.tuner.time_of(rival);
    }
  }
}

}  // namespace eaves::builder
