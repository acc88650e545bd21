// A classifier's answer.
#pragma once

#include "eaves/eaves.h"

namespace eaves::cli {

/// One label a line.
std::vector<std::string> read_labels(const std::string& path);

/// Prints the `count` best classes of each sample, for every output that holds scores. `lines` are the
/// labels, if there are any.
void print_best_classes(const Engine& engine, const NamedTensors& outputs, int count,
                        const std::vector<std::string>& lines);

}  // namespace eaves::cli
