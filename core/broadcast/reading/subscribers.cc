#include "core/broadcast/reading/subscribers.h"

#include <algorithm>
#include <utility>

namespace epochcast::core {
namespace {

constexpr Duration kProgressPeriod = std::chrono::seconds(1);
constexpr Duration kWakePeriod = kProgressPeriod / 4;
// Publishers and peers get a look in between.
constexpr size_t kTurnsPerPoll = 16;

}  // namespace

absl::Status Subscribers::Open(CallId call, const Subscribe& request) {
  absl::StatusOr<TopicFilter> topics = TopicFilter::From(request.topics);
  absl::StatusOr<Start> start = request.since_micros ? Since{*request.since_micros} : locator_.Parse(request.from);
  absl::Status status = topics.status();
  status.Update(start.status());
  status.Update(CheckSize("the cursor's name", request.name.size(), kMaxNameBytes));
  if (request.since_micros && !request.from.empty() && request.from != "start") {
    status.Update(absl::InvalidArgumentError("a subscription starts `from` a place or `since` a time, not both"));
  }
  if (!status.ok()) return status;

  Subscription& subscription = subscriptions_[call];
  subscription.options = {std::move(*topics), request.compact_cursors, request.causal};
  subscription.follows = !request.no_follow;
  subscription.start = std::move(*start);
  subscription.name = request.name;
  subscription.round = rounds_.Start();
  causal_ += request.causal;
  turns_.push_back(call);
  return absl::OkStatus();
}

void Subscribers::Close(CallId call) {
  if (const auto closed = subscriptions_.extract(call)) causal_ -= closed.mapped().options.causal;
}

void Subscribers::EndAll(const absl::Status& status, BroadcastEffects& out) {
  for (const auto& [call, subscription] : std::exchange(subscriptions_, {})) out.Indicate(call, Ended{status});
  causal_ = 0;
}

void Subscribers::Serve(News news, const absl::Status& following, Instant now, BroadcastEffects& out) {
  if (std::exchange(installs_, order_.log().installs()) != order_.log().installs()) {
    for (auto& [call, subscription] : subscriptions_) {
      if (subscription.reader && !subscription.skips_to_now)
        subscription.start = Cursor(subscription.reader->walk().cursor());
      subscription.reader.reset();
    }
  }
  const auto wake = [&](std::vector<CallId>& idle) {
    turns_.insert(turns_.end(), idle.begin(), idle.end());
    idle.clear();
  };
  const bool all = news.for_all || !following.ok() || now >= next_wake_;
  if (all) {
    wake(awaiting_order_);
    causal_awaits_order_ = false;
    next_wake_ = now + kWakePeriod;
  }
  if (all || news.delivered) wake(awaiting_delivery_);

  steps_ = 0;
  for (size_t turns = std::min(turns_.size(), kTurnsPerPoll); turns > 0 && steps_ < config_.budgets.steps_per_turn;
       --turns) {
    const CallId call = turns_.front();
    turns_.pop_front();
    const auto subscription = subscriptions_.find(call);
    if (subscription == subscriptions_.end()) continue;
    if (std::optional<absl::Status> end = TakeTurn(call, subscription->second, following, now, out)) {
      out.Indicate(call, Ended{std::move(*end)});
      Close(call);
    }
  }
  if (!turns_.empty()) out.WakeBy(now);
  if (!awaiting_order_.empty() || !awaiting_delivery_.empty()) out.WakeBy(next_wake_);
}

// Clears the name once it has the named cursor as its start. A new name is created first, so that every save finds it.
absl::Status Subscribers::LookUpName(Subscription& subscription) {
  if (!order_.Covers(*subscription.round)) return subscription.round->status();
  if (const auto row = order_.log().table().Find<internal::CursorRow>(RowKind::kCursor, subscription.name)) {
    subscription.start = Cursor::FromRecord(row->cursor()).value_or(Cursor());
    subscription.name_generation = std::max(order_.decided().end().index, Index(row->since()));
    subscription.name.clear();
    subscription.creation.reset();
    return absl::OkStatus();
  }
  if (subscription.creation) {
    const std::optional<absl::Status> outcome = commands_.Outcome(*subscription.creation);
    if (!outcome) return absl::OkStatus();
    return outcome->ok() ? absl::UnavailableError("the named cursor was deleted meanwhile; try again") : *outcome;
  }
  const Locator::Found found = locator_.Locate(subscription.start, subscription.round);
  if (!found.ok() || !*found) return found.status();
  if ((*found)->missed) return locator_.BelowFloor(subscription.start);
  internal::Command command;
  command.set_verb(internal::Command::VERB_CREATE_CURSOR);
  command.set_name(subscription.name);
  command.set_seen(order_.decided().end().index.value());
  *command.mutable_cursor() = (*found)->cursor.ToRecord();
  subscription.creation = commands_.Submit(std::move(command));
  return absl::OkStatus();
}

// Leaves the subscription with a reader that covers the floor, or with none if it has to wait.
absl::Status Subscribers::FindPlace(Subscription& subscription) {
  if (subscription.reader) {
    const Walk& walk = subscription.reader->walk();
    if (walk.walked() >= floor_.index() && walk.at().Covers(logs_.floor())) return absl::OkStatus();
    if (!subscription.skips_to_now) subscription.start = Cursor(walk.cursor());
    subscription.reader.reset();
  }
  if (!subscription.name.empty()) {
    if (absl::Status status = LookUpName(subscription); !subscription.name.empty()) return status;
  }
  // A causal stream needs no leader to get past what was acknowledged. It reads that, and shows none of it.
  subscription.skips_to_now = subscription.options.causal && std::holds_alternative<Newest>(subscription.start);
  CatchUpRounds::Ticket& round = subscription.round ? subscription.round : subscription.later_round;
  Locator::Found found = subscription.skips_to_now ? locator_.AtEnd() : locator_.Locate(subscription.start, round);
  if (!found.ok() || !*found) return found.status();
  if ((*found)->missed) return locator_.BelowFloor(subscription.start);
  subscription.later_round.reset();
  subscription.reader.emplace(config_, logs_, order_, index_, subscription.options, std::move(**found));
  return absl::OkStatus();
}

std::optional<absl::Status> Subscribers::TakeTurn(CallId call, Subscription& subscription,
                                                  const absl::Status& following, Instant now, BroadcastEffects& out) {
  if (absl::Status placed = FindPlace(subscription); !placed.ok()) return placed;
  if (subscription.reader) {
    PageReader& reader = *subscription.reader;
    Page page;
    const bool more = reader.Read(subscription.skips_to_now ? nullptr : &page);
    steps_ += reader.steps();
    causal_awaits_order_ |= reader.awaits_order();
    page.caught_up = subscription.round && subscription.round->reached() &&
                     reader.walk().at().Covers(*subscription.round->reached());
    if (page.caught_up || !page.slices.empty() || (now >= subscription.progress_due && !subscription.skips_to_now)) {
      const bool done = page.caught_up && !subscription.follows;
      if (page.caught_up) subscription.round.reset();
      subscription.skips_to_now = false;
      subscription.progress_due = now + kProgressPeriod;
      page.cursor = FormatCursor(reader.walk().cursor());
      page.name_generation = std::exchange(subscription.name_generation, {});
      out.Indicate(call, std::move(page));
      return done ? std::optional(absl::OkStatus()) : std::nullopt;
    }
    if (more) {
      turns_.push_back(call);
      return std::nullopt;
    }
  }
  if (!following.ok()) return following;
  const bool needs_round = !subscription.follows || subscription.skips_to_now;
  if (needs_round && !subscription.round->status().ok()) return subscription.round->status();
  causal_awaits_order_ |= !subscription.reader;
  (subscription.options.causal || !subscription.reader ? awaiting_delivery_ : awaiting_order_).push_back(call);
  return std::nullopt;
}

}  // namespace epochcast::core
