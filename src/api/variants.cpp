#include "api/variants.h"

#include <algorithm>

#include "api/outline.h"
#include "base/fail.h"
#include "model/prune.h"
#include "runtime/signature.h"

namespace eaves::api {
namespace {

/// A loop that is lowered in place takes one for each iteration.
constexpr size_t kMostVariants = 256;

std::string describe(const onnx::Request& request) {
  const auto input = [](const auto& given) { return text("'{}' {}", given.first, to_string(given.second)); };
  return text("{}; {}; {}", join(request.inputs, ", ", input), join(request.empty_sequences, ", "),
              join(request.answers, ", ", [](const Dims& answer) { return to_string(answer); }));
}

std::string names_of(std::span<const model::Declaration> inputs) {
  return join(inputs, ", ", [](const model::Declaration& input) {
    return input.item_type ? text("'{0}[0]', '{0}[1]' and so on", input.name) : text("'{}'", input.name);
  });
}

void check_type(const GivenInput& given, DType declared) {
  require(given.dtype == declared, "input '{}' must be {}, but is {}; convert it first", given.name,
          to_string(declared), to_string(given.dtype));
}

void check_shape(const GivenInput& given, const std::vector<model::Dimension>& declared) {
  const auto fits = [](const model::Dimension& dimension, int64_t size) {
    return dimension.size.value_or(size) == size;
  };
  const auto spell = [](const model::Dimension& dimension) {
    return dimension.size ? text("{}", *dimension.size) : "?";
  };
  require(std::ranges::equal(declared, given.shape, fits), "input '{}' must have the shape [{}], but has {}",
          given.name, join(declared, ", ", spell), to_string(given.shape));
}

}  // namespace

std::string Variant::name() const {
  return text("{}; {}", request, join(premises, ", ", [](const Expr& premise) { return to_string(premise); }));
}

Variants::Variants(const PlanStore& parent, onnx::Files files, std::vector<std::string> outputs,
                   std::multimap<std::string, MachinePlans> stored)
    : parent_(parent), files_(std::move(files)), outputs_(std::move(outputs)), stored_(std::move(stored)) {}

const Model& Variants::model() const {
  std::call_once(is_read_, [&] { model_ = read_needed(files_, outputs_); });
  return model_;
}

const Value* Variants::symbolic_input(const std::string& input) const {
  const std::vector<Value*>& inputs = parent_.network().graph.inputs();
  const auto found = std::ranges::find(inputs, input, &Value::name);
  return parent_.network().is_deferred() && found != inputs.end() ? *found : nullptr;
}

onnx::Request Variants::request_for(std::span<const GivenInput> given) const {
  std::map<std::string, const GivenInput*> unclaimed;
  for (const GivenInput& tensor : given) unclaimed[tensor.name] = &tensor;
  const auto claim = [&](const std::string& name) {
    const auto entry = unclaimed.extract(name);
    return entry ? entry.mapped() : nullptr;
  };

  onnx::Request request;
  std::vector<Dims> symbolic_shapes;
  const std::vector<model::Declaration>& inputs = model().graph.inputs;
  for (const model::Declaration& input : inputs) {
    if (input.item_type) {
      for (size_t position = 0; const GivenInput* item = claim(onnx::item_name(input.name, position)); ++position) {
        check_type(*item, *input.item_type);
        request.inputs.emplace_back(item->name, TensorType{item->dtype, to_shape(item->shape)});
      }
      if (claim(input.name + "[]") != nullptr) request.empty_sequences.push_back(input.name);
    } else if (const GivenInput* tensor = claim(input.name)) {
      check_type(*tensor, std::get<DType>(input.type));
      const Value* symbolic = symbolic_input(input.name);
      if (symbolic != nullptr)
        symbolic_shapes.push_back(tensor->shape);
      else if (input.shape)
        check_shape(*tensor, *input.shape);
      request.inputs.emplace_back(
          input.name, symbolic != nullptr ? symbolic->type : TensorType{tensor->dtype, to_shape(tensor->shape)});
    } else {
      require(input.is_optional, "input '{}' is missing; the inputs are: {}", input.name, names_of(inputs));
    }
  }
  if (!unclaimed.empty())
    fail(ErrorKind::BadInput, "there is no input named '{}'; the inputs are: {}", unclaimed.begin()->first,
         names_of(inputs));

  if (parent_.network().is_deferred()) {
    request.sizes = Signature(parent_.network().graph).bind(symbolic_shapes);
    parent_.check(request.sizes);
  }
  return request;
}

onnx::Request Variants::request_for(const NamedTensors& inputs) const {
  std::vector<GivenInput> given;
  for (const auto& [name, tensor] : inputs) given.push_back({name, tensor.dtype(), tensor.shape()});
  return request_for(given);
}

std::shared_ptr<const Variant> Variants::find(const std::string& request, const Bindings& sizes) {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find_if(variants_, [&](const std::shared_ptr<const Variant>& variant) {
    return variant->request == request &&
           std::ranges::all_of(variant->premises, [&](const Expr& premise) { return evaluate(premise, sizes) != 0; });
  });
  if (found == variants_.end()) return nullptr;
  variants_.splice(variants_.begin(), variants_, found);
  return variants_.front();
}

std::shared_ptr<const Variant> Variants::variant_for(const onnx::Request& request) {
  const std::string description = describe(request);
  if (auto variant = find(description, request.sizes)) return variant;
  const std::scoped_lock one_at_a_time(lowering_);
  if (auto variant = find(description, request.sizes)) return variant;  // Another thread lowered it meanwhile.

  std::shared_ptr<const Variant> variant = lower(request, description);
  const std::scoped_lock lock(mutex_);
  variants_.push_front(variant);
  if (variants_.size() > kMostVariants) variants_.pop_back();
  return variant;
}

std::shared_ptr<const Variant> Variants::lower(const onnx::Request& request, std::string description) const {
  onnx::Lowered lowered = onnx::lower_for(model(), request);
  Outline outline = outline_of(model(), lowered.graph);
  auto network =
      std::make_shared<const Network>(Network{.graph = std::move(lowered.graph), .outline = std::move(outline)});
  Variant variant{std::move(description), std::move(lowered.premises), lowered.is_question,
                  std::make_unique<PlanStore>(std::move(network), parent_)};

  std::vector<MachinePlans> stored;
  for (auto [entry, end] = stored_.equal_range(variant.name()); entry != end; ++entry) stored.push_back(entry->second);
  if (const MachinePlans* plans = parent_.machine().best_fit(stored)) variant.store->adopt(*plans);
  for (const Ranges& given : parent_.declared()) variant.store->await(given);
  return std::make_shared<const Variant>(std::move(variant));
}

void Variants::build_ahead() {
  if (parent_.network().graph.inputs().size() != model().graph.inputs.size()) return;
  for (const Ranges& profile : parent_.plans().profiles()) {
    build_for(profile, &SizeRange::opt);
    for (const auto corner : {&SizeRange::min, &SizeRange::max}) {
      try {
        build_for(profile, corner);
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::BadInput) throw;  // The ends of the ranges need not fit the model.
      }
    }
  }
}

