#pragma once

#include "formats/onnx/reader/external_data.h"
#include "formats/onnx/reader/wire.h"
#include "model/model.h"

namespace eaves::onnx {

/// Reads the messages of one file that hold nodes, and so tensors and further graphs.
class GraphReader {
 public:
  GraphReader(std::shared_ptr<const void> owner, ExternalData& external)
      : owner_(std::move(owner)), external_(external) {}

  model::Graph read_graph(Message message);
  model::Function read_function(Message message);

  std::vector<std::string> data_files() const { return external_.paths(); }

 private:
  /// Refuses too many, before any is read.
  size_t count_nodes(Message message, uint32_t field);
  model::Node read_node(Message message);
  std::pair<std::string, model::Attribute> read_attribute(Message message);
  model::Attribute read_tensor_attribute(Message message);

  std::shared_ptr<const void> owner_;
  ExternalData& external_;
  int depth_ = 0;
  int64_t nodes_counted_ = 0;
};

/// An OperatorSetIdProto: a domain and its version.
std::pair<std::string, int64_t> read_opset(Message message);

}  // namespace eaves::onnx
