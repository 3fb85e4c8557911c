#pragma once

#include <optional>
#include <string>

#include "tests/sim/clients/reshaper.h"
#include "tests/sim/disasters/users.h"

namespace epochcast::sim {

// Looks after a cluster as docs/recovery.md says. Each method runs the world until its job is done.
class Operator {
 public:
  Operator(Cluster& cluster, Users& users) : cluster_(cluster), world_(cluster.world()), users_(users) {}

  // Founds the cluster, and puts spare machines in place of members. Slots are then reused, and out of order.
  void ReplaceMembers(Reshaper& reshaper);
  // Starts every machine that is not `gone`, and gives --join-without where it is due, until all are ready.
  void Recover(SlotSet gone);
  // Returns how the call ended.
  absl::Status BackUp(Node& node);
  bool has_backup() const { return backup_.has_value(); }
  // Stops all members and empties their disks. Only `restored` get the backup.
  void Restore(SlotSet restored);

  // Runs the world until `done`, and fails it if that takes more than a few waits for the longest lease.
  void Await(const std::string& otherwise, absl::FunctionRef<bool()> done);
  Answer Ask(Node& node, core::BroadcastRequest request);
  // Every machine is suspended meanwhile, so the time costs nothing to simulate.
  void Doze(Duration span);

 private:
  struct Backup {
    Records restored;
    Time begun;
  };

  void JoinWithout(SlotSet lost);
  void DiscardBackupIfAClockIsWrong();
  bool AllReady();

  Cluster& cluster_;
  World& world_;
  Users& users_;
  std::optional<Backup> backup_;
  Time next_look_{};  // A look at every disk after every event would be slow.
};

}  // namespace epochcast::sim
