#include "runtime/file/precision_codec.h"

#include "base/text.h"
#include "runtime/file/upgrade.h"

namespace eaves::engine_file {

Precision read_precision(std::string_view name) {
  try {
    return parse_precision(name);
  } catch (const Error&) {
    needs_newer_release(text("the precision '{}'", name));
  }
}

Offset<schema::Scales> write_scales(FlatWriter& flat, const Scales* scales) {
  if (scales == nullptr) return {};
  const auto tensors = flat.list(scales->tensors, [&](const auto& entry) {
    const Scales::Range& range = entry.second;
    return schema::CreateTensorRange(flat, flat.string(entry.first), range.low, range.high, range.peak);
  });
  const auto means = flat.list(scales->input_means, [&](const auto& entry) {
    const auto layer = flat.string(entry.first);
    return schema::CreateInputMeans(flat, layer, flat.CreateVector(entry.second));
  });
  const auto weights = flat.list(scales->weights, [&](const auto& entry) {
    return schema::CreateWeightSize(flat, flat.string(entry.first), entry.second);
  });
  return schema::CreateScales(flat, tensors, means, weights, flat.string(scales->method), scales->samples);
}

std::shared_ptr<const Scales> read_scales(const schema::Scales* stored) {
  if (stored == nullptr) return nullptr;
  Scales scales{.method = stored->method()->str(), .samples = stored->samples()};
  for (const schema::TensorRange* range : *stored->tensors())
    scales.tensors[range->name()->str()] = {range->low(), range->high(), range->peak()};
  for (const schema::InputMeans* means : *stored->input_means())
    scales.input_means[means->layer()->str()] = read_numbers(means->means());
  for (const schema::WeightSize* weight : *stored->weights()) scales.weights[weight->name()->str()] = weight->rms();
  return std::make_shared<const Scales>(std::move(scales));
}

Offset<List<schema::Entry>> write_layer_precisions(FlatWriter& flat, std::span<const LayerPrecision> rules) {
  return flat.list(rules, [&](const LayerPrecision& rule) {
    const auto pattern = flat.string(rule.pattern);
    return schema::CreateEntry(flat, pattern, flat.string(to_string(rule.precision)));
  });
}

std::vector<LayerPrecision> read_layer_precisions(const List<schema::Entry>* stored) {
  if (stored == nullptr) return {};
  return read_list(stored, [](const schema::Entry* rule) {
    return LayerPrecision{rule->name()->str(), read_precision(rule->value()->string_view())};
  });
}

Offset<schema::Budget> write_budget(FlatWriter& flat, const ErrorBudget* budget) {
  if (budget == nullptr) return {};
  const auto layers = flat.list(budget->layers, [&](const ErrorBudget::Layer& layer) {
    const auto name = flat.string(layer.name);
    const auto precision = flat.string(to_string(layer.precision));
    return schema::CreateBudgetedLayer(flat, name, precision, flat.string(layer.reason),
                                       layer.sensitivity.value_or(-1));
  });
  return schema::CreateBudget(flat, budget->max_error, budget->error, budget->held_out_error, budget->samples,
                              budget->held_out_samples, layers, flat.string(to_string(budget->rest)));
}

std::shared_ptr<const ErrorBudget> read_budget(const schema::Budget* stored) {
  if (stored == nullptr) return nullptr;
  const auto read_layer = [](const schema::BudgetedLayer* layer) {
    return ErrorBudget::Layer{layer->name()->str(), read_precision(layer->precision()->string_view()),
                              layer->reason()->str(),
                              layer->sensitivity() < 0 ? std::nullopt : std::optional(layer->sensitivity())};
  };
  return std::make_shared<const ErrorBudget>(ErrorBudget{
      stored->max_error(), stored->error(), stored->held_out_error(), stored->samples(), stored->held_out_samples(),
      read_list(stored->layers(), read_layer), read_precision(stored->rest()->string_view())});
}

}  // namespace eaves::engine_file
