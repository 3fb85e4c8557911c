#pragma once

#include <optional>
#include <string>

#include "core/broadcast/logs/logs.h"
#include "core/effects.h"
#include "epochcast/internal/replicate.pb.h"

// A node that has fallen below every peer's retention goes on from one peer's bases. First it copies that peer's index
// below them, since a later copy of a dropped message must still be known as a copy.
namespace epochcast::core {

// The index is read from the store, so the bases must not be ahead of it.
bool CanServeFloor(const Logs& logs);
internal::FloorPart ServeFloor(const internal::FloorRequest& request, const Logs& logs, const KeyValueReader& store,
                               size_t max_entries);

class FloorTransfer {
 public:
  FloorTransfer(const Config& config, Logs& logs) : config_(config), logs_(logs) {}

  // `source` is the peer to take a floor from, or 0 if none is needed. Returns what to ask it now.
  std::optional<internal::FloorRequest> Step(Slot source, Instant now);
  void OnPart(Slot from, const internal::FloorPart& part, NodeEffects& out);

 private:
  void Restart();

  const Config& config_;
  Logs& logs_;
  Slot source_;
  std::string resume_key_;
  Frontier bases_;  // Every part must name the same ones.
  Instant ask_at_ = kLongAgo;
};

}  // namespace epochcast::core
