#pragma once

#include "ir/primitive.h"

namespace eaves::ops {

std::span<const Primitive* const> all_primitives();

/// Null for an unknown name.
const Primitive* find_primitive(std::string_view name);

}  // namespace eaves::ops
