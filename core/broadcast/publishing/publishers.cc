#include "core/broadcast/publishing/publishers.h"

#include <algorithm>
#include <span>

#include "core/coverage.h"

namespace epochcast::core {
namespace {

// Each takes under 100 bytes on the wire, so a response stays far below gRPC's 4 MiB.
constexpr size_t kMaxRunsPerResponse = 8192;

std::vector<Acknowledgement> Joined(std::span<const Acknowledgement> runs) {
  std::vector<Acknowledgement> joined;
  for (const Acknowledgement& run : runs) {
    Acknowledgement* last = joined.empty() ? nullptr : &joined.back();
    if (last != nullptr && last->duplicate == run.duplicate &&
        run.first == Position{last->first.origin, last->first.seq + last->count}) {
      last->count += run.count;
    } else {
      joined.push_back(run);
    }
  }
  return joined;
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
}

void Publishers::Admit(bool news, Moment moment, BroadcastEffects& out) {
  if (!own_log_.origin()) return;
  // What a blocked call waits for may also come from another call, through the own log.
  if (std::exchange(length_seen_, own_log_.length()) != own_log_.length() || news) {
    turns_.insert(turns_.end(), blocked_.begin(), blocked_.end());
    blocked_.clear();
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
  // Duplicates take no room in the log, so nothing else bounds how many queue behind an uncommitted message.
  if (session.uncommitted.size() >= 4 * kMaxRunsPerResponse && !Committed(session.uncommitted.front())) {
    blocked_.push_back(call);
    return false;
  }
  Submission& submission = session.waiting.front();
  Admission::Verdict verdict = admission_.Admit(submission, moment, out.write);
  if (verdict.admitted) {
    session.round.reset();
    Expect(call, session, *verdict.admitted);
    if (submission.count == 0) session.waiting.pop_front();
  } else if (verdict.may_pass && !(session.round && session.round->reached())) {
    // Only a node that has caught up can say that something does not exist.
    if (!session.round) session.round = rounds_.Start();
    if (session.round->status().ok()) {
      Reached(RarePath::kPublishAwaitedDelivery);
      blocked_.push_back(call);
      return false;
    }
    session.ending = session.round->status();
    DropWaiting(session);
  } else {
    session.ending = std::move(verdict.refusal);
    DropWaiting(session);
  }
  if (!session.waiting.empty()) return true;
  AfterRequest(call, session, out);
  return false;
}

void Publishers::Expect(CallId call, Session& session, const Acknowledgement& run) {
  has_committed_runs_ |= run.duplicate;
  if (session.uncommitted.empty()) unacknowledged_.push_back(call);
  session.uncommitted.push_back(run);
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
  const bool has_duplicates = std::exchange(has_committed_runs_, false);
  if (std::exchange(committed_seen_, committed) == committed && !has_duplicates) return;

  for (const CallId call : std::exchange(unacknowledged_, {})) {
    const auto found = sessions_.find(call);
    if (found == sessions_.end()) continue;
    Session& session = found->second;
    std::vector<Acknowledgement>& runs = session.uncommitted;
    const auto first_uncommitted = std::ranges::find_if_not(runs, [&](const auto& run) { return Committed(run); });
    for (std::span<const Acknowledgement> rest(runs.begin(), first_uncommitted); !rest.empty();) {
      const size_t count = std::min(rest.size(), kMaxRunsPerResponse);
      out.Indicate(call, Acknowledged{roster_.cluster(), Joined(rest.first(count))});
      rest = rest.subspan(count);
    }
    runs.erase(runs.begin(), first_uncommitted);
    if (!runs.empty()) {
      unacknowledged_.push_back(call);
    } else if (session.ending && session.waiting.empty()) {
      AfterRequest(call, session, out);
    }
  }
}

}  // namespace epochcast::core
