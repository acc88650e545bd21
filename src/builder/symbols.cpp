#include "builder/symbols.h"

#include "ir/sweep.h"
#include "ops/data_sizes.h"

namespace eaves::builder {

void collect_symbols(const Expr& expr, SymbolNames& names) {
  if (expr.is_constant()) return;
  visit(expr, [&](const Expr& part) {
    if (part.op() == Op::Symbol) names.insert(part->name);
  });
}

SymbolNames symbols_of(const Node& node) {
  SymbolNames names;
  for (const auto& [name, attribute] : node.attributes) {
    if (const auto* expr = std::get_if<Expr>(&attribute)) collect_symbols(*expr, names);
    if (const auto* shape = std::get_if<Shape>(&attribute))
      for (const Expr& size : *shape) collect_symbols(size, names);
  }
  for (const Graph& region : node.regions) names.merge(symbols_of(region));
  if (node.is(ops::kReadSize)) names.erase(ops::DataSize::of(node).symbol->name);
  return names;
}

SymbolNames symbols_of(const Graph& graph) {
  SymbolNames names;
  for (const Value* input : graph.inputs())
    for (const Expr& size : input->shape()) collect_symbols(size, names);
  SymbolNames read;
  for (const Node* node : Sweep(graph)) {
    names.merge(symbols_of(*node));
    if (node->is(ops::kReadSize)) read.insert(ops::DataSize::of(*node).symbol->name);
  }
  for (const std::string& name : read) names.erase(name);
  return names;
}

}  // namespace eaves::builder
