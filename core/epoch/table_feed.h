#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>

#include "absl/container/btree_map.h"
#include "core/config.h"
#include "core/epoch/stance.h"
#include "epochcast/internal/control.pb.h"

namespace epochcast::core {

// Keeps peers' copies of this node's stances up to date, in pieces of bounded size, and tracks its copies of theirs.
// A few changes are repeated in every heartbeat until they are echoed. Many go one piece at a time, and the heartbeats
// in between go on renewing leases.
class TableFeed {
 public:
  // One election's place in the table. It must stay where it is while it has a stance.
  class Row {
   public:
    explicit Row(const std::string& name) : name_(name) {}
    const std::optional<Stance>& stance() const { return stance_; }

   private:
    friend class TableFeed;

    const std::string& name_;
    std::optional<Stance> stance_;
    uint64_t version_ = 0;
    uint64_t holders_version_ = 0;
    SlotSet misled_;  // Peers whose copy may still acknowledge their offer, though this row does not.
  };

  struct Arrival {
    bool usable = false;  // The piece joins on to what this node has.
    bool afresh = false;  // It begins the sender's table again, and what that leaves out is gone.
    bool news = false;    // Apply its changes.
    bool wants_reply = false;
  };

  explicit TableFeed(const Budgets& budgets) : budgets_(budgets) {}

  // With no stance, the row leaves the table.
  void Set(Row& row, std::optional<Stance> stance);

  void AddEcho(Slot to, internal::Heartbeat& heartbeat) const;
  // For a heartbeat that has its envelope. The peer has had every message through `serial_echo` that it will ever have.
  // Returns whether its copy will then acknowledge nothing that this node does not, so that an echo may renew it.
  bool AddPiece(Slot to, uint64_t serial_echo, internal::Heartbeat& heartbeat);
  // For a heartbeat to this boot. They must come in the order sent, though any may be missing.
  Arrival Receive(Slot from, const internal::Heartbeat& heartbeat);
  void Forget(Slot peer) { peers_[peer] = {}; }

 private:
  struct Change {
    const Row* row = nullptr;  // Null for a removal.
    std::string removed;
  };
  struct Copy {
    uint64_t series = 0;
    uint64_t through = 0;
    uint64_t whole = 0;
  };
  struct Peer {
    Copy ours;    // What it has of this node's table.
    Copy theirs;  // What this node has of its table.
    uint64_t awaited_serial = 0;
    uint64_t awaited_through = 0;
    uint64_t misled_until = 0;  // The version that corrects every acknowledgement in its copy.
  };

  void ForgetOldRemovals();
  // Returns about how many bytes it added.
  size_t AddChanges(const Copy& copy, internal::TablePiece& piece) const;

  const Budgets& budgets_;
  uint64_t version_ = 1;
  uint64_t horizon_ = 0;  // The latest removal that is forgotten.
  absl::btree_map<uint64_t, Change> changes_;
  std::deque<uint64_t> removals_;
  BySlot<Peer> peers_;
};

}  // namespace epochcast::core
