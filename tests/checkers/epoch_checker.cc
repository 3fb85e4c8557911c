#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "tests/checkers/checkers.h"
#include "tests/checkers/violation.h"

namespace epochcast::checkers {
namespace {

std::string Describe(const WatchLog& watch) {
  return absl::StrCat(watch.eventual ? "the eventual sequence" : "election '" + watch.election + "'", " on ",
                      watch.node);
}

std::string Describe(const Shown& shown) {
  return shown.ts == 0 ? "no leader" : absl::StrCat(shown.ts, " under ", shown.leader, " for '", shown.holder, "'");
}

std::string Seconds(Time time) { return std::to_string(std::chrono::duration<double>(time).count()); }

std::string Describe(const Tenure& tenure) {
  return absl::StrCat("'", tenure.holder, "' held token ", tenure.ts, " from ", Seconds(tenure.from), " to ",
                      Seconds(tenure.until));
}

// In a named election the leader is only the node that hosts the holder.
bool SameEpoch(const WatchLog& watch, const Shown& a, const Shown& b) {
  return a.ts == b.ts && a.holder == b.holder && (a.leader == b.leader || !watch.election.empty());
}

absl::Status TimestampsRise(const EpochHistory& history) {
  for (const WatchLog& watch : history.watches) {
    uint64_t highest = 0;
    uint64_t previous = 0;
    for (const Shown& shown : watch.shown) {
      if (shown.ts != 0 && (shown.ts < highest || (shown.ts == previous && !shown.opens_stream))) {
        return Violation("E1: ", Describe(watch), " showed ", shown.ts, " after ", highest);
      }
      highest = std::max(highest, shown.ts);
      previous = shown.ts;
    }
  }
  return absl::OkStatus();
}

// Only other nodes can lose sight of a holder. The leader's own shows no leader once the lease is over, or just before
// it ends the stream. Only a move can bring the epoch back there.
absl::Status LapsedEpochsStayOver(const EpochHistory& history) {
  std::set<std::pair<std::string, uint64_t>> moved;
  for (const Tenure& tenure : history.tenures) {
    if (!tenure.election.empty() && !tenure.stayed) moved.emplace(tenure.election, tenure.ts);
  }
  for (const WatchLog& watch : history.watches) {
    uint64_t led = 0;
    for (const Shown& shown : watch.shown) {
      if (shown.opens_stream) led = 0;
      if (shown.ts == 0 || shown.leader != watch.node || std::exchange(led, shown.ts) != shown.ts) continue;
      if (moved.contains({watch.election, shown.ts})) continue;
      return Violation("E1: ", Describe(watch), " led ", shown.ts, " again after it had lapsed");
    }
  }
  return absl::OkStatus();
}

absl::Status TimestampNamesOneLeader(const EpochHistory& history) {
  std::map<std::tuple<std::string, bool, uint64_t>, Shown> epochs;
  for (const WatchLog& watch : history.watches) {
    for (const Shown& shown : watch.shown) {
      if (shown.ts == 0) continue;
      const Shown& first = epochs.try_emplace({watch.election, watch.eventual, shown.ts}, shown).first->second;
      if (!SameEpoch(watch, first, shown)) {
        return Violation("E1: ", Describe(watch), " showed ", Describe(shown), ", but there was ", Describe(first));
      }
    }
  }
  for (const Tenure& tenure : history.tenures) {
    const auto found = epochs.find({tenure.election, false, tenure.ts});
    if (found != epochs.end() && found->second.holder != tenure.holder) {
      return Violation("E1: in '", tenure.election, "', ", Describe(tenure), ", but watchers saw ",
                       Describe(found->second));
    }
  }
  return absl::OkStatus();
}

absl::Status SettledNodesAgree(const EpochHistory& history) {
  std::map<std::pair<std::string, bool>, const WatchLog*> firsts;
  for (const WatchLog& watch : history.watches) {
    if (!watch.settled) continue;
    // Only a named election can be without candidates.
    if (watch.shown.empty() || (watch.election.empty() && watch.shown.back().ts == 0)) {
      return Violation("E2: ", Describe(watch), " ended with no epoch");
    }
    const WatchLog& first = *firsts.try_emplace({watch.election, watch.eventual}, &watch).first->second;
    if (!SameEpoch(watch, first.shown.back(), watch.shown.back())) {
      return Violation("E2: ", Describe(watch), " ended with ", Describe(watch.shown.back()), ", but on ", first.node,
                       " with ", Describe(first.shown.back()));
    }
  }
  return absl::OkStatus();
}

absl::Status HoldersFollowEachOther(const EpochHistory& history) {
  std::vector<const Tenure*> tenures;
  tenures.reserve(history.tenures.size());
  for (const Tenure& tenure : history.tenures) tenures.push_back(&tenure);
  std::ranges::sort(tenures, {}, [](const Tenure* tenure) { return std::tie(tenure->election, tenure->from); });
  for (size_t i = 1; i < tenures.size(); ++i) {
    const Tenure& earlier = *tenures[i - 1];
    const Tenure& later = *tenures[i];
    if (earlier.election != later.election || (earlier.until < later.from && earlier.ts < later.ts)) continue;
    return Violation("E3: in '", later.election, "', ", earlier.ts < later.ts ? "two overlap" : "a token did not rise",
                     ": ", Describe(earlier), ", and ", Describe(later));
  }
  return absl::OkStatus();
}

absl::Status HoldersOutliveTheirNodes(const EpochHistory& history) {
  for (const FairSpell& spell : history.fair_spells) {
    for (const Tenure& tenure : history.tenures) {
      if (tenure.election.empty() || tenure.let_go || tenure.until < spell.from || tenure.until >= spell.until)
        continue;
      return Violation("E6: in '", tenure.election, "', ", Describe(tenure),
                       ", though it could reach a sound node from ", Seconds(spell.from), " to ", Seconds(spell.until));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Check(const EpochHistory& history) {
  for (const auto check : {HoldersFollowEachOther, TimestampsRise, LapsedEpochsStayOver, TimestampNamesOneLeader,
                           SettledNodesAgree, HoldersOutliveTheirNodes}) {
    if (absl::Status status = check(history); !status.ok()) return status;
  }
  return absl::OkStatus();
}

}  // namespace epochcast::checkers
