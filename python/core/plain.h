// What the parts of the module share.
#pragma once

#include <nanobind/stl/array.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <chrono>
#include <span>

#include "arrays.h"
#include "eaves/cancel.h"

namespace eaves::python {

using Triple = std::array<int64_t, 3>;
using PlainProfile = std::pair<std::map<std::string, std::vector<Triple>>, std::map<std::string, Triple>>;
using HostInputs = std::map<std::string, ConstHostArray>;

inline SizeRange range_of(const Triple& range) { return {range[0], range[1], range[2]}; }
inline Triple triple_of(const SizeRange& range) { return {range.min, range.opt, range.max}; }

template <class Items, class Convert>
auto each(const Items& items, const Convert& convert) {
  std::vector<decltype(convert(items.front()))> converted;
  for (const auto& item : items) converted.push_back(convert(item));
  return converted;
}

inline Profile profile_of(const PlainProfile& plain) {
  Profile profile;
  for (const auto& [name, shape] : plain.first) profile.shapes[name] = each(shape, range_of);
  for (const auto& [name, range] : plain.second) profile.dims[name] = range_of(range);
  return profile;
}

inline auto plain_step(const StepInfo& step) {
  return std::tuple(step.device, step.tactic, step.candidate, step.source_nodes, step.flops, step.bytes, step.tuned_us,
                    to_string(step.precision));
}

inline auto plain_plan(const PlanInfo& plan) {
  return std::tuple(each(plan.steps, plain_step), plan.launches, plan.weight_bytes, plan.activation_bytes,
                    plan.checked);
}

/// Messages quote names from files, which need not be UTF-8.
inline nb::object readable(std::string_view message) {
  return nb::bytes(message.data(), message.size()).attr("decode")("utf-8", "replace");
}

template <class Value>
nb::dict plain_map(const std::map<std::string, Value>& entries) {
  nb::dict plain;
  for (const auto& [key, value] : entries) {
    if constexpr (std::is_same_v<Value, std::string>) {
      plain[readable(key)] = readable(value);
    } else {
      plain[readable(key)] = value;
    }
  }
  return plain;
}

inline void log_in_python(LogLevel level, std::string_view message) {
  const nb::gil_scoped_acquire gil;
  const nb::object logger = nb::module_::import_("logging").attr("getLogger")("eaves");
  logger.attr(level == LogLevel::Debug ? "debug" : "warning")("%s", readable(message));
}

/// Taking the GIL may mean waiting for another thread, so a loop does not ask at each trip.
inline bool python_cancels() {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::milliseconds kPause{20};
  thread_local Clock::time_point asked;
  if (Clock::now() - asked < kPause) return false;
  const nb::gil_scoped_acquire gil;
  const bool is_due = nb::cast<bool>(nb::module_::import_("eaves._cancel").attr("any_is_due")());
  asked = Clock::now();
  return is_due;
}

template <class Work>
auto without_gil(const Work& work) {
  const CancelWhen cancel(python_cancels);
  const nb::gil_scoped_release released;
  return work();
}

/// Calls `open` with the path, or with the bytes themselves.
template <class Open>
auto open_source(const nb::bytes& source, bool is_path, const Open& open) {
  const std::span bytes(static_cast<const std::byte*>(source.data()), source.size());
  const std::string path = is_path ? std::string(source.c_str(), source.size()) : "";
  return without_gil([&] { return is_path ? open(path) : open(std::vector(bytes.begin(), bytes.end())); });
}

void define_explanations(nb::module_& module);
void define_operators(nb::module_& module);
void define_serving(nb::module_& module);
void define_tools(nb::module_& module);

}  // namespace eaves::python
