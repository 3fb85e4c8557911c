#pragma once

#include <vector>

#include "core/broadcast/logs/frontier.h"
#include "core/broadcast/logs/logs.h"

namespace epochcast::core {

// Walks the logs from a frontier on, in one order that respects every dependency, and otherwise oldest first.
// Wherever it stands, it covers all that anything it covers depends on.
class Replay {
 public:
  Replay(const Logs& logs, Frontier from) : logs_(logs), at_(std::move(from)) {}

  // Call it before a series of Next. Only batches that lie wholly within `limit` come up.
  void Aim(const Frontier& limit);
  // The batch to read next, perhaps without its body and perhaps begun, or null. It stays next until it is passed.
  // A log stands still at a batch that is not `admitted`.
  BatchPtr Next(absl::FunctionRef<bool(const internal::BatchHeader&)> admitted = [](const auto&) { return true; });
  // Passes the messages of that batch through `through`.
  void Pass(Position through);
  // Covers messages that were reached some other way. It ends the series.
  void Skip(Position through);
  // Call it after the series, so that a reader who stalls keeps no payloads in memory.
  void Rest();

  const Frontier& at() const { return at_; }

 private:
  struct Head {
    Position limit;
    BatchPtr batch;  // Null until read.
  };

  const Logs& logs_;
  Frontier at_;
  std::vector<Head> heads_;  // Of the logs with more to read, by origin.
};

}  // namespace epochcast::core
