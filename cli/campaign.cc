#include <sysexits.h>

#include <atomic>
#include <condition_variable>
#include <mutex>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "cli/client_verb.h"
#include "cli/client_verbs.h"
#include "cli/output.h"
#include "cli/stop_signals.h"
#include "cli/text.h"
#include "cli/watchdog.h"
#include "cli/wording.h"

namespace epochcast::cli {
namespace {

// Longer than the watchdog takes to stop a command.
constexpr absl::Duration kExitGrace = absl::Seconds(10);
constexpr absl::Duration kRivalCheck = absl::Milliseconds(20);
constexpr absl::Duration kOwnGrantWait = absl::Milliseconds(250);
constexpr absl::Duration kWaitWorthExplaining = absl::Milliseconds(500);

class CampaignFor final : public ClientVerb {
  Help help() const override {
    return {"campaign", "Stand in an election, and hold it or run a command under its lease", R"(
It waits to be elected, and holds until SIGINT or SIGTERM, which resign. Its lease moves to another of the
endpoints if its node fails. After a loss it campaigns again.

With `-- COMMAND...` it runs the command once elected, with the fencing token in EPOCHCAST_TOKEN. When the
command exits, it resigns and passes the status on. A watchdog process sends the command's process group SIGTERM
when a third of the ttl is left and SIGKILL when a tenth is, and `campaign` then exits 75. A paused machine can
still outlive its lease: only a resource that checks the token is safe from that. With --fence, epochcast
is such a resource: `broadcast` takes the fence from EPOCHCAST_FENCE, and is refused once a successor has started.

Examples:
  epochcast campaign scheduler --value "$(hostname):8080"
  epochcast campaign nightly-report --ttl 10s -- ./make-report.sh
  epochcast campaign scheduler --fence -- ./assign-jobs.sh
)"};
  }

  void DeclareOwn(Flags& flags) override {
    flags.Add("ELECTION", "", election_, "Its name; an election is created by use").Required();
    flags.Add("--value", "TEXT", candidate_.value, "What watchers see as the holder, such as an address");
    flags.Add("--ttl", "DURATION", candidate_.ttl, "How long a lease lasts: from the node's lease (default) to 60s");
    flags.AddSwitch("--no-wait", no_wait_, "Exit 75 if another holds the election, or may do so after a restore");
    flags.AddSwitch("--fence", fenced_, "Raise the election's fence once elected, and give it in EPOCHCAST_FENCE");
    flags.AddCommand(command_);
  }

  std::optional<Exit> Prepare() override {
    candidate_.timeout = follow_timeout();
    WarnOfNodeFailures();
    BlockStopSignals();
    if (command_.empty()) return std::nullopt;
    absl::StatusOr<std::unique_ptr<Watchdog>> watchdog = Watchdog::Fork(command_);
    if (!watchdog.ok()) return watchdog.status();
    watchdog_ = *std::move(watchdog);
    return std::nullopt;
  }

  Exit RunWith(Client& client) override { return watchdog_ ? RunCommand(client) : Hold(client); }

  Exit Hold(Client& client) {
    candidate_.on_lost = [this](const Lease& /*lease*/) {
      const std::lock_guard lock(mutex_);
      if (std::exchange(holding_, false)) SayLost();
      changed_.notify_all();
    };
    Campaign campaign = client.Campaign(election_.text, candidate_);
    const StopSignals signals(kExitGrace, [&] {
      client.Close();
      const std::lock_guard lock(mutex_);
      holding_ = false;
      changed_.notify_all();
    });
    while (true) {
      const absl::StatusOr<Lease> lease = Win(client, campaign);
      if (!lease.ok()) return signals.received() ? absl::OkStatus() : GiveUp(lease.status());
      std::unique_lock lock(mutex_);
      if (Begin(*lease)) changed_.wait(lock, [this] { return !holding_; });
    }
  }

  Exit RunCommand(Client& client) {
    candidate_.on_granted = [this](const Lease& lease) { watchdog_->Renew(lease); };
    candidate_.on_lost = [this](const Lease& /*lease*/) {
      std::unique_lock lock(mutex_);
      if (!holding_) return;
      watchdog_->Lose();
      changed_.wait(lock, [this] { return !holding_; });
    };
    Campaign campaign = client.Campaign(election_.text, candidate_);
    std::atomic<bool> command_may_run = false;
    const auto stop = [&] {
      std::unique_lock lock(mutex_);
      if (holding_) return watchdog_->Stop();
      interrupted_ = true;
      lock.unlock();
      client.Close();
    };
    // A command that cannot be stopped keeps its lease, and whoever waits for this process must not take it for gone.
    const StopSignals signals(kExitGrace, stop, [&] { return !command_may_run; });
    while (true) {
      const absl::StatusOr<Lease> lease = Win(client, campaign);
      if (!lease.ok()) return signals.received() ? absl::OkStatus() : GiveUp(lease.status());
      const std::lock_guard lock(mutex_);
      if (!Begin(*lease)) continue;
      command_may_run = true;
      watchdog_->Start(*lease, fence_);
      break;
    }

    const absl::StatusOr<Watchdog::Outcome> outcome = watchdog_->Wait();
    command_may_run = false;
    if (outcome.ok() && outcome->lost) SayLost();
    const std::lock_guard lock(mutex_);
    holding_ = false;
    changed_.notify_all();
    // Leaving this scope resigns, now that the command is gone.
    if (!outcome.ok()) return outcome.status();
    return Exit(outcome->lost ? EX_TEMPFAIL : outcome->exit_code);
  }

