#include <sys/resource.h>

#include <csignal>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "cli/node_verbs.h"
#include "cli/stop_signals.h"
#include "core/text.h"
#include "service/log.h"
#include "service/members.h"
#include "service/node.h"
#include "spdlog/spdlog.h"

namespace epochcast::cli {
namespace {

// The libraries keep an idle publisher's id for an hour, and a node must still know it then.
constexpr absl::Duration kLeastKeyMemory = absl::Hours(2);
// As good as for ever, and safe to add to a time.
constexpr absl::Duration kLongestAge = absl::Hours(1'000'000);

template <class... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

absl::Status InFlag(const char* flag, const absl::Status& status) {
  return status.ok() ? status : Invalid(flag, ": ", status.message());
}

template <class Target>
absl::Status ReadAddress(const char* flag, const std::optional<std::string>& text, Target& target) {
  if (!text) return absl::OkStatus();
  const absl::StatusOr<service::Address> address = service::ParseAddress(*text);
  if (address.ok()) target = *address;
  return InFlag(flag, address.status());
}

// Tools send these to make a daemon reopen its log or reread its files, and a terminal sends the first as it closes.
// The node has nothing to do for any of them.
void IgnoreReloadSignals() {
  for (const int signal : {SIGHUP, SIGUSR1, SIGUSR2}) std::signal(signal, SIG_IGN);
}

// Each client may have a connection of its own, and the usual limit is a tenth of what a node allows.
void RaiseOpenFileLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

class Serve final : public Verb {
  Help help() const override {
    return {"serve", "Run one member of a cluster", R"help(
A new cluster starts once every member is up. A member with an empty data directory rejoins by itself.
To make a running cluster larger, start an empty node, and run `epochcast members add`.
SIGTERM or SIGINT hands leadership over and stops the node.

Examples:
  epochcast serve --data-dir data
  epochcast serve --name n1 --data-dir /var/lib/epochcast --listen 0.0.0.0:7401 --peer-listen 0.0.0.0:7501 \
                  --members n1=host1:7501,n2=host2:7501,n3=host3:7501 \
                  --tls-cert n1.crt --tls-key n1.key --tls-ca ca.crt
)help"};
  }

  void Declare(Flags& flags) override {
    flags.Add("--name", "NAME", name_, "This member's name. A cluster of one is n1 by default");
    flags.Add("--data-dir", "DIR", data_dir_, "Where it keeps its store").Required();
    flags.Add("--members", "LIST", members_,
              "Every member as NAME=HOST:PORT of its peer port. Default: this one alone");
    flags.Add("--listen", "HOST:PORT", listen_, "The port for clients. Default: 127.0.0.1:7401");
    flags.Add("--peer-listen", "HOST:PORT", peer_listen_, "The port for peers. Default: its address in --members");
    flags.Add("--metrics-listen", "HOST:PORT", metrics_listen_, "Serve Prometheus /metrics, /livez and /readyz");
    flags.Add("--lease", "DURATION", lease_, "How long a leader's lease lasts, from 100ms to 60s. Default: 500ms");
    flags.Add("--retain-bytes", "SIZE", retain_bytes_, "Drop the oldest messages beyond this size, such as 10GiB");
    flags.Add("--retain-age", "DURATION", retain_age_, "Drop messages older than this, such as 7d");
    flags.Add("--key-memory", "DURATION", key_memory_,
              "Remember the keys of dropped messages, from 2h up. Default: 24h");
    flags.Add("--disk-reserve", "SIZE", disk_reserve_, "Refuse broadcasts below this much free disk. Default: 256MiB");
    flags.Add("--memory", "SIZE", memory_, "The most that the process takes, from 384MiB up. Default: 512MiB");
    flags.Add("--tls-cert", "FILE", options_.tls.cert, "This member's certificate, for mutual TLS on both ports");
    flags.Add("--tls-key", "FILE", options_.tls.key, "Its private key");
    flags.Add("--tls-ca", "FILE", options_.tls.ca, "The CA that signs the certificates of members and clients");
    flags.Add("--admin", "NAME", admins_, "With TLS, a certificate name that may trim, back up and change members");
    flags.Add("--access", "FILE", access_file_,
              "With TLS, which certificates may use which topics, cursors and elections");
    flags.AddSwitch("--insecure", options_.insecure, "Listen beyond loopback without TLS");
    flags.Add("--join-without", "NAME", join_without_, "Let an empty node join although this member is gone for good");
    flags.Add("--log-level", "LEVEL", log_level_, "debug, info, warning or error. Default: info");
    for (Flag& flag : flags.all()) flag.FromEnvironment();
  }

  Exit Run() override {
    for (const auto step : {&Serve::ReadMembers, &Serve::ReadPorts, &Serve::ReadLimits, &Serve::ReadAccess}) {
      if (const absl::Status status = (this->*step)(); !status.ok()) return UsageError(std::string(status.message()));
    }
    const auto level = spdlog::level::from_str(absl::AsciiStrToLower(log_level_));
    if (level == spdlog::level::off) return UsageError("--log-level: write debug, info, warning or error");

    BlockStopSignals();
    RaiseOpenFileLimit();
    IgnoreReloadSignals();
    service::StartLogging(options_.name(), level);
    service::Node node(options_);
    // Only a stuck disk takes this long, and all that was acknowledged is already on it.
    const StopSignals signals(absl::Seconds(8), [&] { node.Stop(); });
    absl::Status status = node.Run();
    spdlog::default_logger()->flush();
    return status;
  }

