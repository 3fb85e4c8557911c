#include "client/logic/campaign_line.h"

#include <algorithm>

namespace epochcast::client {
namespace {

constexpr int kMostPerList = 500;
constexpr size_t kJoinBytesPerRequest = size_t{128} << 10;
// Joins wait while this many requests are unanswered, and renewals while twice as many are.
constexpr size_t kWindow = 4;
constexpr absl::Duration kShortestRenewal = absl::Milliseconds(1);

bool Take(std::deque<uint64_t>& seats, google::protobuf::RepeatedField<uint64_t>& list) {
  for (; !seats.empty() && list.size() < kMostPerList; seats.pop_front()) list.Add(seats.front());
  return !list.empty();
}

}  // namespace

absl::Duration FromProto(const google::protobuf::Duration& duration) {
  return absl::Seconds(duration.seconds()) + absl::Nanoseconds(duration.nanos());
}

void CampaignLine::Withdraw(uint64_t seat) {
  if (joins_.erase(seat) == 0) withdraw_.push_back(seat);
}

void CampaignLine::Resign(uint64_t seat) {
  if (joins_.erase(seat) != 0) return;
  resign_.push_back(seat);
  resigning_.insert(seat);
}

bool CampaignLine::Flush(absl::Time now, Requests& out) {
  const bool renews = now >= next_renewal();
  if (renews) renewed_at_ = now;
  for (bool renew_all = renews;; renew_all = false) {
    v1::CampaignsRequest request;
    request.set_renew_all(renew_all);
    if (unanswered_.size() < kWindow) TakeJoins(request);
    bool any = renew_all || request.joins_size() > 0;
    any |= Take(withdraw_, *request.mutable_withdraw());
    any |= Take(resign_, *request.mutable_resign());
    any |= Take(taken_, *request.mutable_taken());
    any |= Take(renew_, *request.mutable_renew());
    if (!any) return renews;

    request.set_sent_at(static_cast<uint64_t>(absl::ToUnixNanos(now)));
    unanswered_.push_back({now, request.joins_size() > 0, {request.resign().begin(), request.resign().end()}});
    out.emplace_back(id_, std::move(request));
  }
}

void CampaignLine::TakeJoins(v1::CampaignsRequest& request) {
  for (size_t bytes = 0; !joins_.empty() && request.joins_size() < kMostPerList && bytes < kJoinBytesPerRequest;) {
    auto next = joins_.extract(joins_.begin());
    bytes += next.mapped().election().size() + next.mapped().value().size();
    v1::CampaignsRequest::Join& entry = *request.add_joins();
    entry.set_id(next.key());
    *entry.mutable_join() = std::move(next.mapped());
  }
}

void CampaignLine::OnResponse(const v1::CampaignsResponse& response, absl::Time now) {
  if (response.grants_size() > 0) progress_at_ = now;
  if (!response.has_answer() || unanswered_.empty()) return;
  answered_ = true;
  ttl_ = FromProto(response.answer().ttl());
  renew_every_ = std::max(FromProto(response.answer().renew_every()), kShortestRenewal);
  if (unanswered_.front().joins) progress_at_ = now;
  for (const uint64_t seat : unanswered_.front().resigned) resigning_.erase(seat);
  unanswered_.pop_front();
}

absl::Time CampaignLine::next_renewal() const {
  return answered_ && unanswered_.size() < 2 * kWindow ? renewed_at_ + renew_every_ : absl::InfiniteFuture();
}

absl::Time CampaignLine::silent_at() const {
  return unanswered_.empty() ? absl::InfiniteFuture() : unanswered_.front().sent_at + ttl_;
}

}  // namespace epochcast::client
