// The engine file, which docs/engine-format.md specifies.
#pragma once

#include "runtime/file/container.h"
#include "runtime/network.h"

namespace eaves::engine_file {

/// This release, such as "0.1.0".
std::string_view release();

/// The cache holds only the plans that this release wrote. Tensors borrow from `file`, whose bytes must be aligned to
/// 16. Refusals do not name the file.
EngineContents read(const SharedBytes& file);

/// Replaces the file in one step.
void save(const EngineContents& contents, const std::string& path);
std::vector<std::byte> serialize(const EngineContents& contents);

}  // namespace eaves::engine_file
