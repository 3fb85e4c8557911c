#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/broadcast/calls.h"
#include "core/broadcast/logs/eraser.h"
#include "core/broadcast/logs/logs.h"
#include "core/broadcast/logs/retention.h"
#include "core/broadcast/publishing/own_log.h"
#include "core/broadcast/publishing/publishers.h"
#include "core/broadcast/publishing/table_calls.h"
#include "core/broadcast/reading/operator_calls.h"
#include "core/broadcast/reading/subscribers.h"
#include "core/broadcast/replication/catch_up.h"
#include "core/broadcast/replication/readiness.h"
#include "core/broadcast/replication/replication.h"
#include "core/broadcast/status.h"
#include "core/config.h"
#include "core/membership/membership.h"
#include "core/order/member_calls.h"

namespace epochcast::core {

// The replicate lane: logged uniform reliable broadcast, the order and their readers, as a deterministic state machine.
// Inputs change its state, and Poll collects what follows from them.
class BroadcastCore {
 public:
  using Incoming = internal::Replication;
  using Outgoing = OutgoingReplication;
  using Request = BroadcastRequest;
  using Indication = BroadcastIndication;

  // `store` outlives the core.
  BroadcastCore(Config config, const KeyValueReader& store, Moment moment);
  BroadcastCore(const BroadcastCore&) = delete;

  void OnPeerMessage(const std::string& sender, Incoming&& message, Moment moment);
  // Part of a message has come, which a slow link may take more than a lease to finish.
  void OnPeerProgress(const std::string& sender, Moment moment);
  void OnLinkUp(const std::string& peer) { membership_.OnLinkUp(peer); }
  // The connection has closed. This is only a hint, which spares the order the wait for silence.
  void OnLinkDown(const std::string& peer);
  void OnOtherLane(const LaneReport& report);
  // Every write through `id` is synced.
  void OnSynced(WriteId id, Moment moment);
  void OnRequest(CallId call, Request&& request, Moment moment);
  // Below `reserve_bytes` the node takes no broadcasts, and below half of that no batches from peers either.
  void OnDiskSpace(uint64_t free_bytes, uint64_t reserve_bytes);
  // Ends every call, and refuses new ones.
  void Stop(Moment moment);

  BroadcastEffects Poll(Moment moment);

  // It has nothing to hand over.
  bool stopped() const { return stopping_; }
  ClusterId cluster() const { return membership_.roster().cluster(); }
  const Membership& membership() const { return membership_; }
  // What a broadcast would be refused with.
  absl::Status ready() const;
  // Takes time in proportion to the origins.
  BroadcastStatus status() const;
  // Reads the store for each one that lags.
  std::vector<CursorInfo> NamedCursors(int64_t wall_micros) const;

 private:
  void Handle(CallId call, Publish& publish);
  void Handle(CallId call, Subscribe& subscribe);
  void Handle(CallId call, NextPage);
  void Handle(CallId call, Trim& trim);
  void Handle(CallId call, CatchUp);
  void Handle(CallId call, ChangeTable& change);
  void Handle(CallId call, ListFences);
  void Handle(CallId call, ListCursors);
  void Handle(CallId call, ChangeMember& change);
  void Handle(CallId call, Vetted /*vetted*/) { member_calls_.OnVetted(call); }
  void Handle(CallId call, Close);
  // Ends the call if the node does not serve, and otherwise with the error of `open`, if any.
  void Open(CallId call, absl::FunctionRef<absl::Status()> open);

  absl::Status CheckServing() const;
  absl::Status CheckConnected() const;
  absl::Status CheckFollowing() const;
  absl::Status CheckPublishing() const;
  absl::Status CheckRoom() const;

  void EndAllCalls(const absl::Status& status);
  void Reconfigure();
  void Refresh(Instant now);
  void Deliver(Moment moment);
  void ServeClients(Moment moment);
  void ServePublishers(bool news, Moment moment);
  void Erase(Moment moment);
  void Learn();
  void Record();
  void NoteReadiness();
  bool established();
  bool IsLevel();
  bool waits_for_deliveries() const;
  bool listening() const;
  bool wants_order() const;
  uint64_t LagBytes(Slot member) const;

  Config config_;
  BroadcastEffects out_;
  Instant now_;
  Membership membership_;
  Logs logs_;
  Copies copies_;
  ClusterClock clock_;
  CatchUpRounds rounds_;
  Order order_;
  Floor floor_;
  Retention retention_;
  Eraser eraser_;
  Replication replication_;
  OwnLog own_log_;
  Readiness readiness_{config_, membership_, rounds_};
  Locator locator_;
  Commands commands_;
  Publishers publishers_;
  Subscribers subscribers_;
  TableCalls table_calls_;
  OperatorCalls operator_calls_;
  MemberCalls member_calls_{config_, membership_, order_, rounds_};

  internal::Room room_ = internal::ROOM_UNSPECIFIED;
  uint64_t disk_free_bytes_ = 0;
  uint64_t disk_spare_bytes_ = 0;  // Above the reserve.
  bool established_ = false;
  bool stopping_ = false;
  uint64_t settled_bytes_seen_ = 0;
  uint64_t delivered_bytes_seen_ = 0;
  OrderMark ordered_seen_;
  bool round_ended_ = false;
  Instant records_due_ = kLongAgo;
  std::optional<Frontier> learning_target_;
  Instant census_at_;
  CatchUpRounds::Ticket newcomer_round_;
  Instant keeping_up_since_ = kNever;

  std::optional<absl::Status> noted_readiness_;
  Instant next_note_;
};

}  // namespace epochcast::core
