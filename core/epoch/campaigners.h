#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/status/status.h"
#include "core/epoch/calls.h"
#include "core/epoch/election_table.h"

namespace epochcast::core {

// The calls that campaign through this node. A call has one campaign of its own, or shares any number.
class Campaigners {
 public:
  Campaigners(ElectionTable& table, const ClusterView& view, EpochEffects& out)
      : table_(table), view_(view), out_(out) {}

  // `serving` is not OK if the node takes no candidates now.
  void Handle(CallId call, Join& join, const absl::Status& serving);
  void Handle(CallId call, Campaigns& request, const absl::Status& serving);
  void Handle(CallId call, KeepAlive keep_alive);
  void Handle(CallId call, Resign);
  void Handle(CallId call, Close);
  // Sends clients to other nodes. A holder with a call of its own stays for as long as its grant runs.
  void Dismiss(const absl::Status& cause);

  size_t candidates() const { return candidates_; }

 private:
  struct Seat {
    HostedElection* hosted;
    Candidate* candidate;
  };
  struct Call {
    bool shared = false;
    Duration shortest_ttl = kMaxLease;
    absl::btree_map<CampaignId, Seat> seats;
  };

  absl::Status CheckJoin(const Join& join) const;
  absl::Status JoinAll(CallId id, Call& call, Campaigns& request);
  void RenewAsked(CallId id, Call& call, const Campaigns& request);
  // The seat of a call that has only its own campaign, or null.
  const Seat* LoneSeat(CallId call) const;
  Seat Add(CallId id, Call& call, Join& join);
  std::optional<Grant> Hear(Seat seat, uint64_t sent_at);
  void NoteTaken(Seat seat);
  void Remove(Seat seat);
  void End(CallId call, absl::Status status);

  ElectionTable& table_;
  const ClusterView& view_;
  EpochEffects& out_;
  std::map<CallId, Call> calls_;
  Ticket last_ticket_;
  size_t candidates_ = 0;
};

}  // namespace epochcast::core
