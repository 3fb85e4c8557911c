#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "core/configuration.h"
#include "core/ids.h"
#include "core/limits.h"
#include "core/quorum.h"
#include "core/time.h"

namespace epochcast::core {

// The bounds on a node's queues and units of work. The simulator shrinks them to reach the paths behind them.
struct Budgets {
  size_t batch_bytes = 256 * kKiB;      // A batch is sealed once it has this much.
  size_t uncommitted_bytes = 8 * kMiB;  // Past this much of its own log, uncommitted or unsynced, publishers wait.
  size_t feed_bytes = 8 * kMiB;         // Sent to one peer and not yet synced there.
  size_t cache_bytes = 24 * kMiB;       // The latest batches, shared by subscribers and peers.
  size_t page_bytes = 256 * kKiB;       // One response to a subscriber, or one message to a peer.
  size_t checkpoint_bytes = 16 * kMiB;  // The coarsest step of retention.
  size_t steps_per_turn = 512;          // Batches, runs or index seeks that one kind of work takes before it yields.
  size_t entries_per_waypoint = 128;    // The most entries of the order that one lookup reads.
  size_t remembered_removals = 4096;    // A peer that misses more removals from a table gets the whole table.
  size_t remembered_names = 2 * kMaxElections;  // The same, for the table of elections.
  size_t table_bytes = 128 * kKiB;              // One piece of that table.
  size_t remembered_publishers = 1024;          // Per subscriber, and per log being written. The rest are looked up.
};

struct Config {
  // A node is given those of its flags. In a core, MemberList keeps these two and `join_without` up to date.
  Configuration members;
  Slot self;
  BootId boot_id;  // Random, and new at every start. Every id that the node mints comes from it.
  Duration lease = std::chrono::milliseconds(500);
  SlotSet join_without;
  std::optional<uint64_t> retain_bytes;
  std::optional<Duration> retain_age;
  // The least time for which a key or a publisher is remembered, once its messages are dropped.
  Duration key_memory = std::chrono::hours(24);
  Budgets budgets;

  SlotSet everyone() const { return members.everyone(); }
  SlotSet peers() const { return everyone() - SlotSet::Of(self); }
  Quorum quorum() const { return members.quorum(); }
  Duration heartbeat() const { return std::min<Duration>(lease / 10, std::chrono::milliseconds(50)); }

  // A node keeps at least its retention limit, and at most about this much more.
  uint64_t retention_step_bytes() const {
    return std::min<uint64_t>(budgets.checkpoint_bytes, retain_bytes.value_or(UINT64_MAX) / 16);
  }

  const std::string& name() const { return NameOf(self); }
  const std::string& NameOf(Slot slot) const { return members[slot].name; }
  // As in "n1, n3".
  std::string NamesOf(SlotSet slots) const;
  // Slot 0 if there is no such member.
  Slot SlotOf(const std::string& member) const { return members.SlotOf(member); }
};

}  // namespace epochcast::core
