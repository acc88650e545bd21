// What trtexec prints and exports, in its words and its JSON.
#pragma once

#include "cli/exec/trace.h"
#include "eaves/explain.h"

namespace eaves::cli::exec {

void print_summary(const Trace& trace, const Reporting& reporting);
void print_outputs(const Engine& engine, const NamedTensors& outputs);
void print_profile(const Explanation& explanation);

/// The source nodes of a step.
std::string layer_name(const std::vector<std::string>& source_nodes, std::string_view tactic);
/// Spelt so that they read back exactly.
std::vector<std::string> values_of(const Tensor& tensor);

std::string times_json(const Trace& trace);
std::string outputs_json(const Engine& engine, const NamedTensors& outputs);
std::string profile_json(const Explanation& explanation);
/// Their names alone.
std::string layers_json(const Engine& engine, size_t profile);
std::string layers_json(const Engine& engine, const Explanation& explanation);

}  // namespace eaves::cli::exec
