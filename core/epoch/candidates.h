#pragma once

#include <map>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "core/epoch/calls.h"
#include "core/epoch/election.h"

namespace epochcast::core {

// The clients that campaign in one election through this node. The node stands for one of them at a time, the earliest
// that is awake, and passes its lease on to that one in grants that never outlast it.
class Candidates {
 public:
  void Add(Bid bid, Instant now);
  // Counts the client as awake.
  void Hear(CallId call, Instant now);
  // Replies to a keep-alive. `lease` is the node's, as of `now`.
  void Answer(CallId call, uint64_t sent_at, const std::optional<Lease>& lease, Instant now, EpochEffects& out);
  // Its grant, if it has one, still has to run out.
  void Remove(CallId call) { waiting_.erase(call); }
  // The client has stopped acting on its grant.
  void Resign(CallId call);

  // The bid that the node should stand for, or null. Tells a holder whose grant has run out.
  const Bid* Choose(Instant now, EpochEffects& out);
  // Asks the chosen client for a keep-alive, once per epoch, so that it need not wait for its next.
  void PromptChosen(const Lease& lease, EpochEffects& out);
  // Tells the holder that the node is stopping, and grants no more.
  void Stop(EpochEffects& out);

  // Everyone but the holder.
  std::vector<CallId> NotHolding() const;
  Instant deadline() const;
  bool empty() const { return waiting_.empty() && !chosen_; }

 private:
  struct Candidate {
    Bid bid;
    Instant awake_until;
  };
  struct Chosen {
    Bid bid;
    EpochTs prompted;
    std::optional<Lease> grant;
  };

  bool Awake(CallId call, Instant now) const;

  std::map<CallId, Candidate> waiting_;  // The chosen one too, while its call is open.
  std::optional<Chosen> chosen_;
  bool stopping_ = false;
};

}  // namespace epochcast::core
