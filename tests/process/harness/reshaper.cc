#include "tests/process/harness/reshaper.h"

#include "absl/strings/str_cat.h"

namespace epochcast::process {
namespace {

// Not the client links: a cut one would deliver an old request after a later change.
Words EndpointsOf(const Nodes& nodes) {
  Words endpoints;
  for (const Node* node : nodes) endpoints.push_back(node->endpoint());
  return endpoints;
}

}  // namespace

Reshaper::Reshaper(Cluster& cluster)
    : cluster_(cluster), client_(Connect(EndpointsOf(cluster.nodes()), cluster.options().client_tls, 5min)) {}

void Reshaper::Begin(Node& node) {
  const bool adds = !cluster_.IsMember(node);
  leaving_ = adds ? nullptr : &node;
  if (adds) node.Wipe();
  cluster_.NoteMember(node, true);
  change_ = std::async(std::launch::async, [this, &node, adds] { return SeeThrough(node, adds); });
}

absl::Status Reshaper::SeeThrough(const Node& node, bool adds) {
  if (adds) return client_.AddMember(node.name(), node.peer_port().address()).status();
  // A removal is refused while too many of the rest are down.
  for (;; ++refusals_) {
    absl::Status status = client_.RemoveMember(node.name()).status();
    if (!absl::IsFailedPrecondition(status)) return status;
  }
}

bool Reshaper::Busy() {
  if (!change_.valid()) return false;
  if (change_.wait_for(0s) != std::future_status::ready) return true;
  Must(change_.get());
  ++(leaving_ == nullptr ? added_ : removed_);
  if (leaving_ != nullptr) cluster_.NoteMember(*leaving_, false);
  return false;
}

std::string Reshaper::Summary() const {
  return absl::StrCat(added_, " members added and ", removed_, " removed, after ", refusals_.load(), " refusals");
}

}  // namespace epochcast::process
