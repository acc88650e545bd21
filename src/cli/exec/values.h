// The values of trtexec's flags. A parser's error says what to write instead; its caller names the flag.
#pragma once

#include "cli/exec/settings.h"

namespace eaves::cli::exec {

int64_t parse_count(std::string_view value, int64_t least, int64_t most = INT32_MAX);
/// Not negative.
double parse_amount(std::string_view value);
/// MiB, unless it ends in B, K, M or G.
int64_t parse_memory(std::string_view value);
std::vector<double> parse_percentiles(std::string_view value);

/// NAME:VALUE,NAME:VALUE, where a name may be in single quotes.
std::vector<std::pair<std::string, std::string>> parse_pairs(std::string_view list);
void add_shapes(Shapes& shapes, std::string_view list);
/// NAME,X,Y,Z
void add_uff_input(Shapes& inputs, std::string_view value);
/// TYPE:LAYOUT,TYPE:LAYOUT
std::vector<DType> parse_io_formats(std::string_view list);
void add_layer_precisions(std::vector<LayerPrecision>& precisions, std::string_view list);

}  // namespace eaves::cli::exec