  // After a restore no node elects anybody for a while. That gets a word, and counts against --timeout.
  absl::StatusOr<Lease> AwaitLease(Client& client, Campaign& campaign) const {
    const absl::Time began = absl::Now();
    absl::StatusOr<NodeStatus> node = absl::UnavailableError("");
    while (absl::IsUnavailable(node.status())) {
      absl::StatusOr<Lease> lease = campaign.WaitUntilElected(kWaitWorthExplaining);
      if (!absl::IsDeadlineExceeded(lease.status())) return lease;
      node = client.Status();
    }
    if (node.ok() && node->elections_wait > absl::ZeroDuration()) {
      PrintNotice(DescribeElectionsWait(node->elections_wait));
      if (const absl::Duration left = began + follow_timeout() - absl::Now(); left < node->elections_wait) {
        absl::StatusOr<Lease> lease = campaign.WaitUntilElected(left);
        if (!absl::IsDeadlineExceeded(lease.status())) return lease;
        return absl::UnavailableError(
            absl::StrCat("elections did not open within ", absl::FormatDuration(follow_timeout())));
      }
    }
    return campaign.WaitUntilElected();
  }

  // ALREADY_EXISTS once another holds the election, or may still do so from before a restore.
  absl::StatusOr<Lease> AwaitLeaseIfVacant(Client& client, Campaign& campaign) const {
    for (uint64_t seen = 0;;) {
      absl::StatusOr<Lease> lease = campaign.WaitUntilElected(seen == 0 ? kRivalCheck : kOwnGrantWait);
      if (!absl::IsDeadlineExceeded(lease.status())) return lease;
      const absl::StatusOr<Epoch> epoch = client.GetEpoch({.election = election_.text});
      if (!epoch.ok()) return epoch.status();
      // An epoch with this campaign's value may be its own, with the grant still on its way.
      const bool again = std::exchange(seen, epoch->ts) == epoch->ts;
      if (epoch->has_leader() && (again || epoch->holder != candidate_.value)) {
        return absl::AlreadyExistsError(absl::StrCat("another holds the election, with token ", epoch->ts));
      }
      if (epoch->has_leader()) continue;
      const absl::StatusOr<NodeStatus> node = client.Status();
      if (node.ok() && node->elections_wait > absl::ZeroDuration()) {
        return absl::AlreadyExistsError(DescribeElectionsWait(node->elections_wait));
      }
    }
  }

  static Exit GiveUp(const absl::Status& status) {
    return absl::IsAlreadyExists(status) ? Exit(EX_TEMPFAIL, std::string(status.message())) : Exit(status);
  }

  // Returns once elected, and with --fence once that is raised. A lease that is lost meanwhile is never announced.
  absl::StatusOr<Lease> Win(Client& client, Campaign& campaign) {
    while (true) {
      absl::StatusOr<Lease> lease = no_wait_ ? AwaitLeaseIfVacant(client, campaign) : AwaitLease(client, campaign);
      if (!lease.ok() || !fenced_) return lease;
      const absl::StatusOr<std::string> fence = lease->Fence();
      if (fence.ok()) {
        fence_ = *fence;
        return lease;
      }
      const bool patient = absl::IsUnavailable(fence.status()) && follow_timeout() == absl::InfiniteDuration();
      if (!patient && !absl::IsAborted(fence.status())) return fence.status();
    }
  }

  // Needs the lock. A lease that is still valid here has its loss callback yet to come.
  bool Begin(const Lease& lease) {
    holding_ = lease.Valid() && !interrupted_;
    if (holding_) {
      Say(absl::StrCat(R"({"event":"elected","ts":)", lease.token(), fenced_ ? R"(,"fence":)" + JsonString(fence_) : "",
                       "}"),
          absl::StrCat("elected, token ", lease.token(), fenced_ ? ", fence " + Escaped(fence_) : ""));
    }
    return holding_;
  }

  void SayLost() const { Say(R"({"event":"lost"})", "lost the lease"); }

  // Holding matters more than telling, so a closed output is no error.
  void Say(const std::string& json, const std::string& words) const {
    // Standard output is the command's.
    if (watchdog_ && !json_) return PrintNotice(words);
    Print((json_ ? json : words) + "\n").IgnoreError();
  }

  Name election_;
  CampaignOptions candidate_;
  bool no_wait_ = false;
  bool fenced_ = false;
  std::string fence_;
  std::vector<std::string> command_;
  std::unique_ptr<Watchdog> watchdog_;

  std::mutex mutex_;
  std::condition_variable changed_;
  // From saying "elected" until the work under that lease is over.
  bool holding_ = false;
  bool interrupted_ = false;
};

}  // namespace

std::unique_ptr<Verb> CampaignVerb() { return std::make_unique<CampaignFor>(); }

}  // namespace epochcast::cli
