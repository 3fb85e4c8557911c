#pragma once

#include <vector>

#include "core/broadcast/logs/batch_store.h"
#include "core/broadcast/logs/frontier.h"

namespace epochcast::core {

// Walks the logs from a frontier on, in one order that respects every dependency, and otherwise oldest first.
// Wherever it stands, it covers all that anything it covers depends on.
class Replay {
 public:
  Replay(const BatchStore& batches, Frontier from) : batches_(batches), at_(std::move(from)) {}

  // Call it before a series of Next. Only batches that lie wholly within `limit` come up.
  void Aim(const Frontier& limit);
  // The batch to read next, perhaps without its body and perhaps begun, or null. It stays next until it is passed.
  BatchPtr Next();
  // Passes the messages of that batch through `through`.
  void Pass(Position through);
  // Call it after the series, so that a reader who stalls keeps no payloads in memory.
  void Rest();

  const Frontier& at() const { return at_; }

 private:
  struct Head {
    Position limit;
    BatchPtr batch;  // Null until read.
  };

  const BatchStore& batches_;
  Frontier at_;
  std::vector<Head> heads_;  // Of the logs with more to read, by origin.
};

}  // namespace epochcast::core
