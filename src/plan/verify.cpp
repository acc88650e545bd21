#include <algorithm>

#include "base/fail.h"
#include "ops/control_flow.h"
#include "plan/footprint.h"
#include "plan/lifetimes.h"

namespace eaves {
namespace {

template <class... Args>
void expect(bool condition, fmt::format_string<Args...> pattern, Args&&... args) {
  if (!condition) fail(ErrorKind::Internal, "invalid plan: {}", vformat_text(pattern, fmt::make_format_args(args...)));
}

template <class Items>
bool indexes(int index, const Items& items) {
  return index >= 0 && index < std::ssize(items);
}

bool same_type(const View& a, const View& b) { return a.dtype == b.dtype && a.shape == b.shape; }

class Verifier {
 public:
  Verifier(const Plan& plan, const Verifier* outer)
      : plan_(plan), outer_(outer), outermost_(outer != nullptr ? outer->outermost_ : plan) {}

  void run() const {
    expect(plan_.arena_bytes.size() == outermost_.devices.size(), "it needs one arena for each device");
    for (int buffer = 0; buffer < std::ssize(plan_.buffers); ++buffer) check_buffer(buffer);
    for (const Plan::Port& port : plan_.inputs) check_port(port, Buffer::Kind::Input);
    for (const Plan::Port& port : plan_.outputs) check_port(port, Buffer::Kind::Output);
    for (int step = 0; step < std::ssize(plan_.steps); ++step) check_step(step);

    const PartialOrder order = order_of_steps(plan_);
    for (const auto point : {&SizeSymbol::min, &SizeSymbol::opt, &SizeSymbol::max})
      if (const Bindings sizes = bindings_at(outermost_.symbols, point); can_run_at(sizes))
        check_accesses(order, sizes);
    for (int device = 0; device < std::ssize(outermost_.devices); ++device) check_arena(device);
  }

 private:
  struct Access {
    int step;
    bool writes;
    Footprint footprint;
  };

  bool can_run_at(const Bindings& sizes) const {
    const auto holds = [&](const SizeCondition& condition) { return evaluate(condition.holds, sizes) != 0; };
    return std::ranges::all_of(plan_.conditions, holds) && (outer_ == nullptr || outer_->can_run_at(sizes));
  }

  void check_buffer(int index) const {
    const Buffer& buffer = plan_.buffers[index];
    expect(indexes(buffer.device, outermost_.devices), "buffer {} is on a device that it does not have", index);
    expect(buffer.bytes >= 0, "buffer {} has a negative size", index);
    if (buffer.kind == Buffer::Kind::Constant)
      expect(buffer.content.byte_size() >= static_cast<size_t>(buffer.bytes), "constant {} lacks content", index);
    if (buffer.kind != Buffer::Kind::Activation) return;
    expect(buffer.offset >= 0 && buffer.offset <= plan_.arena_bytes[buffer.device] - buffer.bytes,
           "buffer {} lies outside its arena", index);
    expect(buffer.offset % kBufferAlignment == 0, "buffer {} is misaligned", index);
  }

  const Buffer& buffer_of(const View& view) const {
    expect(indexes(view.buffer, plan_.buffers), "a view refers to buffer {}, which it does not have", view.buffer);
    expect(view.strides.size() == view.shape.size(), "a view of buffer {} lacks strides", view.buffer);
    return plan_.buffers[view.buffer];
  }

  void check_port(const Plan::Port& port, Buffer::Kind kind) const {
    const Buffer& buffer = buffer_of(port.view);
    expect(buffer.kind == kind && buffer.device == 0 && port.view.is_dense() && port.view.offset == 0,
           "'{}' is not the whole of a dense buffer of its kind on the first device", port.name);
  }

  void check_step(int index) const {
    const Step& step = plan_.steps[index];
    expect(indexes(step.device, outermost_.devices), "step {} is on a device that it does not have", index);
    expect(step.code == -1 || indexes(step.code, plan_.code), "step {} runs code that it does not have", index);
    for (const int earlier : step.after)
      expect(earlier >= 0 && earlier < index, "step {} waits for step {}, which is not an earlier one", index, earlier);

    for (const auto* views : {&step.inputs, &step.outputs}) {
      for (const View& view : *views) {
        const Buffer& buffer = buffer_of(view);
        if (step.kind == Step::Kind::Compute)
          expect(buffer.device == step.device, "step {} reaches into another device's memory", index);
        else
          expect(view.is_dense(), "step {} needs dense operands", index);
      }
    }
    for (const View& view : step.outputs) {
      const Buffer::Kind kind = buffer_of(view).kind;
      expect(kind == Buffer::Kind::Output || kind == Buffer::Kind::Activation, "step {} writes read-only memory",
             index);
    }
    expect(operands_suit_kind(step), "the operands or regions of step {} do not suit its kind", index);
    for (const Plan& region : step.regions) Verifier(region, this).run();
  }

