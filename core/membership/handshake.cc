#include "core/membership/handshake.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/text.h"

namespace epochcast::core {

internal::Hello MakeHello(const Config& config, ClusterId cluster, const std::string& to) {
  internal::Hello hello;
  hello.set_wire_version(kWireVersion);
  if (!cluster) {
    for (const std::string& member : config.members.names()) hello.add_members(member);
  }
  hello.set_from(config.name());
  hello.set_to(to);
  hello.set_cluster_id(cluster.value());
  hello.set_boot_id(config.boot_id.value());
  return hello;
}

absl::Status CheckHello(const Config& config, ClusterId cluster, const internal::Hello& hello) {
  const auto refuse = [&](const auto&... cause) {
    return absl::FailedPreconditionError(absl::StrCat(config.name(), " refuses ", Quote(hello.from()), ": ", cause...));
  };
  if (hello.wire_version() != kWireVersion) {
    return refuse("it speaks wire version ", hello.wire_version(), ", not ", kWireVersion, "; upgrade the older one");
  }
  if (!cluster && hello.cluster_id() == 0 && !std::ranges::equal(hello.members(), config.members.names())) {
    return refuse("its members are ", Quote(absl::StrJoin(hello.members(), ", ")), ", not ",
                  Quote(config.NamesOf(config.everyone())),
                  "; to found a cluster, give every node the same names in --members");
  }
  if (hello.to() != config.name()) {
    return refuse("it meant to reach ", Quote(hello.to()), "; check the addresses in --members");
  }
  if (hello.from() == config.name()) return refuse("that is not the name of another member; check --name");
  if (hello.cluster_id() == 0 && !config.SlotOf(hello.from())) return NotAMember(config, hello.from());
  if (cluster && hello.cluster_id() != 0 && hello.cluster_id() != cluster.value()) {
    return refuse("it belongs to cluster ", absl::Hex(hello.cluster_id(), absl::kZeroPad16), ", not ",
                  absl::Hex(cluster.value(), absl::kZeroPad16), "; check --data-dir and --members");
  }
  return absl::OkStatus();
}

absl::Status NotAMember(const Config& config, const std::string& sender) {
  return absl::FailedPreconditionError(absl::StrCat(
      config.name(), " refuses ", Quote(sender),
      ": it is not a member here. `epochcast members add` makes it one; otherwise check --name and --members"));
}

absl::Status CheckNewcomer(const internal::Hello& question, const std::string& address, const internal::Hello& hello) {
  const auto refuse = [&](const auto&... cause) {
    return absl::FailedPreconditionError(absl::StrCat("the node at ", address, cause..., ". Nothing has changed"));
  };
  if (hello.from() != question.to()) return refuse(" is ", Quote(hello.from()), ", not ", question.to());
  if (hello.wire_version() != kWireVersion) return refuse(" runs another version of epochcast");
  if (hello.cluster_id() == question.cluster_id()) {
    return refuse(" has the store of a member that was removed. Start it with an empty data directory");
  }
  if (hello.cluster_id() != 0) {
    return refuse(
        " belongs to another cluster, ", absl::Hex(hello.cluster_id(), absl::kZeroPad16),
        ". Start it with an empty data directory, and with --members naming itself and this cluster's members");
  }
  if (hello.restored()) return refuse(" holds a restored backup. Start it with an empty data directory");
  if (question.restricts_access() && !hello.restricts_access()) {
    return refuse(" has no --access file, so any client could do anything through it. Give it the one that ",
                  question.from(), " has");
  }
  return absl::OkStatus();
}

}  // namespace epochcast::core
