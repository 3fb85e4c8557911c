#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "tests/checkers/history.h"

// What clients saw of a cluster that lost more than it can bear, and what is promised even then.
namespace epochcast::checkers {

struct DisasterHistory {
  struct Message {
    std::string payload;  // Unique in the history.
    Time sent{};
    bool acknowledged = false;
    // A recovery went on without every disk that had delivered it, or from a backup that is older.
    bool may_be_lost = false;
    // Its key was sent again when it could have been forgotten.
    bool may_repeat = false;
    // Whether a broadcast that named its receipt went ahead, or was told of data loss.
    std::optional<bool> receipt_honoured;
  };
  // What a reader got by one chain of cursors.
  struct Reading {
    enum class End { kComplete, kToldOfGap, kToldOfLoss };

    std::string reader;
    std::optional<Time> started;  // Read after the first response. It begins at the oldest message that is kept.
    std::vector<std::string> payloads;
    End end = End::kComplete;
  };

  std::deque<Message> messages;
  std::deque<Reading> readings;
  // What each node serves in the end, from one cursor: the start, unless messages may be dropped.
  std::vector<Reading> audits;
  bool retention = false;  // Retention or a trim may have dropped messages.
  bool data_lost = false;  // The operator has accepted a loss.
};

// Nothing is repeated, nothing that survived is dropped, no loss is silent, and all nodes agree.
absl::Status Check(const DisasterHistory& history);

}  // namespace epochcast::checkers
