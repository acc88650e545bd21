// The parts of a recipe that concern precision. A null stands for an absent table.
#pragma once

#include "eaves/scales.h"
#include "engine_generated.h"
#include "runtime/file/flat.h"

namespace eaves::engine_file {

Precision read_precision(std::string_view name);

Offset<schema::Scales> write_scales(FlatWriter& flat, const Scales* scales);
std::shared_ptr<const Scales> read_scales(const schema::Scales* stored);

Offset<List<schema::Entry>> write_layer_precisions(FlatWriter& flat, std::span<const LayerPrecision> rules);
std::vector<LayerPrecision> read_layer_precisions(const List<schema::Entry>* stored);

Offset<schema::Budget> write_budget(FlatWriter& flat, const ErrorBudget* budget);
std::shared_ptr<const ErrorBudget> read_budget(const schema::Budget* stored);

}  // namespace eaves::engine_file
