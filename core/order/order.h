#pragma once

#include <cstdint>
#include <optional>
#include <tuple>

#include "core/order/consensus.h"
#include "core/order/entry_feeds.h"
#include "core/order/leader_detector.h"
#include "core/order/sequencer.h"

namespace epochcast::core {

// Total-order broadcast on top of the logs: epoch change picks a leader, and consensus under it decides which of the
// committed batches come next. No payload passes through here. This joins the parts, and says who hears of what when.
class Order {
 public:
  struct Situation {
    bool wanted = false;    // A client of this node waits for the order.
    bool keeps_up = false;  // This node takes payloads about as fast as its peers.
    Index floor;
    Moment moment;
    bool is_level = false;  // It has what they had only a moment ago.
  };

  Order(const Config& config, const KeyValueReader& store, Membership& membership, Logs& logs, const Copies& copies,
        const ClusterClock& clock, CatchUpRounds& rounds);

  void Receive(Slot from, internal::OrderReport& report, Instant now);
  void Forget(Slot peer);
  void KeepHearing(Slot peer, Instant now) { detector_.OnHeard(peer, now); }
  void OnLinkDown(Slot peer) { detector_.OnLinkDown(peer); }
  void OnSynced() { log_.OnSynced(); }

  void Step(const Situation& situation, NodeEffects& out);
  void Report(Slot to, uint64_t serial, internal::OrderReport& report);

  // Asks the leader for a change of the members, or with an empty request for none. Returns whether that is news.
  bool Request(const internal::MembersReport::Request& request);
  // The latest that was decided since the last call. It must be stored no later than that decision.
  std::optional<Configuration> TakeDecidedMembers();

  void Study(SlotSet census) { consensus_.Study(census); }
  // As Consensus::Learn. `on_trust` says that the census may have missed the only copy of an entry or a timestamp.
  bool Learn(SlotSet census, bool on_trust, NodeEffects& out);
  void StopLearning() { consensus_.StopLearning(); }
  Slot SnapshotSource(Instant now) const { return consensus_.SnapshotSource(now); }
  void Install(Prefix base, const AgreedTable::Rows& rows);
  void EraseThrough(Index index, Write& out) { log_.EraseThrough(index, out); }
  void Record(bool decisions_wanted, Write& out) { log_.Record(decisions_wanted, out); }

  // Whether the decided entries have all that the round found.
  bool Covers(const CatchUpRounds::Round& round) const;
  // Whether the log's first batch that is not yet ordered could turn out stale, and with it the later ones.
  bool Doubts(OriginId origin) const;

  const OrderLog& log() const { return log_; }
  const DecidedLog& decided() const { return log_.decided(); }
  const Prefix& prefix() const { return log_.decided().prefix(); }
  const OrderReports& reports() const { return reports_; }
  // The highest era that this node knows to have begun.
  uint64_t horizon() const;
  Slot trusted() const { return Slot(epoch_.entry().trusted()); }
  internal::Fitness FitnessOf(Slot member) const {
    return member == config_.self ? detector_.fitness() : reports_[member].fitness();
  }
  EpochTs ts() const { return log_.ts(); }
  bool wanted() const { return wanted_; }
  // This node leads for a waiting client, so it wants to hear at once of all that is committed.
  bool listening() const { return consensus_.leads() && wanted_anywhere_; }
  // After a restore or a lost majority, indexes up to this one may have been given out before.
  Index lowest_index() const;
  bool awaits_delivery() const { return consensus_.awaits_delivery(); }

 private:
  Index restored_through() const;
  void RaiseLineage(EpochTs lineage);
  void ReviewMembersReport(bool is_level);
  void Announce(bool epoch_changed);

  const Config& config_;
  Membership& membership_;
  Logs& logs_;
  const ClusterClock& clock_;
  OrderReports reports_;
  internal::MembersReport members_report_;
  EpochChange epoch_;
  OrderLog log_;
  LeaderDetector detector_;
  Consensus consensus_;
  EntryFeeds feeds_;
  Sequencer sequencer_;

  uint64_t heard_era_ = 0;
  Index floor_;
  bool wanted_ = false;  // Here, or by a peer that gets its entries through this node.
  bool wanted_anywhere_ = false;

  // As last announced.
  std::tuple<internal::Fitness, EpochTs, EpochTs, EpochTs> told_standing_;
  bool told_wanted_ = false;
  OrderLog::Accepted told_accepted_;
  OrderMark told_decided_;
};

}  // namespace epochcast::core
