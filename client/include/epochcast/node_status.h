#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "epochcast/members.h"

namespace epochcast {

enum class MemberState {
  // The answering node does not hear this member.
  kUnheard,
  // Empty, and waiting for every member to be up.
  kFounding,
  // Copying from the others. It counts towards no majority.
  kLearner,
  kVoter,
  // A voter whose disk has not finished a write for too long.
  kStalled,
  // A voter whose disk is nearly full.
  kFull,
};

struct MemberStatus {
  std::string name;
  MemberState state = MemberState::kUnheard;
  // The other members that it reaches both ways.
  std::vector<std::string> reaches;
  // It holds the lease of the cluster's own election.
  bool leader = false;
  // How much of the longest known logs it has yet to sync.
  uint64_t lag_bytes = 0;
  uint64_t kept_bytes = 0;
  uint64_t disk_free_bytes = 0;
  // The answering node has not heard enough to tell, so `lag_bytes` may be too low.
  bool lag_unknown = false;
  // Of its peer port. Empty in a cluster of one that has none.
  std::string address;
  // The release that it runs. Empty until it has been heard.
  std::string version;
  // From the answering node and back, if that is another and reaches it.
  std::optional<absl::Duration> round_trip;
  MemberStanding standing = MemberStanding::kVoter;
};

// How one node sees the cluster.
struct NodeStatus {
  std::string endpoint;
  std::string name;
  std::string version;
  // Empty until the cluster is founded.
  std::string cluster_id;
  // The node can take a broadcast, votes, reaches a majority and has caught up.
  bool ready = false;
  // Why not, and what would help.
  std::string reason;
  // The timestamp of the cluster's own leased epoch, or 0 with no leader.
  uint64_t epoch_ts = 0;
  // In rank order.
  std::vector<MemberStatus> members;
  // About how much this node stores to recognise keys and publishers. It is not part of `kept_bytes`.
  uint64_t key_index_bytes = 0;
  // After a restore, named elections elect nobody for this much longer.
  absl::Duration elections_wait;
};

}  // namespace epochcast
