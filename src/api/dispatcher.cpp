#include "api/dispatcher.h"

#include <algorithm>
#include <utility>

#include "base/elements.h"
#include "base/fail.h"

namespace eaves::api {
namespace {

/// Each holds the activations of one variant.
constexpr size_t kMostRunners = 32;

void refuse_containers(std::span<const model::Declaration> tensors) {
  for (const model::Declaration& tensor : tensors)
    if (tensor.item_type || tensor.is_optional)
      fail(ErrorKind::Usage, "'{}' is {}, which has no one place in a list of buffers; use run() with host tensors",
           tensor.name, tensor.item_type ? "a sequence" : "optional");
}

}  // namespace

template <class Own, class OnVariants>
auto Dispatcher::serve(const Own& own, const OnVariants& on_variants) const {
  if (store_.network().is_deferred()) return on_variants();
  try {
    return own();
  } catch (const UnequalAxes& refusal) {
    if (variants_ == nullptr) throw;
    try {
      return on_variants();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::BadInput) throw;
      fail(ErrorKind::BadInput, "{}. With these shapes, {}", refusal.what(), error.what());
    }
  }
}

void Dispatcher::use_arena(void* memory, size_t bytes) {
  if (reinterpret_cast<uintptr_t>(memory) % kArenaAlignment != 0)
    fail(ErrorKind::Usage, "the arena is at an address that is not a multiple of {}; give one that is",
         kArenaAlignment);
  arena_ = {static_cast<std::byte*>(memory), memory != nullptr ? bytes : 0};
  own_.use_arena(arena_);
}

Runner& Dispatcher::runner_of(const std::shared_ptr<const Variant>& variant) {
  if (const auto found = std::ranges::find(met_, variant, &Met::variant); found != met_.end()) {
    met_.splice(met_.begin(), met_, found);
  } else {
    if (met_.size() == kMostRunners) met_.pop_back();
    met_.emplace_front(variant);
  }
  met_.front().runner.use_arena(arena_);
  return met_.front().runner;
}

Runner& Dispatcher::follow(onnx::Request request, const std::function<Dims(Runner&)>& ask) {
  // Each graph computes from the inputs what it needs, so all must draw the same random numbers.
  const int64_t nonce = new_nonce();
  while (true) {
    const std::shared_ptr<const Variant> variant = variants_->variant_for(request);
    if (variant->is_question || pending_ != &runner_of(variant)) settle_pending();
    Runner& runner = runner_of(variant);
    runner.draw_as(nonce);
    if (!variant->is_question) return runner;
    request.answers.push_back(ask(runner));
  }
}

/// A runner that has nothing in flight may be dropped.
void Dispatcher::settle_pending() {
  if (pending_ != nullptr) std::exchange(pending_, nullptr)->wait();
}

std::vector<GivenInput> Dispatcher::named(const std::vector<Dims>& input_shapes) const {
  const model::Graph& graph = variants_->model().graph;
  refuse_containers(graph.inputs);
  refuse_containers(graph.outputs);
  if (input_shapes.size() != graph.inputs.size())
    fail(ErrorKind::Usage, "the number of inputs must be {}, but is {}", graph.inputs.size(), input_shapes.size());
  std::vector<GivenInput> given;
  for (const model::Declaration& input : graph.inputs)
    given.push_back({input.name, std::get<DType>(input.type), input_shapes[given.size()]});
  return given;
}

std::vector<Dims> Dispatcher::output_shapes(const std::vector<Dims>& input_shapes) const {
  return serve([&] { return own_.output_shapes(input_shapes); },
               [&] {
                 const onnx::Request request = variants_->request_for(named(input_shapes));
                 const std::shared_ptr<const Variant> variant = variants_->variant_for(request);
                 if (variant->is_question)
                   return std::vector(variants_->model().graph.outputs.size(), Dims{kSizeFromData});
                 return Signature(variant->store->network().graph).output_shapes(request.sizes);
               });
}

void Dispatcher::enqueue(const std::vector<TensorView>& inputs, const std::vector<TensorView>& outputs, Stream stream) {
  const auto ask = [&](Runner& runner) {
    runner.enqueue(inputs, {TensorView()}, stream);
    const TensorView found = runner.wait().front();
    Dims answer(element_count(found.shape));
    runner.enqueue_copy(answer.data(), found.data, answer.size() * sizeof(int64_t), stream);
    runner.wait();
    return answer;
  };
  serve(
      [&] {
        own_.enqueue(inputs, outputs, stream);
        settle_pending();
      },
      [&] {
        std::vector<Dims> shapes;
        for (const TensorView& input : inputs) shapes.push_back(input.shape);
        pending_ = &follow(variants_->request_for(named(shapes)), ask);
        pending_->enqueue(inputs, outputs, stream);
      });
}

std::vector<TensorView> Dispatcher::wait() {
  std::vector<TensorView> results = own_.wait();
  return pending_ != nullptr ? pending_->wait() : results;
}

NamedTensors Dispatcher::run(const NamedTensors& inputs) {
  settle_pending();
  return serve([&] { return own_.run(inputs); },
               [&] {
                 const onnx::Request request = variants_->request_for(inputs);
                 const NamedTensors tensors = tensors_taken_by(request, inputs);
                 const auto ask = [&](Runner& runner) { return integers_of(runner.run(tensors).begin()->second); };
                 return follow(request, ask).run(tensors);
               });
}

}  // namespace eaves::api
