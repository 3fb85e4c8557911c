#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <functional>

#include "epochcast/internal/records.pb.h"
#include "spdlog/sinks/stdout_sinks.h"
#include "spdlog/spdlog.h"
#include "tests/persistence/store_fixture.h"

namespace epochcast::persistence {
namespace {

using absl::StatusCode;
using testing::ExitedWithCode;
using testing::SizeIs;

const std::string kRosterKey = keys::Of(keys::Kind::kRoster, core::Lane::kReplicate);

class DamageTest : public StoreFixture {
 protected:
  // Leaves the files as a crash would, with ten bodies in tables and ten in the write-ahead log.
  void Crash(const std::vector<std::string>& members = {"n1"}) {
    const auto add_ten = [](Store& store, uint64_t first) {
      for (uint64_t seq = first; seq < first + 10; ++seq) store.Apply(Putting(BodyKey(seq), std::string(5000, 'x')));
    };
    internal::RosterRecord voter;
    voter.set_standing(internal::STANDING_VOTER);
    const fs::path running = scratch_ / "running";
    auto store = *Store::Open({running, "n1", members});
    store->Apply(Putting(kRosterKey, voter.SerializeAsString()));
    add_ten(*store, 1);
    store.reset();
    store = *Store::Open({running, "n1", members});
    add_ten(*store, 11);
    fs::copy(running, data_, fs::copy_options::recursive);
  }

  // The largest file with this in its name.
  fs::path FileNamed(const std::string& part) const {
    std::map<uint64_t, fs::path> by_size;
    for (const auto& file : fs::directory_iterator(data_ / "store")) {
      if (file.path().filename().string().find(part) != std::string::npos) by_size[file.file_size()] = file;
    }
    return by_size.rbegin()->second;
  }

  static void FlipABitIn(const fs::path& file) {
    std::string bytes = ReadFile(file);
    bytes[bytes.size() / 2] ^= 1;
    WriteFile(file, bytes);
  }

  static void Halve(const fs::path& file) { fs::resize_file(file, fs::file_size(file) / 2); }

  static void Zero(const fs::path& file, size_t from, size_t count = std::string::npos) {
    std::string bytes = ReadFile(file);
    count = std::min(count, bytes.size() - from);
    WriteFile(file, bytes.replace(from, count, count, '\0'));
  }

