#include <random>

#include "core/broadcast/reading/cursor.h"
#include "gtest/gtest.h"
#include "tests/fuzz/targets.h"

namespace epochcast::fuzz {
namespace {

using core::Frontier;
using core::OriginId;
using core::Seq;

std::string Mutate(std::string input, std::mt19937_64& random) {
  for (uint64_t edits = 1 + random() % 3; edits > 0 && !input.empty(); --edits) {
    const size_t at = random() % input.size();
    switch (random() % 5) {
      case 0:
        input.resize(at);
        break;
      case 1:
        input.erase(at, 1 + random() % 8);
        break;
      case 2:
        input.insert(at, input.substr(random() % input.size(), 1 + random() % 8));
        break;
      default:
        input[at] = static_cast<char>(input[at] ^ (1 << random() % 8));
    }
  }
  return input;
}

TEST(Parsers, AcceptTheirSamplesAndSurviveSeededMutationsOfThem) {
  for (const Target& target : Targets()) {
    SCOPED_TRACE(target.name);
    const std::vector<std::string> samples = target.samples();
    ASSERT_FALSE(samples.empty());
    for (const std::string& sample : samples) EXPECT_TRUE(target.run(sample));

    int refused = 0;
    for (uint64_t seed = 0; seed < 5000; ++seed) {
      std::mt19937_64 random(seed);
      refused += !target.run(Mutate(samples[seed % samples.size()], random));
    }
    EXPECT_GT(refused, 0);
  }
}

TEST(Cursors, RoundTripAndNeverReadAsAnotherAfterAnEditOrACut) {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    const auto any_seq = [&] { return Seq(1 + (random() >> (1 + random() % 63))); };
    Frontier frontier;
    for (uint64_t origins = random() % 6; origins > 0; --origins)
      frontier.Advance(core::Position{OriginId(random() | 1), any_seq()});
    const core::Position last{OriginId(2), any_seq()};
    const std::string text =
        core::CompleteStem(core::CursorStem(core::ClusterId(seed), frontier, last.origin), last.seq);
    frontier.Advance(last);
    ASSERT_EQ(core::ParseCursor(" " + text + "\r\n")->frontier, frontier);

    for (size_t at = 0; at < text.size(); ++at) {
      std::string edited = text;
      edited[at] = static_cast<char>(edited[at] ^ (1 << random() % 7));
      for (const std::string& damaged : {edited, text.substr(0, at)}) {
        const absl::StatusOr<core::Cursor> cursor = core::ParseCursor(damaged);
        EXPECT_TRUE(!cursor.ok() || cursor->frontier == frontier) << damaged;
      }
    }
  }
}

}  // namespace
}  // namespace epochcast::fuzz
