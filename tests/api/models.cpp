#include "api/models.h"

#include <cmath>
#include <protozero/pbf_writer.hpp>
#include <random>
#include <span>

namespace eaves {
namespace {

using protozero::pbf_writer;

// Field numbers and type codes are those of onnx.proto.
constexpr int kFloat = 1, kInt64 = 7, kListOfIntegers = 7;

constexpr int64_t kChannels = 32, kFilters = 64;

Tensor conv_weights() { return random_tensor({kFilters, kChannels, 3, 3}, 1, 0.06F); }

}  // namespace

OnnxWriter& OnnxWriter::input(const std::string& name, const std::vector<Size>& shape, DType dtype) {
  pbf_writer graph(graph_);
  pbf_writer input(graph, 11);
  input.add_string(1, name);
  pbf_writer type(input, 2);
  pbf_writer tensor(type, 1);
  tensor.add_int32(1, dtype == DType::Int64 ? kInt64 : kFloat);
  pbf_writer dimensions(tensor, 2);
  for (const Size& size : shape) {
    pbf_writer dimension(dimensions, 1);
    size.index() == 0 ? dimension.add_int64(1, std::get<int>(size)) : dimension.add_string(2, std::get<1>(size));
  }
  return *this;
}

OnnxWriter& OnnxWriter::weight(const std::string& name, const Tensor& floats) {
  pbf_writer graph(graph_);
  pbf_writer tensor(graph, 5);
  for (const int64_t size : floats.shape()) tensor.add_int64(1, size);
  tensor.add_int32(2, kFloat);
  tensor.add_string(8, name);
  tensor.add_bytes(9, floats.data<char>(), floats.byte_size());
  return *this;
}

OnnxWriter& OnnxWriter::node(const std::string& op, const std::vector<std::string>& inputs, const std::string& output,
                             const std::map<std::string, Dims>& attributes) {
  pbf_writer graph(graph_);
  pbf_writer node(graph, 1);
  for (const std::string& input : inputs) node.add_string(1, input);
  node.add_string(2, output);
  node.add_string(3, "make_" + output);
  node.add_string(4, op);
  for (const auto& [name, values] : attributes) {
    pbf_writer attribute(node, 5);
    attribute.add_string(1, name);
    for (const int64_t value : values) attribute.add_int64(8, value);
    attribute.add_int32(20, kListOfIntegers);
  }
  return *this;
}

OnnxWriter& OnnxWriter::output(const std::string& name) {
  pbf_writer graph(graph_);
  pbf_writer(graph, 12).add_string(1, name);
  return *this;
}

Bytes OnnxWriter::bytes() const {
  std::string file;
  pbf_writer model(file);
  model.add_int64(1, 8);
  model.add_message(7, graph_);
  pbf_writer(model, 8).add_int64(2, 17);
  {
    pbf_writer metadata(model, 14);
    metadata.add_string(1, "author");
    metadata.add_string(2, "tests");
  }
  const auto bytes = std::as_bytes(std::span(file));
  return {bytes.begin(), bytes.end()};
}

Tensor random_tensor(Dims shape, unsigned seed, float deviation) {
  Tensor tensor(DType::Float32, std::move(shape));
  std::mt19937 generator(seed);
  std::normal_distribution<float> normal(0, deviation);
  for (float& element : std::span(tensor.mutable_data<float>(), tensor.element_count())) element = normal(generator);
  return tensor;
}

double relative_error(const Tensor& actual, const Tensor& expected) {
  if (actual.shape() != expected.shape()) return INFINITY;
  double difference = 0;
  double norm = 1e-30;
  const float* got = actual.data<float>();
  for (const double wanted : std::span(expected.data<float>(), expected.element_count())) {
    difference += std::pow(*got++ - wanted, 2);
    norm += wanted * wanted;
  }
  return std::sqrt(difference / norm);
}

Bytes ConvModel::bytes(int side) {
  const auto size = [&](const std::string& name) { return side > 0 ? OnnxWriter::Size(side) : name; };
  return OnnxWriter()
      .input("image", {"N", int{kChannels}, size("height"), size("width")})
      .weight("weights", conv_weights())
      .node("Conv", {"image", "weights"}, "sums", {{"pads", {1, 1, 1, 1}}})
      .node("Relu", {"sums"}, "features")
      .node("GlobalAveragePool", {"features"}, "pooled")
      .output("features")
      .output("pooled")
      .bytes();
}

Tensor ConvModel::image(int64_t batch, unsigned seed, int64_t side) {
  return random_tensor({batch, kChannels, side, side}, seed);
}

NamedTensors ConvModel::expected(const Tensor& image) {
  const int64_t batch = image.shape()[0];
  const int64_t side = image.shape()[2];
  const Tensor weights = conv_weights();
  Tensor features(DType::Float32, {batch, kFilters, side, side});
  Tensor pooled(DType::Float32, {batch, kFilters, 1, 1});
  float* feature = features.mutable_data<float>();
  for (int64_t plane = 0; plane < batch * kFilters; ++plane) {
    const float* pixels = image.data<float>() + plane / kFilters * kChannels * side * side;
    const float* filter = weights.data<float>() + plane % kFilters * kChannels * 9;
    for (int64_t place = 0; place < side * side; ++place) {
      double sum = 0;
      for (int64_t tap = 0; tap < kChannels * 9; ++tap) {
        const int64_t y = place / side + tap / 3 % 3 - 1;
        const int64_t x = place % side + tap % 3 - 1;
        if (y >= 0 && y < side && x >= 0 && x < side) sum += filter[tap] * pixels[(tap / 9 * side + y) * side + x];
      }
      *feature = static_cast<float>(std::max(sum, 0.0));
      pooled.mutable_data<float>()[plane] += *feature++ / static_cast<float>(side * side);
    }
  }
  return {{"features", features}, {"pooled", pooled}};
}

}  // namespace eaves
