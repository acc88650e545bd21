// Loops whose body is a function: for Loop and Scan, and for operators that are recurrences.
#pragma once

#include "formats/onnx/lowering/scope.h"

namespace eaves::onnx {

/// What the body starts from. These are its own values: it can read no others but constants and sizes.
struct Iteration {
  Value* number;
  Results carried;
  Results invariant;
};

/// What the body gives.
struct Outcome {
  Results carried;
  Results stacked;
  Value* goes_on = nullptr;  ///< A Bool scalar; null for always.
};

/// Adds the body's nodes to the scope's graph. It may be called several times.
using Body = std::function<Outcome(Scope& scope, const Iteration& iteration)>;

/// Runs `body` while the condition holds, at most `trips` times. Returns the last carried values, and then the stacked
/// ones, each with a first axis for the iterations. Throws NeedsInlining if the body cannot be a region.
Results repeat(Scope& scope, Value* trips, Value* condition, const Results& carried, const Results& invariant,
               const Body& body);
Results repeat(Scope& scope, const Expr& trips, const Results& carried, const Results& invariant, const Body& body);

}  // namespace eaves::onnx
