#include "api/calibration/requests.h"

#include <algorithm>
#include <cmath>

#include "api/describe.h"
#include "api/profiles.h"
#include "base/elements.h"
#include "base/fail.h"
#include "runtime/signature.h"

namespace eaves::api {
namespace {

bool is_within(const SizeRange& range, int64_t size) { return range.min <= size && size <= range.max; }

std::string describe_shape(const TensorInfo& input) {
  const auto size = [](const SizeRange& range) { return range == kAnySize ? "any" : to_string(range); };
  return text("[{}]", join(input.shape, ", ", size));
}

/// Minus infinity passes, since masks hold it.
void refuse_nan(const Sample& sample, const std::string& input, const Tensor& tensor) {
  constexpr int64_t kChunk = 1 << 12;
  std::vector<float> chunk;
  for (int64_t first = 0; is_float(tensor.dtype()) && first < tensor.element_count(); first += kChunk) {
    chunk.resize(std::min(kChunk, tensor.element_count() - first));
    read_floats(tensor, first, chunk);
    const auto bad = std::ranges::find_if(chunk, [](float value) { return !(value < HUGE_VALF); });
    if (bad != chunk.end())
      fail(ErrorKind::BadInput, "{} has {} at element {} of input '{}'; mend that sample, or leave it out", sample.name,
           std::isnan(*bad) ? "NaN" : "infinity", first + (bad - chunk.begin()), input);
  }
}

std::span<const std::byte> row_of(const Tensor& tensor, int64_t row) {
  const size_t bytes = tensor.byte_size() / tensor.shape().front();
  return {tensor.data() + row * bytes, bytes};
}

void set_row(Tensor& tensor, int64_t row, std::span<const std::byte> content) {
  std::ranges::copy(content, tensor.mutable_data() + row * content.size());
}

}  // namespace

Batcher::Batcher(const Study& study, Sink sink)
    : inputs_(describe_inputs(*study.network, std::vector{complete(study.network->graph, study.hull(),
                                                                   [](const std::string&) { return kAnySize; })})),
      has_other_inputs_(study.network->is_deferred()),
      sink_(std::move(sink)) {}

Tensor Batcher::fitted(const Sample& sample, const Tensor& given, const TensorInfo& input) const {
  Tensor tensor = given.dtype() == DType::Float64 && input.dtype == DType::Float32
                      ? tensor_of_reals(input.dtype, given.shape(), reals_of(given))
                      : given.aligned();
  require(tensor.dtype() == input.dtype, "input '{}' is {}, but {} holds {}; convert it with astype('{}')", input.name,
          to_string(input.dtype), sample.name, to_string(tensor.dtype()), to_string(input.dtype));
  refuse_nan(sample, input.name, tensor);

  Dims shape = given.shape();
  if (shape.size() + 1 == input.shape.size()) shape.insert(shape.begin(), 1);
  bool fits = shape.size() == input.shape.size();
  for (size_t axis = 0; fits && axis < shape.size(); ++axis)
    fits = is_within(input.shape[axis], shape[axis]) || (axis == 0 && shape[0] > 0 && input.shape[0].opt > 0);
  require(fits, "input '{}' has the shape {}, but {} has {}; give samples of the input's shape, with any batch or none",
          input.name, describe_shape(input), sample.name, to_string(given.shape()));
  return tensor.reshaped(shape);
}

Sample Batcher::checked(const Sample& sample) const {
  Sample result{has_other_inputs_ ? sample.inputs : NamedTensors(), sample.name};
  for (size_t position = 0; position < inputs_.size(); ++position) {
    const TensorInfo& input = inputs_[position];
    auto found = sample.inputs.end();
    for (const std::string& key : {input.name, input.name + ":0", std::to_string(position)})
      if (found == sample.inputs.end()) found = sample.inputs.find(key);
    if (found == sample.inputs.end())
      fail(ErrorKind::BadInput, "{} has {}, and lacks input '{}'; give each input under its name", sample.name,
           sample.inputs.empty() ? "nothing"
                                 : join(sample.inputs, ", ", [](const auto& it) { return text("'{}'", it.first); }),
           input.name);
    result.inputs.erase(found->first);
    result.inputs[input.name] = fitted(sample, found->second, input);
  }

  const std::vector<const TensorInfo*> batched = misfits(result);
  const auto rows_of = [&](const TensorInfo* input) { return result.inputs.at(input->name).shape().front(); };
  for (const TensorInfo* input : batched)
    require(rows_of(input) == rows_of(batched[0]) && input->shape[0].opt == batched[0]->shape[0].opt,
            "{} has {} rows of input '{}' {} and {} of input '{}' {}, which make no batch; give the inputs' own shapes",
            sample.name, rows_of(batched[0]), batched[0]->name, describe_shape(*batched[0]), rows_of(input),
            input->name, describe_shape(*input));
  return result;
}

std::vector<const TensorInfo*> Batcher::misfits(const Sample& sample) const {
  std::vector<const TensorInfo*> found;
  for (const TensorInfo& input : inputs_)
    if (!input.shape.empty() && !is_within(input.shape[0], sample.inputs.at(input.name).shape()[0]))
      found.push_back(&input);
  return found;
}

void Batcher::add(const Sample& sample) {
  const std::vector<const TensorInfo*> batched = misfits(sample);
  if (batched.empty()) {
    const bool has_rows = !inputs_.empty() && !inputs_[0].shape.empty();
    rows_ += has_rows ? sample.inputs.at(inputs_[0].name).shape().front() : 1;
    return sink_(sample);
  }

  const int64_t size = batched[0]->shape[0].opt;
  const auto shape_of_batch = [&](const TensorInfo* input) {
    Dims shape = sample.inputs.at(input->name).shape();
    shape[0] = size;
    return shape;
  };
  const auto can_join = [&](const TensorInfo* input) {
    return batch_.inputs.at(input->name).shape() == shape_of_batch(input);
  };
  if (filled_ > 0 && (batched != batched_ || !std::ranges::all_of(batched, can_join))) flush();
  batched_ = batched;
  for (int64_t row = 0; row < sample.inputs.at(batched[0]->name).shape()[0]; ++row, ++rows_) {
    if (filled_ == 0) {
      batch_ = sample;
      for (const TensorInfo* input : batched) batch_.inputs[input->name] = Tensor(input->dtype, shape_of_batch(input));
    }
    for (const TensorInfo* input : batched)
      set_row(batch_.inputs.at(input->name), filled_, row_of(sample.inputs.at(input->name), row));
    if (++filled_ == size) flush();
  }
}

void Batcher::flush() {
  if (filled_ == 0) return;
  for (const TensorInfo* input : batched_) {
    Tensor& tensor = batch_.inputs.at(input->name);
    for (int64_t row = filled_; row < tensor.shape()[0]; ++row) set_row(tensor, row, row_of(tensor, row % filled_));
  }
  filled_ = 0;
  sink_(batch_);
}

}  // namespace eaves::api
