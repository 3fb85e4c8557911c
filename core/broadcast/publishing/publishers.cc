#include "core/broadcast/publishing/publishers.h"

#include <algorithm>
#include <utility>

#include "core/coverage.h"

namespace epochcast::core {
namespace {

// Each takes under 100 bytes on the wire, so a response stays far below gRPC's 4 MiB.
constexpr size_t kMaxRunsPerResponse = 8192;

// A client that names fewer positions than this is spared the bytes of folding them.
constexpr size_t kFewestToFold = 4;

void Join(const Acknowledgement& run, std::vector<Acknowledgement>& runs) {
  Acknowledgement* last = runs.empty() ? nullptr : &runs.back();
  if (last != nullptr && last->duplicate == run.duplicate && last->fenced_out == run.fenced_out &&
      run.first == Position{last->first.origin, last->first.seq + last->count} &&
      run.first_index == (last->first_index ? last->first_index + last->count : Index())) {
    last->count += run.count;
  } else {
    runs.push_back(run);
  }
}

}  // namespace

void Publishers::OnPublish(CallId call, Publish publish, absl::Status refusal, BroadcastEffects& out) {
  if (!publish.first && !sessions_.contains(call)) return;
  Session& session = sessions_[call];
  if (session.ending) return;
  if (publish.publications.empty()) refusal = absl::OkStatus();

  const bool had_turn = !session.waiting.empty();
  for (Publication& publication : publish.publications) {
    if (!refusal.ok()) break;
    absl::StatusOr<Submission> submission = Submission::From(std::move(publication), roster_.founding());
    refusal = submission.status();
    if (submission.ok()) session.waiting.push_back(std::move(*submission));
  }
  if (!refusal.ok() || publish.last) session.ending = std::move(refusal);

  if (session.waiting.empty()) return AfterRequest(call, session, out);
  if (!had_turn) turns_.push_back(call);
}

void Publishers::Close(CallId call) {
  const auto session = sessions_.find(call);
  if (session == sessions_.end()) return;
  DropWaiting(session->second);
  sessions_.erase(session);
}

void Publishers::EndAll(const absl::Status& status, BroadcastEffects& out) {
  std::vector<CallId> calls;
  calls.reserve(sessions_.size());
  for (const auto& [call, session] : sessions_) calls.push_back(call);
  // The order of a hash map differs from run to run, and that of effects must not.
  std::ranges::sort(calls);
  for (const CallId call : calls) {
    Close(call);
    out.Indicate(call, Ended{status});
  }
  turns_.clear();
  blocked_.clear();
  unacknowledged_.clear();
  blocked_on_order_ = places_awaited_ = false;
}

void Publishers::Admit(bool news, Moment moment, BroadcastEffects& out) {
  if (!own_log_.origin()) return;
  news |= std::exchange(acknowledged_since_admit_, false);
  // What a blocked call waits for may also come from another call, through the own log.
  if (std::exchange(length_seen_, own_log_.length()) != own_log_.length() || news) {
    turns_.insert(turns_.end(), blocked_.begin(), blocked_.end());
    blocked_.clear();
    blocked_on_order_ = false;
  }
  const RunIndex& index = own_log_.index();
  for (size_t steps = 0, seeks_before = index.seeks(); !turns_.empty(); ++steps) {
    if (!own_log_.HasRoom()) return Reached(RarePath::kPublisherPushedBack);
    if (steps + index.seeks() - seeks_before >= config_.budgets.steps_per_turn) return out.WakeBy(moment.now);
    const CallId call = turns_.front();
    turns_.pop_front();
    const auto session = sessions_.find(call);
    if (session != sessions_.end() && TakeTurn(call, session->second, moment, out)) turns_.push_back(call);
  }
  if (!blocked_.empty() && own_log_.length() != length_seen_) out.WakeBy(moment.now);
}

bool Publishers::TakeTurn(CallId call, Session& session, Moment moment, BroadcastEffects& out) {
  // Duplicates take no room in the log, and committed messages none while they wait for the order.
  if (session.uncommitted.size() >= kMaxRunsPerResponse) {
    blocked_.push_back(call);
    return false;
  }
  Submission& submission = session.waiting.front();
  const uint64_t number = submission.number;
  Admission::Verdict verdict = admission_.Admit(submission, session.round, moment, out.write);
  if (verdict.wait != Admission::Wait::kNone) {
    if (!session.round) session.round = rounds_.Start();
    verdict.refusal = session.round->status();
    if (verdict.refusal.ok()) {
      Reached(RarePath::kPublishAwaitedDelivery);
      blocked_on_order_ |= verdict.wait == Admission::Wait::kForOrder;
      blocked_.push_back(call);
      return false;
    }
  }
  if (verdict.admitted) {
    Admitted admitted{*verdict.admitted, order_.prefix().era.number()};
    if (submission.ordered || submission.fence != 0 || verdict.of_fenced_copy) {
      const uint64_t named_fence = submission.fence_text ? submission.fence_text->index() : 0;
      admitted.awaited =
          std::make_unique<Awaited>(Awaited{submission.publisher, number, named_fence, submission.ordered});
    }
    Expect(call, session, std::move(admitted));
    session.round.reset();
    session.named.Advance(submission.after);
    if (submission.count == 0) session.waiting.pop_front();
  } else {
    session.ending = std::move(verdict.refusal);
    DropWaiting(session);
  }
  if (!session.waiting.empty()) return true;
  AfterRequest(call, session, out);
  return false;
}

void Publishers::Expect(CallId call, Session& session, Admitted admitted) {
  has_committed_runs_ |= admitted.run.duplicate;
  places_awaited_ |= admitted.awaited != nullptr;
  if (session.uncommitted.empty()) unacknowledged_.push_back(call);
  session.uncommitted.push_back(std::move(admitted));
}

void Publishers::DropWaiting(Session& session) {
  session.waiting.clear();
  session.round.reset();
}

void Publishers::AfterRequest(CallId call, Session& session, BroadcastEffects& out) {
  if (!session.ending) return out.Indicate(call, WantsMore{});
  if (!session.uncommitted.empty()) return;
  out.Indicate(call, Ended{std::move(*session.ending)});
  sessions_.erase(call);
}

bool Publishers::Committed(const Acknowledgement& run) const {
  return run.first.seq + (run.count - 1) <= logs_[run.first.origin].committed;
}

void Publishers::Acknowledge(BroadcastEffects& out) {
  const Seq committed = logs_[own_log_.origin()].committed;
  const Index ordered = order_.decided().end().index;
  bool news = std::exchange(has_committed_runs_, false);
  news |= std::exchange(committed_seen_, committed) != committed;
  news |= std::exchange(ordered_seen_, ordered) != ordered && places_awaited_;
  if (!news) return;

  places_awaited_ = false;
  for (const CallId call : std::exchange(unacknowledged_, {})) {
    const auto found = sessions_.find(call);
    if (found == sessions_.end()) continue;
    Session& session = found->second;
    if (MayTurnStale(session.uncommitted.front().era, order_.horizon())) {
      Close(call);
      out.Indicate(
          call,
          Ended{absl::UnavailableError("the message has waited for so long that it may be dropped; send it again")});
      continue;
    }
    if (Acknowledged acknowledged{roster_.cluster(), TakeFinished(session)}; !acknowledged.runs.empty()) {
      Fold(session, acknowledged);
      out.Indicate(call, std::move(acknowledged));
      acknowledged_since_admit_ = true;
    }
    if (!session.uncommitted.empty()) {
      places_awaited_ |=
          std::ranges::any_of(session.uncommitted, [](const Admitted& each) { return each.awaited != nullptr; });
      unacknowledged_.push_back(call);
    } else if (session.ending && session.waiting.empty()) {
      AfterRequest(call, session, out);
    }
  }
}

std::vector<Acknowledgement> Publishers::TakeFinished(Session& session) {
  std::vector<Acknowledgement> runs;
  while (!session.uncommitted.empty() && Committed(session.uncommitted.front().run)) {
    auto& [run, era, awaited] = session.uncommitted.front();
    const std::optional<Acknowledgement> outcome = awaited ? placement_.Judge(run, *awaited) : run;
    if (!outcome) break;
    Join(*outcome, runs);
    if (outcome->count == run.count) {
      session.uncommitted.pop_front();
    } else {
      run.first.seq = run.first.seq + outcome->count;
      run.count -= outcome->count;
      awaited->number += outcome->count;
    }
  }
  return runs;
}

// So that what a client names as `after` does not grow with the origins that it has ever met.
void Publishers::Fold(Session& session, Acknowledged& acknowledged) const {
  if (session.named.size() < kFewestToFold) return;
  Frontier unordered = session.named.Beyond(order_.prefix().frontier);
  acknowledged.folded = session.named.Beyond(unordered);
  acknowledged.folded_index = order_.prefix().last_message.index;
  session.named = std::move(unordered);
}

}  // namespace epochcast::core
