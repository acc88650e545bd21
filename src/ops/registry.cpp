#include "ops/registry.h"

#include <array>

#include "ops/bit_cast.h"
#include "ops/control_flow.h"
#include "ops/custom.h"
#include "ops/data_sizes.h"
#include "ops/elementwise.h"
#include "ops/indexed.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/ordering.h"
#include "ops/quantization.h"
#include "ops/recurrence.h"
#include "ops/reduce.h"
#include "ops/resize.h"
#include "ops/selection.h"
#include "ops/window.h"

namespace eaves::ops {

std::span<const Primitive* const> all_primitives() {
  static constexpr std::array kAll = {
      &kArgReduce,
      &kBitCast,
      &kBroadcast,
      &kConcat,
      &kConv,
      &kConvTranspose,
      &kCumulate,
      &kCustom,
      &kDequantize,
      &kElementwise,
      &kGather,
      &kGenerate,
      &kGroupRows,
      &kIf,
      &kIndexed,
      &kIndexedReduce,
      &kLoop,
      &kMatMul,
      &kPad,
      &kPool,
      &kQuantize,
      &kReadSize,
      &kRecurrence,
      &kReduce,
      &kReshape,
      &kResize,
      &kScatter,
      &kSizes,
      &kSlice,
      &kSoftmax,
      &kSuppressOverlaps,
      &kTopK,
      &kTranspose,
      &kTruePositions,
  };
  return kAll;
}

const Primitive* find_primitive(std::string_view name) {
  for (const Primitive* primitive : all_primitives())
    if (primitive->name == name) return primitive;
  return nullptr;
}

}  // namespace eaves::ops
