#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "core/calls.h"
#include "core/effects.h"
#include "core/ids.h"
#include "core/time.h"
#include "epochcast/internal/control.pb.h"

// What clients ask of the epoch core, and what it tells them. proto/epochcast/v1/epoch.proto has the meanings.
namespace epochcast::core {

using ClaimId = Number<struct ClaimTag>;        // The digest of a client's secret and its value.
using CampaignId = Number<struct CampaignTag>;  // Names one of the campaigns that share a call. 0 on a call of its own.

// Asks a node to continue the epoch `ts`. With a count of 0 there is no move.
struct Move {
  auto operator<=>(const Move&) const = default;
  explicit operator bool() const { return count != 0; }

  EpochTs ts;
  uint64_t count = 0;
};

// A candidate's value, or null if that is empty. It may be large, so all that an election keeps of it is one copy.
using Holder = std::shared_ptr<const std::string>;

struct Epoch {
  bool operator==(const Epoch&) const = default;

  EpochTs ts;
  std::string leader;  // By name, since its slot may pass to another.
  Holder holder;       // Null but in a named election.
};

struct ElectionPage {
  struct Entry {
    std::string name;
    std::optional<Epoch> epoch;
    Duration ttl{};
    uint32_t candidates = 0;
  };

  std::vector<Entry> elections;
  bool more = false;
};

struct Watch {
  std::string election;
  bool eventual = false;
};
struct Join {
  std::string election;
  std::string value;
  std::optional<Duration> ttl;
  uint64_t sent_at = 0;
  ClaimId claim;
  Move move;
  CampaignId id;
};
struct KeepAlive {
  uint64_t sent_at = 0;
  bool taken = false;
};
struct Resign {};
struct Campaigns {
  bool first = false;
  uint64_t sent_at = 0;
  std::vector<CampaignId> withdraw;
  std::vector<CampaignId> resign;
  std::vector<Join> joins;
  std::vector<CampaignId> taken;
  std::vector<CampaignId> renew;
  bool renew_all = false;
};

// Watch, Join and a first Campaigns open a call.
using EpochRequest = std::variant<Watch, Join, KeepAlive, Resign, Campaigns, Close>;

struct Shown {
  std::optional<Epoch> epoch;
};
struct Terms {
  Duration ttl{};
  Duration renew_every{};
};
struct Waiting {
  Terms terms;
};
struct Prompt {
  CampaignId id;
};
struct Grant {
  Terms terms;
  EpochTs ts;
  uint64_t sent_at = 0;
  Duration valid_for{};
  CampaignId id;
};
struct Lost {
  EpochTs ts;
};
struct Stopping {};
// A shared call gets these two in place of Waiting, Lost, Stopping and repeated grants.
struct Refused {
  CampaignId id;
  absl::Status status;
};
struct Answered {
  uint64_t sent_at = 0;
  Terms terms;
  std::vector<std::pair<CampaignId, Duration>> renewed;
};

using EpochIndication = std::variant<Shown, Waiting, Prompt, Grant, Lost, Stopping, Refused, Answered, Ended>;
using EpochEffects = Effects<internal::Heartbeat, EpochIndication>;

}  // namespace epochcast::core
