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
    core::Cursor whole{core::ClusterId(seed), {core::Index(any_seq().value() / 2), random()}, frontier};
    const bool in_order = seed % 2 == 0;
    const std::string stem =
        in_order ? core::StemInOrder(whole, whole.prefix, last.seq) : core::StemBeyondOrder(whole, last.origin);
    const std::string text = core::CompleteStem(stem, last.seq);
    if (!in_order) whole.ahead.Advance(last);
    ASSERT_EQ(core::FormatCursor(*core::ParseCursor(" " + text + "\r\n")), core::FormatCursor(whole));

    for (size_t at = 0; at < text.size(); ++at) {
      std::string edited = text;
      edited[at] = static_cast<char>(edited[at] ^ (1 << random() % 7));
      for (const std::string& damaged : {edited, text.substr(0, at)}) {
        const absl::StatusOr<core::Cursor> cursor = core::ParseCursor(damaged);
        EXPECT_TRUE(!cursor.ok() || core::FormatCursor(*cursor) == core::FormatCursor(whole)) << damaged;
      }
    }
  }
}

}  // namespace
}  // namespace epochcast::fuzz
