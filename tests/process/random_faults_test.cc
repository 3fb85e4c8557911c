// Publishers, subscribers, watchers and campaigners under seeded random faults and changes of the members, judged by
// the checkers.

#include <cstdlib>
#include <iostream>
#include <list>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "gtest/gtest.h"
#include "tests/process/harness/election.h"
#include "tests/process/harness/nemesis.h"
#include "tests/process/harness/workload.h"

namespace epochcast::process {
namespace {

std::string Setting(const std::string& name, const std::string& fallback) {
  const char* value = std::getenv(("EPOCHCAST_FAULT_" + name).c_str());
  return value == nullptr ? fallback : value;
}

int Setting(const std::string& name, int fallback) {
  int number = 0;
  if (!absl::SimpleAtoi(Setting(name, absl::StrCat(fallback)), &number) || number < 0) {
    Abandon("EPOCHCAST_FAULT_" + name + " must be a number");
  }
  return number;
}

// E2. A lease can lapse on a loaded machine with no fault at all, so agreement is awaited.
void AwaitAgreement(std::list<Election>& elections) {
  for (Election& election : elections) election.AwaitHolder();
}

TEST(RandomFaults, LoseRepeatAndReorderNothingAndNeverMakeTwoHolders) {
  const int seed = Setting("SEED", 1);
  const int node_count = Setting("NODES", 3);
  const std::chrono::seconds least_time(Setting("SECONDS", 20));
  const int least_faults = Setting("COUNT", 20);
  const std::string kinds = Setting("KINDS", "");
  SCOPED_TRACE(absl::StrCat("EPOCHCAST_FAULT_SEED=", seed));

  Cluster cluster({.nodes = node_count, .spares = Setting("SPARES", node_count < 9 ? 1 : 0), .lease = 500ms});
  std::list<Election> elections;
  Election& own = elections.emplace_back(cluster, ElectionOptions{});
  elections.emplace_back(cluster, ElectionOptions{.eventual = true});
  Election& named = elections.emplace_back(cluster, ElectionOptions{.name = "jobs", .roaming = true});
  Workload workload(cluster,
                    {.pause = 15ms * cluster.nodes().size(), .seed = static_cast<uint64_t>(seed), .tests_order = true});
  Nemesis nemesis(cluster, named, seed, absl::StrSplit(kinds, ',', absl::SkipEmpty()));

  const auto began = Now();
  while (!HasFailure() && (Now() < began + least_time || nemesis.faults() < least_faults)) {
    nemesis.Storm();
    workload.AwaitProgress();
    AwaitAgreement(elections);
  }
  workload.Finish();

  std::cout << nemesis.faults() << " faults in " << (Now() - began) / 1s << " s: " << nemesis.Summary() << '\n'
            << workload.acknowledged() << " messages, " << workload.OrderSummary() << ", "
            << own.History().tenures.size() << " leaders, " << named.History().tenures.size() << " holders\n";
}

}  // namespace
}  // namespace epochcast::process
