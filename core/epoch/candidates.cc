#include "core/epoch/candidates.h"

#include <algorithm>
#include <utility>

#include "core/check.h"
#include "core/coverage.h"

namespace epochcast::core {

// Heartbeats take a fixed bite out of each grant, which a short ttl makes up for by renewing sooner.
Terms TermsFor(Duration ttl) { return {ttl, std::max<Duration>(ttl / 8, ttl / 4 - std::chrono::milliseconds(100))}; }

Candidate& Candidates::Add(Candidate candidate) {
  const Ticket ticket = candidate.bid.ticket;
  Candidate& added = waiting_.emplace(ticket, std::move(candidate)).first->second;
  if (added.bid.move) moving_.push_back(&added);
  return added;
}

void Candidates::Remove(Ticket ticket) {
  std::erase_if(moving_, [&](const Candidate* candidate) { return candidate->bid.ticket == ticket; });
  if (chosen_ && chosen_->bid.ticket == ticket) chosen_->candidate = nullptr;
  waiting_.erase(ticket);
}

void Candidates::Resign(const Candidate& candidate, Election& election, const ClusterView& view) {
  const Bid& bid = candidate.bid;
  if (candidate.granted) election.OnResigned(candidate.granted);
  // Its word alone must not end the epochs below a timestamp that was only ever offered.
  if (bid.move && election.Backs(bid, view) && election.KnowsWasHeld(bid.move.ts)) election.OnResigned(bid.move.ts);
  if (IsChosen(candidate)) chosen_.reset();
}

const Bid* Candidates::Choose(const Election& election, const ClusterView& view, EpochEffects& out) {
  if (chosen_) ReviewChosen(election, view.now, out);
  if (!stopping_) ChooseMove(election, view);
  if (!chosen_ && !stopping_) {
    const auto first = std::ranges::find_if(
        waiting_, [&](const auto& entry) { return !entry.second.bid.move && IsAwake(entry.second, view.now); });
    if (first != waiting_.end()) chosen_ = Chosen{first->second.bid, &first->second};
  }
  return chosen_ ? &chosen_->bid : nullptr;
}

void Candidates::ReviewChosen(const Election& election, Instant now, EpochEffects& out) {
  Candidate* const candidate = chosen_->candidate;
  const Bid& bid = chosen_->bid;
  if (!chosen_->grant) {
    const bool failed = bid.move && (election.HasSpent(bid) || election.IsOver(bid.move.ts));
    if (failed || stopping_ || candidate == nullptr || !IsAwake(*candidate, now)) DropChosen();
    return;
  }
  if (now < chosen_->grant->until && !election.IsOver(chosen_->grant->ts)) return;
  Reached(RarePath::kGrantExpired);
  if (candidate != nullptr) {
    if (!candidate->id) out.Indicate(candidate->call, Lost{chosen_->grant->ts});
    // It may be dead, and must not be elected again before it shows otherwise.
    candidate->heard_at = kLongAgo;
  }
  DropChosen();
}

void Candidates::ChooseMove(const Election& election, const ClusterView& view) {
  const auto goes_first = [&](const Candidate* candidate) {
    const Bid& bid = candidate->bid;
    if (!IsAwake(*candidate, view.now) || !election.Backs(bid, view)) return false;
    if (!chosen_) return true;
    const bool same_holder = chosen_->grant && chosen_->grant->ts == bid.move.ts && chosen_->bid.claim == bid.claim;
    return bid.move > chosen_->bid.move && (same_holder || !chosen_->grant);
  };
  const auto next = std::ranges::find_if(moving_, goes_first);
  if (next == moving_.end()) return;
  // The holder has left that call behind.
  if (chosen_ && chosen_->grant && chosen_->candidate != nullptr) chosen_->candidate->withdrawn = true;
  chosen_ = Chosen{(*next)->bid, *next};
  moving_.erase(next);
}

void Candidates::DropChosen() {
  if (chosen_->bid.move && !chosen_->grant) Reached(RarePath::kMoveFailed);
  chosen_.reset();
}

void Candidates::OnLeaseHeld(const Lease& lease, EpochEffects& out) {
  Check(chosen_.has_value(), "a node holds a named lease only for a client");
  if (chosen_->grant || std::exchange(chosen_->prompted, lease.ts) == lease.ts) return;
  Candidate& candidate = *chosen_->candidate;
  if (!candidate.bid.move) return out.Indicate(candidate.call, Prompt{candidate.id});
  Reached(RarePath::kMoveGranted);
  if (const std::optional<Grant> grant = Answer(candidate, lease)) out.Indicate(candidate.call, *grant);
}

std::optional<Grant> Candidates::Answer(Candidate& candidate, const std::optional<Lease>& lease) {
  if (stopping_ || !lease || !IsChosen(candidate) || candidate.withdrawn) return std::nullopt;
  chosen_->grant = lease;
  candidate.granted = lease->ts;
  // The client counts from before it sent, on a clock that may be slow, so it gives up before `lease->until`.
  return Grant{TermsFor(candidate.bid.lease), lease->ts, candidate.sent_at,
               LessDrift(lease->until - candidate.heard_at), candidate.id};
}

void Candidates::Stop(EpochEffects& out) {
  stopping_ = true;
  const Candidate* holder = chosen_ && chosen_->grant ? chosen_->candidate : nullptr;
  if (holder != nullptr && !holder->id) out.Indicate(holder->call, Stopping{});
}

bool Candidates::IsAwake(const Candidate& candidate, Instant now) {
  return !candidate.withdrawn && now < candidate.heard_at + candidate.bid.lease;
}

bool Candidates::Holds(const Candidate& candidate, Instant now) const {
  return IsChosen(candidate) && chosen_->grant && now < chosen_->grant->until;
}

Instant Candidates::deadline() const {
  if (!chosen_) return kNever;
  return chosen_->grant ? chosen_->grant->until : chosen_->candidate->heard_at + chosen_->bid.lease;
}

}  // namespace epochcast::core
