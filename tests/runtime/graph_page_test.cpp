// Whatever an engine file may store by name is specified in docs/engine-graph.md.
#include <gmock/gmock.h>

#include <fstream>
#include <sstream>

#include "base/text.h"
#include "ops/registry.h"

namespace eaves {
namespace {

TEST(GraphPage, SpecifiesEveryOperationAndPrimitive) {
  const std::string page = (std::ostringstream() << std::ifstream(GRAPH_PAGE).rdbuf()).str();
  const size_t second_half = page.find("## Primitives");
  const auto mentions = [](std::string_view part, std::string_view name) {
    return part.find(text("`{}`", name)) != std::string_view::npos;
  };
  for (int op = 0; op <= static_cast<int>(Op::LessEqual); ++op)
    EXPECT_TRUE(mentions(page.substr(0, second_half), to_string(static_cast<Op>(op))))
        << to_string(static_cast<Op>(op));
  for (const Primitive* primitive : ops::all_primitives()) {
    EXPECT_TRUE(mentions(page.substr(second_half), primitive->name)) << primitive->name;
    EXPECT_EQ(primitive->version, 1) << "specify both versions of " << primitive->name;
  }
}

}  // namespace
}  // namespace eaves
