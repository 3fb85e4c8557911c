#pragma once

#include <algorithm>
#include <deque>
#include <map>
#include <utility>
#include <vector>

#include "absl/container/btree_set.h"
#include "core/broadcast/logs/batch.h"
#include "core/broadcast/logs/batch_store.h"
#include "core/config.h"
#include "core/storage/key_value.h"
#include "core/write_sequence.h"
#include "epochcast/internal/order.pb.h"

namespace epochcast::core {

// This node's prefix of one origin's log.
struct Log {
  LogMark base;     // Erased through here.
  LogMark settled;  // Committed, with all that it depends on. It is delivered once that is synced.
  LogMark synced;
  LogMark tip;    // Received, pending writes included.
  Seq committed;  // A majority has synced this much. It may be past the tip.
  uint64_t delivered_bytes = 0;
};

// Every log on this node, and how far each has come. Work is per log that changes, so old origins cost nothing.
// A log's tip is moved by its origin's OwnLog or else by Replication, its floor by Floor, and its base by Eraser.
class Logs {
 public:
  // Reads one record per origin, and no batch.
  Logs(const Config& config, const KeyValueReader& store, const WriteSequence& writes);

  // An unknown log is an empty one.
  const Log& operator[](OriginId origin) const;
  const std::map<OriginId, Log>& all() const { return logs_; }
  const BatchStore& batches() const { return batches_; }

  // `batch` follows its log's tip.
  void Append(BatchPtr batch, Write& out);
  void Commit(OriginId origin, Seq through);
  // Settles committed batches in causal order. Returns whether it stopped only to let others work.
  bool Settle();

  // Batches go on without the messages that the order has given up.
  void SetLosses(std::vector<internal::Loss> losses) { losses_ = std::move(losses); }
  // Whether `frontier` covers all that the batch must follow in other logs.
  bool DependenciesMet(const internal::BatchHeader& header, const Frontier& frontier) const;
  // What committed batches wait for, and this node has not received.
  Frontier Lacking() const;

  // Hides messages from readers.
  void RaiseFloor(const Frontier& floor);
  // Erases batches that the floor covers.
  void Erase(OriginId origin, const LogMark& through, Write& out);
  // Takes a peer's word that the log is committed and gone through `base`, and goes on from there.
  void InstallBase(OriginId origin, const LogMark& base, Write& out);

  // Adds what changed to `out`. Deliveries alone are worth a sync only if `deliveries_wanted`.
  void Record(bool deliveries_wanted, Write& out);
  void OnSynced(WriteId id);

  // The logs that changed since the last call.
  absl::btree_set<OriginId> TakeChanged() { return std::exchange(changed_, {}); }
  // How far the logs that settled more since the last call have come. The first call returns every log.
  Frontier TakeNewlySettled() { return std::exchange(newly_settled_, {}); }

  const Frontier& floor() const { return floor_; }
  uint64_t floor_moves() const { return floor_moves_; }
  const Frontier& settled() const { return settled_; }
  const Frontier& delivered() const { return delivered_; }
  // These two count from the very start of each log, so they only rise.
  uint64_t settled_bytes() const { return settled_bytes_; }
  uint64_t delivered_bytes() const { return delivered_bytes_; }
  uint64_t kept_bytes() const { return synced_bytes_ - std::min(erased_bytes_, synced_bytes_); }

 private:
  struct PendingRecord {
    WriteId id;
    OriginId origin;
    LogMark tip;
    LogMark settled;
  };

  Position Dependency(const internal::BatchHeader& header, int which) const;
  Log& Change(OriginId origin);
  void MarkSettled(OriginId origin, Log& log, const LogMark& end);
  void MarkSynced(OriginId origin, Log& log, const LogMark& tip, const LogMark& delivered);

  const Config& config_;
  const WriteSequence& writes_;
  BatchStore batches_;
  std::map<OriginId, Log> logs_;

  Frontier floor_, settled_, delivered_, newly_settled_;
  uint64_t settled_bytes_ = 0;
  uint64_t delivered_bytes_ = 0;
  uint64_t synced_bytes_ = 0;
  uint64_t erased_bytes_ = 0;

  absl::btree_set<OriginId> changed_;
  absl::btree_set<OriginId> unrecorded_;
  bool floor_unrecorded_ = false;
  uint64_t floor_moves_ = 0;
  // The logs with committed batches to settle, and each one's next batch if that is known to be blocked.
  std::map<OriginId, BatchPtr> unsettled_;
  std::deque<PendingRecord> pending_;
  std::vector<internal::Loss> losses_;
};

}  // namespace epochcast::core
