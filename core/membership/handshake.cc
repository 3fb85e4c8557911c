#include "core/membership/handshake.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/text.h"

namespace epochcast::core {

internal::Hello MakeHello(const Config& config, ClusterId cluster, Slot to) {
  internal::Hello hello;
  hello.set_wire_version(kWireVersion);
  for (const std::string& member : config.members.names()) hello.add_members(member);
  hello.set_from(config.NameOf(config.self));
  hello.set_to(config.NameOf(to));
  hello.set_cluster_id(cluster.value());
  hello.set_boot_id(config.boot_id.value());
  return hello;
}

absl::StatusOr<Slot> CheckHello(const Config& config, ClusterId cluster, const internal::Hello& hello) {
  const std::string& self = config.NameOf(config.self);
  const auto refuse = [&](const auto&... cause) {
    return absl::FailedPreconditionError(absl::StrCat(self, " refuses ", Quote(hello.from()), ": ", cause...));
  };
  if (hello.wire_version() != kWireVersion) {
    return refuse("it speaks wire version ", hello.wire_version(), ", not ", kWireVersion, "; upgrade the older one");
  }
  if (!std::ranges::equal(hello.members(), config.members.names())) {
    return refuse("its members are ", Quote(absl::StrJoin(hello.members(), ", ")), ", not ",
                  Quote(config.NamesOf(config.everyone())), "; give every node the same names in --members");
  }
  if (hello.to() != self) return refuse("it meant to reach ", Quote(hello.to()), "; check the addresses in --members");
  const Slot from = config.SlotOf(hello.from());
  if (!config.peers().contains(from)) return refuse("that is not the name of another member; check --name");
  if (cluster && hello.cluster_id() != 0 && hello.cluster_id() != cluster.value()) {
    return refuse("it belongs to cluster ", absl::Hex(hello.cluster_id(), absl::kZeroPad16), ", not ",
                  absl::Hex(cluster.value(), absl::kZeroPad16), "; check --data-dir and --members");
  }
  return from;
}

}  // namespace epochcast::core
