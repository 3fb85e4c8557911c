#include "absl/strings/str_cat.h"
#include "cli/client_verb.h"
#include "cli/client_verbs.h"
#include "cli/output.h"
#include "cli/stop_signals.h"
#include "cli/text.h"
#include "client/boot_clock.h"

namespace epochcast::cli {
namespace {

constexpr absl::Duration kIdleCheck = absl::Milliseconds(100);

class Epochs final : public ClientVerb {
  Help help() const override {
    return {"epochs", "Print the current epoch and its leader, or watch them change", R"(
Without --watch it waits for a leader. With none until the timeout, it prints no_leader and exits 1.

Examples:
  epochcast epochs
  epochcast epochs --election scheduler --watch --json
)"};
  }

  void DeclareOwn(Flags& flags) override {
    flags.Add("--election", "NAME", election_, "A named election (default: the cluster's own)");
    flags.AddSwitch("--eventual", query_.eventual, "The sequence with no lease, where a minority has a leader too");
    flags.AddSwitch("--watch", watch_, "Go on, and print every change");
  }

  std::optional<Exit> Prepare() override {
    if (election_ && query_.eventual) return UsageError("--eventual does not go with --election");
    query_.election = election_.value_or(Name()).text;
    query_.timeout = watch_ ? follow_timeout() : options_.timeout;
    if (watch_) {
      WarnOfNodeFailures();
      BlockStopSignals();
    }
    return std::nullopt;
  }

  Exit RunWith(Client& client) override {
    EpochWatch watch = client.WatchEpochs(query_);
    return watch_ ? PrintChanges(watch) : PrintCurrent(watch);
  }

  Exit PrintChanges(EpochWatch& watch) {
    const StopSignals signals(absl::Seconds(1), [&watch] { watch.Cancel(); });
    while (!watch.ended()) {
      const Epoch* epoch = watch.Next(kIdleCheck);
      if (absl::Status status = epoch != nullptr ? Print(Line(*epoch)) : CheckOutputOpen(); !status.ok()) return status;
    }
    return signals.received() ? absl::OkStatus() : watch.status();
  }

  Exit PrintCurrent(EpochWatch& watch) {
    // A little longer than the watch's own timeout, whose error says more.
    const absl::Time deadline = client::BootTime() + options_.timeout + kIdleCheck;
    while (const Epoch* epoch = watch.Next(deadline - client::BootTime())) {
      if (epoch->has_leader()) return Print(Line(*epoch));
    }
    if (!watch.ended() || absl::IsUnavailable(watch.status())) Print(Line({})).IgnoreError();
    if (watch.ended()) return watch.status();
    return Exit(1, absl::StrCat("no leader for ", absl::FormatDuration(options_.timeout),
                                election_ ? "; does anyone campaign in this election?" : "; see `epochcast status`"));
  }

  std::string Line(const Epoch& epoch) const {
    if (!epoch.has_leader()) return json_ ? "{\"event\":\"no_leader\"}\n" : "no_leader\n";
    if (json_) {
      return absl::StrCat(R"({"event":"start_epoch","ts":)", epoch.ts, R"(,"leader":)", JsonString(epoch.leader),
                          R"(,"holder":)", JsonString(epoch.holder), "}\n");
    }
    return absl::StrCat("epoch ", epoch.ts, ", leader ", Escaped(epoch.leader),
                        election_ && !epoch.holder.empty() ? ", holder " + Escaped(epoch.holder) : "", "\n");
  }

  std::optional<Name> election_;
  EpochOptions query_;
  bool watch_ = false;
};

}  // namespace

std::unique_ptr<Verb> EpochsVerb() { return std::make_unique<Epochs>(); }

}  // namespace epochcast::cli
