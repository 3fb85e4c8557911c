#pragma once

#include <string>
#include <vector>

#include "tests/sim/clients/candidate.h"
#include "tests/sim/clients/fence_user.h"
#include "tests/sim/clients/publisher.h"
#include "tests/sim/clients/reader.h"
#include "tests/sim/clients/stock_candidate.h"
#include "tests/sim/clients/watcher.h"
#include "tests/sim/stage.h"

namespace epochcast::sim {

// A seed's clients, and what they do while the faults last.
class Workload {
 public:
  // With `steady_holders` no candidate resigns, pauses or dies.
  Workload(Stage& stage, bool steady_holders);

  // Clients start nothing new, and every candidate campaigns.
  void WindDown();

  bool OrderUsersDone() const { return fence_user_ == nullptr || fence_user_->done(); }
  const std::vector<Publisher*>& publishers() const { return publishers_; }
  const std::vector<Reader*>& readers() const { return readers_; }
  const std::vector<Candidate*>& candidates() const { return candidates_; }
  const std::vector<Watcher*>& watchers() const { return watchers_; }
  const std::vector<std::string>& elections() const { return elections_; }

 private:
  void AddPublisher();
  void AddReader(Publisher* publisher, bool follows);
  void AddElection(const std::string& name, bool steady_holders);
  void AddPassingElection(const std::string& name);
  void AddWatchers(const core::Watch& watch);

  void PublishBurst(Publisher& publisher);
  void SendKeyed();
  void Trim();
  void Disturb(Candidate& candidate);

  // Runs `act` at random intervals until the workload winds down.
  void Repeat(Duration longest_gap, const std::function<void()>& act);
  std::string NextPayload(const std::string& sender);

  Stage& stage_;
  World& world_;
  Random& random_;
  SlotSet everyone_;
  bool winding_down_ = false;
  int payloads_ = 0;
  std::vector<Publisher*> publishers_;
  FenceUser* fence_user_ = nullptr;
  std::vector<KeyedSender*> keyed_senders_;
  std::vector<Reader*> readers_;
  std::vector<Candidate*> candidates_;
  std::vector<StockCandidate*> stock_candidates_;
  std::vector<Watcher*> watchers_;
  std::vector<std::string> elections_;
};

}  // namespace epochcast::sim
