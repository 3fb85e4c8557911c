#include "tests/process/harness/cluster.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace epochcast::process {

Cluster::Cluster(ClusterOptions options, Where where) : options_(std::move(options)) {
  for (int rank = 1; rank <= options_.nodes + options_.spares; ++rank) {
    nodes_.emplace_back(absl::StrCat("n", rank), directory_.path(), options_.client_tls);
  }
  for (Node& node : nodes_) {
    std::string members = absl::StrCat(node.name(), "=", node.peer_port().address());
    for (const Node* peer : Without(node)) {
      const Relay& path = paths_.try_emplace({&node, peer}, peer->peer_port().number()).first->second;
      absl::StrAppend(&members, ",", peer->name(), "=", path.address());
    }
    node.SetFlag("--members", members);
    node.SetFlag("--lease", absl::StrCat(lease().count(), "ms"));
    options_.prepare(node);
  }
  StartAll(where);
  for (size_t spare = options_.nodes; spare < nodes_.size(); ++spare) {
    Must(nodes_.front().NewClient().RemoveMember(nodes_[spare].name()), where);
    NoteMember(nodes_[spare], false);
  }
}

Node& Cluster::operator[](const std::string& name) {
  const auto found = std::ranges::find(nodes_, name, &Node::name);
  if (found == nodes_.end()) Abandon("there is no member '" + name + "'");
  return *found;
}

Nodes Cluster::nodes() {
  Nodes all;
  for (Node& node : nodes_) all.push_back(&node);
  return all;
}

Nodes Cluster::members() {
  Nodes members = nodes();
  std::erase_if(members, [&](const Node* node) { return !IsMember(*node); });
  return members;
}

Nodes Cluster::spares() {
  Nodes spares = nodes();
  std::erase_if(spares, [&](const Node* node) { return IsMember(*node); });
  return spares;
}

void Cluster::NoteMember(const Node& node, bool is_member) {
  if (is_member) {
    spares_.erase(&node);
  } else {
    spares_.insert(&node);
  }
}

Nodes Cluster::Without(const Node& left_out) {
  Nodes rest = nodes();
  std::erase(rest, &left_out);
  return rest;
}

Client Cluster::ClientOf(const Nodes& nodes, Duration timeout) const {
  return Connect(LinksTo(nodes), options_.client_tls, timeout);
}

void Cluster::StartAll(Where where) {
  for (Node& node : nodes_) {
    if (!node.process().running()) node.Start();
  }
  // A node that has only just started is ready on trust, before it has heard what may make it a learner.
  AwaitLinks(where);
  for (Node* node : members()) node->AwaitReady(where);
}

void Cluster::AwaitLinks(Where where) {
  const Nodes all = members();
  const auto linked = [&](Node* node) {
    if (!node->process().running()) Abandon(node->name() + " has exited", where);
    const std::vector<MemberStatus> seen = node->Status().value_or(NodeStatus()).members;
    return seen.size() == all.size() &&
           std::ranges::all_of(seen, [&](const MemberStatus& each) { return each.reaches.size() == all.size() - 1; });
  };
  Await("every link is up", [&] { return std::ranges::all_of(all, linked); }, where);
}

void Cluster::CutOneWay(const Node& from, const Node& to) {
  PathBetween(from, to).Cut(Relay::kRequests);
  PathBetween(to, from).Cut(Relay::kReplies);
}

void Cluster::Cut(const Node& a, const Node& b) {
  CutOneWay(a, b);
  CutOneWay(b, a);
}

void Cluster::Isolate(const Node& node) {
  for (const Node* peer : Without(node)) Cut(node, *peer);
}

void Cluster::ResetConnections(const Node& a, const Node& b) {
  PathBetween(a, b).Reset();
  PathBetween(b, a).Reset();
}

void Cluster::Heal(const Node& a, const Node& b) {
  PathBetween(a, b).Heal();
  PathBetween(b, a).Heal();
}

void Cluster::Heal() {
  for (auto& [ends, path] : paths_) path.Heal();
  for (Node& node : nodes_) node.client_link().Heal();
}

Words LinksTo(const Nodes& nodes) {
  Words addresses;
  for (Node* node : nodes) addresses.push_back(node->client_link().address());
  return addresses;
}

Nodes Rotated(Nodes nodes, size_t first) {
  std::ranges::rotate(nodes, nodes.begin() + static_cast<ptrdiff_t>(first % nodes.size()));
  return nodes;
}

}  // namespace epochcast::process
