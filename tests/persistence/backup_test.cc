// format_v1/ was written by `epochcast serve` and `epochcast backup` at format version 1. Never write it again: every
// later release must read it.
#include <sys/stat.h>

#include <chrono>
#include <future>

#include "core/broadcast/broadcast_core.h"
#include "core/broadcast/logs/payloads.h"
#include "core/epoch/epoch_core.h"
#include "core/limits.h"
#include "persistence/backup_files.h"
#include "tests/persistence/store_fixture.h"

namespace epochcast::persistence {
namespace {

using absl::StatusCode;

const fs::path kFixture = FORMAT_V1;
const std::vector<std::string> kFixtureMessages = {"greetings:hello", ":keyed", ":" + std::string(5000, 'x'), ":",
                                                   ":after a restart"};
constexpr core::EpochTs kFixtureEpoch(2);

// Starts a cluster of one on the store, lets it settle, and makes one call.
template <class Core>
std::vector<typename Core::Indication> Answers(Store& store, const typename Core::Request& request) {
  constexpr core::CallId kCall(1);
  static core::BootId boot;
  boot = boot + 0x1234'5678'9abc;
  core::Moment moment{core::Instant(std::chrono::hours(1))};
  Core core({.members = {"n1"}, .self = core::Slot(1), .boot_id = boot}, store.records(), moment);
  std::vector<typename Core::Indication> answers;
  for (int step = 0; step < 100; ++step) {
    if (step == 50) core.OnRequest(kCall, typename Core::Request(request), moment);
    auto effects = core.Poll(moment);
    if (!effects.write.empty()) {
      store.Apply(effects.write);
      core.OnSynced(effects.write.id, moment);
    }
    for (auto& [call, indication] : effects.indications) {
      if constexpr (std::is_same_v<Core, core::BroadcastCore>) core.OnRequest(call, core::NextPage{}, moment);
      answers.push_back(std::move(indication));
    }
    moment.now += std::chrono::milliseconds(40);
  }
  return answers;
}

// Each as "topic:payload".
std::vector<std::string> Messages(Store& store) {
  std::vector<std::string> messages;
  for (const auto& answer : Answers<core::BroadcastCore>(store, core::Subscribe{.no_follow = true})) {
    const auto* page = std::get_if<core::Page>(&answer);
    if (page == nullptr) continue;
    for (core::Slice slice : page->slices) {
      while (slice.count-- > 0) messages.emplace_back(slice.topic).append(":").append(core::TakePayload(slice.body));
    }
  }
  return messages;
}

core::EpochTs CurrentEpoch(Store& store) {
  return std::get<core::Shown>(Answers<core::EpochCore>(store, core::Watch{}).at(0)).epoch.value().ts;
}

class BackupTest : public StoreFixture {
 protected:
  std::unique_ptr<Store> OpenFixture() {
    fs::copy(kFixture / "data", data_, fs::copy_options::recursive);
    return Open();
  }

  static absl::Status Save(BackupEncoder& encoder, const fs::path& directory) {
    const auto saver = BackupSaver::Create(directory);
    if (!saver.ok()) return saver.status();
    for (std::string chunk = encoder.NextChunk(); !chunk.empty(); chunk = encoder.NextChunk()) {
      EXPECT_LE(chunk.size(), core::kMiB);
      if (absl::Status appended = (*saver)->Append(chunk); !appended.ok()) return appended;
    }
    return (*saver)->Finish();
  }

  static absl::Status Verify(std::string_view bytes, size_t chunk_bytes) {
    BackupDecoder decoder;
    absl::Status status;
    for (size_t at = 0; status.ok() && at < bytes.size(); at += chunk_bytes) {
      status = decoder.Add(bytes.substr(at, chunk_bytes), [](auto, auto) { return absl::OkStatus(); });
    }
    return status.ok() ? decoder.Finish() : status;
  }

