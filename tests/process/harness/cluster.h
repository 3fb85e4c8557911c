#pragma once

#include <deque>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "tests/process/harness/node.h"

namespace epochcast::process {

using Nodes = std::vector<Node*>;

struct ClusterOptions {
  int nodes = 3;
  // Further nodes, which are founders and then removed. So every node's flags have a path to each.
  int spares = 0;
  Duration lease = 1s;
  TlsFiles client_tls;
  // Runs on each node before its first start.
  std::function<void(Node&)> prepare = [](Node&) {};
};

// Members n1, n2 and so on, as real processes on loopback. Each reaches each other through a relay of its own.
class Cluster {
 public:
  // Returns once every node is ready.
  explicit Cluster(ClusterOptions options = {}, Where where = Where::current());

  Node& operator[](const std::string& name);
  // By name, members or not.
  Nodes nodes();
  Nodes members();
  Nodes spares();
  bool IsMember(const Node& node) const { return !spares_.contains(&node); }
  // Notes a change of the members. It does not make one.
  void NoteMember(const Node& node, bool is_member);
  Nodes Without(const Node& left_out);

  const ClusterOptions& options() const { return options_; }
  Duration lease() const { return options_.lease; }
  // For a test's own files.
  Path PathOf(const std::string& name) const { return directory_ / name; }
  // A client of these nodes, in this order, through their client links.
  Client ClientOf(const Nodes& nodes, Duration timeout = kPatience) const;

  // Starts those that are down, and waits until all members are ready and reach each other.
  void StartAll(Where where = Where::current());
  void AwaitLinks(Where where = Where::current());

  // The connections that `caller` opens to `callee`.
  Relay& PathBetween(const Node& caller, const Node& callee) { return paths_.at({&caller, &callee}); }
  void CutOneWay(const Node& from, const Node& to);
  void Cut(const Node& a, const Node& b);
  // From every peer. Clients still reach it.
  void Isolate(const Node& node);
  void ResetConnections(const Node& a, const Node& b);
  void Heal(const Node& a, const Node& b);
  // Every link, clients' too.
  void Heal();

 private:
  ClusterOptions options_;
  TemporaryDirectory directory_;
  std::map<std::pair<const Node*, const Node*>, Relay> paths_;
  std::deque<Node> nodes_;
  std::set<const Node*> spares_;
};

// The addresses of the nodes' client links.
Words LinksTo(const Nodes& nodes);
// The same nodes, beginning with the one at `first` modulo their number.
Nodes Rotated(Nodes nodes, size_t first);

}  // namespace epochcast::process
