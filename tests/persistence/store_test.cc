#include <chrono>
#include <future>
#include <thread>

#include "core/limits.h"
#include "epochcast/internal/records.pb.h"
#include "tests/persistence/store_fixture.h"

namespace epochcast::persistence {
namespace {

using absl::StatusCode;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::Key;
using testing::Pair;

class StoreTest : public StoreFixture {
 protected:
  static constexpr uint64_t kBodies = 96;

  static void FillWithLargeBodies(Store& store) {
    for (uint64_t seq = 1; seq <= kBodies; ++seq) store.Apply(Putting(BodyKey(seq), std::string(core::kMiB, 'x')));
  }

  static core::Write ErasingAllButTheLastBody() {
    internal::LogRecord log;
    log.mutable_base()->set_seq(kBodies - 1);
    core::Write write = Putting(keys::Of(keys::Kind::kLog, uint64_t{7}), log.SerializeAsString());
    write.EraseRange(BodyKey(0), BodyKey(kBodies));
    return write;
  }

  uint64_t BytesOnDisk() const {
    uint64_t total = 0;
    for (const auto& file : fs::directory_iterator(data_ / "store")) {
      std::error_code gone;
      if (const uint64_t size = file.file_size(gone); !gone) total += size;
    }
    return total;
  }

  bool ShrinksToAThird() const {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(2);
    while (BytesOnDisk() > kBodies / 3 * core::kMiB) {
      if (std::chrono::steady_clock::now() > deadline) return false;
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
    return true;
  }
};

TEST(Committer, WritesThatWaitShareOneCommitAndAreReportedInOrder) {
  std::promise<void> first_began;
  std::promise<void> first_may_end;
  std::vector<size_t> group_sizes;
  std::vector<int> reported;
  {
    Committer committer([&](std::span<const core::Write> writes) {
      group_sizes.push_back(writes.size());
      if (group_sizes.size() > 1) return;
      first_began.set_value();
      first_may_end.get_future().wait();
    });
    committer.Submit({}, [&] { reported.push_back(1); });
    first_began.get_future().wait();
    for (const int id : {2, 3, 4}) committer.Submit({}, [&, id] { reported.push_back(id); });
    EXPECT_THAT(reported, IsEmpty());
    first_may_end.set_value();
  }
  EXPECT_THAT(group_sizes, ElementsAre(1, 3));
  EXPECT_THAT(reported, ElementsAre(1, 2, 3, 4));
}

TEST_F(StoreTest, AppliesMutationsInOrderAndKeepsThemAcrossARestart) {
  const std::string large(10'000, 'b');
  core::Write write;
  for (uint64_t seq = 1; seq <= 5; ++seq) write.Put(BodyKey(seq), "old");
  write.EraseRange(BodyKey(1), BodyKey(4));
  write.EraseRange(BodyKey(4), BodyKey(4));
  write.Put(BodyKey(2), std::make_shared<const std::string>(large));
  write.Erase(BodyKey(5));
  Open()->Submit(write, [] {});

  const auto store = Open();
  EXPECT_THAT(Bodies(*store), ElementsAre(Pair(BodyKey(2), large), Pair(BodyKey(4), "old")));
  std::string value;
  EXPECT_FALSE(store->records().Get(BodyKey(1), value));
  EXPECT_TRUE(store->records().Get(BodyKey(2), value));
  EXPECT_EQ(value, large);
}

TEST_F(StoreTest, ScansAnyPrefixInMemoryAndInTables) {
  const std::string runs = keys::Of(keys::Kind::kRun);
  const std::string one = runs + std::string(keys::kPublisherNameBytes, 'a');
  const std::string last = runs + std::string(keys::kPublisherNameBytes, '\xff');
  const std::string unknown = runs + std::string(keys::kPublisherNameBytes, 'b');
  auto store = Open();
  for (const std::string& key : {one + "1", one + "2", last + "1", BodyKey(1)}) store->Apply(Putting(key, "v"));

  for (int pass = 0; pass < 2; ++pass) {
    EXPECT_THAT(Scanned(*store, one, one), ElementsAre(Key(one + "1"), Key(one + "2")));
    EXPECT_THAT(Scanned(*store, one + "1", one + "1"), ElementsAre(Key(one + "1")));
    EXPECT_THAT(Scanned(*store, last, last), ElementsAre(Key(last + "1")));
    EXPECT_THAT(Scanned(*store, unknown, unknown), IsEmpty());
    EXPECT_THAT(Scanned(*store, runs, one + "2"), ElementsAre(Key(one + "2"), Key(last + "1")));
    EXPECT_THAT(Scanned(*store, runs, unknown), ElementsAre(Key(last + "1")));
    store.reset();
    store = Open();
  }
}

TEST_F(StoreTest, RefusesASecondNodeUntilTheFirstHasStopped) {
  auto first = Open();
  EXPECT_THAT(TryOpen().status(), FailsWith(StatusCode::kFailedPrecondition, "locked by another"));
  first.reset();
  EXPECT_TRUE(TryOpen().ok());
}

TEST_F(StoreTest, RefusesAnotherNameAndANewerFormat) {
  Open("n1", {"n1", "n2"});
  EXPECT_THAT(TryOpen("n2", {"n1", "n2"}).status(), FailsWith(StatusCode::kFailedPrecondition, "member n1, not n2"));

  internal::StoreLabel newer;
  newer.set_format_version(keys::kFormatVersion + 1);
  Open("n1", {"n1", "n2"})->Apply(Putting(keys::Of(keys::Kind::kLabel), newer.SerializeAsString()));
  EXPECT_THAT(TryOpen("n1", {"n1", "n2"}).status(), FailsWith(StatusCode::kFailedPrecondition, "newer epochcast"));
}

TEST_F(StoreTest, NamesADirectoryThatCannotBeMade) {
  WriteFile(data_, "a file");
  EXPECT_THAT(TryOpen().status(), FailsWith(StatusCode::kAlreadyExists, data_.string()));
}

TEST_F(StoreTest, StartsAfreshAfterAnInterruptedCreation) {
  fs::create_directories(data_ / "store.partial");
  WriteFile(data_ / "store.partial" / "CURRENT", "torn");
  EXPECT_THAT(Bodies(*Open()), IsEmpty());
  EXPECT_FALSE(fs::exists(data_ / "store.partial"));
}

TEST_F(StoreTest, FreesTheSpaceOfAnErasedRange) {
  const auto store = Open();
  FillWithLargeBodies(*store);
  ASSERT_GE(BytesOnDisk(), kBodies * core::kMiB);

  store->Apply(ErasingAllButTheLastBody());
  EXPECT_TRUE(ShrinksToAThird());
  EXPECT_THAT(Bodies(*store), ElementsAre(Key(BodyKey(kBodies))));
}

TEST_F(StoreTest, FreesWhatAnEarlierRunErased) {
  FillWithLargeBodies(*Open());
  {
    const auto database = Database::Open(data_ / "store", Database::Mode::kExisting);
    // With nothing left to compact, RocksDB has no reason of its own to look at the erasure.
    (*database)->Compact("A", "Z");
    const core::Write erasure = ErasingAllButTheLastBody();
    ASSERT_TRUE((*database)->Commit({&erasure, 1}).ok());
  }
  ASSERT_GE(BytesOnDisk(), kBodies * core::kMiB);

  const auto store = Open();
  EXPECT_TRUE(ShrinksToAThird());
}

}  // namespace
}  // namespace epochcast::persistence
