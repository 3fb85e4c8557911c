#include <algorithm>
#include <future>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "cli/local_cluster.h"
#include "cli/node_verbs.h"
#include "cli/output.h"
#include "cli/stop_signals.h"
#include "cli/text.h"
#include "core/ids.h"

namespace epochcast::cli {
namespace {

constexpr uint64_t kDefaultPort = 7401;
constexpr uint64_t kHighestPort = 65'000;

std::string Introduction(const LocalCluster& cluster, bool temporary) {
  std::string text = "The cluster is ready.\n\n";
  for (const LocalCluster::Member& member : cluster.members()) {
    absl::StrAppendFormat(&text, "  %s  %s  pid %d\n", member.name, member.endpoint, member.pid);
  }
  absl::StrAppend(&text, "\nIts data is in ", Escaped(cluster.data_dir().string()),
                  temporary ? ", which is removed at the end" : "", ". Ctrl-C stops it. In another terminal:\n\n",
                  "  export EPOCHCAST_ENDPOINTS=", absl::StrJoin(cluster.endpoints(), ","), "\n",
                  "  epochcast broadcast hello\n  epochcast subscribe\n\n");
  return text;
}

class Dev final : public Verb {
  Help help() const override {
    return {"dev", "Run a cluster on this machine until Ctrl-C", R"help(
Each node is a process of its own, so you can kill one and watch the others go on.

Examples:
  epochcast dev
  epochcast dev --nodes 5 --data-dir data
)help"};
  }

  void Declare(Flags& flags) override {
    flags.Add("--nodes", "N", nodes_, "How many members, from 1 to 9. Default: 3");
    flags.Add("--data-dir", "DIR", data_dir_, "Keep the data here. Default: a temporary directory");
    flags.Add("--base-port", "PORT", base_port_,
              "The first client port. Peer ports are 100 higher, and 0 means any free ports. Default: 7401");
  }

  Exit Run() override {
    if (nodes_ < 1 || nodes_ > core::kMaxMembers) return UsageError("--nodes is not from 1 to 9");
    if (base_port_ > kHighestPort) return UsageError(absl::StrCat("--base-port is above ", kHighestPort));
    // An unset shell variable must not mean data that is removed at the end.
    if (data_dir_ == "") return UsageError("--data-dir is empty");
    BlockStopSignals();
    std::promise<void> stop;
    const StopSignals signals(absl::Seconds(20), [&] { stop.set_value(); });
    const auto cluster = LocalCluster::Start({.nodes = static_cast<int>(nodes_),
                                              .data_dir = data_dir_.value_or(""),
                                              .base_port = static_cast<int>(base_port_),
                                              .show_logs = true});
    if (!cluster.ok()) return cluster.status();
    Print(Introduction(**cluster, !data_dir_)).IgnoreError();

    const std::future<void> stopped = stop.get_future();
    for (uint64_t running = nodes_; running > 0;) {
      if (stopped.wait_for(std::chrono::milliseconds(200)) == std::future_status::ready) return Exit(0);
      for (const std::string& name : (*cluster)->Reap()) {
        PrintNotice(name + " has exited");
        --running;
      }
    }
    return Exit(1, "no node is left");
  }

  uint64_t nodes_ = 3;
  std::optional<std::string> data_dir_;
  uint64_t base_port_ = kDefaultPort;
};

}  // namespace

std::unique_ptr<Verb> DevVerb() { return std::make_unique<Dev>(); }

}  // namespace epochcast::cli
