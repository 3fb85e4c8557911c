#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace epochcast {

// One term as holder. It is judged on this machine's CLOCK_BOOTTIME, so asking costs a clock reading, and a process
// that wakes from a pause knows at once. Once it is invalid it stays so. Any thread may use it or a copy.
class Lease {
 public:
  class State;
  explicit Lease(std::shared_ptr<State> state);

  // The fencing token. Each new holder's is higher.
  uint64_t token() const;
  absl::Duration ttl() const;
  bool Valid() const;
  // How long it stays valid if it is never renewed again. Zero once it is invalid.
  absl::Duration TimeLeft() const;

  // Raises the election's fence, and returns it for `BroadcastOptions::fence`. From then on no message under an earlier
  // holder's fence gets through, and a subscription that does not follow reads all that did. ABORTED if the lease is
  // lost.
  absl::StatusOr<std::string> Fence() const;

 private:
  std::shared_ptr<State> state_;
};

struct CampaignOptions {
  // What watchers see as `holder`: at most 4 KiB of UTF-8.
  std::string value;
  // From the node's lease, which is the default, to 60 s.
  std::optional<absl::Duration> ttl;
  // How long to go on without a working node.
  absl::Duration timeout = absl::InfiniteDuration();
  // Runs once for each lease that ends other than by `Resign`, when it is already invalid. It should return once the
  // work under that lease has stopped: only then does the campaign hand over early, or stand again. All of a client's
  // loss callbacks share one thread, which does nothing else.
  std::function<void(const Lease&)> on_lost;
  // Runs on election and on each renewal. That is on the client's I/O thread, so it must not block.
  std::function<void(const Lease&)> on_granted;
};

// A candidacy. Its lease moves to another node if its own fails. It stands again after each loss, until it is resigned
// or destroyed. Any thread may use it.
class Campaign {
 public:
  class Impl;
  explicit Campaign(std::shared_ptr<Impl> impl);
  Campaign(Campaign&&) noexcept;
  Campaign& operator=(Campaign&&) noexcept;
  ~Campaign();

  // Returns a lease that is valid. DEADLINE_EXCEEDED after `wait` leaves the campaign running. Any other error has
  // ended it: CANCELLED after `Resign`, UNAVAILABLE after its timeout, or a node's refusal.
  absl::StatusOr<Lease> WaitUntilElected(absl::Duration wait = absl::InfiniteDuration());

  // The lease, if one is valid now.
  std::optional<Lease> lease() const;

  // Invalidates the lease and leaves the election for good. Stop the work first: a successor may start at once.
  // It waits briefly for the node, and for a loss callback that is running on another thread. If the node does not
  // answer, the lease just runs out.
  void Resign();

 private:
  std::shared_ptr<Impl> impl_;
};

}  // namespace epochcast
