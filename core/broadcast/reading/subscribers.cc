#include "core/broadcast/reading/subscribers.h"

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "core/broadcast/reading/cursor.h"
#include "core/coverage.h"

namespace epochcast::core {
namespace {

constexpr Duration kProgressPeriod = std::chrono::seconds(1);
constexpr Duration kWakePeriod = kProgressPeriod / 4;
// Publishers and peers get a look in between.
constexpr size_t kTurnsPerPoll = 16;

}  // namespace

absl::Status Subscribers::Open(CallId call, const Subscribe& request) {
  absl::StatusOr<TopicFilter> topics = TopicFilter::From(request.topics);
  if (!topics.ok()) return topics.status();
  Subscription subscription{.options = {roster_.cluster(), std::move(*topics), request.compact_cursors},
                            .follows = !request.no_follow};
  if (request.from.empty() || request.from == "start") {
    subscription.from = logs_.floor();
  } else if (request.from != "now") {
    absl::StatusOr<Frontier> from = ResolveCursor(request.from, Receipts::kRefused, roster_.founding());
    if (!from.ok()) return from.status();
    subscription.from = std::move(*from);
  }
  subscription.round = rounds_.Start();
  subscriptions_.emplace(call, std::move(subscription));
  turns_.push_back(call);
  return absl::OkStatus();
}

void Subscribers::EndAll(const absl::Status& status, BroadcastEffects& out) {
  for (const auto& [call, subscription] : std::exchange(subscriptions_, {})) out.Indicate(call, Ended{status});
}

void Subscribers::Serve(bool news, const absl::Status& following, Instant now, BroadcastEffects& out) {
  if (news || !following.ok() || now >= next_wake_) {
    turns_.insert(turns_.end(), idle_.begin(), idle_.end());
    idle_.clear();
    next_wake_ = now + kWakePeriod;
  }
  steps_ = 0;
  for (size_t turns = std::min(turns_.size(), kTurnsPerPoll); turns > 0 && steps_ < config_.budgets.steps_per_turn;
       --turns) {
    const CallId call = turns_.front();
    turns_.pop_front();
    const auto subscription = subscriptions_.find(call);
    if (subscription == subscriptions_.end()) continue;
    if (std::optional<absl::Status> end = TakeTurn(call, subscription->second, following, now, out)) {
      out.Indicate(call, Ended{std::move(*end)});
      subscriptions_.erase(subscription);
    }
  }
  if (!turns_.empty()) out.WakeBy(now);
  if (!idle_.empty()) out.WakeBy(next_wake_);
}

std::optional<absl::Status> Subscribers::Start(Subscription& subscription) {
  const std::optional<Frontier>& caught_up = subscription.round->reached();
  std::optional<Frontier>& from = subscription.from;
  if (!from) from = caught_up;
  if (from && logs_.delivered().Covers(*from)) {
    subscription.reader.emplace(config_, logs_, index_, std::move(subscription.options), std::move(*from));
    return std::nullopt;
  }
  if (from) Reached(RarePath::kCursorAheadOfNode);
  // Whatever any node has delivered is synced on a majority, so a node that has caught up covers every true cursor.
  if (caught_up && !logs_.settled().Covers(*from)) return NotInCluster("the cursor");
  if (absl::Status answered = subscription.round->status(); !answered.ok()) return answered;
  return std::nullopt;
}

std::optional<absl::Status> Subscribers::TakeTurn(CallId call, Subscription& subscription,
                                                  const absl::Status& following, Instant now, BroadcastEffects& out) {
  if (!subscription.reader) {
    if (std::optional<absl::Status> end = Start(subscription)) return end;
  }
  if (subscription.reader) {
    PageReader& reader = *subscription.reader;
    if (!reader.at().Covers(logs_.floor())) return BelowFloor();
    const Frontier* caught_up =
        subscription.round && subscription.round->reached() ? &*subscription.round->reached() : nullptr;

    Page page;
    const bool more = reader.Read(caught_up != nullptr ? *caught_up : logs_.delivered(), page);
    steps_ += reader.steps();
    page.caught_up = caught_up != nullptr && !more;
    if (!page.slices.empty() || page.caught_up || now >= subscription.progress_due) {
      const bool done = page.caught_up && !subscription.follows;
      if (page.caught_up) subscription.round.reset();
      subscription.progress_due = now + kProgressPeriod;
      page.cursor = FormatCursor(roster_.cluster(), reader.at());
      out.Indicate(call, std::move(page));
      return done ? std::optional(absl::OkStatus()) : std::nullopt;
    }
    if (more) {
      turns_.push_back(call);
      return std::nullopt;
    }
  }
  if (!following.ok()) return following;
  if (!subscription.follows && !subscription.round->status().ok()) return subscription.round->status();
  idle_.push_back(call);
  return std::nullopt;
}

absl::Status Subscribers::BelowFloor() const {
  Reached(RarePath::kCursorBelowFloor);
  const std::string oldest = FormatCursor(roster_.cluster(), logs_.floor());
  absl::Status status =
      absl::OutOfRangeError(absl::StrCat("messages past the cursor are no longer kept; the oldest cursor is ", oldest));
  status.SetPayload(kOldestCursor, absl::Cord(oldest));
  return status;
}

}  // namespace epochcast::core
