#include "backends/cuda/launch.h"

#include "base/text.h"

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
  visit("operands", launch.operands);
  if (!launch.tensor_map) return;
  visit("map.input", launch.tensor_map->input);
  visit("map.sizes", launch.tensor_map->sizes);
  visit("map.byte_strides", launch.tensor_map->byte_strides);
  visit("map.box", launch.tensor_map->box);
  visit("map.window_strides", launch.tensor_map->window_strides);
  visit("map.first_corner", launch.tensor_map->first_corner);
  visit("map.last_corner", launch.tensor_map->last_corner);
}

std::string prefix_of_part(size_t part) { return text("part{}.", part); }

Launch read_launch(const Attributes& parameters, const std::string& prefix) {
  Launch launch;
  if (parameters.find(prefix + "map.input") != nullptr) launch.tensor_map.emplace();
  for_each_field(launch, [&]<class T>(const char* name, T& field) { field = parameters.get<T>(prefix + name); });
  return launch;
}

void write_launch(const Launch& launch, const std::string& prefix, Attributes& parameters) {
  for_each_field(launch, [&](const char* name, const auto& field) { parameters.set(prefix + name, field); });
}

}  // namespace

Launch Launch::from(const Attributes& parameters) {
  Launch launch = read_launch(parameters, "");
  while (parameters.find(prefix_of_part(launch.parts.size()) + "kernel") != nullptr)
    launch.parts.push_back(read_launch(parameters, prefix_of_part(launch.parts.size())));
  return launch;
}

Attributes Launch::to_attributes() const {
  Attributes parameters;
  write_launch(*this, "", parameters);
  for (size_t part = 0; part < parts.size(); ++part) write_launch(parts[part], prefix_of_part(part), parameters);
  return parameters;
}

}  // namespace eaves::cuda
