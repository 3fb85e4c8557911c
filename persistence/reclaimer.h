#pragma once

#include <condition_variable>
#include <cstddef>
#include <mutex>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "persistence/database.h"

namespace epochcast::persistence {

// Gives the space of erased ranges back to the disk, in the background. RocksDB alone might keep it for ever.
class Reclaimer {
 public:
  // Also takes up what an earlier run erased and did not free.
  explicit Reclaimer(Database& database);
  ~Reclaimer();

  void OnCommitted(std::span<const core::Write> writes);

 private:
  struct Range {
    std::string from;
    std::string to;
  };

  void Run();
  void AddLeftovers();
  void Add(Range range);

  Database& database_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<Range> erased_;  // No two touch.
  size_t written_bytes_ = 0;   // Since the latest round began.
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace epochcast::persistence
