#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace eaves {

/// Zeroed host memory, aligned to a power of two. Large blocks cost nothing until they are touched.
/// Too little memory is an ErrorKind::Resource.
std::shared_ptr<std::byte> allocate_zeroed(int64_t bytes, size_t alignment);

}  // namespace eaves
