#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <optional>
#include <stop_token>
#include <thread>

#include "epochcast/epochs.h"
#include "tests/checkers/history.h"
#include "tests/process/harness/node.h"

namespace epochcast::process {

// Records all that one node shows of one election, across its restarts. It uses a stock gRPC stub, because the client
// library would hide a timestamp that goes down. In the cluster's own election the node is the holder, so this also
// records when it says that it is.
class EpochRecorder {
 public:
  struct Options {
    std::string election;
    bool eventual = false;
    std::optional<Duration> ping_every;
  };

  EpochRecorder(const Node& node, Options options);

  // What the open stream showed last. No leader if none is open.
  Epoch current() const;
  // One for each disk that the node has had.
  std::deque<checkers::WatchLog> logs() const;
  std::deque<checkers::Tenure> tenures() const;
  int streams_opened() const { return streams_opened_; }

 private:
  void Watch(const std::stop_token& stop);
  void Record(const checkers::Shown& shown, int wipes);
  void QuestionLeader(const std::stop_token& stop);

  const Node& node_;
  const Options options_;
  std::atomic<int> streams_opened_ = 0;
  mutable std::mutex mutex_;
  Epoch current_;
  std::deque<checkers::WatchLog> logs_;
  int wipes_ = -1;
  std::deque<checkers::Tenure> tenures_;
  std::jthread watcher_;
  std::jthread questioner_;
};

}  // namespace epochcast::process
