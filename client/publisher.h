#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/logic/outbox.h"
#include "client/transport.h"
#include "epochcast/broadcast.h"

namespace epochcast::client {

// Runs an Outbox over a BroadcastStream, for any thread. Whichever thread finds the stream free writes to it, so a
// lone message waits for no other thread. The methods are those of Client.
class Publisher : public std::enable_shared_from_this<Publisher> {
 public:
  explicit Publisher(Transport& transport);

  absl::StatusOr<Receipt> Broadcast(std::string_view payload, const BroadcastOptions& options);
  absl::Status BroadcastAsync(std::string_view payload, const BroadcastOptions& options, Completion done);
  absl::Status Flush();
  // Later broadcasts follow these messages.
  void NoteRead(const v1::SubscribeResponse& response);
  // Fails what is unacknowledged, and returns once its completions have run.
  void Close();

 private:
  using Lock = std::unique_lock<std::mutex>;
  struct Waiting {
    Completion done;
    // Flush reports its failure.
    bool asynchronous;
  };

  absl::Status Enqueue(std::string_view payload, const BroadcastOptions& options, Waiting waiting);
  void Pump();
  void OpenStream();
  void WatchTime();
  void OnTime(absl::Time time);
  void OnResponse();
  void EndStream(Lock& lock, const absl::Status& status);
  // For Flush, about `count` of those waiting.
  void NoteFailure(size_t first, size_t count, const absl::Status& status);
  void Fail(Lock& lock, const Outbox::Failure& failure);
  // Takes the oldest `count` completions into `completing_`, and runs `run` without the lock.
  template <typename Run>
  void Complete(Lock& lock, size_t count, Run run);

  Transport& transport_;
  const size_t window_messages_;
  const size_t window_bytes_;

  std::mutex mutex_;
  std::condition_variable completed_some_;
  absl::Status status_;
  Outbox outbox_;
  std::deque<Waiting> waiting_;
  uint64_t accepted_ = 0;
  uint64_t completed_ = 0;
  absl::Status unflushed_failure_;
  std::shared_ptr<Call> call_;
  v1::BroadcastStreamRequest request_;
  uint64_t requests_ = 0;
  absl::Time timer_ = absl::InfiniteFuture();
  // While completions run, what they broadcast gathers into one batch.
  bool corked_ = false;

  // Only the I/O thread uses these.
  std::shared_ptr<v1::BroadcastStreamResponse> inbox_;
  std::vector<Waiting> completing_;
};

}  // namespace epochcast::client
