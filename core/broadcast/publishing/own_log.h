#pragma once

#include "core/broadcast/logs/batch.h"
#include "core/broadcast/logs/logs.h"
#include "core/broadcast/logs/run_index.h"
#include "core/broadcast/replication/copies.h"
#include "core/membership/membership.h"

namespace epochcast::core {

// The log that this node writes. A batch leaves before it is synced, so after a crash peers may hold more of the log
// than its origin does. The node goes on with it only once it is sure to have all of it, and otherwise starts another.
class OwnLog {
 public:
  OwnLog(const Config& config, const KeyValueReader& store, Membership& membership, Logs& logs, const Copies& copies,
         const OrderLog& order);

  // Takes up the stored origin id if that has become safe. If it has not, and a publisher is `waiting`, mints one.
  void Claim(bool waiting, Instant now, NodeEffects& out);
  // 0 until claimed, and nothing may be added before.
  OriginId origin() const { return origin_; }

  // Takes note of what has been synced and committed.
  void Review();
  // Whether publishers may add more.
  bool HasRoom() const;
  // What the open batch still takes. A payload is added whole.
  size_t BatchRoom() const { return config_.budgets.batch_bytes - open_.bytes(); }
  // Returns where the first of the messages lies.
  Position Add(const RunFields& fields, uint32_t count, std::string_view body, Moment moment, Write& out);
  // The same for commands, which get a batch to themselves.
  Position AddCommands(uint32_t count, std::string_view body, Moment moment, Write& out);
  // Seals the open batch, unless the disk is busy with the one before. Then it can grow at no cost in time.
  void SealIfDiskIdle(Moment moment, Write& out);

  // Includes the open batch.
  Seq length() const { return logs_[origin_].tip.seq + open_.count(); }
  const RunIndex& index() const { return index_; }

 private:
  bool HoldsLongestTail();
  void Begin(bool commands, Moment moment, Write& out);
  void Seal(Moment moment, Write& out);

  const Config& config_;
  Membership& membership_;
  Logs& logs_;
  const Copies& copies_;
  const OrderLog& order_;
  RunIndex index_;

  const OriginId stored_origin_;
  const Seq recovered_length_;
  OriginId origin_;
  BatchBuilder open_;
  Stamp stamp_;                      // Of the open batch.
  std::deque<LogMark> uncommitted_;  // The end of the committed prefix, and then of each batch after it.
};

}  // namespace epochcast::core
