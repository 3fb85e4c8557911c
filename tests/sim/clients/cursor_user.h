#pragma once

#include <string>
#include <utility>

#include "tests/sim/clients/client.h"

namespace epochcast::sim {

// Plays workers that share a named cursor and keep nothing themselves. Each reads the name through one node, and saves
// a later place through another.
class CursorUser final : public Client {
 public:
  explicit CursorUser(Setup setup) : Client(std::move(setup)) {}

  void Act();

 private:
  void Advance() override {}
  void Save(const std::string& cursor, core::Index generation);
  void Load();
  Node& AnyNode() { return cluster_[world_.random().Member(cluster_.everyone())]; }
};

}  // namespace epochcast::sim
