#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"

namespace epochcast {

enum class MemberStanding {
  // Being added. It copies, and counts towards no majority.
  kNewcomer,
  kVoter,
  // Being removed. It counts towards no majority.
  kLeaving,
};

struct Member {
  std::string name;
  // Of its peer port. Empty in a cluster of one that has none.
  std::string address;
  MemberStanding standing = MemberStanding::kVoter;
};

struct MemberList {
  // By name.
  std::vector<Member> members;
  // Rises with each step of a change.
  uint64_t version = 0;
  // A change is under way.
  bool changing = false;
};

// How far an addition or a removal has come.
struct MemberChange {
  MemberList list;
  // For a person, as in "n4 to answer at host4:7501: Connection refused". Empty once it is complete.
  std::string waiting_for;
  // While a newcomer copies.
  uint64_t copied_bytes = 0;
  uint64_t remaining_bytes = 0;
  // Once it is complete: there was nothing to do.
  bool unchanged = false;
};

struct MemberChangeOptions {
  // How long it may make no progress. The default is the client's timeout.
  std::optional<absl::Duration> timeout;
  // Runs on the caller's thread, at least once a second while the change waits.
  std::function<void(const MemberChange&)> on_progress;
};

}  // namespace epochcast
