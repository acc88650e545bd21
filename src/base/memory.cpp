#include "base/memory.h"

#include <sys/mman.h>

#include <cstdlib>

#include "base/fail.h"

namespace eaves {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

/// Huge pages make the first touch of a large block several times cheaper.
void prefer_huge_pages(void* start, size_t bytes) {
  if (std::align(kHugePage, kHugePage, start, bytes) != nullptr)
    madvise(start, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
}

}  // namespace

std::shared_ptr<std::byte> allocate_zeroed(int64_t bytes, size_t alignment) {
  ensure(bytes >= 0, "a size is not negative");
  size_t space = static_cast<size_t>(bytes) + alignment;
  void* const block = std::calloc(space, 1);
  if (block == nullptr)
    fail(ErrorKind::Resource, "cannot allocate {} of host memory; use smaller shapes, or free some",
         describe_bytes(bytes));
  void* start = block;
  std::align(alignment, bytes, start, space);
  prefer_huge_pages(start, bytes);
  return {static_cast<std::byte*>(start), [block](std::byte*) { std::free(block); }};
}

}  // namespace eaves
