#pragma once

#include <cstdint>
#include <optional>

#include "core/epoch/election_table.h"
#include "core/epoch/old_leases.h"
#include "core/membership/membership.h"

namespace epochcast::core {

// The control lane's part in a change of the members. Two changes apart, majorities need not meet. So before the next,
// a majority must know every timestamp that the former voters issued, and have outlasted every lease that they backed.
// A newcomer learns the timestamps in the same way, since its slot's last holder may have used some.
class Handover {
 public:
  Handover(Membership& membership, ElectionTable& table, OldLeases& old_leases)
      : membership_(membership), table_(table), old_leases_(old_leases) {}

  void Step(const ClusterView& view, EpochEffects& out);
  // The version of the configuration for which this node has done its part, or 0.
  uint64_t done_version() const { return done_ ? version_ : 0; }

 private:
  void TakeAnswers(const ClusterView& view, EpochEffects& out);

  Membership& membership_;
  ElectionTable& table_;
  OldLeases& old_leases_;

  uint64_t version_ = 0;
  uint64_t probe_ = 0;
  std::optional<Instant> leases_over_at_;
  std::optional<WriteId> stored_in_;
  bool done_ = false;
};

}  // namespace epochcast::core
