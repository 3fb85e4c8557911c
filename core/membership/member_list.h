#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "core/config.h"
#include "core/storage/key_value.h"
#include "core/storage/keys.h"
#include "core/write_sequence.h"

namespace epochcast::core {

// Nothing until the lane has joined a cluster.
std::optional<Configuration> StoredMembers(const KeyValueReader& store, Lane lane);
void StoreMembers(const Configuration& members, Lane lane, Write& out);

// The latest configuration that one lane knows. It starts as the one that the node was given, and is the only writer of
// the members in the lane's Config.
class MemberList {
 public:
  MemberList(Config& config, Lane lane, const KeyValueReader& store, const WriteSequence& writes);

  // Returns the slots that now mean another member, or none. A store that `has_voted` is removed for good, whereas any
  // other may be the one that was added under its name again.
  SlotSet Adopt(const Configuration& next, bool has_voted);
  // For a lane that is in a cluster: stores the configuration, unless it has.
  void Record(Write& out);

  // Unlike the one in the Config, this has the others even once this node is removed.
  const Configuration& latest() const { return latest_; }
  // The same, with the addresses that this node was given in place of the agreed ones.
  Configuration AsDialled() const;
  const Configuration& given() const { return given_; }
  bool synced() const { return recorded_in_ && *recorded_in_ <= writes_.synced(); }
  // Rises with each adoption.
  uint64_t revision() const { return revision_; }
  bool removed() const { return removed_; }
  Configuration::Role role() const { return config_.members[config_.self].role; }
  // UNAVAILABLE, with the cause, unless this node's member is a voter.
  absl::Status CheckRole() const;

 private:
  void Apply(Slot self);

  Config& config_;
  const Lane lane_;
  const WriteSequence& writes_;
  const Configuration given_;
  const SlotSet given_join_without_;
  Configuration latest_;
  uint64_t revision_ = 0;
  bool removed_ = false;
  std::optional<WriteId> recorded_in_;
};

}  // namespace epochcast::core
