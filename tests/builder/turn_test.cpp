#include "builder/trials/turn.h"

#include <gtest/gtest.h>

#include <optional>

#include "base/temporary_folder.h"
#include "eaves/error.h"

namespace eaves::builder {
namespace {

TEST(Turn, IsHeldByOneBuildAtATime) {
  const TemporaryFolder folder;
  const std::string cache = folder / "cache";
  std::optional<Turn> first(std::in_place, cache, Reporter());

  EXPECT_THROW(Turn(cache, Reporter(nullptr, [](auto&&...) { return false; })), Error);
  int waits = 0;
  const Turn second(cache, Reporter(nullptr, [&](auto&&...) {
                      if (++waits == 3) first.reset();
                      return true;
                    }));
  EXPECT_EQ(waits, 3);
}

}  // namespace
}  // namespace eaves::builder
