#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "core/epoch/calls.h"
#include "core/epoch/election.h"

namespace epochcast::core {

Terms TermsFor(Duration ttl);

// One client's campaign in one election.
struct Candidate {
  Bid bid;
  CallId call;
  CampaignId id;
  // Its latest keep-alive, by its own clock and by this node's.
  uint64_t sent_at = 0;
  Instant heard_at = kLongAgo;
  // It is never chosen or renewed again, but may still resign.
  bool withdrawn = false;
  EpochTs granted;  // The latest token that it was told of.
};

// The clients that campaign in one election through this node. The node stands for one of them at a time, and passes
// its lease on to that one in grants that never outlast it. That is a holder that moves here, or else the earliest that
// is awake.
class Candidates {
 public:
  // The reference is valid until Remove.
  Candidate& Add(Candidate candidate);
  // Its grant, if it has one, still has to run out.
  void Remove(Ticket ticket);
  // The client has stopped acting as holder.
  void Resign(const Candidate& candidate, Election& election, const ClusterView& view);

  // The bid that the node should stand for, or null. Tells a holder whose grant has run out.
  const Bid* Choose(const Election& election, const ClusterView& view, EpochEffects& out);
  // For when the node holds the lease. A new holder is asked for a keep-alive, and one that moves is granted at once.
  void OnLeaseHeld(const Lease& lease, EpochEffects& out);
  // Passes the node's lease on, if the candidate is the chosen one. It counts from the latest keep-alive.
  std::optional<Grant> Answer(Candidate& candidate, const std::optional<Lease>& lease);
  // Tells the holder that the node is stopping, and grants no more.
  void Stop(EpochEffects& out);
  void Resume() { stopping_ = false; }

  static bool IsAwake(const Candidate& candidate, Instant now);
  bool Holds(const Candidate& candidate, Instant now) const;
  bool IsChosen(const Candidate& candidate) const { return chosen_ && chosen_->candidate == &candidate; }
  bool stopping() const { return stopping_; }
  size_t size() const { return waiting_.size(); }
  Instant deadline() const;
  bool empty() const { return waiting_.empty() && !chosen_; }

 private:
  struct Chosen {
    Bid bid;
    Candidate* candidate;  // Null once its call is gone.
    EpochTs prompted;
    std::optional<Lease> grant;
  };

  void ReviewChosen(const Election& election, Instant now, EpochEffects& out);
  void ChooseMove(const Election& election, const ClusterView& view);
  void DropChosen();

  std::optional<Chosen> chosen_;
  bool stopping_ = false;
  std::map<Ticket, Candidate> waiting_;  // The chosen one too, while its call is open.
  std::vector<Candidate*> moving_;       // Those that ask for a move, and have not been chosen.
};

}  // namespace epochcast::core
