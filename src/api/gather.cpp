#include "api/gather.h"

#include "base/elements.h"
#include "base/fail.h"

namespace eaves::api {
namespace {

/// Takes as many of the first `axes`, from the innermost out, as hold their elements `spacing` bytes apart. Returns how
/// many elements that makes.
int64_t take_even_axes(const TensorView& view, size_t& axes, int64_t spacing) {
  int64_t count = 1;
  while (axes > 0 && (view.shape[axes - 1] == 1 || view.byte_strides[axes - 1] == count * spacing))
    count *= view.shape[--axes];
  return count;
}

}  // namespace

bool is_dense(const TensorView& view) {
  if (view.byte_strides.empty() || element_count(view.shape) == 0) return true;
  size_t axes = view.shape.size();
  if (view.byte_strides.size() == axes) take_even_axes(view, axes, byte_size(view.dtype, 1));
  return axes == 0;
}

void gather(Device& device, std::byte* to, const TensorView& from, const std::string& name, Stream stream) {
  const auto* const first = static_cast<const std::byte*>(from.data);
  if (is_dense(from)) return device.copy(to, first, byte_size(from.dtype, element_count(from.shape)), stream);

  size_t axes = from.shape.size();
  if (from.byte_strides.size() != axes)
    fail(ErrorKind::Usage, "input '{}' has {} axes, but {} strides", name, axes, from.byte_strides.size());
  Rows rows{.bytes = byte_size(from.dtype, take_even_axes(from, axes, byte_size(from.dtype, 1)))};
  rows.pitch = from.byte_strides[axes - 1];
  require(axes < from.shape.size() && rows.pitch >= rows.bytes,
          "input '{}' is not contiguous within its rows, or they do not ascend; make a copy in row-major order", name);
  rows.count = take_even_axes(from, axes, rows.pitch);

  int64_t blocks = 1;
  for (size_t axis = 0; axis < axes; ++axis) blocks *= from.shape[axis];
  for (int64_t block = 0; block < blocks; ++block) {
    int64_t offset = 0;
    int64_t rest = block;
    for (size_t axis = axes; axis-- > 0; rest /= from.shape[axis])
      offset += rest % from.shape[axis] * from.byte_strides[axis];
    device.copy_rows(to + block * rows.count * rows.bytes, first + offset, rows, stream);
  }
}

}  // namespace eaves::api
