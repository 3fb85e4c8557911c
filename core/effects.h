#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "core/configuration.h"
#include "core/ids.h"
#include "core/storage/key_value.h"
#include "core/time.h"

namespace epochcast::core {

// A line for the operator's log: a change of state, and its reason. It never holds a payload, and clients' text in it
// is escaped.
struct Notice {
  enum class Level { kDebug, kInfo, kWarning };

  Level level = Level::kInfo;
  std::string text;
};

// What one lane tells the other lane of its node. It states what is true now, so only the latest matters.
struct LaneReport {
  bool operator==(const LaneReport&) const = default;

  bool learns = false;
  // OK if the lane votes and reaches a majority of voters, and otherwise the cause.
  absl::Status quorate = absl::UnavailableError("the node is starting");
  ClusterId cluster;
  Configuration members;
  uint64_t store_id = 0;
  // From the control lane, while it reaches a majority: see Handover.
  uint64_t handed_over = 0;
};

// What a core wants done, other than messages to peers and clients.
struct NodeEffects {
  void Note(Notice::Level level, std::string text) { notices.push_back({level, std::move(text)}); }
  void WakeBy(Instant deadline) { wake_at = std::min(wake_at, deadline); }

  Write write;
  std::vector<Notice> notices;
  std::optional<LaneReport> to_other_lane;
  // A peer has seen this store ahead of where it is. The node must stop, apply ForgetIdentity, and start again.
  bool store_is_stale = false;
  // When to poll again if no input comes first.
  Instant wake_at = kNever;
};

// Everything that a core wants done. Nothing here depends on `write`: what does comes once that is reported synced.
template <class Outgoing, class Indication>
struct Effects : NodeEffects {
  void Send(Slot to, Outgoing message) { sends.emplace_back(to, std::move(message)); }
  void Indicate(CallId call, Indication indication) { indications.emplace_back(call, std::move(indication)); }

  std::vector<std::pair<Slot, Outgoing>> sends;
  // For nodes that need not be members any more, and so go by name.
  std::vector<std::pair<std::string, Outgoing>> sends_to_outdated;
  std::vector<std::pair<CallId, Indication>> indications;
};

}  // namespace epochcast::core
