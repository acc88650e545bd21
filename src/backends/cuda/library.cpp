#include "backends/cuda/library.h"

#include "backends/cuda/cuda_backend.h"
#include "backends/cuda/toolkit.h"
#include "base/text.h"

namespace eaves::cuda {
namespace {

template <class Self, class Visit>
void for_each_field(Self& call, const Visit& visit) {
  visit("library", call.library);
  visit("version", call.version);
  visit("algorithm", call.algorithm);
  visit("input.bits", call.input_bits);
  visit("input.shape", call.input_shape);
  visit("input.strides", call.input_strides);
  visit("output.bits", call.output_bits);
  visit("output.shape", call.output_shape);
  visit("output.strides", call.output_strides);
  visit("allows_tf32", call.allows_tf32);
  visit("filter", call.filter);
  visit("padding", call.padding);
  visit("strides", call.strides);
  visit("dilations", call.dilations);
  visit("groups", call.groups);
  visit("adds_residual", call.adds_residual);
  visit("ends_in_relu", call.ends_in_relu);
}

}  // namespace

std::optional<LibraryCall> LibraryCall::from(const Attributes& parameters) {
  if (parameters.find("library") == nullptr) return std::nullopt;
  LibraryCall call;
  for_each_field(call, [&]<class T>(const char* name, T& field) { field = parameters.get<T>(name); });
  return call;
}

Attributes LibraryCall::to_attributes() const {
  Attributes parameters;
  for_each_field(*this, [&](const char* name, const auto& field) { parameters.set(name, field); });
  return parameters;
}

std::optional<std::string> missing_library(const Plan& plan, Device* device) {
  for (const Step& step : plan.steps) {
    if (const std::optional<LibraryCall> call = LibraryCall::from(step.parameters)) {
      const std::shared_ptr<Library> library = device != nullptr ? library_of(*device, call->library) : nullptr;
      if (library == nullptr || library->version() != call->version)
        return text("version {} of {}", call->version, call->library);
    }
    for (const Plan& region : step.regions)
      if (auto missing = missing_library(region, device)) return missing;
  }
  return std::nullopt;
}

}  // namespace eaves::cuda