  const std::string whole_ = ReadFile(kFixture / "backup" / kBackupName);
  const fs::path backup_ = scratch_ / "backup";
};

TEST_F(BackupTest, ReadsAStoreOfFormatOneWhole) {
  const auto store = OpenFixture();
  EXPECT_EQ(Messages(*store), kFixtureMessages);
  EXPECT_GT(CurrentEpoch(*store), kFixtureEpoch);

  core::Publication retry{.key = "k1"};
  core::AppendPayload("keyed", retry.body);
  const auto answers = Answers<core::BroadcastCore>(*store, core::Publish{.publications = {retry}, .last = true});
  EXPECT_TRUE(std::get<core::Acknowledged>(answers.at(0)).runs.at(0).duplicate);
}

TEST_F(BackupTest, RestoresABackupOfFormatOne) {
  ASSERT_EQ(Restore(kFixture / "backup", data_), absl::OkStatus());
  const auto store = Open();
  EXPECT_EQ(Messages(*store), kFixtureMessages);
  EXPECT_GT(CurrentEpoch(*store), kFixtureEpoch);
}

TEST_F(BackupTest, HoldsTheStoreAsItWasWhenItBegan) {
  const auto store = OpenFixture();
  const auto broadcast = [&](const std::string& payload) {
    core::Publication publication;
    core::AppendPayload(payload, publication.body);
    Answers<core::BroadcastCore>(*store, core::Publish{.publications = {publication}, .last = true});
  };
  std::vector<std::string> expected = kFixtureMessages;
  broadcast(expected.emplace_back(":" + std::string(core::kMaxPayloadBytes, 'y')).substr(1));
  BackupEncoder encoder(store->records(), /*backup_id=*/1);
  broadcast("too late");
  ASSERT_EQ(Save(encoder, backup_), absl::OkStatus());

  data_ = scratch_ / "restored";
  ASSERT_EQ(Restore(backup_ / kBackupName, data_), absl::OkStatus());
  EXPECT_TRUE(Messages(*Open()) == expected);
}

TEST_F(BackupTest, ARestoredStoreBelongsToTheFirstMemberThatStartsIt) {
  ASSERT_EQ(Restore(kFixture / "backup", data_), absl::OkStatus());
  Open("b", {"a", "b"});
  EXPECT_THAT(TryOpen("a", {"a", "b"}).status(), FailsWith(StatusCode::kFailedPrecondition, "member b, not a"));
}

TEST_F(BackupTest, EveryCutAndEveryChangedByteIsRefused) {
  for (const size_t chunk_bytes : {1, 7, 100'000}) ASSERT_EQ(Verify(whole_, chunk_bytes), absl::OkStatus());
  for (size_t at = 0; at < whole_.size(); ++at) {
    std::string changed = whole_;
    changed[at] = static_cast<char>(changed[at] ^ 1 << at % 8);
    ASSERT_TRUE(absl::IsDataLoss(Verify(changed, 4096))) << "changed at " << at;
    ASSERT_TRUE(absl::IsDataLoss(Verify(whole_.substr(0, at), 4096))) << "cut at " << at;
  }
  EXPECT_TRUE(absl::IsDataLoss(Verify(whole_ + "x", 4096)));
}

TEST_F(BackupTest, NoNodeStartsWhereARestoreHasNotFinished) {
  const fs::path pipe = scratch_ / "pipe";
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  auto restoring = std::async(std::launch::async, [&] { return Restore(pipe, data_); });
  const fs::path killed = scratch_ / "killed";
  {
    const std::ofstream stalled_backup(pipe);
    while (!fs::exists(data_ / "store.partial") &&
           restoring.wait_for(std::chrono::milliseconds(1)) != std::future_status::ready) {
    }
    fs::copy(data_, killed);
  }
  EXPECT_FALSE(restoring.get().ok());

  for (const fs::path& directory : {data_, killed}) {
    EXPECT_THAT(Store::Open({directory, "n1", {"n1"}}).status(),
                FailsWith(StatusCode::kFailedPrecondition, "Run `epochcast restore` again"));
    ASSERT_EQ(Restore(kFixture / "backup", directory), absl::OkStatus());
    EXPECT_EQ(Store::Open({directory, "n1", {"n1"}}).status(), absl::OkStatus());
  }
}

TEST_F(BackupTest, AFailedRestoreLeavesNoStoreAndCanBeRepeated) {
  WriteFile(scratch_ / "cut", whole_.substr(0, whole_.size() - 1));
  EXPECT_THAT(Restore(scratch_ / "cut", data_), FailsWith(StatusCode::kDataLoss, "cut: it is incomplete"));
  EXPECT_FALSE(fs::exists(data_ / "store"));
  EXPECT_EQ(Restore(kFixture / "backup", data_), absl::OkStatus());
}

TEST_F(BackupTest, AnUnfinishedBackupCannotPassForAWholeOne) {
  {
    const auto saver = *BackupSaver::Create(backup_);
    ASSERT_EQ(saver->Append(whole_.substr(0, 1000)), absl::OkStatus());
    EXPECT_THAT(Restore(backup_, data_), FailsWith(StatusCode::kDataLoss, "incomplete"));
    EXPECT_THAT(BackupSaver::Create(backup_).status(), FailsWith(StatusCode::kFailedPrecondition, "another backup"));
    EXPECT_THAT(saver->Finish(), FailsWith(StatusCode::kDataLoss, "incomplete"));
  }
  EXPECT_TRUE(fs::is_empty(backup_));
}

TEST_F(BackupTest, ReplacesWhatAKilledBackupLeft) {
  fs::create_directories(backup_);
  WriteFile(backup_ / kUnfinishedBackupName, whole_ + whole_);
  const auto saver = *BackupSaver::Create(backup_);
  ASSERT_EQ(saver->Append(whole_), absl::OkStatus());
  ASSERT_EQ(saver->Finish(), absl::OkStatus());
  EXPECT_EQ(ReadFile(backup_ / kBackupName), whole_);
}

TEST_F(BackupTest, NeitherOverwritesData) {
  Open();
  fs::create_directories(backup_);
  WriteFile(backup_ / "notes.txt", "mine");
  for (const fs::path& used : {data_, backup_}) {
    const auto refused = FailsWith(StatusCode::kFailedPrecondition, used.string() + " already holds data");
    EXPECT_THAT(BackupSaver::Create(used).status(), refused);
    EXPECT_THAT(Restore(kFixture / "backup", used), refused);
  }
}

TEST_F(BackupTest, ANodeDoesNotStartEmptyInABackupsDirectory) {
  fs::copy(kFixture / "backup", data_);
  EXPECT_THAT(TryOpen().status(), FailsWith(StatusCode::kFailedPrecondition, "epochcast restore"));
}

}  // namespace
}  // namespace epochcast::persistence
