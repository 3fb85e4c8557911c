#pragma once

#include <cstdint>
#include <map>

#include "absl/container/btree_set.h"
#include "core/broadcast/logs/frontier.h"
#include "core/config.h"
#include "core/ids.h"
#include "epochcast/internal/replicate.pb.h"

namespace epochcast::core {

// A peer's prefix of one log. LogEntry in replicate.proto explains the fields.
struct Copy {
  Seq base;
  Seq settled;
  Seq synced;
  uint64_t synced_bytes = 0;
  Seq received;
  bool writing = false;
  Slot source;
};

// What each peer says that it holds. Volatile: after a restart, on either side, the peer says it all again.
class Copies {
 public:
  void Record(Slot peer, const internal::LogEntry& entry);
  // Voids all that the peer has said.
  void Forget(Slot peer);

  const BySlot<Copy>& operator[](OriginId origin) const;
  const std::map<OriginId, BySlot<Copy>>& all() const { return copies_; }
  // What `peer` has synced beyond `known`.
  Frontier SyncedBeyond(Slot peer, const Frontier& known) const;

  // The longest prefix that is sure to be synced on a majority. `voters` are those whose copies count.
  Seq Committed(OriginId origin, Seq synced_here, SlotSet voters, const Config& config) const;

  // The logs with news since the last call.
  absl::btree_set<OriginId> TakeChanged() { return std::exchange(changed_, {}); }

 private:
  std::map<OriginId, BySlot<Copy>> copies_;
  absl::btree_set<OriginId> changed_;
};

}  // namespace epochcast::core
