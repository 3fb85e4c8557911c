#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "absl/time/time.h"
#include "grpcpp/alarm.h"
#include "grpcpp/completion_queue.h"

namespace epochcast::client {

// A thread that runs gRPC's completions and timed tasks. gRPC's callback API would add a hop and, after idle periods,
// stalls.
class EventLoop {
 public:
  // A slot for one asynchronous gRPC operation at a time.
  class Operation {
   public:
    explicit Operation(std::function<void(bool ok)> on_done) : on_done_(std::move(on_done)) {}

   private:
    friend class EventLoop;
    std::function<void(bool ok)> on_done_;
    std::shared_ptr<void> owner_;
  };

  EventLoop();
  // Waits for the operations that are under way, so cancel them first. Tasks that are not yet due never run.
  ~EventLoop();

  grpc::CompletionQueue* queue() { return &queue_; }
  // The tag with which to start `operation`. Its `owner` lives until it is done.
  void* Tag(Operation& operation, std::shared_ptr<void> owner);

  void RunAt(absl::Time time, std::function<void()> task);
  bool OnThread() const { return std::this_thread::get_id() == thread_.get_id(); }

 private:
  void Run();
  // Returns how long it is until the next one.
  absl::Duration RunDueTasks();

  grpc::CompletionQueue queue_;
  std::atomic<int> under_way_ = 0;
  bool stopping_ = false;

  std::mutex mutex_;
  std::multimap<absl::Time, std::function<void()>> tasks_;
  // Set while it is on its way to make the thread look at `tasks_`.
  std::unique_ptr<grpc::Alarm> alarm_;
  Operation alarm_rang_;

  std::thread thread_;
};

}  // namespace epochcast::client
