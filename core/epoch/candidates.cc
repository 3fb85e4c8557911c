#include "core/epoch/candidates.h"

#include <algorithm>

#include "core/coverage.h"

namespace epochcast::core {
namespace {

// Heartbeats take a fixed bite out of each grant, which a short ttl makes up for by renewing sooner.
Terms TermsFor(Duration ttl) { return {ttl, std::max<Duration>(ttl / 8, ttl / 4 - std::chrono::milliseconds(100))}; }

}  // namespace

void Candidates::Add(Bid bid, Instant now) {
  const CallId call = bid.call;
  const Instant awake_until = now + bid.lease;
  waiting_.emplace(call, Candidate{std::move(bid), awake_until});
}

void Candidates::Hear(CallId call, Instant now) {
  Candidate& candidate = waiting_.at(call);
  candidate.awake_until = now + candidate.bid.lease;
}

void Candidates::Answer(CallId call, uint64_t sent_at, const std::optional<Lease>& lease, Instant now,
                        EpochEffects& out) {
  if (stopping_) return;
  const Terms terms = TermsFor(waiting_.at(call).bid.lease);
  if (!lease || !chosen_ || chosen_->bid.call != call) return out.Indicate(call, Waiting{terms});
  // The client counts from before it sent, on a clock that may be slow, so it gives up before `lease->until`.
  chosen_->grant = lease;
  out.Indicate(call, Grant{terms, lease->ts, sent_at, LessDrift(lease->until - now)});
}

void Candidates::Resign(CallId call) {
  Remove(call);
  if (chosen_ && chosen_->bid.call == call) chosen_.reset();
}

const Bid* Candidates::Choose(Instant now, EpochEffects& out) {
  if (chosen_ && chosen_->grant && now >= chosen_->grant->until) {
    Reached(RarePath::kGrantExpired);
    if (const auto holder = waiting_.find(chosen_->bid.call); holder != waiting_.end()) {
      out.Indicate(holder->first, Lost{chosen_->grant->ts});
      // It may be dead, and must not be elected again before it shows otherwise.
      holder->second.awake_until = now;
    }
    chosen_.reset();
  }
  if (chosen_ && !chosen_->grant && (stopping_ || !Awake(chosen_->bid.call, now))) chosen_.reset();
  if (!chosen_ && !stopping_) {
    const auto first =
        std::ranges::find_if(waiting_, [&](const auto& entry) { return now < entry.second.awake_until; });
    if (first != waiting_.end()) chosen_ = Chosen{first->second.bid};
  }
  return chosen_ ? &chosen_->bid : nullptr;
}

void Candidates::PromptChosen(const Lease& lease, EpochEffects& out) {
  if (chosen_->grant || std::exchange(chosen_->prompted, lease.ts) == lease.ts) return;
  out.Indicate(chosen_->bid.call, Prompt{});
}

void Candidates::Stop(EpochEffects& out) {
  stopping_ = true;
  if (chosen_ && chosen_->grant && waiting_.contains(chosen_->bid.call)) out.Indicate(chosen_->bid.call, Stopping{});
}

std::vector<CallId> Candidates::NotHolding() const {
  std::vector<CallId> calls;
  for (const auto& [call, candidate] : waiting_) {
    if (!chosen_ || !chosen_->grant || chosen_->bid.call != call) calls.push_back(call);
  }
  return calls;
}

Instant Candidates::deadline() const {
  if (!chosen_) return kNever;
  return chosen_->grant ? chosen_->grant->until : waiting_.at(chosen_->bid.call).awake_until;
}

bool Candidates::Awake(CallId call, Instant now) const {
  const auto candidate = waiting_.find(call);
  return candidate != waiting_.end() && now < candidate->second.awake_until;
}

}  // namespace epochcast::core
