#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "core/order/order.h"
#include "epochcast/internal/replicate.pb.h"

namespace epochcast::core {

// A node that lacks what every peer has erased goes on from one peer's *snapshot*: where its order and its logs now
// begin, the agreed table, and the runs and refusals of the erased messages, by which a later copy is still known.

// A snapshot is read from the store, so the bases must not be ahead of it.
bool CanServeSnapshot(const Logs& logs, const DecidedLog& decided);
internal::SnapshotPart ServeSnapshot(const internal::SnapshotRequest& request, const Config& config, const Logs& logs,
                                     const DecidedLog& decided, const KeyValueReader& store);

class SnapshotTransfer {
 public:
  SnapshotTransfer(const Membership& membership, Logs& logs, Order& order)
      : membership_(membership), logs_(logs), order_(order) {}

  // `source` is the peer to take a snapshot from, or 0 if none is needed. Returns whether to ask it now.
  bool Step(Slot source);
  // For the message with this serial.
  internal::SnapshotRequest Ask(uint64_t serial);
  void OnPart(Slot from, const internal::SnapshotPart& part, NodeEffects& out);
  // A snapshot is installed, and the store does not show its runs and refusals yet.
  bool installing() const { return installed_in_ > membership_.writes().synced(); }

 private:
  void Install(Slot from, const internal::SnapshotPart& last, NodeEffects& out);
  void Restart();

  const Membership& membership_;
  Logs& logs_;
  Order& order_;

  Slot source_;
  std::string resume_key_;
  uint64_t version_ = 0;
  AgreedTable::Rows rows_;
  uint64_t asked_in_ = 0;
  WriteId installed_in_;
};

}  // namespace epochcast::core
