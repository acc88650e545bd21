#include "builder/quantization/weights.h"

#include <algorithm>
#include <cmath>

#include "base/elements.h"
#include "base/parallel.h"
#include "base/small_floats.h"
#include "ops/filters.h"
#include "ops/window.h"

namespace eaves::builder {
namespace {

/// Output channels that a task takes. Where they are a matrix's columns, that makes whole cache lines.
constexpr int64_t kBlock = 64;

struct IntegerCodes {
  static constexpr float kLargest = 127;

  /// Returns what the code stands for.
  static float encode(float steps, uint8_t& code) {
    constexpr float kRounder = 12582912;  // 1.5 * 2^23: a sum with it has no fraction.
    const float nearest = (std::max(-kLargest, std::min(kLargest, steps)) + kRounder) - kRounder;
    code = static_cast<uint8_t>(static_cast<int>(nearest));
    return nearest;
  }
};

struct FloatCodes {
  static constexpr float kLargest = 448;

  static float encode(float steps, uint8_t& code) {
    code = encode_small_float(DType::Float8E4M3FN, std::clamp(steps, -kLargest, kLargest));
    return static_cast<float>(decode_small_float(DType::Float8E4M3FN, code));
  }
};

Tensor as_floats(const Tensor& tensor) {
  if (tensor.dtype() == DType::Float32) return tensor.aligned();
  Tensor floats(DType::Float32, tensor.shape());
  read_floats(tensor, 0, {floats.mutable_data<float>(), static_cast<size_t>(floats.element_count())});
  return floats;
}

template <class Codes>
class Rounder {
 public:
  Rounder(const Node& layer, DType codes, std::span<const float> input_means)
      : filters_(ops::Filters::of(layer).value()),
        weights_(as_floats(*layer.inputs[1]->constant)),
        dtype_(layer.output()->dtype()),
        depth_(weights_.element_count() / filters_.count),
        groups_(layer.is(ops::kConv) ? ops::groups_of(layer) : 1),
        means_(depth_ * groups_),
        steps_(filters_.count),
        result_{.codes = Tensor(codes, filters_.shape), .drifts = std::vector<double>(filters_.count)},
        codes_(result_.codes.mutable_data<uint8_t>()) {
    const int64_t channels = filters_.shape[1 - filters_.axis] * groups_;
    if (std::ssize(input_means) != channels) return;
    const int64_t taps = std::ssize(means_) / channels;
    for (int64_t i = 0; i < std::ssize(means_); ++i) means_[i] = input_means[i / taps];
  }

  QuantizedWeights run() && {
    parallel_for((filters_.count + kBlock - 1) / kBlock, [&](int64_t block) { round_block(block * kBlock); });
    Dims shape(filters_.shape.size(), 1);
    shape[filters_.axis] = filters_.count;
    result_.scales = tensor_of_reals(dtype_, shape, steps_);
    return std::move(result_);
  }

 private:
  /// Calls `visit(position, channel, place in the channel's filter)` in the order of memory.
  template <class Visit>
  void for_each_in_block(int64_t first, const Visit& visit) const {
    const int64_t end = std::min(first + kBlock, filters_.count);
    if (filters_.axis == 0) {
      for (int64_t channel = first; channel < end; ++channel)
        for (int64_t place = 0; place < depth_; ++place) visit(channel * depth_ + place, channel - first, place);
    } else {
      for (int64_t place = 0; place < depth_; ++place)
        for (int64_t channel = first; channel < end; ++channel)
          visit(place * filters_.count + channel, channel - first, place);
    }
  }

  void round_block(int64_t first) {
    const float* const weights = weights_.data<float>();
    std::array<float, kBlock> peaks{};
    for_each_in_block(first, [&](int64_t position, int64_t lane, int64_t /*place*/) {
      peaks[lane] = std::max(peaks[lane], std::abs(weights[position]));
    });

    const int64_t lanes = std::min(kBlock, filters_.count - first);
    std::array<float, kBlock> factors{};
    std::array<const float*, kBlock> means{};
    for (int64_t lane = 0; lane < lanes; ++lane) {
      steps_[first + lane] = step_for(peaks[lane], Codes::kLargest, dtype_);
      factors[lane] = static_cast<float>(1 / steps_[first + lane]);
      means[lane] = &means_[(first + lane) / (filters_.count / groups_) * depth_];
    }
    std::array<float, kBlock> drifts{};
    for_each_in_block(first, [&](int64_t position, int64_t lane, int64_t place) {
      const float steps = weights[position] * factors[lane];
      drifts[lane] += (Codes::encode(steps, codes_[position]) - steps) * means[lane][place];
    });
    for (int64_t lane = 0; lane < lanes; ++lane) result_.drifts[first + lane] = drifts[lane] * steps_[first + lane];
  }

  const ops::Filters filters_;
  const Tensor weights_;
  const DType dtype_;
  const int64_t depth_;
  const int64_t groups_;
  std::vector<float> means_;  ///< Under each weight of a filter, for each group.
  std::vector<double> steps_;
  QuantizedWeights result_;
  uint8_t* const codes_;
};

}  // namespace

double step_for(double bound, double levels, DType dtype) {
  // Products of two steps, and quotients by a third, must stay far from the ends of float32.
  const double least = dtype == DType::Float16 ? 0x1p-24 : 0x1p-40;
  return round_to(dtype, std::max(bound / levels, least));
}

QuantizedWeights quantize_weights(const Node& layer, DType codes, std::span<const float> input_means) {
  return is_float(codes) ? Rounder<FloatCodes>(layer, codes, input_means).run()
                         : Rounder<IntegerCodes>(layer, codes, input_means).run();
}

}  // namespace eaves::builder
