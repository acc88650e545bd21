#include "base/frame_format.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/elements.h"
#include "base/fail.h"

namespace eaves {
namespace {

std::optional<int64_t> parse_size(std::string_view digits) {
  int32_t size = 0;
  const char* const end = digits.data() + digits.size();
  return std::from_chars(digits.data(), end, size).ptr == end && size > 0 ? std::optional(size) : std::nullopt;
}

}  // namespace

FrameFormat FrameFormat::parse(std::string_view word) {
  std::string_view rest = word;
  const auto next = [&] {
    const std::string_view part = rest.substr(0, rest.find(':'));
    rest.remove_prefix(std::min(part.size() + 1, rest.size()));
    return part;
  };
  const auto choose = [&](std::string_view what, std::initializer_list<std::string_view> choices) {
    const std::string_view part = next();
    if (std::ranges::count(choices, part) == 0)
      fail(ErrorKind::Usage,
           "the input format '{}' has '{}' for its {}; choose one of {}, and write TYPE:LAYOUT:CHANNELS, such as "
           "uint8:nhwc:bgr",
           word, part, what, join(choices, ", "));
    return part;
  };

  FrameFormat format;
  format.dtype = choose("type", {"uint8", "uint16"}) == "uint8" ? DType::UInt8 : DType::UInt16;
  format.channels_last = choose("layout", {"nhwc", "nchw"}) == "nhwc";
  format.order = choose("channels", {"rgb", "bgr", "rgba", "bgra", "gray"});
  if (format.order == "gray") format.order = "y";
  if (rest.empty()) return format;

  const size_t cross = rest.find('x');
  const std::optional<int64_t> height = parse_size(rest.substr(0, cross));
  const std::optional<int64_t> width = parse_size(cross == std::string_view::npos ? "" : rest.substr(cross + 1));
  if (!height || !width)
    fail(ErrorKind::Usage, "the input format '{}' ends in '{}'; write the model's HEIGHTxWIDTH there, or nothing", word,
         rest);
  format.model_size = {*height, *width};
  return format;
}

void check_normalisation(const PictureOptions& options, DType dtype, int64_t channels) {
  if (!is_float(dtype) && options != PictureOptions{options.resize})
    fail(ErrorKind::Usage, "an input of type {} takes pixels as they are; drop --mean and --std", to_string(dtype));
  for (const std::vector<double>* values : {&options.mean, &options.deviation}) {
    if (values->size() != 1 && std::ssize(*values) != channels)
      fail(ErrorKind::Usage, "--mean and --std take one number each{}",
           channels == 1 ? ", since the input is grey" : ", or one for each of the 3 channels");
    if (!std::ranges::all_of(*values, [](double value) { return std::isfinite(value) && value <= 1; }))
      fail(ErrorKind::Usage, "for --mean and --std, pixels run from 0 to 1, not to 255; divide by 255");
  }
  if (std::ranges::min(options.deviation) <= 0) fail(ErrorKind::Usage, "--std divides, so it must be above 0");
}

Tensor frame_of(const Tensor& picture, const FrameFormat& format) {
  const int64_t area = picture.shape()[0] * picture.shape()[1];
  const int64_t channels = std::ssize(format.order);
  Tensor frame(format.dtype, format.arrange(picture.shape()[0], picture.shape()[1], channels));
  std::byte* const to = frame.mutable_data();
  for (int64_t channel = 0; channel < channels; ++channel) {
    const size_t colour = std::string_view("rgbay").find(format.order[channel]);
    for (int64_t place = 0; place < area; ++place) {
      const uint8_t* rgb = picture.data<uint8_t>() + 3 * place;
      const int64_t level = colour < 3 ? rgb[colour] : colour == 3 ? 255 : luma<int>(rgb[0], rgb[1], rgb[2]);
      write_integer(format.dtype, to, format.channels_last ? place * channels + channel : channel * area + place,
                    level * (format.full_scale() / 255));
    }
  }
  return frame;
}

}  // namespace eaves