  // Like Crash, during one more write, of several blocks. Returns where that begins in the log.
  size_t CrashInALongWrite() {
    Crash();
    const auto store = Open();
    store->Apply(Putting(BodyKey(21), "synced"));
    const size_t synced = fs::file_size(FileNamed(".log"));
    store->Apply(Putting(BodyKey(22), std::string(100'000, 'x')));
    fs::copy(data_, scratch_ / "crashed", fs::copy_options::recursive);
    return synced;
  }
  void TakeTheCrashedFiles() {
    fs::remove_all(data_);
    fs::copy(scratch_ / "crashed", data_, fs::copy_options::recursive);
  }

  void ExpectRefusal(const std::string& naming) {
    // A refusal must not tidy the evidence away.
    for (int start = 0; start < 2; ++start) {
      const absl::Status status = TryOpen().status();
      EXPECT_THAT(status, FailsWith(StatusCode::kDataLoss, start == 0 ? naming : "is damaged"));
      EXPECT_THAT(status, FailsWith(StatusCode::kDataLoss, "Move " + data_.string() + " aside"));
    }
  }
};

TEST_F(DamageTest, ACrashLosesNothing) {
  Crash();
  EXPECT_THAT(Bodies(*Open()), SizeIs(20));
}

TEST_F(DamageTest, ATornLastWriteIsNoDamage) {
  Crash();
  const fs::path log = FileNamed(".log");
  fs::resize_file(log, fs::file_size(log) - 100);
  EXPECT_THAT(Bodies(*Open()), SizeIs(19));
}

TEST_F(DamageTest, SectorsOfTheLastWriteThatAPowerCutLeftAsZerosAreNoDamage) {
  const size_t start = CrashInALongWrite();
  const std::pair<size_t, size_t> holes[] = {{4096, std::string::npos},
                                             {98'304, std::string::npos},
                                             {start, std::string::npos},
                                             {start, 4096 - start},
                                             {32'768, 4096},
                                             {40'960, 512}};
  for (const auto& [from, count] : holes) {
    TakeTheCrashedFiles();
    Zero(FileNamed(".log"), from, count);
    EXPECT_THAT(Bodies(*Open()), SizeIs(21)) << from << "+" << count;
  }
}

TEST_F(DamageTest, AManifestWhoseLastWriteEndsInZerosIsNoDamage) {
  Crash();
  const fs::path manifest = FileNamed("MANIFEST");
  const std::string header_of_2000_bytes("crc!\xd0\x07\x01");
  WriteFile(manifest, ReadFile(manifest) + header_of_2000_bytes + std::string(2000, '\0'));
  EXPECT_THAT(Bodies(*Open()), SizeIs(20));
}

TEST_F(DamageTest, ZerosBeforeALaterWriteAreRefusedEvenWithoutTheMark) {
  Crash();
  fs::remove(FileNamed("SYNCED"));
  Zero(FileNamed(".log"), 8192, 4096);
  ExpectRefusal(".log");
}

TEST_F(DamageTest, ZerosFromSyncedWritesToTheEndAreRefused) {
  Crash();
  Zero(FileNamed(".log"), 8192);
  ExpectRefusal(".log");
}

TEST_F(DamageTest, AFlippedBitInTheLastWriteIsRefused) {
  CrashInALongWrite();
  TakeTheCrashedFiles();
  FlipABitIn(FileNamed(".log"));
  ExpectRefusal(".log");
}

TEST_F(DamageTest, AFlippedBitInTheLogIsRefused) {
  Crash();
  FlipABitIn(FileNamed(".log"));
  ExpectRefusal(".log");
}

TEST_F(DamageTest, AShortenedLogIsRefusedWithoutPeers) {
  Crash();
  Halve(FileNamed(".log"));
  ExpectRefusal(".log");
}

TEST_F(DamageTest, AShortenedLogMakesALearnerAmongPeers) {
  const std::vector<std::string> members = {"n1", "n2", "n3"};
  Crash(members);
  Halve(FileNamed(".log"));

  std::string value;
  internal::RosterRecord roster;
  ASSERT_TRUE(Open("n1", members)->records().Get(kRosterKey, value) && roster.ParseFromString(value));
  EXPECT_EQ(roster.standing(), internal::STANDING_LEARNER);
}

TEST_F(DamageTest, AShortenedManifestIsRefused) {
  Crash();
  Halve(FileNamed("MANIFEST"));
  ExpectRefusal("MANIFEST");
}

TEST_F(DamageTest, AnUnreadableMarkIsHarmless) {
  Crash();
  FlipABitIn(FileNamed("SYNCED"));
  EXPECT_THAT(Bodies(*Open()), SizeIs(20));
}

class DeletedFileTest : public DamageTest, public testing::WithParamInterface<const char*> {};

TEST_P(DeletedFileTest, IsNeverTakenForANewStore) {
  Crash();
  fs::remove(FileNamed(GetParam()));
  ExpectRefusal(GetParam());
}

INSTANTIATE_TEST_SUITE_P(Each, DeletedFileTest, testing::Values("CURRENT", "MANIFEST", ".log", ".sst", ".blob"));

// The child of a death test runs the test from its start, and dies without tidying up. So it shares this directory.
class DamageDeathTest : public DamageTest {
 protected:
  DamageDeathTest() {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    setenv("TMPDIR", (scratch_ / "").c_str(), /*replace=*/1);
    spdlog::set_default_logger(std::make_shared<spdlog::logger>("", std::make_shared<spdlog::sinks::stderr_sink_mt>()));
  }
  ~DamageDeathTest() override { setenv("TMPDIR", (scratch_ / "").parent_path().parent_path().c_str(), /*replace=*/1); }
};

TEST_F(DamageDeathTest, ReadingADamagedBodyStopsTheNode) {
  Crash();
  FlipABitIn(FileNamed(".blob"));
  EXPECT_EXIT(Bodies(*Open()), ExitedWithCode(1), "is damaged.*blob.*Move .* aside");
}

TEST_F(DamageDeathTest, NothingIsAcknowledgedOnceTheFilesAreTakenAway) {
  const auto write_after = [this](const std::function<void()>& mistake) {
    const auto store = Open();
    mistake();
    store->Apply(Putting(BodyKey(1), "lost"));
    std::_Exit(0);
  };
  const auto replace_by_a_copy = [this] {
    fs::rename(data_, scratch_ / "moved");
    fs::copy(scratch_ / "moved", data_, fs::copy_options::recursive);
  };
  const auto delete_the_logs = [this] {
    for (const auto& file : fs::directory_iterator(data_ / "store")) {
      if (file.path().extension() == ".log") fs::remove(file);
    }
  };
  EXPECT_EXIT(write_after([this] { fs::remove_all(data_); }), ExitedWithCode(1), "was deleted, moved or replaced");
  EXPECT_EXIT(write_after(replace_by_a_copy), ExitedWithCode(1), "was deleted, moved or replaced");
  EXPECT_EXIT(write_after(delete_the_logs), ExitedWithCode(1), "is damaged.*\\.log");
}

TEST_F(DamageDeathTest, ADeletedDirectoryIsNotTakenForAFullDisk) {
  const auto ask_for_the_space = [this] {
    const auto store = Open();
    fs::remove_all(data_);
    std::_Exit(store->free_bytes() == 0 ? 2 : 0);
  };
  EXPECT_EXIT(ask_for_the_space(), ExitedWithCode(1), "was deleted, moved or replaced");
}

TEST_F(DamageDeathTest, AFailedWriteStopsTheNode) {
  const auto write_past_the_limit = [this] {
    const auto store = Open();
    std::signal(SIGXFSZ, SIG_IGN);
    const rlimit limit{100'000, 100'000};
    setrlimit(RLIMIT_FSIZE, &limit);
    store->Apply(Putting(BodyKey(1), std::string(200'000, 'x')));
    std::_Exit(0);
  };
  EXPECT_EXIT(write_past_the_limit(), ExitedWithCode(1), "cannot use the store.*\\.log");
}

}  // namespace
}  // namespace epochcast::persistence
