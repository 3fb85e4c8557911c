// One member's files, damaged in 200 seeded ways.

#include <algorithm>
#include <fstream>
#include <iostream>
#include <map>
#include <random>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "tests/process/harness/cluster.h"

namespace epochcast::process {
namespace {

using testing::HasSubstr;

constexpr int kSeeds = 4;
constexpr int kRoundsPerSeed = 50;

// Empty for a file that the store can do without.
std::string KindOf(const Path& file) {
  for (const char* kind : {".log", ".sst", ".blob", "MANIFEST", "CURRENT"}) {
    if (absl::StrContains(file.filename().string(), kind)) return kind;
  }
  return "";
}

class Damage : public testing::TestWithParam<int> {
 protected:
  // Through the victim, so that it has a log of its own to forget. Some messages go to blob files.
  absl::Status Publish() {
    Client client = cluster_.ClientOf(cluster_.nodes());
    for (const size_t size : {10, 5000, 200}) {
      const std::string payload = absl::StrCat(published_.size(), std::string(size, 'x'));
      const absl::StatusOr<Receipt> receipt = client.Broadcast(payload, {.after = after_});
      if (!receipt.ok()) return receipt.status();
      published_.push_back(payload);
      after_ = {receipt->Text()};
    }
    return absl::OkStatus();
  }

  // Each kind of file that holds data is as likely as all other files together.
  Path PickFile() {
    std::map<std::string, std::vector<Path>> kinds;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(victim_.disk().directory())) {
      if (entry.is_regular_file() && entry.file_size() > 0) kinds[KindOf(entry)].push_back(entry);
    }
    std::vector<Path>& files = std::next(kinds.begin(), static_cast<int>(random_() % kinds.size()))->second;
    std::ranges::sort(files);
    return files[random_() % files.size()];
  }

  // Says what it did.
  std::string Hurt(const Path& file) {
    std::string bytes = ReadFile(file);
    const size_t at = random_() % bytes.size();
    std::string how;
    switch (random_() % 5) {
      case 0:
        std::filesystem::remove(file);
        return "deleted " + file.filename().string();
      case 1:
        how = "truncated";
        bytes.resize(at);
        break;
      case 2:
        how = "zeroed a sector of";
        std::fill_n(&bytes[at], std::min<size_t>(512, bytes.size() - at), '\0');
        break;
      default:
        how = "flipped a bit of";
        bytes[at] = static_cast<char>(bytes[at] ^ (1 << random_() % 8));
    }
    std::ofstream(file) << bytes;
    return absl::StrCat(how, " ", file.filename().string(), " at ", at);
  }

  // False if the victim stops instead. Whatever it hands out before that must be right too.
  bool ServesTheWholeLog() {
    Await("the victim is ready or stops", [&] { return victim_.ready() || !victim_.process().running(); });
    if (!victim_.process().running()) return false;
    Client client = victim_.NewClient();
    Subscription subscription = client.Subscribe({.follow = false});
    size_t count = 0;
    while (!subscription.ended() && victim_.process().running()) {
      const Message* message = subscription.Next(absl::Milliseconds(20));
      if (message == nullptr) continue;
      if (count == published_.size() || message->payload != published_[count++]) Abandon("it served a wrong log");
    }
    if (!subscription.ended()) return false;
    Must(subscription.status());
    if (count < published_.size()) Abandon("it served a shortened log");
    return true;
  }

  void ExpectAClearRefusal(const Path& file) {
    EXPECT_EQ(victim_.process().AwaitExit(), 1);
    EXPECT_THAT(victim_.process().output(), AllOf(HasSubstr("is damaged"), HasSubstr(KindOf(file))));
    EXPECT_THAT(victim_.process().output(), HasSubstr("Move " + victim_.disk().directory().string() + " aside"));
  }

  // A short lease lets a learner vote soon. No election matters here.
  Cluster cluster_{{.lease = 200ms}};
  Node& victim_ = cluster_["n1"];
  std::mt19937_64 random_{static_cast<uint64_t>(GetParam())};
  Words published_;
  Words after_;
};

INSTANTIATE_TEST_SUITE_P(Seed, Damage, testing::Range(0, kSeeds));

TEST_P(Damage, EndsInARepairOrAClearRefusal) {
  std::map<std::string, int> outcomes;
  for (int round = 0; round < kRoundsPerSeed && !HasFailure(); ++round) {
    Must(Publish());
    // A clean stop moves the write-ahead log into tables.
    random_() % 3 == 0 ? victim_.process().Stop() : victim_.Kill();
    const Path file = PickFile();
    SCOPED_TRACE(absl::StrCat("round ", round, " ", Hurt(file)));

    victim_.Start();

    if (ServesTheWholeLog()) {
      ++outcomes[absl::StrContains(victim_.process().output(), "learner") ? "repaired" : "harmless"];
      continue;
    }
    ++outcomes["refused"];
    ExpectAClearRefusal(file);
    victim_.Wipe();
    victim_.Start();
    ASSERT_TRUE(ServesTheWholeLog()) << "the remedy should work";
  }
  std::cout << testing::PrintToString(outcomes) << '\n';
  EXPECT_GT(outcomes["refused"], 0);
}

}  // namespace
}  // namespace epochcast::process
