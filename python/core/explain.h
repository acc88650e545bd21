#pragma once

#include "arrays.h"

namespace eaves::python {

/// Adds Explanation, Comparison, and the functions that make them.
void define_explanations(nb::module_& module);

}  // namespace eaves::python
