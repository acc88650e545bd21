#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace eaves {

/// A node of the model's file, whether or not lowering made anything of it.
struct OutlineNode {
  std::string name;  ///< As a SourceNode has it.
  std::string op;
  std::vector<uint32_t> inputs;  ///< The nodes whose results it reads.
  bool is_needed = false;        ///< Whether the outputs depend on it.
};

/// The model as its author knows it, for reports.
using Outline = std::vector<OutlineNode>;

}  // namespace eaves
