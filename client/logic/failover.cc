#include "client/logic/failover.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"

namespace epochcast::client {
namespace {

constexpr absl::Duration kPauseStep = absl::Milliseconds(20);
constexpr absl::Duration kLongestPause = absl::Milliseconds(200);
constexpr absl::Duration kProvingTime = absl::Seconds(2);
constexpr absl::Duration kLeastPatience = absl::Seconds(1);
constexpr absl::Duration kMostPatience = absl::Seconds(5);
// One endpoint may stand for several nodes.
constexpr size_t kLeastTriesBeforeAGap = 3;

}  // namespace

bool IsRefusal(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kOk:
    case absl::StatusCode::kCancelled:
    case absl::StatusCode::kDeadlineExceeded:
    case absl::StatusCode::kInternal:
    case absl::StatusCode::kUnavailable:
    case absl::StatusCode::kUnknown:
      return false;
    default:
      return true;
  }
}

bool DependsOnTheNode(const absl::Status& status) {
  return !IsRefusal(status) || absl::IsResourceExhausted(status) || absl::IsOutOfRange(status);
}

absl::Status Silence() { return absl::DeadlineExceededError("no answer"); }

Failover::Failover(std::vector<std::string> endpoints, size_t first, absl::Duration timeout, absl::Time now)
    : endpoints_(std::move(endpoints)),
      timeout_(timeout),
      endpoint_(first),
      deadline_(now + timeout),
      waiting_since_(now) {}

absl::Time Failover::silent_at() const {
  if (proven_at_) return expected_by_;
  if (endpoints_.size() == 1) return deadline_;
  // One silent node must not use up the time of the others.
  return std::min(deadline_, waiting_since_ + std::clamp(timeout_ / 2, kLeastPatience, kMostPatience));
}

void Failover::OnAttempt(absl::Time now) {
  // The last attempt was left while its node still worked.
  if (proven_at_) OnProgress(now);
  waiting_since_ = now;
  expected_by_ = absl::InfiniteFuture();
}

void Failover::OnProgress(absl::Time now) {
  deadline_ = now + timeout_;
  retry_at_ = absl::InfinitePast();
  waiting_since_ = now;
  proven_at_.reset();
  failures_ = 0;
  failures_before_refusal_.reset();
  causes_.clear();
}

void Failover::OnServing() { proven_at_ = absl::InfinitePast(); }

void Failover::OnAnswer(absl::Time now) {
  if (!proven_at_) proven_at_ = now + kProvingTime;
}

void Failover::Postpone(absl::Duration delay) {
  deadline_ += delay;
  waiting_since_ += delay;
  expected_by_ += delay;
}

absl::Status Failover::OnFailure(const absl::Status& status, absl::Time now) {
  if (proven_at_ && now >= *proven_at_) OnProgress(now);
  proven_at_.reset();

  if (IsFinal(status)) {
    OnProgress(now);
    return status;
  }

  causes_.resize(endpoints_.size());
  std::string& cause = causes_[endpoint_];
  // The timeout cuts the last attempt short, which says less than the attempt before it did.
  if (cause.empty() || status != Silence()) cause = status.ok() ? "it ended the call" : std::string(status.message());
  endpoint_ = (endpoint_ + 1) % endpoints_.size();
  if (now >= deadline_) {
    return absl::UnavailableError(absl::StrCat("no working node for ", absl::FormatDuration(timeout_), ": ", Causes()));
  }

  const auto rounds = static_cast<int64_t>(failures_ % endpoints_.size() == 0 ? failures_ / endpoints_.size() : 0);
  retry_at_ = std::min(deadline_, now + std::min(kPauseStep * rounds, kLongestPause));
  return absl::OkStatus();
}

bool Failover::IsFinal(const absl::Status& status) {
  const size_t earlier_failures = failures_++;
  if (!IsRefusal(status)) return false;
  if (!DependsOnTheNode(status)) return true;
  if (!failures_before_refusal_) failures_before_refusal_ = earlier_failures;
  const size_t tries = std::max(endpoints_.size(), absl::IsOutOfRange(status) ? kLeastTriesBeforeAGap : 1);
  return failures_ - *failures_before_refusal_ >= tries;
}

std::string Failover::Causes() const {
  std::string text;
  const char* separator = "";
  for (size_t i = 0; i < causes_.size(); ++i) {
    if (!causes_[i].empty()) absl::StrAppend(&text, std::exchange(separator, "; "), endpoints_[i], ": ", causes_[i]);
  }
  return text;
}

}  // namespace epochcast::client
