#include "client/logic/candidacies.h"

#include <algorithm>

namespace epochcast::client {
namespace {

// How long a node gets to confirm a resignation.
constexpr absl::Duration kResignPatience = absl::Milliseconds(500);
// Slow links need longer for a move, so patience grows with each line that fails, up to this many times.
constexpr int kMostPatience = 4;

void SetTtl(absl::Duration ttl, v1::CampaignRequest::Join& join) {
  const timespec parts = absl::ToTimespec(ttl);
  join.mutable_ttl()->set_seconds(parts.tv_sec);
  join.mutable_ttl()->set_nanos(static_cast<int32_t>(parts.tv_nsec));
}

absl::Time Expiry(uint64_t sent_at, const google::protobuf::Duration& valid_for, absl::Time now) {
  return std::min(now, absl::FromUnixNanos(static_cast<int64_t>(sent_at))) + FromProto(valid_for);
}

}  // namespace

Candidacies::Candidacies(Failover failover, absl::Duration timeout, std::string claim)
    : failover_(std::move(failover)), timeout_(timeout), claim_(std::move(claim)) {}

Candidacies::Id Candidacies::Add(const std::string& election, const CampaignOptions& options, absl::Time now) {
  if (campaigns_.empty()) failover_.OnProgress(now);
  Candidacy& campaign = campaigns_[++last_id_];
  campaign.id = last_id_;
  campaign.added_at = now;
  campaign.join.set_election(election);
  campaign.join.set_value(options.value);
  campaign.join.set_claim(claim_);
  if (options.ttl) SetTtl(*options.ttl, campaign.join);
  return campaign.id;
}

void Candidacies::OnResponse(CampaignLine::Id line_id, const v1::CampaignsResponse& response, absl::Time now) {
  const bool is_current = current_ && current_->id() == line_id;
  if (!is_current && (!former_ || former_->id() != line_id)) return;
  CampaignLine& line = is_current ? *current_ : *former_;
  Place Candidacy::* const place = is_current ? &Candidacy::current : &Candidacy::former;
  line.OnResponse(response, now);
  if (is_current) response.grants_size() > 0 ? failover_.OnServing() : failover_.OnAnswer(now);

  for (const v1::CampaignsResponse::Grant& grant : response.grants()) {
    Candidacy* campaign = Seated(grant.id(), place, now);
    if (campaign == nullptr) continue;
    (campaign->*place).granted = grant.grant().ts();
    OnGrant(*campaign, line, grant, now);
  }
  for (const v1::CampaignsResponse::Refusal& refusal : response.refusals()) {
    // A holder whose move is refused goes on to the next node.
    Candidacy* campaign = Seated(refusal.id(), place, now);
    if (campaign == nullptr || campaign->term) continue;
    End(*campaign, {static_cast<absl::StatusCode>(refusal.code()), refusal.message()});
  }
  for (const uint64_t seat : response.prompts()) {
    if (Seated(seat, place, now) != nullptr) line.Renew(seat);
  }
  for (const v1::CampaignsResponse::Renewal& renewal : response.answer().renewals()) {
    const absl::Time expires = Expiry(response.answer().sent_at(), renewal.valid_for(), now);
    for (const uint64_t seat : renewal.ids()) {
      Candidacy* campaign = Seated(seat, place, now);
      if (campaign != nullptr && campaign->HoldsBy(campaign->*place)) Lengthen(*campaign, expires);
    }
  }
}

// Null unless the seat still listens to that line. A term that has run out ends first, so that nothing revives it.
Candidacies::Candidacy* Candidacies::Seated(uint64_t seat, Place Candidacy::* place, absl::Time now) {
  const auto found = seats_.find(seat);
  if (found == seats_.end()) return nullptr;
  Candidacy& campaign = *found->second;
  if (campaign.term && now >= campaign.term->expires) Lose(campaign);
  return (campaign.*place).joined && !campaign.leaving ? &campaign : nullptr;
}

void Candidacies::OnGrant(Candidacy& campaign, CampaignLine& line, const v1::CampaignsResponse::Grant& grant,
                          absl::Time now) {
  const uint64_t ts = grant.grant().ts();
  const absl::Time expires = Expiry(grant.grant().sent_at(), grant.grant().valid_for(), now);
  silent_lines_ = 0;
  if (campaign.term && campaign.term->ts != ts) return Lose(campaign);
  if (campaign.term) {
    line.Taken(campaign.seat);
    campaign.asked_at = absl::InfiniteFuture();
    if (campaign.HoldsBy(campaign.current) && std::exchange(campaign.former, {}).joined)
      former_->Withdraw(campaign.seat);
    return Lengthen(campaign, expires);
  }
  if (expires > now && ts != campaign.ended_ts) {
    campaign.term = Term{.ts = ts, .expires = expires, .ttl = FromProto(grant.ttl())};
    campaign.grown_to = expires;
    campaign.asked_at = absl::InfiniteFuture();
    effects_.changed.push_back(campaign.id);
  } else {
    // The node would go on renewing a timestamp that the client may not use.
    campaign.ended_ts = ts;
    campaign.leaving = true;
  }
}

void Candidacies::Lengthen(Candidacy& campaign, absl::Time expires) {
  if (expires <= campaign.term->expires) return;
  campaign.term->expires = expires;
  effects_.changed.push_back(campaign.id);
  // A node that is cut off still answers, and its grants creep forward as the margin for drift shrinks.
  if (expires < campaign.grown_to + campaign.term->ttl / 20) return;
  campaign.grown_to = expires;
  campaign.asked_at = absl::InfiniteFuture();
}

void Candidacies::OnStreamEnded(CampaignLine::Id line, const absl::Status& status, absl::Time now) {
  if (former_ && former_->id() == line) Close(former_, &Candidacy::former);
  if (current_ && current_->id() == line) Leave(status, /*still_open=*/false, now);
}

void Candidacies::OnWorkStopped(Id id) { campaigns_.at(id).stopping_work = false; }

void Candidacies::OnSeenExpired(Id id) { Lose(campaigns_.at(id)); }

void Candidacies::Resign(Id id) {
  const auto found = campaigns_.find(id);
  if (found == campaigns_.end()) return;
  found->second.term.reset();
  End(found->second, absl::CancelledError("the campaign was resigned"));
}

void Candidacies::Lose(Candidacy& campaign) {
  if (!campaign.term) return;
  campaign.ended_ts = std::exchange(campaign.term, std::nullopt)->ts;
  campaign.leaving = campaign.stopping_work = true;
  if (campaign.current.joined) current_->Withdraw(campaign.seat);
  if (campaign.former.joined) former_->Withdraw(campaign.seat);
  effects_.changed.push_back(campaign.id);
  effects_.lost.push_back(campaign.id);
}

void Candidacies::End(Candidacy& campaign, const absl::Status& outcome) {
  Lose(campaign);
  campaign.outcome.Update(outcome);
  campaign.leaving = true;
  effects_.changed.push_back(campaign.id);
}

Candidacies::Effects Candidacies::Advance(absl::Time now) {
  if (now >= LeaveAt(now)) Leave(Silence(), /*still_open=*/true, now);
  const auto stands = [](const auto& entry) { return entry.second.outcome.ok() && !entry.second.stopping_work; };
  next_advance_ = absl::InfiniteFuture();
  if (!current_ && std::ranges::any_of(campaigns_, stands)) {
    if (now >= failover_.retry_at()) Open(now);
    if (!current_) next_advance_ = failover_.retry_at();
  }
  TendCampaigns(now);
  Send(now);
  return std::exchange(effects_, {});
}

// When to give up the current line. It also ends the terms that have run out.
absl::Time Candidacies::LeaveAt(absl::Time now) {
  absl::Time time = SilentAt();
  for (auto& [id, campaign] : campaigns_) {
    if (campaign.term && now >= campaign.term->expires) Lose(campaign);
    if (campaign.term && current_) time = std::min(time, MoveAt(campaign));
  }
  return time;
}

absl::Time Candidacies::SilentAt() const {
  if (!current_) return absl::InfiniteFuture();
  return current_->answered() ? current_->silent_at() : failover_.silent_at();
}

absl::Time Candidacies::MoveAt(const Candidacy& campaign) const {
  const absl::Duration ttl = campaign.term->ttl;
  if (!campaign.HoldsBy(campaign.current)) {
    return current_->progress_at() + ttl / (current_->answered() ? 4 : 8) * std::clamp(silent_lines_, 1, kMostPatience);
  }
  // A sound lease never has under 60% left, unless the links are slow or it was the client that paused.
  return std::max(campaign.asked_at + ttl / 6, campaign.term->expires - ttl * 3 / 5);
}

void Candidacies::Leave(const absl::Status& failure, bool still_open, absl::Time now) {
  const size_t endpoint = current_->endpoint();
  const auto holds = [](const auto& entry) { return entry.second.HoldsBy(entry.second.current); };
  if (still_open) ++silent_lines_;
  still_open&& std::ranges::any_of(campaigns_, holds) ? KeepAsFormer() : Close(current_, &Candidacy::current);

  // While a lease runs, no node's refusal is final, since the next node may still continue it.
  const bool leased = std::ranges::any_of(campaigns_, [](const auto& entry) { return entry.second.term.has_value(); });
  const absl::Status verdict =
      failover_.OnFailure(leased && IsRefusal(failure) ? absl::UnavailableError(failure.message()) : failure, now);
  if (verdict.ok() || leased) effects_.failures.push_back({endpoint, failure});
  if (verdict.ok()) return;
  failover_.OnProgress(now);
  for (auto& [id, campaign] : campaigns_) {
    if (campaign.term) continue;
    // One that began during the outage has not had its own timeout yet.
    if (IsRefusal(verdict) || now >= campaign.added_at + timeout_) End(campaign, verdict);
  }
}

// The line may only be slow, so it goes on renewing its leases until they have moved.
void Candidacies::KeepAsFormer() {
  Close(former_, &Candidacy::former);
  former_.swap(current_);
  for (auto& [id, campaign] : campaigns_) {
    const Place place = std::exchange(campaign.current, {});
    if (campaign.term || campaign.leaving) {
      campaign.former = place;
    } else if (place.joined) {
      former_->Resign(campaign.seat);
    }
  }
}

void Candidacies::Close(std::optional<CampaignLine>& line, Place Candidacy::* place) {
  if (!line) return;
  effects_.close.push_back(line->id());
  line.reset();
  for (auto& [id, campaign] : campaigns_) campaign.*place = {};
}

void Candidacies::Open(absl::Time now) {
  failover_.OnAttempt(now);
  current_.emplace(++last_id_, failover_.endpoint(), now);
  effects_.open = current_->id();
}

void Candidacies::TendCampaigns(absl::Time now) {
  bool former_in_use = false;
  for (auto entry = campaigns_.begin(); entry != campaigns_.end();) {
    Candidacy& campaign = entry->second;
    if (campaign.leaving && !campaign.stopping_work) Unseat(campaign, now);
    if (campaign.outcome.ok() && !campaign.leaving && !campaign.current.joined && current_) Seat(campaign);
    const bool resigning = !campaign.outcome.ok() && AwaitsResignation(campaign, now);
    if (resigning) next_advance_ = std::min(next_advance_, campaign.resigned_at + kResignPatience);
    former_in_use |= campaign.former.joined || resigning;
    if (campaign.outcome.ok() || campaign.stopping_work || resigning) {
      ++entry;
    } else {
      effects_.finished.emplace_back(campaign.id, campaign.outcome);
      entry = campaigns_.erase(entry);
    }
  }
  if (!former_in_use) Close(former_, &Candidacy::former);
  if (campaigns_.empty()) Close(current_, &Candidacy::current);
}

void Candidacies::Unseat(Candidacy& campaign, absl::Time now) {
  if (std::exchange(campaign.current, {}).joined) current_->Resign(campaign.seat);
  if (std::exchange(campaign.former, {}).joined) former_->Resign(campaign.seat);
  if (seats_.erase(campaign.seat) != 0) campaign.resigned_at = now;
  campaign.leaving = false;
}

void Candidacies::Seat(Candidacy& campaign) {
  if (!seats_.contains(campaign.seat)) {
    campaign.seat = ++last_id_;
    seats_[campaign.seat] = &campaign;
  }
  v1::CampaignRequest::Join join = campaign.join;
  if (campaign.term) {
    SetTtl(campaign.term->ttl, join);
    join.mutable_move()->set_ts(campaign.term->ts);
    join.mutable_move()->set_count(++campaign.moves);
  }
  current_->Join(campaign.seat, std::move(join));
  campaign.current.joined = true;
}

bool Candidacies::AwaitsResignation(const Candidacy& campaign, absl::Time now) const {
  const auto awaits = [&](const std::optional<CampaignLine>& line) { return line && line->IsResigning(campaign.seat); };
  // The former line may be frozen, so a current one that answers is enough.
  const bool unconfirmed = awaits(current_) || (awaits(former_) && !(current_ && current_->answered()));
  return unconfirmed && now < campaign.resigned_at + kResignPatience;
}

void Candidacies::Send(absl::Time now) {
  const bool renewed = current_ && current_->Flush(now, effects_.send);
  if (former_) {
    former_->Flush(now, effects_.send);
    next_advance_ = std::min(next_advance_, former_->next_renewal());
  }
  if (current_) next_advance_ = std::min({next_advance_, current_->next_renewal(), SilentAt()});
  for (auto& [id, campaign] : campaigns_) {
    if (!campaign.term) continue;
    if (renewed) campaign.asked_at = std::min(campaign.asked_at, now);
    next_advance_ = std::min({next_advance_, campaign.term->expires, current_ ? MoveAt(campaign) : next_advance_});
  }
}

std::optional<Candidacies::Term> Candidacies::term(Id id) const {
  const auto found = campaigns_.find(id);
  return found == campaigns_.end() ? std::nullopt : found->second.term;
}

absl::Status Candidacies::outcome(Id id) const {
  const auto found = campaigns_.find(id);
  return found == campaigns_.end() ? absl::OkStatus() : found->second.outcome;
}

}  // namespace epochcast::client
