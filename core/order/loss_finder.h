#pragma once

#include <cstdint>
#include <optional>

#include "core/broadcast/logs/logs.h"
#include "core/broadcast/replication/copies.h"
#include "core/membership/membership.h"
#include "epochcast/internal/order.pb.h"

namespace epochcast::core {

// Finds, on the leader, messages that a batch depends on and that no member has. They were committed, so a majority
// that lacks them proves that their disks are gone.
class LossFinder {
 public:
  LossFinder(const Config& config, Membership& membership, const Logs& logs, const Copies& copies)
      : config_(config), membership_(membership), logs_(logs), copies_(copies) {}

  std::optional<internal::Loss> Find(Instant now);

 private:
  Seq FurthestNamed(Position suspect) const;
  bool NobodyHasMore(OriginId origin) const;

  const Config& config_;
  Membership& membership_;
  const Logs& logs_;
  const Copies& copies_;

  Position suspect_;
  Instant suspected_at_;
  uint64_t probe_ = 0;
};

}  // namespace epochcast::core
