#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace epochcast::client {

// The status is a node's answer to the request itself, rather than a failure of the node or of the way to it.
bool IsRefusal(const absl::Status& status);

// Another node may answer otherwise: this one has failed, is out of room, or no longer keeps what was asked for.
bool DependsOnTheNode(const absl::Status& status);

// The status of an attempt that is given up because its node says nothing.
absl::Status Silence();

// Decides, for one call or stream, which endpoint to try, when, and when to give up. Like all of this folder it is
// deterministic: times come from the caller's monotonic clock, whose epoch does not matter.
class Failover {
 public:
  // The timeout runs from `now`.
  Failover(std::vector<std::string> endpoints, size_t first, absl::Duration timeout, absl::Time now);

  size_t endpoint() const { return endpoint_; }
  // The earliest time for the next attempt. There is a pause only after every endpoint has failed.
  absl::Time retry_at() const { return retry_at_; }
  // When to end the running attempt with `Silence()`.
  absl::Time silent_at() const;

  void OnAttempt(absl::Time now);
  // The node did some of the work, or there is new work after a rest. The timeout starts again.
  void OnProgress(absl::Time now);
  // The node serves a stream that may rightly stay quiet. No timeout runs until it fails.
  void OnServing();
  // Like OnServing, for an answer that a cut-off node gives too. It counts only if the stream then lasts a while.
  void OnAnswer(absl::Time now);
  // For a served stream that never stays quiet for long: it counts as silent at `time`.
  void ExpectWordBy(absl::Time time) { expected_by_ = time; }
  // Leaves out time during which the caller or a slow link kept the stream waiting.
  void Postpone(absl::Duration delay);

  // Returns OK to try again. Otherwise it returns the refusal, or after the timeout UNAVAILABLE with each endpoint's
  // last cause. RESOURCE_EXHAUSTED and OUT_OF_RANGE are final only once the other endpoints have been tried.
  absl::Status OnFailure(const absl::Status& status, absl::Time now);
  // Each endpoint's last failure since the last progress. Empty if there was none.
  std::string Causes() const;

 private:
  bool IsFinal(const absl::Status& status);

  std::vector<std::string> endpoints_;
  absl::Duration timeout_;
  size_t endpoint_;
  absl::Time deadline_;
  absl::Time retry_at_ = absl::InfinitePast();
  absl::Time waiting_since_;
  absl::Time expected_by_ = absl::InfiniteFuture();
  // While set, no timeout runs. A failure from this time on starts a new one.
  std::optional<absl::Time> proven_at_;
  // These three go back to the last progress.
  size_t failures_ = 0;
  std::optional<size_t> failures_before_refusal_;
  std::vector<std::string> causes_;
};

}  // namespace epochcast::client
