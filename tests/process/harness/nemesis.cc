#include "tests/process/harness/nemesis.h"

#include <algorithm>
#include <iostream>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "gtest/gtest.h"

namespace epochcast::process {
namespace {

constexpr int kFaultsPerStorm = 8;
constexpr Duration kLongestCalm = 1000ms;
constexpr Duration kLongestWound = 2000ms;
// A lost disk must leave a copy.
constexpr size_t kFewestMembers = 2;

// Faults that overlap may have the same cure.
void Revive(Node& node) {
  if (!node.process().running()) node.Start();
}

}  // namespace

Nemesis::Nemesis(Cluster& cluster, Election& election, uint64_t seed, Words kinds)
    : cluster_(cluster), election_(election), random_(seed), kinds_(std::move(kinds)) {
  if (cluster.members().size() < kFewestMembers) Abandon("random faults need at least two nodes");
  if (cluster.nodes().size() == kFewestMembers) Abandon("with two nodes, random faults need a spare");
  AddProcessFaults();
  AddNetworkFaults();
  AddDiskFaults();
  AddChangesOfMembers();
  Words all;
  for (const auto& [kind, fault] : catalogue_) all.push_back(kind);
  for (const std::string& kind : kinds_) {
    if (!catalogue_.contains(kind)) Abandon("'" + kind + "' is not one of " + absl::StrJoin(all, ", "));
  }
  if (kinds_.empty()) kinds_ = all;
}

Nemesis::~Nemesis() {
  if (!testing::Test::HasFailure()) return;
  std::cout << "======== faults\n";
  for (int i = std::max(0, faults() - 2 * kFaultsPerStorm); i < faults(); ++i) std::cout << diary_[i] << '\n';
}

void Nemesis::AddProcessFaults() {
  catalogue_["kill"] = [](Node& node) {
    node.Kill();
    return [&] { Revive(node); };
  };
  catalogue_["stop"] = [](Node& node) {
    // A process that has only just begun cannot handle a signal yet.
    Await(node.name() + " answers", [&] { return node.Status().has_value(); });
    node.process().Stop();
    return [&] { Revive(node); };
  };
  catalogue_["freeze"] = [](Node& node) {
    node.process().Freeze();
    return [&] { node.process().Thaw(); };
  };
  catalogue_["kill-holder"] = [this](Node& witness) {
    Holder(witness).Kill();
    return [this] {
      for (Candidate& candidate : election_.candidates()) {
        if (!candidate.process().running()) candidate.Start();
      }
    };
  };
  catalogue_["freeze-holder"] = [this](Node& witness) {
    Child& holder = Holder(witness);
    holder.Freeze();
    return [&] { holder.Thaw(); };
  };
}

void Nemesis::AddNetworkFaults() {
  const auto on_a_link = [this](void (Cluster::*hurt)(const Node&, const Node&)) {
    return [this, hurt](Node& node) {
      Nodes peers = cluster_.members();
      std::erase(peers, &node);
      Node& peer = AnyOf(peers);
      (cluster_.*hurt)(node, peer);
      return [&, this] { cluster_.Heal(node, peer); };
    };
  };
  catalogue_["cut"] = on_a_link(&Cluster::Cut);
  catalogue_["one-way"] = on_a_link(&Cluster::CutOneWay);
  catalogue_["reset"] = on_a_link(&Cluster::ResetConnections);
  catalogue_["isolate"] = [this](Node& node) {
    cluster_.Isolate(node);
    return [&, this] {
      for (const Node* peer : cluster_.Without(node)) cluster_.Heal(node, *peer);
    };
  };
  catalogue_["lose-replies"] = [](Node& node) {
    node.client_link().Cut(Relay::kReplies);
    return [&] {
      node.client_link().Reset();
      node.client_link().Heal();
    };
  };
  catalogue_["black-hole"] = [](Node& node) {
    node.client_link().Cut();
    return [&] { node.client_link().Heal(); };
  };
}

void Nemesis::AddDiskFaults() {
  catalogue_["stall"] = [](Node& node) {
    node.disk().StallSyncs();
    return [&] { node.disk().Heal(); };
  };
  catalogue_["power"] = [this](Node& node) {
    node.disk().StallSyncs();
    std::this_thread::sleep_for(Within(100ms));
    LosePower(node);
    return [&] { Revive(node); };
  };
  catalogue_["blackout"] = [this](Node& /*any*/) {
    for (Node* node : cluster_.nodes()) node->disk().SlowSyncs(Within(50ms));
    std::this_thread::sleep_for(Within(200ms));
    for (Node* node : cluster_.nodes()) node->process().Freeze();
    for (Node* node : cluster_.nodes()) LosePower(*node);
    return [this] { std::ranges::for_each(cluster_.nodes(), [](Node* node) { Revive(*node); }); };
  };
  catalogue_["wipe"] = [this](Node& node) {
    // The guarantees hold only while the others have their data.
    HealAll();
    node.Wipe();
    return [&] { Revive(node); };
  };
}

// Each removes a member or adds a spare, and the faults that follow fall on that change.
void Nemesis::AddChangesOfMembers() {
  catalogue_["member"] = [this](Node& node) {
    reshaper_.Begin(node);
    Revive(node);
    return [] {};
  };
  catalogue_["member-down"] = [this](Node& node) {
    reshaper_.Begin(node);
    if (node.process().running()) node.Kill();
    return [&] { Revive(node); };
  };
}

void Nemesis::Storm() {
  for (int i = 0; i < kFaultsPerStorm; ++i) {
    Strike();
    HealUntil(Now() + Within(kLongestCalm));
  }
  HealAll();
}

void Nemesis::Strike() {
  if (deck_.empty()) std::ranges::shuffle(deck_ = kinds_, random_);
  const std::string kind = deck_.back();
  deck_.pop_back();
  Node& node = VictimOf(kind);
  const Duration lasting = Within(kLongestWound);

  // A node has one wound at a time, and each fault finds its node running.
  for (auto wound = wounds_.begin(); wound != wounds_.end(); ++wound) {
    if (wound->second.node != &node) continue;
    wounds_.extract(wound).mapped().cure();
    break;
  }
  Revive(node);

  ++counts_[kind];
  diary_.push_back(absl::StrCat(absl::FormatTime("%H:%M:%E3S ", absl::Now(), absl::UTCTimeZone()), kind, " at ",
                                cluster_.IsMember(node) ? "" : "the spare ", node.name(), " for ", lasting.count(),
                                " ms"));
  Cure cure = catalogue_[kind](node);
  wounds_.emplace(Now() + lasting, Wound{&node, std::move(cure)});
}

Node& Nemesis::VictimOf(const std::string& kind) {
  const uint64_t luck = random_();
  const bool busy = reshaper_.Busy();
  if (!kind.starts_with("member")) return AnyOf(luck % 8 == 0 ? cluster_.nodes() : cluster_.members());
  if (busy) HealAll();
  const bool adds = cluster_.members().size() <= kFewestMembers || luck % 2 == 0;
  return AnyOf(adds && !cluster_.spares().empty() ? cluster_.spares() : cluster_.members());
}

void Nemesis::HealUntil(std::chrono::nanoseconds time) {
  while (!wounds_.empty() && wounds_.begin()->first <= time) {
    std::this_thread::sleep_for(wounds_.begin()->first - Now());
    wounds_.extract(wounds_.begin()).mapped().cure();
  }
  std::this_thread::sleep_for(time - Now());
}

void Nemesis::HealAll() {
  if (!wounds_.empty()) HealUntil(wounds_.rbegin()->first);
  Await("the change of the members is complete", [&] { return !reshaper_.Busy(); });
  cluster_.StartAll();
}

void Nemesis::LosePower(Node& node) {
  // The number of files varies from run to run, and must not change the faults that follow.
  std::mt19937_64 luck(random_());
  unsynced_bytes_lost_ += node.LosePower([&](uint64_t unsynced) { return luck() % 2 == 0 ? 0 : luck() % unsynced; });
}

// Any candidate will do while there is none.
Child& Nemesis::Holder(const Node& witness) {
  const Epoch epoch = election_.ShownOn(witness);
  return epoch.has_leader() ? election_.HolderOf(epoch) : election_.CandidateAt(witness);
}

std::string Nemesis::Summary() const {
  return absl::StrCat(absl::StrJoin(counts_, ", ", absl::PairFormatter(" ")), "; ", unsynced_bytes_lost_,
                      " unsynced bytes dropped; ", reshaper_.Summary());
}

}  // namespace epochcast::process
