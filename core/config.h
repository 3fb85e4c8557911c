#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/ids.h"
#include "core/limits.h"
#include "core/time.h"

namespace epochcast::core {

// The bounds on a node's queues and units of work. The simulator shrinks them to reach the paths behind them.
struct Budgets {
  size_t batch_bytes = 256 * kKiB;      // A batch is sealed once it has this much.
  size_t uncommitted_bytes = 8 * kMiB;  // Past this much of its own log, uncommitted or unsynced, publishers wait.
  size_t waiting_bytes = 64 * kMiB;     // Past this much from waiting publishers, new ones are refused.
  size_t feed_bytes = 8 * kMiB;         // Sent to one peer and not yet synced there.
  size_t cache_bytes = 24 * kMiB;       // The latest batches, shared by subscribers and peers.
  size_t page_bytes = 256 * kKiB;       // One response to a subscriber, or one message to a peer.
  size_t checkpoint_bytes = 16 * kMiB;  // The coarsest step of retention.
  size_t steps_per_turn = 512;          // Batches, runs or index seeks that one kind of work takes before it yields.
  size_t remembered_removals = 4096;    // A peer that misses more removals from a table gets the whole table.
  size_t remembered_publishers = 4096;  // Per subscriber, and per log being written. The rest are looked up.
};

struct Config {
  std::vector<std::string> members;  // Sorted.
  Rank self;
  BootId boot_id;  // Random, and new at every start. Every id that the node mints comes from it.
  Duration lease = std::chrono::milliseconds(500);
  RankSet join_without;
  std::optional<uint64_t> retain_bytes;
  std::optional<Duration> retain_age;
  Budgets budgets;

  RankSet everyone() const { return RankSet::FromBits((1U << members.size()) - 1); }
  RankSet peers() const { return everyone() - RankSet::Of(self); }
  int majority() const { return static_cast<int>(members.size()) / 2 + 1; }
  bool IsMajority(RankSet ranks) const { return ranks.size() >= majority(); }
  Duration heartbeat() const { return std::min<Duration>(lease / 10, std::chrono::milliseconds(50)); }

  const std::string& NameOf(Rank rank) const { return members[rank.value() - 1]; }
  // As in "n1, n3".
  std::string NamesOf(RankSet ranks) const;
  // Rank 0 if there is no such member.
  Rank RankOf(const std::string& name) const;
};

}  // namespace epochcast::core
