#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "cli/cursor_file.h"
#include "cli/flags.h"
#include "cli/latency_histogram.h"
#include "cli/line_splitter.h"
#include "cli/small_file.h"
#include "cli/stop_signals.h"
#include "cli/text.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace {
bool output_sync_fails = false;
}  // namespace

// Takes the place of the C library's in this program.
extern "C" int fdatasync(int fd) {
  if (fd != STDOUT_FILENO || !output_sync_fails) return fsync(fd);
  errno = EIO;
  return -1;
}

namespace epochcast::cli {
namespace {

using namespace std::string_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

template <typename T>
std::optional<T> Parsed(const std::string& text) {
  T value{};
  return ParseValue(text, value).ok() ? std::optional(value) : std::nullopt;
}

TEST(Flags, ReadsDurationsAsPeopleTypeThem) {
  EXPECT_EQ(Parsed<absl::Duration>("500ms"), absl::Milliseconds(500));
  EXPECT_EQ(Parsed<absl::Duration>(" 1.5 S"), absl::Milliseconds(1500));
  EXPECT_EQ(Parsed<absl::Duration>("7d"), absl::Hours(168));
  EXPECT_EQ(Parsed<absl::Duration>("1d12h30m"), absl::Minutes(36 * 60 + 30));
  for (const char* bad : {"", "10", "-1s", "inf", "s", "1d-1h", "1dinf", "1x", "99999999999d"}) {
    EXPECT_EQ(Parsed<absl::Duration>(bad), std::nullopt) << bad;
  }
}

TEST(Flags, ReadsSizesAsPeopleTypeThem) {
  EXPECT_EQ(Parsed<ByteSize>("256")->bytes, 256);
  EXPECT_EQ(Parsed<ByteSize>("64KiB")->bytes, 65'536);
  EXPECT_EQ(Parsed<ByteSize>("1.5 gib")->bytes, 1'610'612'736);
  EXPECT_EQ(Parsed<ByteSize>("10MB")->bytes, 10'000'000);
  for (const char* bad : {"", "-1", "KiB", "1e3", "1,000", "1.2.3", "99999999TiB"}) {
    EXPECT_FALSE(Parsed<ByteSize>(bad).has_value()) << bad;
  }
}

TEST(Flags, SplitsLists) { EXPECT_THAT(SplitList(" a:1, [::1]:2,\r\n"), ElementsAre("a:1", "[::1]:2")); }

// Feeds `input` in pieces, and returns "number:line" for each line, and then any error.
std::vector<std::string> Split(std::string_view input, size_t piece_size, size_t limit = 100) {
  LineSplitter splitter(limit);
  std::vector<std::string> lines;
  for (bool ended = false; !ended && splitter.status().ok();) {
    const std::string piece(input.substr(0, piece_size));
    input.remove_prefix(piece.size());
    ended = piece.empty();
    splitter.Feed(piece);
    while (const auto line = splitter.Next())
      lines.push_back(absl::StrCat(splitter.line_number(), ":", std::string(*line)));
  }
  if (!splitter.status().ok()) lines.emplace_back(splitter.status().message());
  return lines;
}

TEST(LineSplitter, GivesTheSameLinesWhereverTheInputIsCut) {
  const std::string input = "\xEF\xBB\xBFone\r\n\r\n\n two\t\na\rb\0\xFF\n\xEF\xBB\xBFlast"s;
  for (size_t size = 1; size <= input.size(); ++size) {
    EXPECT_THAT(Split(input, size), ElementsAre("1:one", "4: two\t", "5:a\rb\0\xFF"s, "6:\xEF\xBB\xBFlast")) << size;
  }
}

TEST(LineSplitter, TheLimitIsOnThePayloadAlone) {
  for (size_t size = 1; size <= 20; ++size) {
    EXPECT_THAT(Split("\xEF\xBB\xBFxxxx\r\nxxxxx\ny\n", size, 4), ElementsAre("1:xxxx", HasSubstr("line 2 is over")));
  }
}

TEST(LineSplitter, RefusesAnEndlessLineBeforeItEnds) {
  LineSplitter splitter(4);
  splitter.Feed("0123456789");
  EXPECT_EQ(splitter.Next(), std::nullopt);
  EXPECT_FALSE(splitter.status().ok());
}

TEST(Text, EscapesWhatATerminalWouldObey) {
  EXPECT_EQ(Escaped("a\x1b[2J\r\n\t\0\x7f"s), R"(a\x1b[2J\r\n\t\x00\x7f)");
  EXPECT_EQ(Escaped("\xc2\x9b \xe2\x80\xa8 \xff \xe2\x82"), R"(\xc2\x9b \xe2\x80\xa8 \xff \xe2\x82)");
  EXPECT_EQ(Escaped(R"(naïve "日本" C:\dir 🙂)"), R"(naïve "日本" C:\dir 🙂)");
}

TEST(Text, WritesJsonOnOneLine) {
  EXPECT_EQ(JsonString("\"é\\\n\0\x7f\xe2\x80\xa8"s), R"("\"é\\\n\u0000\u007f\u2028")");
  EXPECT_EQ(JsonString(""), R"("")");
}

TEST(Text, WritesNoJsonForWhatIsNotUtf8) {
  for (const char* bad :
       {"\x80", "\xc0\xaf", "\xe0\x80\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xf0\x9f\x99", "\xc3("}) {
    std::string out = "kept";
    EXPECT_FALSE(AppendJsonString(out, "ok"s + bad)) << Escaped(bad);
    EXPECT_EQ(out, "kept");
  }
}

TEST(Text, FormatsSizes) {
  EXPECT_EQ(FormatBytes(1023), "1023 B");
  EXPECT_EQ(FormatBytes(3 << 19), "1.5 MiB");
  EXPECT_EQ(FormatBytes(UINT64_MAX), "16.0 EiB");
}

TEST(LatencyHistogram, IsWithinOnePercent) {
  LatencyHistogram histogram;
  EXPECT_EQ(histogram.Percentile(0.5), 0);
  for (uint64_t value = 1; value <= 100'000; ++value) histogram.Record(value * 10);
  EXPECT_NEAR(histogram.Percentile(0.5), 500'000, 5000);
  EXPECT_NEAR(histogram.Percentile(0.99), 990'000, 9900);
  EXPECT_EQ(histogram.Percentile(0.0001), 100);
}

TEST(StopSignalsDeathTest, TheGraceAlsoBoundsAHandlerThatIsStuck) {
  const auto get_stuck = [] {
    alarm(30);
    BlockStopSignals();
    const StopSignals signals(absl::Milliseconds(1), [] { pause(); });
    kill(getpid(), SIGTERM);
    pause();
  };
  EXPECT_EXIT(get_stuck(), ::testing::ExitedWithCode(128 + SIGTERM), "");
}

class CursorFileTest : public ::testing::Test {
 protected:
  CursorFileTest() { path_ = mkdtemp(directory_.data()) + "/cursor"s; }
  ~CursorFileTest() override { std::filesystem::remove_all(directory_); }

  void Write(const std::string& content) const { std::ofstream(path_, std::ios::binary) << content; }

  std::string directory_ = ::testing::TempDir() + "cursor_file_XXXXXX";
  std::string path_;
};

TEST_F(CursorFileTest, AMissingFileIsNoError) { EXPECT_EQ(*LoadCursor(path_), std::nullopt); }

TEST_F(CursorFileTest, SavesAndLeavesNothingElse) {
  ASSERT_TRUE(CheckCursorFileWritable(path_).ok());
  ASSERT_TRUE(SaveCursor(path_, "a-longer-one").ok());
  ASSERT_TRUE(SaveCursor(path_, "c1").ok());
  EXPECT_EQ(*ReadSmallFile(path_, 100), "c1\n");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(directory_), {}), 1);
}

TEST_F(CursorFileTest, NeverReachesTheDiskBeforeTheOutputDoes) {
  Write("c1");
  ::testing::internal::CaptureStdout();
  output_sync_fails = true;
  const absl::Status status = SaveCursor(path_, "c2");
  output_sync_fails = false;
  ::testing::internal::GetCapturedStdout();
  EXPECT_THAT(status.ToString(), HasSubstr("standard output"));
  EXPECT_EQ(*LoadCursor(path_), "c1");
}

TEST_F(CursorFileTest, SavesThroughASymbolicLink) {
  Write("c1");
  std::filesystem::create_symlink(path_, path_ + ".link");
  ASSERT_TRUE(SaveCursor(path_ + ".link", "c2").ok());
  EXPECT_EQ(*LoadCursor(path_), "c2");
}

TEST_F(CursorFileTest, ReadsWhatEditorsSave) {
  for (const char* content : {"c1", "c1\r\n", "\xEF\xBB\xBF\x63\x31\n", "\n  c1 \n\n", "\"c1\"\n"}) {
    Write(content);
    EXPECT_EQ(*LoadCursor(path_), "c1") << Escaped(content);
  }
}

TEST_F(CursorFileTest, AnEmptyOrDamagedFileIsAnErrorThatNamesIt) {
  for (const std::string& content :
       {""s, " \r\n"s, "c1\nc2\n"s, "start\n"s, "now"s, "\0\0\0"s, std::string(2 << 20, 'c')}) {
    Write(content);
    EXPECT_THAT(LoadCursor(path_).status().ToString(), HasSubstr(path_));
  }
  EXPECT_THAT(LoadCursor(directory_).status().ToString(), HasSubstr(directory_));
}

TEST_F(CursorFileTest, AMissingDirectoryIsFoundOutInAdvance) {
  EXPECT_THAT(CheckCursorFileWritable(path_ + "/below").ToString(), HasSubstr("No such file or directory"));
}

}  // namespace
}  // namespace epochcast::cli
