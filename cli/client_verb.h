#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/flags.h"
#include "cli/verb.h"
#include "epochcast/client.h"

namespace epochcast::cli {

// A verb that talks to a cluster, with the flags that all of those take.
class ClientVerb : public Verb {
 public:
  void Declare(Flags& flags) final;
  Exit Run() final;

 protected:
  virtual void DeclareOwn(Flags& flags) = 0;
  // Runs before any thread exists. Returning an exit ends the verb with it.
  virtual std::optional<Exit> Prepare() { return std::nullopt; }
  virtual Exit RunWith(Client& client) = 0;

  absl::Duration timeout_or(absl::Duration fallback) const { return timeout_.value_or(fallback); }
  // The bound on a stream that follows: none, unless --timeout is given.
  absl::Duration follow_timeout() const { return timeout_or(absl::InfiniteDuration()); }
  // For a verb that may wait for ever: says on standard error why it is waiting.
  void WarnOfNodeFailures();
  bool endpoints_typed() const { return endpoints_flag_->typed; }

  std::vector<std::string> endpoints_;
  ClientOptions options_;
  bool json_ = false;

 private:
  std::optional<absl::Duration> timeout_;
  const Flag* endpoints_flag_ = nullptr;
};

// 75 for ABORTED, as for a lost lease: another process has taken over.
int ExitCodeOf(const absl::Status& status);

}  // namespace epochcast::cli
