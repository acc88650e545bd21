#include "base/table.h"

#include <algorithm>

#include "base/names.h"
#include "base/text.h"

namespace eaves {
namespace {

/// In characters of UTF-8.
size_t width_of(std::string_view cell) {
  return std::ranges::count_if(cell, [](char byte) { return (byte & 0xc0) != 0x80; });
}

}  // namespace

std::string format_table(std::string_view alignment, std::vector<std::vector<std::string>> rows) {
  std::vector<size_t> widths(alignment.size());
  for (auto& row : rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      row[column] = printable(row[column]);
      widths[column] = std::max(widths[column], width_of(row[column]));
    }
  }

  return join(rows, "\n", [&](const std::vector<std::string>& row) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column) {
      const std::string padding(widths[column] - width_of(row[column]), ' ');
      line += (alignment[column] == '>' ? padding + row[column] : row[column] + padding) + "  ";
    }
    return line.erase(line.find_last_not_of(' ') + 1);
  });
}

}  // namespace eaves
