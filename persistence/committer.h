#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "core/storage/key_value.h"

namespace epochcast::persistence {

// Group commit: one thread takes all the writes that wait, so that they share a sync. It has no timer.
class Committer {
 public:
  using Commit = std::function<void(std::span<const core::Write>)>;

  explicit Committer(Commit commit);
  // Commits what waits.
  ~Committer();

  // `done` runs on the committer's thread, after the write is committed and after every earlier `done`.
  void Submit(core::Write write, std::function<void()> done);

 private:
  void Run();

  Commit commit_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<core::Write> writes_;
  std::vector<std::function<void()>> callbacks_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace epochcast::persistence
