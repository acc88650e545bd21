#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace eaves {

/// Rows of cells in aligned columns, made printable(). `alignment` has '<' or '>' for each column.
std::string format_table(std::string_view alignment, std::vector<std::vector<std::string>> rows);

}  // namespace eaves
