// Compiled once for each instruction set. Nothing here may call an inline function from outside Highway, such as
// std::min: the linker would keep one copy of it for all callers, perhaps one that their processor cannot run.
#include "backends/cpu/kernels/copy.h"
#include "backends/cpu/kernels/elementwise.h"
#include "backends/cpu/kernels/integer_winograd.h"
#include "backends/cpu/kernels/pipeline.h"
#include "backends/cpu/kernels/product.h"
#include "backends/cpu/kernels/window.h"

#ifndef EAVES_KERNELS
#define EAVES_KERNELS kBaselineKernels
#endif

namespace eaves::cpu {

using namespace HWY_NAMESPACE;

constinit const Kernels EAVES_KERNELS{
    .lanes = kLanes,
    .panel = kPanel,
    .multiply = multiply,
    .add_into = add_into,
    .winograd2 = {winograd_input<2>, winograd_output<2>, integer_winograd_input<2>, integer_winograd_output<2>},
    .winograd4 = {winograd_input<4>, winograd_output<4>, integer_winograd_input<4>, integer_winograd_output<4>},
    .pipe = pipe,
    .depthwise = depthwise,
    .depthwise3 = depthwise3,
    .max_pool = slide<Combine::Maximum>,
    .average_pool = slide<Combine::Average>,
    .function_for = function_for,
    .fold = fold,
    .add_widened = add_widened,
    .spread = spread,
    .copy_rows = copy_rows,
    .gather_rows = gather_rows,
    .interleave = interleave,
    .copy_bytes = copy_bytes,
    .read_integers = read_integers,
    .write_bytes = write_bytes,
    .cast_for = cast_for,
    .integer_function_for = integer_function_for};

}  // namespace eaves::cpu
