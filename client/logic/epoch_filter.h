#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

namespace epochcast::client {

// Joins what several nodes say about one election into one sequence. Each node opens with its current state, which may
// be old news, or behind the last node's.
class EpochFilter {
 public:
  // Whether to hand out the epoch `ts`, where 0 means no leader.
  bool Admit(uint64_t ts) {
    if (ts == last_ || (ts != 0 && ts < highest_)) return false;
    last_ = ts;
    highest_ = std::max(highest_, ts);
    return true;
  }

 private:
  std::optional<uint64_t> last_;
  uint64_t highest_ = 0;
};

}  // namespace epochcast::client