void Variants::build_for(const Ranges& profile, int64_t SizeRange::* corner) {
  onnx::Request request;
  for (const Value* input : parent_.network().graph.inputs()) request.inputs.emplace_back(input->name, input->type);
  for (const auto& [name, range] : profile) request.sizes[name] = range.*corner;
  variant_for(request)->store->first_plan_for(request.sizes);
}

std::shared_ptr<const Variant> Variants::latest() const {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<const Variant> best;
  for (const std::shared_ptr<const Variant>& variant : variants_)
    if (!variant->store->plans().entries.empty() && (!best || (best->is_question && !variant->is_question)))
      best = variant;
  return best;
}

std::multimap<std::string, MachinePlans> Variants::snapshot() const {
  std::multimap<std::string, MachinePlans> cache = stored_;
  const std::scoped_lock lock(mutex_);
  for (const std::shared_ptr<const Variant>& variant : variants_) {
    MachinePlans plans = variant->store->plans();
    if (plans.entries.empty()) continue;
    const std::string name = variant->name();
    std::erase_if(cache, [&](const auto& old) { return old.first == name && parent_.machine().fits(old.second); });
    cache.emplace(name, std::move(plans));
  }
  return cache;
}

NamedTensors tensors_taken_by(const onnx::Request& request, const NamedTensors& given) {
  NamedTensors taken;
  for (const auto& [name, type] : request.inputs) taken.emplace(name, given.at(name));
  return taken;
}

std::unique_ptr<Variants> variants_of(const PlanStore& store, const std::vector<std::string>& outputs,
                                      std::multimap<std::string, MachinePlans> stored) {
  if (!store.network().is_deferred()) return nullptr;
  auto variants = std::make_unique<Variants>(store, store.network().model_files, outputs, std::move(stored));
  variants->build_ahead();
  return variants;
}

Model read_needed(const onnx::Files& files, const std::vector<std::string>& outputs) {
  Model model = onnx::read(files);
  if (!outputs.empty()) model.graph = model::prune(model.graph, outputs);
  return model;
}

}  // namespace eaves::api
