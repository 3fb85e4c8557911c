#include "cli/client_verb.h"

#include <sysexits.h>

#include <chrono>
#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "cli/output.h"

namespace epochcast::cli {
namespace {

constexpr const char* kDefaultEndpoint = "127.0.0.1:7401";

// Warns about each endpoint at most twice a minute.
class FailureWarnings {
 public:
  void Warn(const std::string& endpoint, const absl::Status& cause) {
    const auto now = std::chrono::steady_clock::now();
    const std::lock_guard lock(mutex_);
    if (now < quiet_until_[endpoint]) return;
    quiet_until_[endpoint] = now + std::chrono::seconds(30);
    PrintNotice(absl::StrCat(endpoint, ": ", cause.message(), "; still trying"));
  }

 private:
  std::mutex mutex_;
  std::map<std::string, std::chrono::steady_clock::time_point> quiet_until_;
};

}  // namespace

void ClientVerb::Declare(Flags& flags) {
  DeclareOwn(flags);
  endpoints_flag_ = &flags
                         .Add("--endpoints", "HOST:PORT,...", endpoints_,
                              absl::StrCat("Nodes to try, in order (default ", kDefaultEndpoint, ")"))
                         .FromEnvironment();
  flags.Add("--timeout", "DURATION", timeout_,
            "How long to go on without a working node (default 10s, or for ever on a stream that follows)");
  flags.Add("--tls-cert", "FILE", options_.tls.cert, "This client's certificate, for mutual TLS").FromEnvironment();
  flags.Add("--tls-key", "FILE", options_.tls.key, "Its private key").FromEnvironment();
  flags.Add("--tls-ca", "FILE", options_.tls.ca, "The CA that signed the nodes' certificates").FromEnvironment();
  flags.AddSwitch("--json", json_, "Print one JSON object per line");
}

Exit ClientVerb::Run() {
  endpoints_ = SplitList(absl::StrJoin(endpoints_, ","));
  if (endpoints_.empty() && endpoints_typed()) return UsageError("--endpoints is empty");
  if (endpoints_.empty()) endpoints_ = {kDefaultEndpoint};
  options_.timeout = timeout_.value_or(options_.timeout);
  if (std::optional<Exit> exit = Prepare()) return *exit;

  // The library's errors carry the cause, so gRPC's log would only repeat it for each attempt.
  setenv("GRPC_VERBOSITY", "NONE", /*overwrite=*/0);
  Client client(endpoints_, options_);
  const absl::Status status = client.configuration_status();
  if (absl::IsInvalidArgument(status)) return UsageError(std::string(status.message()));
  return status.ok() ? RunWith(client) : status;
}

int ExitCodeOf(const absl::Status& status) { return absl::IsAborted(status) ? EX_TEMPFAIL : Exit(status).code; }

void ClientVerb::WarnOfNodeFailures() {
  options_.on_node_failure = std::bind_front(&FailureWarnings::Warn, std::make_shared<FailureWarnings>());
}

}  // namespace epochcast::cli
