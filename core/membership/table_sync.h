#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>

#include "absl/container/btree_map.h"
#include "core/coverage.h"
#include "core/ids.h"
#include "epochcast/internal/peer.pb.h"

namespace epochcast::core {

// Keeps peers' copies of this node's table up to date, and this node's copies of theirs. Every message carries all the
// changes that its recipient has not yet echoed, so any one message makes up for all that were lost, and a quiet entry
// costs nothing. The caller holds the entries, and this holds their versions.
template <class Key>
class TableSync {
 public:
  enum class Span {
    kGap,  // Builds on a version that this node lacks. Use nothing that depends on the table.
    kUnchanged,
    kChanges,
    kWhole,  // Whatever it leaves out is gone.
  };

  explicit TableSync(size_t remembered_removals) : remembered_removals_(remembered_removals) {}

  void Changed(const Key& key) {
    uint64_t& version = versions_[key];
    by_version_.erase(version);
    version = ++version_;
    by_version_.emplace(version, key);
  }

  void Removed(const Key& key) {
    Changed(key);
    removals_.push_back(version_);
    if (removals_.size() <= remembered_removals_) return;
    if (const auto oldest = by_version_.find(removals_.front()); oldest != by_version_.end()) {
      horizon_ = oldest->first;
      versions_.erase(oldest->second);
      by_version_.erase(oldest);
    }
    removals_.pop_front();
  }

  // Fills in `span`, and calls `add(key)` for each key that changed or was removed in it. A peer that is not `heard`
  // may have restarted unnoticed, so it gets the whole table.
  template <class Add>
  void Send(Slot to, bool heard, internal::TableSpan& span, Add add) const {
    const Peer& peer = peers_[to];
    if (heard && peer.has != 0 && peer.has < horizon_) Reached(RarePath::kWholeTableResent);
    span.set_since(heard && peer.has >= horizon_ ? peer.has : 0);
    span.set_version(version_);
    span.set_echo(peer.applied);
    for (auto change = by_version_.upper_bound(span.since()); change != by_version_.end(); ++change)
      add(change->second);
  }

  // Messages must come in the order sent, though any may be missing.
  Span Receive(Slot from, const internal::TableSpan& span, bool echo_valid) {
    Peer& peer = peers_[from];
    peer.has = echo_valid ? span.echo() : 0;
    if (span.since() > peer.applied) return Span::kGap;
    if (span.version() == std::exchange(peer.applied, span.version())) return Span::kUnchanged;
    return span.since() == 0 ? Span::kWhole : Span::kChanges;
  }

  void Forget(Slot peer) { peers_[peer] = {}; }

 private:
  struct Peer {
    uint64_t has = 0;      // Of this node's table.
    uint64_t applied = 0;  // Of its table.
  };

  const size_t remembered_removals_;
  uint64_t version_ = 1;
  uint64_t horizon_ = 0;  // The latest removal that is forgotten.
  absl::btree_map<Key, uint64_t> versions_;
  absl::btree_map<uint64_t, Key> by_version_;
  std::deque<uint64_t> removals_;
  BySlot<Peer> peers_;
};

}  // namespace epochcast::core
