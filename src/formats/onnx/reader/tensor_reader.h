#pragma once

#include "formats/onnx/reader/external_data.h"
#include "formats/onnx/reader/wire.h"
#include "model/model.h"

namespace eaves::onnx {

/// Reads a TensorProto. Elements that the file stores as they lie in memory are borrowed, and keep `owner` alive.
model::Initializer read_tensor(Message message, const std::shared_ptr<const void>& owner, ExternalData& external);

}  // namespace eaves::onnx
