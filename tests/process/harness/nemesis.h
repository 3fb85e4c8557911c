#pragma once

#include <functional>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "tests/process/harness/election.h"
#include "tests/process/harness/reshaper.h"

namespace epochcast::process {

// Hurts a cluster and the candidates of a named election. The seed decides the faults, though not what they hit upon.
// If the test has failed, the destructor prints the latest ones.
class Nemesis {
 public:
  // With no `kinds`, it uses all.
  Nemesis(Cluster& cluster, Election& election, uint64_t seed, Words kinds);
  ~Nemesis();

  // Causes several faults that overlap, and may take the majority. Returns once all have healed, any change of
  // the members is complete, and every member is ready.
  void Storm();

  int faults() const { return static_cast<int>(diary_.size()); }
  // How many of each kind.
  std::string Summary() const;

 private:
  using Cure = std::function<void()>;
  using Fault = std::function<Cure(Node&)>;

  struct Wound {
    Node* node = nullptr;
    Cure cure;
  };

  void AddProcessFaults();
  void AddNetworkFaults();
  void AddDiskFaults();
  void AddChangesOfMembers();
  void Strike();
  Node& VictimOf(const std::string& kind);
  // Applies the cures that are due by then.
  void HealUntil(std::chrono::nanoseconds time);
  void HealAll();

  Duration Within(Duration most) { return Duration(random_() % most.count()); }
  Node& AnyOf(const Nodes& nodes) { return *nodes[random_() % nodes.size()]; }
  void LosePower(Node& node);
  Child& Holder(const Node& witness);

  Cluster& cluster_;
  Election& election_;
  Reshaper reshaper_{cluster_};
  std::mt19937_64 random_;
  std::map<std::string, Fault> catalogue_;
  Words kinds_;
  Words deck_;  // Dealt without repeats, so that a short run sees every kind.
  std::multimap<std::chrono::nanoseconds, Wound> wounds_;
  std::map<std::string, int> counts_;
  uint64_t unsynced_bytes_lost_ = 0;
  Words diary_;
};

}  // namespace epochcast::process
