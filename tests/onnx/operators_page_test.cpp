// Keeps the table in docs/operators.md equal to the tables in the code.
#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "base/text.h"
#include "formats/onnx/lowering/operator.h"

namespace eaves::onnx {
namespace {

constexpr std::string_view kHeading = "| Operator | Opsets | Runs | Remarks |\n|---|---|---|---|\n";

std::string row_of(std::span<const Operator> versions) {
  std::vector<std::string_view> remarks;
  bool on_host = false;
  for (const Operator& entry : versions) {
    on_host |= entry.remark == kOnHost;
    if (!entry.remark.empty() && entry.remark != kOnHost) remarks.push_back(entry.remark);
  }
  const std::string opsets = join(versions, ", ", [](const Operator& entry) { return std::to_string(entry.since); });
  return text("| {} | {} | {} | {} |\n", versions.front().name, opsets, on_host ? "host" : "device",
              join(remarks, " "));
}

TEST(OperatorsPage, ListsEveryOperator) {
  std::string table(kHeading);
  for (const Operator& entry : all_operators())
    if (&entry == versions_of(entry.name).data()) table += row_of(versions_of(entry.name));

  const std::string page = (std::ostringstream() << std::ifstream(OPERATORS_PAGE).rdbuf()).str();
  const std::string wanted = page.substr(0, page.find(kHeading)) + table;
  if (std::getenv("EAVES_UPDATE_DOCS") != nullptr) {
    std::ofstream(OPERATORS_PAGE) << wanted;
  } else {
    EXPECT_EQ(page, wanted) << "run this test with EAVES_UPDATE_DOCS=1";
  }
}

}  // namespace
}  // namespace eaves::onnx
