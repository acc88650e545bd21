#include "cli/pictures/prepare.h"

#include <algorithm>
#include <cmath>

#include "base/elements.h"
#include "base/fail.h"
#include "base/frame_format.h"
#include "cli/pictures/resample.h"
#include "cli/sizes.h"
#include "cli/words.h"

namespace eaves::cli {
namespace {

std::vector<double> parse_channel_values(std::string_view flag, std::string_view word) {
  std::vector<double> values;
  for (const std::string_view piece : split(word, ',')) values.push_back(parse_number<double>(piece).value_or(NAN));
  if ((values.size() != 1 && values.size() != 3) ||
      !std::ranges::all_of(values, [](double v) { return std::isfinite(v); }))
    fail(ErrorKind::Usage, "{} {}: write one number, or three as R,G,B", flag, word);
  // Such values would be taken silently, and give the network a nearly blank picture.
  if (std::ranges::max(values) > 1)
    fail(ErrorKind::Usage, "{} {}: pixels run from 0 to 1 here, not to 255; divide by 255", flag, word);
  return values;
}

Tensor centred_on_black(const Tensor& picture, int64_t height, int64_t width) {
  const Dims& shape = picture.shape();
  const int64_t top = (height - shape[0]) / 2;
  const int64_t left = (width - shape[1]) / 2;
  const int64_t row_bytes = shape[1] * shape[2];
  Tensor canvas(DType::UInt8, {height, width, shape[2]});
  for (int64_t y = 0; y < shape[0]; ++y)
    std::copy_n(picture.data() + y * row_bytes, row_bytes,
                canvas.mutable_data() + ((top + y) * width + left) * shape[2]);
  return canvas;
}

Tensor fitted(const Tensor& picture, int64_t height, int64_t width, Resize resize) {
  AxisScale rows = {0, static_cast<double>(picture.shape()[0]), height};
  AxisScale columns = {0, static_cast<double>(picture.shape()[1]), width};
  const double row_zoom = static_cast<double>(height) / rows.end;
  const double column_zoom = static_cast<double>(width) / columns.end;
  for (AxisScale* axis : {&rows, &columns}) {
    if (resize == Resize::Crop) {
      axis->begin = (axis->end - static_cast<double>(axis->size) / std::max(row_zoom, column_zoom)) / 2;
      axis->end -= axis->begin;
    } else if (resize == Resize::Letterbox) {
      axis->size = std::clamp<int64_t>(std::llround(axis->end * std::min(row_zoom, column_zoom)), 1, axis->size);
    }
  }
  return centred_on_black(resample(picture, rows, columns), height, width);
}

}  // namespace

std::vector<double> parse_mean(std::string_view word) { return parse_channel_values("--mean", word); }

std::vector<double> parse_deviation(std::string_view word) {
  std::vector<double> values = parse_channel_values("--std", word);
  if (std::ranges::min(values) <= 0) fail(ErrorKind::Usage, "--std {}: it divides, so it must be above 0", word);
  return values;
}

bool takes_channels_last(const TensorInfo& input) {
  const size_t rank = input.shape.size();
  if ((rank == 3 || rank == 4) && (is_float(input.dtype) || input.dtype == DType::UInt8)) {
    const SizeRange& first = input.shape[rank - 3];
    const SizeRange& last = input.shape[rank - 1];
    for (const int64_t channels : {3, 1}) {
      if (is_fixed(first) && first.min == channels) return false;
      if (is_fixed(last) && last.min == channels) return true;
    }
    if (holds(first, 3)) return false;
  }
  fail(ErrorKind::BadInput,
       "input '{}' is {}, but a picture needs NCHW or NHWC with 1 or 3 channels, of floats or uint8; give it a .npy "
       "file",
       input.name, describe(input));
}

Tensor prepare_picture(const Tensor& picture, const PictureForm& form, const PictureOptions& options) {
  const auto last_three = std::span(form.shape).last<3>();
  const int64_t channels = last_three[form.channels_last ? 2 : 0];
  const int64_t height = last_three[form.channels_last ? 0 : 1];
  const int64_t width = last_three[form.channels_last ? 1 : 2];
  require((channels == 1 || channels == 3) && height > 0 && width > 0, "a picture cannot take the shape {}",
          to_string(form.shape));
  check_normalisation(options, form.dtype, channels);
  const Tensor pixels =
      fitted(channels == 1 ? frame_of(picture, {.order = "y"}) : picture, height, width, options.resize);

  Tensor input(form.dtype, form.shape);
  std::byte* to = input.mutable_data();
  const int64_t area = height * width;
  const int64_t count = input.element_count();
  for (int64_t i = 0; i < count; ++i) {
    const int64_t channel = (form.channels_last ? i : i / area) % channels;
    const int64_t place = (form.channels_last ? i / channels : i) % area;
    const double pixel = pixels.data<uint8_t>()[place * channels + channel];
    const double mean = options.mean[channel % options.mean.size()];
    const double deviation = options.deviation[channel % options.deviation.size()];
    write_real(form.dtype, to, i, is_float(form.dtype) ? (pixel / 255 - mean) / deviation : pixel);
  }
  return input;
}

}  // namespace eaves::cli
