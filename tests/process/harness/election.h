#pragma once

#include <deque>
#include <map>
#include <ostream>
#include <string>

#include "epochcast/epochs.h"
#include "tests/checkers/history.h"
#include "tests/process/harness/cluster.h"
#include "tests/process/harness/epoch_recorder.h"
#include "tests/process/harness/ledger.h"

namespace epochcast {
void PrintTo(const Epoch& epoch, std::ostream* out);
}  // namespace epochcast

namespace epochcast::process {

// A process that campaigns through the client library.
class Candidate {
 public:
  Candidate(const Cluster& cluster, const std::string& election, const std::string& value, const Nodes& through);
  ~Candidate();

  void Start();
  Child& process() { return process_; }
  const std::string& value() const { return value_; }
  const Ledger& ledger() const { return *ledger_; }
  // Null unless it has held this token.
  const Ledger::Term* TermOf(uint64_t token) const;

 private:
  std::string value_;
  Words command_;
  Child process_;
  Shared<Ledger> ledger_;
};

struct ElectionOptions {
  // Empty means the cluster's own election, whose candidates are the nodes. A named one has a candidate for each node.
  std::string name;
  bool eventual = false;
  // A candidate moves to other nodes when its own fails.
  bool roaming = false;
  // Runs on each candidate before its first start.
  std::function<void(Child&)> prepare = [](Child&) {};
};

// One election, watched on every node. The destructor judges all that was shown and held by E1 to E3.
class Election {
 public:
  Election(Cluster& cluster, ElectionOptions options);
  ~Election();

  bool named() const { return !options_.name.empty(); }
  std::deque<Candidate>& candidates() { return candidates_; }
  Candidate& CandidateOf(const Epoch& epoch);
  // The candidate's process, or in the cluster's own election the node's.
  Child& HolderOf(const Epoch& epoch);
  // The same, for the one that belongs to this node.
  Child& CandidateAt(const Node& node);
  Epoch ShownOn(const Node& node) const { return recorders_.at(&node).current(); }

  // Waits until these nodes, or else all members, show one epoch, and its holder knows of it.
  Epoch AwaitHolder(const Nodes& witnesses = {}, Where where = Where::current());
  // The same, for an epoch other than `deposed`. Its token must be higher.
  Epoch AwaitSuccessor(const Epoch& deposed, const Nodes& witnesses = {}, Where where = Where::current());
  // The holder must no longer take itself to be one, and must be told. Call it once there is a successor.
  void ExpectHolderKnowsOfLoss(const Epoch& deposed, Where where = Where::current());
  // Watches until a lease that was not renewed would have lapsed. The epoch must have lasted, with no break, since it
  // began.
  void ExpectUnbroken(const Epoch& epoch, Where where = Where::current());

  checkers::EpochHistory History() const;

 private:
  std::string ValueAt(const Node& node) const { return options_.name + "-" + node.name(); }
  // Its tenure is on record.
  bool HolderKnowsOf(const Epoch& epoch);

  Cluster& cluster_;
  ElectionOptions options_;
  std::map<const Node*, EpochRecorder> recorders_;
  std::deque<Candidate> candidates_;
};

}  // namespace epochcast::process
