#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "epochcast/stream_iterator.h"

namespace epochcast {

struct EpochOptions {
  // Empty means the cluster's own election.
  std::string election;
  // The cluster's eventual sequence, which has no lease: each side of a partition has a leader of its own.
  bool eventual = false;
  // How long to go on without a working node. By default for ever in a watch, and else the client's timeout.
  std::optional<absl::Duration> timeout;
};

// An epoch, or with `ts` 0 the lack of one.
struct Epoch {
  // The fencing token.
  uint64_t ts = 0;
  // The member that leads, or through which the holder campaigns.
  std::string leader;
  // The holder's value in a named election, and otherwise the same as `leader`.
  std::string holder;

  bool has_leader() const { return ts != 0; }
  bool operator==(const Epoch&) const = default;
};

// A named election that is in use.
struct LiveElection {
  std::string name;
  Epoch epoch;
  // Zero with no holder.
  absl::Duration ttl;
  // On all nodes, the holder included.
  uint32_t candidates = 0;
};

// Hands out the current state and then every change, and moves to another node by itself. Timestamps never go down,
// and an epoch comes again only after a time with no leader. One thread reads it, and any may cancel it.
class EpochWatch {
 public:
  class Impl;
  explicit EpochWatch(std::unique_ptr<Impl> impl);
  EpochWatch(EpochWatch&&) noexcept;
  EpochWatch& operator=(EpochWatch&&) noexcept;
  ~EpochWatch();

  // The next state, valid until the next call. Null if the watch has ended, or if none came within `wait`.
  const Epoch* Next(absl::Duration wait = absl::InfiniteDuration());

  bool ended() const;
  // Why it ended. An error that nobody has asked for is written to standard error.
  absl::Status status() const;

  void Cancel();

  StreamIterator<EpochWatch, Epoch> begin() { return StreamIterator<EpochWatch, Epoch>(*this); }
  std::default_sentinel_t end() { return {}; }

 private:
  std::unique_ptr<Impl> impl_;
};

}  // namespace epochcast
