#include "persistence/committer.h"

#include <pthread.h>

namespace epochcast::persistence {

Committer::Committer(Commit commit) : commit_(std::move(commit)), thread_([this] { Run(); }) {}

Committer::~Committer() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

void Committer::Submit(core::Write write, std::function<void()> done) {
  {
    const std::lock_guard lock(mutex_);
    writes_.push_back(std::move(write));
    callbacks_.push_back(std::move(done));
  }
  wake_.notify_one();
}

void Committer::Run() {
  pthread_setname_np(pthread_self(), "commit");
  std::vector<core::Write> writes;
  std::vector<std::function<void()>> callbacks;
  while (true) {
    {
      std::unique_lock lock(mutex_);
      wake_.wait(lock, [this] { return stopping_ || !writes_.empty(); });
      if (writes_.empty()) return;
      writes.swap(writes_);
      callbacks.swap(callbacks_);
    }
    commit_(writes);
    for (const auto& done : callbacks) done();
    writes.clear();
    callbacks.clear();
  }
}

}  // namespace epochcast::persistence
