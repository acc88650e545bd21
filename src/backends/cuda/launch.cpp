#include "backends/cuda/launch.h"

namespace eaves::cuda {
namespace {

template <class Self, class Visit>
void for_each_field(Self& launch, const Visit& visit) {
  visit("kernel", launch.kernel);
  visit("blocks", launch.blocks);
  visit("threads", launch.threads);
  visit("shared_bytes", launch.shared_bytes);
  visit("cluster", launch.cluster);
  visit("weights", launch.weights);
  visit("can_reverse", launch.can_reverse);
  visit("sizes", launch.sizes);
  if (!launch.tensor_map) return;
  visit("map.input", launch.tensor_map->input);
  visit("map.sizes", launch.tensor_map->sizes);
  visit("map.byte_strides", launch.tensor_map->byte_strides);
  visit("map.box", launch.tensor_map->box);
  visit("map.window_strides", launch.tensor_map->window_strides);
  visit("map.first_corner", launch.tensor_map->first_corner);
  visit("map.last_corner", launch.tensor_map->last_corner);
}

}  // namespace

Launch Launch::from(const Attributes& parameters) {
  Launch launch;
  if (parameters.find("map.input") != nullptr) launch.tensor_map.emplace();
  for_each_field(launch, [&]<class T>(const char* name, T& field) { field = parameters.get<T>(name); });
  return launch;
}

Attributes Launch::to_attributes() const {
  Attributes parameters;
  for_each_field(*this, [&](const char* name, const auto& field) { parameters.set(name, field); });
  return parameters;
}

}  // namespace eaves::cuda
