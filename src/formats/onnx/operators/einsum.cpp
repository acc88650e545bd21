#include "formats/common/einsum.h"

#include "formats/onnx/lowering/call.h"

namespace eaves::onnx {
namespace {

Results lower_einsum(const Call& call) {
  return {formats::einsum(call.graph(), call.string("equation"), call.inputs())};
}

}  // namespace

std::vector<Operator> einsum_operators() { return {{"Einsum", 12, "inputs*", "equation", lower_einsum}}; }

}  // namespace eaves::onnx
