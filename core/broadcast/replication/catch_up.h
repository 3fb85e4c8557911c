#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "core/broadcast/logs/logs.h"
#include "core/broadcast/replication/copies.h"
#include "core/membership/membership.h"

namespace epochcast::core {

// Finds out when this node has delivered everything that was acknowledged, through any node, before some moment. Each
// such message is synced on a majority, so it is enough to deliver all that any one majority holds after that moment.
class CatchUpRounds {
 public:
  class Round {
   public:
    // What was delivered when the node had caught up.
    const std::optional<Frontier>& reached() const { return reached_; }
    // UNAVAILABLE while no majority has answered in time. The round goes on all the same.
    absl::Status status() const;

   private:
    friend CatchUpRounds;

    uint64_t probe_ = 0;
    Instant deadline_;
    bool overdue_ = false;
    BySlot<std::optional<Frontier>> answers_;
    std::optional<Frontier> reached_;
  };
  // A round lasts while someone holds it.
  using Ticket = std::shared_ptr<const Round>;

  CatchUpRounds(const Config& config, Membership& membership, const Logs& logs, const Copies& copies)
      : config_(config), membership_(membership), logs_(logs), copies_(copies) {}

  // Callers between two steps share a round.
  Ticket Start();
  // For a new configuration, whose majorities the answers so far say nothing of.
  void Restart();
  // Returns whether any round finished or fell overdue.
  bool Step(Instant now, NodeEffects& out);
  bool wants_step() const { return has_unlaunched() && membership_.members().synced(); }
  bool running() const { return !rounds_.empty(); }

 private:
  bool has_unlaunched() const { return !rounds_.empty() && rounds_.back()->probe_ == 0; }
  void Launch(Round& round, Instant now);
  bool Advance(Round& round, Instant now, NodeEffects& out);

  const Config& config_;
  Membership& membership_;
  const Logs& logs_;
  const Copies& copies_;
  std::vector<std::shared_ptr<Round>> rounds_;
};

// For something that a client named, and that a node which has caught up still lacks.
absl::Status NotInCluster(const char* what);

}  // namespace epochcast::core
