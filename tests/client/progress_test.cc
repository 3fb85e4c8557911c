#include "client/logic/progress.h"

#include <algorithm>
#include <array>
#include <memory>
#include <set>
#include <string>

#include "client/logic/resume_point.h"
#include "gtest/gtest.h"

namespace epochcast::client {
namespace {

TEST(Progress, NeverPassesAMessageThatIsNotDoneInAnyOrderOfDoing) {
  const auto stem = std::make_shared<const std::string>("at");
  std::array<uint64_t, 6> order = {0, 1, 2, 2, 3, 4};
  do {
    Progress progress;
    progress.OnResponse(0, "before");
    progress.OnResponse(5, "after");
    std::set<uint64_t> undone = {0, 1, 2, 3, 4};
    for (const uint64_t ordinal : order) {
      progress.OnDone(ordinal, stem, ordinal + 1);
      undone.erase(ordinal);
      const uint64_t passed = undone.empty() ? 5 : *undone.begin();
      ASSERT_EQ(progress.Cursor(), passed == 5 ? "after" : passed == 0 ? "before" : CompleteStem(*stem, passed));
    }
    EXPECT_EQ(progress.holes(), 0);
  } while (std::ranges::next_permutation(order).found);
}

TEST(Progress, PassesWhatWasSkippedOnlyOnceAllBeforeItIsDone) {
  Progress progress;
  progress.OnResponse(1, "first");
  progress.OnResponse(1, "skipped");
  EXPECT_EQ(progress.Cursor(), "");
  progress.OnDone(0, std::make_shared<const std::string>("at"), 1);
  EXPECT_EQ(progress.Cursor(), "skipped");
  progress.OnResponse(1, "skipped more");
  EXPECT_EQ(progress.Cursor(), "skipped more");
}

}  // namespace
}  // namespace epochcast::client
