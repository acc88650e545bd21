// Changing the colours of images whose last axis holds red, green and blue.
#include <array>

#include "formats/tensorflow/lowering/call.h"
#include "ops/reduce.h"

namespace eaves::tensorflow {
namespace {

using X = const Expr&;
using Pixel = std::array<Expr, 3>;

Expr fraction_of(X x) { return x - unary(Op::Floor, x); }

/// Hue is in turns.
Pixel to_hsv(const Pixel& pixel) {
  const auto& [red, green, blue] = pixel;
  const Expr value = max(max(red, green), blue);
  const Expr range = value - min(min(red, green), blue);
  const Expr sixths = select(equal(red, value), (green - blue) / range,
                             select(equal(green, value), (blue - red) / range + 2, (red - green) / range + 4));
  return {select(less(0, range), fraction_of(sixths / 6), 0), select(less(0, value), range / value, 0), value};
}

/// How much of each channel a pure hue has.
Pixel shares_of(X hue) {
  const auto distance = [&](int sixths) { return unary(Op::Abs, hue * 6 - sixths); };
  return {clamp(distance(3) - 1, 0, 1), clamp(2 - distance(2), 0, 1), clamp(2 - distance(4), 0, 1)};
}

Pixel to_rgb(const Pixel& hsv) {
  Pixel pixel = shares_of(hsv[0]);
  for (Expr& channel : pixel) channel = (1 - hsv[1] + hsv[1] * channel) * hsv[2];
  return pixel;
}

Pixel with_hue_turned(const Pixel& given, X turns) {
  const Expr low = min(min(given[0], given[1]), given[2]);
  const Pixel hsv = to_hsv(given);
  Pixel pixel = shares_of(fraction_of(hsv[0] + turns));
  for (Expr& channel : pixel) channel = low + (hsv[2] - low) * channel;
  return pixel;
}

Pixel with_saturation_scaled(const Pixel& given, X factor) {
  const Pixel hsv = to_hsv(given);
  return to_rgb({hsv[0], clamp(hsv[1] * factor, 0, 1), hsv[2]});
}

/// `change` also gets the node's second input, if it has one.
Lowering each_pixel(const std::function<Pixel(const Pixel&, X)>& change) {
  return [change](const Call& call) -> Results {
    Value* image = call.input(0, 1);
    const int last = image->rank() - 1;
    require(!differ(image->shape()[last], 3), "its image {} must have 3 channels", to_string(image->shape()));
    return {ops::indexed(call.graph(), image->shape(), [&](Reader& at, const Index& i) {
      const auto channel = [&](int which) { return widened(at(image, with_axis(i, last, which))); };
      const Expr amount = call.count() > 1 ? cast(channel(0).dtype(), at(call.input(1, 0, 0), {})) : Expr();
      const Pixel pixel = change({channel(0), channel(1), channel(2)}, amount);
      return cast(image->dtype(), select(equal(i[last], 0), pixel[0], select(equal(i[last], 1), pixel[1], pixel[2])));
    })};
  };
}

Results lower_contrast(const Call& call) {
  Value* image = call.input(0, 3);
  Value* means = ops::reduce(call.graph(), image, ops::Reduction::Mean, {image->rank() - 3, image->rank() - 2});
  return {ops::map(
      call.graph(), [](X x, X mean, X factor) { return (x - mean) * factor + mean; }, image, means,
      call.scalar(1, image->dtype()))};
}

}  // namespace

std::vector<Operator> colour_operators() {
  return {
      {"AdjustContrastv2", lower_contrast},
      {"AdjustHue", each_pixel(with_hue_turned)},
      {"AdjustSaturation", each_pixel(with_saturation_scaled)},
      {"HSVToRGB", each_pixel([](const Pixel& pixel, X) { return to_rgb(pixel); })},
      {"RGBToHSV", each_pixel([](const Pixel& pixel, X) { return to_hsv(pixel); })},
  };
}

}  // namespace eaves::tensorflow