  static bool operands_suit_kind(const Step& step) {
    // A region reads all operands but one. A loop's body returns its condition first, and a row for each stack.
    const size_t stacks = std::min(ops::stack_count(step.parameters), step.outputs.size());
    std::vector<View> results = step.outputs;
    for (View& stack : std::span(results).last(stacks))
      if (!stack.shape.empty()) stack.shape.erase(stack.shape.begin());
    const auto regions_fit = [&](size_t count, size_t conditions) {
      return step.regions.size() == count && std::ranges::all_of(step.regions, [&](const Plan& region) {
               return region.inputs.size() + 1 == step.inputs.size() &&
                      region.outputs.size() == conditions + results.size() &&
                      std::ranges::equal(std::span(region.outputs).subspan(conditions), results, same_type,
                                         &Plan::Port::view);
             });
    };
    switch (step.kind) {
      case Step::Kind::Compute: return step.regions.empty();
      case Step::Kind::Copy:
        return step.regions.empty() && step.inputs.size() == 1 && step.outputs.size() == 1 &&
               same_type(step.inputs[0], step.outputs[0]);
      case Step::Kind::If: return regions_fit(2, 0);
      case Step::Kind::Loop: return step.inputs.size() + stacks >= 2 + step.outputs.size() && regions_fit(1, 1);
    }
    return false;
  }

  Footprint footprint_in_bounds(const View& view, const Bindings& sizes) const {
    Footprint footprint = Footprint::of(view, sizes);
    expect(footprint.begin() >= 0 && footprint.end() <= plan_.buffers[view.buffer].bytes / footprint.element_bytes,
           "a view reaches outside buffer {}", view.buffer);
    return footprint;
  }

  void check_accesses(const PartialOrder& order, const Bindings& sizes) const {
    std::vector<std::vector<Access>> history(plan_.buffers.size());
    const auto record = [&](int step, const View& view, bool writes) {
      Access access{step, writes, footprint_in_bounds(view, sizes)};
      for (const Access& earlier : history[view.buffer]) {
        if (earlier.step == step || !(writes || earlier.writes) || order.precedes(earlier.step, step)) continue;
        expect(!overlap(earlier.footprint, access.footprint), "steps {} and {} race for buffer {}", earlier.step, step,
               view.buffer);
      }
      history[view.buffer].push_back(std::move(access));
    };

    for (int index = 0; index < std::ssize(plan_.steps); ++index) {
      const Step& step = plan_.steps[index];
      for (const View& view : step.inputs) {
        record(index, view, false);
        expect(is_written(view, history[view.buffer], sizes), "step {} reads buffer {} before it is written", index,
               view.buffer);
      }
      for (const View& view : step.outputs) record(index, view, true);
    }
    for (const Plan::Port& port : plan_.inputs) footprint_in_bounds(port.view, sizes);
    for (const Plan::Port& port : plan_.outputs)
      expect(is_written(port.view, history[port.view.buffer], sizes), "output '{}' is not written whole", port.name);
  }

  /// Whether the writes that touch a view are large enough to fill it.
  bool is_written(const View& view, const std::vector<Access>& history, const Bindings& sizes) const {
    const Buffer::Kind kind = plan_.buffers[view.buffer].kind;
    if (kind == Buffer::Kind::Input || kind == Buffer::Kind::Constant) return true;
    Footprint wanted = footprint_in_bounds(view, sizes);
    for (size_t axis = 0; axis < wanted.shape.size(); ++axis)
      if (wanted.strides[axis] == 0) wanted.shape[axis] = std::min<int64_t>(wanted.shape[axis], 1);

    int64_t missing = wanted.count() * wanted.element_bytes;
    for (const Access& access : history)
      if (access.writes && overlap(access.footprint, wanted))
        missing -= access.footprint.count() * access.footprint.element_bytes;
    return missing <= 0;
  }

  void check_arena(int device) const {
    const Lifetimes lifetimes(plan_, device);
    const std::vector<int>& buffers = lifetimes.buffers();
    for (int second = 0; second < std::ssize(buffers); ++second) {
      for (const int first : lifetimes.still_alive_at(second)) {
        const Buffer& a = plan_.buffers[buffers[first]];
        const Buffer& b = plan_.buffers[buffers[second]];
        const bool share = std::max(a.offset, b.offset) < std::min(a.offset + a.bytes, b.offset + b.bytes);
        expect(!share, "buffers {} and {} share memory while both may be alive", buffers[first], buffers[second]);
      }
    }
  }

  const Plan& plan_;
  const Verifier* outer_;
  const Plan& outermost_;  ///< Regions have its devices and symbols.
};

}  // namespace

void verify(const Plan& plan) { Verifier(plan, nullptr).run(); }

}  // namespace eaves
