// Which sizes a node or a graph depends on.
#pragma once

#include <set>

#include "ir/graph.h"

namespace eaves::builder {

using SymbolNames = std::set<std::string>;

void collect_symbols(const Expr& expr, SymbolNames& names);

/// Those that its attributes and regions mention, other than the ones that it binds itself.
SymbolNames symbols_of(const Node& node);
/// The same for all nodes, and those of the inputs' shapes.
SymbolNames symbols_of(const Graph& graph);

}  // namespace eaves::builder
