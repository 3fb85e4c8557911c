#pragma once

#include <memory>
#include <optional>

#include "tests/sim/clients/client.h"

namespace epochcast::sim {

// An operator who adds and removes members, one change at a time. Whatever ends the command, it runs it again.
class Reshaper final : public Client {
 public:
  explicit Reshaper(Setup setup) : Client(std::move(setup)) {}

  // Empties the machine, and starts it before or after the command.
  void Add(Slot machine);
  void Remove(Slot machine);
  // Begins some change, unless one is under way. Now and then it cancels that, or its command dies.
  void Act();

  bool idle() const { return !change_; }
  int refusals() const { return refusals_; }

 private:
  struct Change {
    Slot machine;
    bool adds = false;
  };

  void Advance() override;
  void OnIndication(const core::BroadcastIndication& indication);
  void Vet();
  void Finish();
  bool IsNewcomer(Slot machine) const;

  std::optional<Change> change_;
  std::shared_ptr<Call<core::BroadcastCore>> call_;
  bool vetting_ = false;
  int refusals_ = 0;
};

}  // namespace epochcast::sim
