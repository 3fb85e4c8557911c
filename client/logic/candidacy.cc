#include "client/logic/candidacy.h"

#include <algorithm>
#include <utility>

namespace epochcast::client {
namespace {

constexpr absl::Duration kShortestRenewal = absl::Milliseconds(1);

absl::Duration FromProto(const google::protobuf::Duration& duration) {
  return absl::Seconds(duration.seconds()) + absl::Nanoseconds(duration.nanos());
}

}  // namespace

Candidacy::Candidacy(Failover failover, const std::string& election, const CampaignOptions& options)
    : failover_(std::move(failover)) {
  v1::CampaignRequest::Join& join = *join_.mutable_join();
  join.set_election(election);
  join.set_value(options.value);
  if (options.ttl) {
    const timespec ttl = absl::ToTimespec(*options.ttl);
    join.mutable_ttl()->set_seconds(ttl.tv_sec);
    join.mutable_ttl()->set_nanos(static_cast<int32_t>(ttl.tv_nsec));
  }
}

void Candidacy::OnResponse(const v1::CampaignResponse& response, absl::Time now) {
  ExpireIfDue(now);
  if (!stream_ || stream_->leaving) return;

  if (response.has_waiting() || response.has_grant()) {
    failover_.OnAnswer(now);
    ttl_ = FromProto(response.ttl());
    renew_every_ = std::max(FromProto(response.renew_every()), kShortestRenewal);
    if (!std::exchange(stream_->answered, true)) {
      stream_->next_keep_alive = std::min(stream_->next_keep_alive, stream_->last_sent + renew_every_);
    }
    stream_->unanswered_since = absl::InfiniteFuture();
  }
  if (response.has_grant()) OnGrant(response.grant(), now);
  if (response.has_prompt()) stream_->next_keep_alive = now;
  if (response.has_lost() && term_ && term_->ts == response.lost().ts()) {
    Lose();
    stream_->granted = false;
  }
  if (response.has_stopping()) {
    if (stream_->granted) Lose();
    Leave(absl::UnavailableError("the node is stopping"), now);
  }
}

void Candidacy::OnGrant(const v1::CampaignResponse::Grant& grant, absl::Time now) {
  failover_.OnServing();
  if (term_ && term_->ts != grant.ts()) Lose();
  // The first keep-alive after the work has stopped draws the grant again.
  if (stopping_work_) return;

  const absl::Time sent_at = std::min(now, absl::FromUnixNanos(static_cast<int64_t>(grant.sent_at())));
  const absl::Time expires = sent_at + FromProto(grant.valid_for());
  stream_->granted = true;
  if (term_) {
    term_->expires = std::max(term_->expires, expires);
  } else if (expires > now && grant.ts() != ended_ts_) {
    term_ = Term{.ts = grant.ts(), .expires = expires, .ttl = ttl_};
  } else {
    // The node would go on renewing a timestamp that the client may not use.
    ended_ts_ = grant.ts();
    stream_->leaving = true;
  }
}

void Candidacy::OnStreamEnded(const absl::Status& status, absl::Time now) {
  if (stream_) Leave(status, now);
  stream_.reset();
}

void Candidacy::OnWorkStopped() {
  stopping_work_ = false;
  if (stream_ && stream_->answered) stream_->next_keep_alive = absl::InfinitePast();
}

void Candidacy::OnSeenExpired(absl::Time now) {
  if (term_) term_->expires = now;
  ExpireIfDue(now);
}

void Candidacy::Resign() {
  term_.reset();
  outcome_.Update(absl::CancelledError("the campaign was resigned"));
  if (stream_) stream_->leaving = true;
}

void Candidacy::ExpireIfDue(absl::Time now) {
  if (!term_ || now < term_->expires) return;
  Lose();
  if (!stream_ || !stream_->granted) return;
  // If no keep-alive is overdue, it was the client that paused, and the node is as good as any.
  if (now - stream_->unanswered_since >= renew_every_) Leave(Silence(), now);
  stream_->leaving = true;
}

void Candidacy::Lose() {
  if (!term_) return;
  ended_ts_ = term_->ts;
  term_.reset();
  loss_unreported_ = stopping_work_ = true;
}

void Candidacy::Leave(const absl::Status& failure, absl::Time now) {
  if (std::exchange(stream_->leaving, true)) return;
  outcome_.Update(failover_.OnFailure(failure, now));
  if (!outcome_.ok()) Lose();
}

Candidacy::Effects Candidacy::Advance(absl::Time now) {
  ExpireIfDue(now);
  if (stream_ && now >= silent_at()) Leave(Silence(), now);
  Effects effects{.lost = std::exchange(loss_unreported_, false)};
  if (stopping_work_) return effects;

  if (stream_ && stream_->leaving) {
    effects.resign_stream = true;
    stream_.reset();
  }
  if (!stream_ && outcome_.ok() && now >= failover_.retry_at()) {
    effects.open_stream = true;
    failover_.OnAttempt(now);
    stream_ = Stream();
    effects.send = Stamp(join_, now);
  } else if (stream_ && now >= stream_->next_keep_alive) {
    effects.send = Stamp({}, now);
    effects.send->mutable_keep_alive();
    stream_->next_keep_alive = stream_->answered ? now + renew_every_ : absl::InfiniteFuture();
  }
  return effects;
}

absl::Time Candidacy::next_advance() const {
  if (stopping_work_ || !outcome_.ok()) return absl::InfiniteFuture();
  const absl::Time next = stream_ ? std::min(stream_->next_keep_alive, silent_at()) : failover_.retry_at();
  return term_ ? std::min(next, term_->expires) : next;
}

absl::Time Candidacy::silent_at() const {
  // A holder stays until its lease runs out, since no other node can renew it.
  if (term_ && stream_->granted) return absl::InfiniteFuture();
  return stream_->answered ? stream_->unanswered_since + ttl_ : failover_.silent_at();
}

v1::CampaignRequest Candidacy::Stamp(v1::CampaignRequest request, absl::Time now) {
  stream_->last_sent = now;
  stream_->unanswered_since = std::min(stream_->unanswered_since, now);
  request.set_sent_at(static_cast<uint64_t>(absl::ToUnixNanos(now)));
  return request;
}

}  // namespace epochcast::client