  absl::Status ReadMembers() {
    if (members_ && !name_) return Invalid("--name is required with --members");
    const std::string name = name_.value_or("n1");
    if (absl::Status named = service::CheckMemberName(name); !named.ok()) return InFlag("--name", named);
    const auto members = members_ ? service::ParseMembers(*members_) : std::vector<service::Member>{{name}};
    if (!members.ok()) return InFlag("--members", members.status());

    core::Config& config = options_.config;
    for (const service::Member& member : *members) {
      config.members.AddFounder(member.name, members_ ? member.address.ToString() : "");
      if (members_ && member.name == name) options_.peer_listen = member.address;
    }
    config.self = config.SlotOf(name);
    if (!config.self) return Invalid("--name ", name, " is not in --members: ", config.NamesOf(config.everyone()));
    for (const std::string& gone : Flatten(join_without_)) {
      const core::Slot slot = config.SlotOf(gone);
      if (!config.peers().contains(slot)) return Invalid("--join-without: ", core::Quote(gone), " is no other member");
      config.join_without.insert(slot);
    }
    return absl::OkStatus();
  }

  absl::Status ReadPorts() {
    absl::Status status = ReadAddress("--listen", listen_, options_.listen);
    status.Update(ReadAddress("--peer-listen", peer_listen_, options_.peer_listen));
    status.Update(ReadAddress("--metrics-listen", metrics_listen_, options_.metrics_listen));
    if (status.ok() && options_.peer_listen == options_.listen) {
      return Invalid("clients and peers need a port each, but both have ", options_.listen.ToString());
    }
    return status;
  }

  absl::Status ReadLimits() {
    if (data_dir_.empty()) return Invalid("--data-dir is empty");
    options_.data_dir = data_dir_;
    options_.disk_reserve = disk_reserve_.bytes;
    if (memory_.bytes < service::kLeastMemory) return Invalid("--memory is below 384MiB, the least that a node needs");
    options_.memory = memory_.bytes;
    core::Config& config = options_.config;
    config.lease = absl::ToChronoMicroseconds(lease_);
    if (config.lease < core::kMinLease || config.lease > core::kMaxLease)
      return Invalid("--lease is not from 100ms to 60s");
    // Elsewhere 0 often means "no limit". Here it would delete everything.
    if ((retain_bytes_ && retain_bytes_->bytes == 0) || (retain_age_ && *retain_age_ <= absl::ZeroDuration())) {
      return Invalid("--retain-bytes and --retain-age must be above 0. Leave them out to keep everything");
    }
    if (retain_bytes_) config.retain_bytes = retain_bytes_->bytes;
    if (retain_age_) config.retain_age = absl::ToChronoMicroseconds(std::min(*retain_age_, kLongestAge));
    if (key_memory_ < kLeastKeyMemory) return Invalid("--key-memory is below 2h, the least that publishers rely on");
    config.key_memory = absl::ToChronoMicroseconds(std::min(key_memory_, kLongestAge));
    return absl::OkStatus();
  }

  absl::Status ReadAccess() {
    options_.admins = Flatten(admins_);
    const TlsFiles& tls = options_.tls;
    if (access_file_ && access_file_->empty()) return Invalid("--access is empty");
    options_.access_file = access_file_.value_or("");
    if (tls.empty()) {
      if (access_file_) return Invalid("--access needs TLS, without which clients have no names");
      return admins_.empty() ? absl::OkStatus() : Invalid("--admin needs TLS, without which every client is an admin");
    }
    if (tls.cert.empty() || tls.key.empty() || tls.ca.empty()) {
      return Invalid("TLS needs all of --tls-cert, --tls-key and --tls-ca");
    }
    return absl::OkStatus();
  }

  static std::vector<std::string> Flatten(const std::vector<std::string>& lists) {
    return SplitList(absl::StrJoin(lists, ","));
  }

  service::NodeOptions options_;
  std::optional<std::string> name_;
  std::optional<std::string> members_;
  std::string data_dir_;
  std::optional<std::string> listen_ = "127.0.0.1:7401";
  std::optional<std::string> peer_listen_;
  std::optional<std::string> metrics_listen_;
  absl::Duration lease_ = absl::FromChrono(options_.config.lease);
  std::optional<ByteSize> retain_bytes_;
  std::optional<absl::Duration> retain_age_;
  absl::Duration key_memory_ = absl::FromChrono(options_.config.key_memory);
  ByteSize disk_reserve_{options_.disk_reserve};
  ByteSize memory_{options_.memory};
  std::vector<std::string> admins_;
  std::optional<std::string> access_file_;
  std::vector<std::string> join_without_;
  std::string log_level_ = "info";
};

}  // namespace

std::unique_ptr<Verb> ServeVerb() { return std::make_unique<Serve>(); }

}  // namespace epochcast::cli
