#pragma once

#include <mutex>
#include <set>
#include <string>
#include <utility>

namespace epochcast::service {

// Remembers what has been logged about each peer, so that a link that fails in the same way five times a second, on
// both lanes, takes one line. Any thread may use it.
class Complaints {
 public:
  bool IsNew(const std::string& peer, const std::string& cause) {
    const std::lock_guard lock(mutex_);
    // A stranger can claim any number of names.
    constexpr size_t kMost = 256;
    return made_.size() < kMost && made_.emplace(peer, cause).second;
  }

  // Returns whether there were any.
  bool Forget(const std::string& peer) {
    const std::lock_guard lock(mutex_);
    return std::erase_if(made_, [&](const auto& complaint) { return complaint.first == peer; }) > 0;
  }

 private:
  std::mutex mutex_;
  std::set<std::pair<std::string, std::string>> made_;
};

}  // namespace epochcast::service
