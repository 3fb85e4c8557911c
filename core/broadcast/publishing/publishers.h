#pragma once

#include <deque>
#include <list>
#include <memory>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "absl/status/status.h"
#include "core/broadcast/calls.h"
#include "core/broadcast/publishing/admission.h"
#include "core/broadcast/publishing/placement.h"
#include "core/broadcast/replication/catch_up.h"

namespace epochcast::core {

// The calls that publish through this node. They take turns at the own log, each with one request waiting at most, so a
// fast one is slowed and starves nobody. Each is acknowledged in its own order, as its messages are committed.
class Publishers {
 public:
  Publishers(const Config& config, const Roster& roster, const Logs& logs, const Order& order, OwnLog& own_log,
             CatchUpRounds& rounds)
      : config_(config),
        roster_(roster),
        logs_(logs),
        order_(order),
        own_log_(own_log),
        rounds_(rounds),
        admission_(config, logs, order, own_log),
        placement_(order, own_log.index()) {}

  // A `refusal` that is not OK ends the call, once its earlier messages are acknowledged.
  void OnPublish(CallId call, Publish publish, absl::Status refusal, BroadcastEffects& out);
  void Close(CallId call);
  void EndAll(const absl::Status& status, BroadcastEffects& out);

  void Acknowledge(BroadcastEffects& out);
  // `news` says that something was delivered or ordered or a round ended, so calls that wait for that may go on.
  void Admit(bool news, Moment moment, BroadcastEffects& out);

  size_t size() const { return sessions_.size(); }
  bool waiting_for_deliveries() const { return !blocked_.empty(); }
  bool waiting_for_order() const { return blocked_on_order_ || places_awaited_; }

 private:
  struct Admitted {
    Acknowledgement run;
    uint64_t era = 0;
    std::unique_ptr<Awaited> awaited;
  };
  struct Session {
    std::list<Submission> waiting;
    std::list<Admitted> uncommitted;
    std::optional<absl::Status> ending;  // Comes after all of the above.
    CatchUpRounds::Ticket round;
    Frontier named;  // The positions that it has named as `after`, and that are not yet folded into an index.
  };

  // Returns whether the session wants another turn.
  bool TakeTurn(CallId call, Session& session, Moment moment, BroadcastEffects& out);
  void Expect(CallId call, Session& session, Admitted admitted);
  std::vector<Acknowledgement> TakeFinished(Session& session);
  void Fold(Session& session, Acknowledged& acknowledged) const;
  void DropWaiting(Session& session);
  void AfterRequest(CallId call, Session& session, BroadcastEffects& out);
  bool Committed(const Acknowledgement& run) const;

  const Config& config_;
  const Roster& roster_;
  const Logs& logs_;
  const Order& order_;
  OwnLog& own_log_;
  CatchUpRounds& rounds_;
  Admission admission_;
  const Placement placement_;

  absl::node_hash_map<CallId, Session> sessions_;
  // These may still name calls that have closed.
  std::deque<CallId> turns_;
  std::vector<CallId> blocked_;
  std::vector<CallId> unacknowledged_;

  Seq length_seen_;
  Seq committed_seen_;
  Index ordered_seen_;
  bool blocked_on_order_ = false;
  bool places_awaited_ = false;
  bool acknowledged_since_admit_ = false;
  bool has_committed_runs_ = false;
};

}  // namespace epochcast::core
