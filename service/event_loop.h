#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/time.h"

namespace grpc {
class Alarm;
class ServerCompletionQueue;
}  // namespace grpc

namespace epochcast::service {

// Runs one completion queue's events, timers and posted tasks. Only Post may be called from another thread.
class EventLoop {
 public:
  using Task = std::function<void()>;

  // A slot for one asynchronous gRPC operation at a time.
  class Operation {
   public:
    explicit Operation(std::function<void(bool ok)> on_done) : on_done_(std::move(on_done)) {}
    bool pending() const { return owner_ != nullptr; }

   private:
    friend class EventLoop;
    std::function<void(bool ok)> on_done_;
    std::shared_ptr<void> owner_;
  };

  explicit EventLoop(grpc::ServerCompletionQueue& queue);
  ~EventLoop();

  // In each turn, handles all that is ready and then calls `end_turn`, which says when the next must begin.
  // Returns after Quit, once no operation is pending.
  void Run(absl::FunctionRef<core::Instant()> end_turn);
  void Quit() { quitting_ = true; }
  // Threads that wait on their queues take turns at all of gRPC's sockets, which costs each message two more thread
  // switches. So while `other` is handling events, this loop naps between looks at its queue.
  void LeaveSocketsTo(const EventLoop& other) { other_ = &other; }

  // Keeps `owner` alive until the operation is done. Its address is its tag.
  void* Begin(Operation& operation, std::shared_ptr<void> owner);
  // These tasks never run if the loop ends first.
  void After(core::Duration delay, Task task);
  void Every(core::Duration period, Task task);
  void Post(Task task);
  // For work that should not go ahead of what this turn sends.
  void AfterTurn(Task task) { after_turn_.push_back(std::move(task)); }

  grpc::ServerCompletionQueue* queue() { return &queue_; }

 private:
  bool AwaitEvent(core::Instant deadline);
  bool HandleEvent(core::Duration wait);
  void RunPosted();
  void RunTimers();

  grpc::ServerCompletionQueue& queue_;
  std::multimap<core::Instant, Task> timers_;
  std::vector<Task> after_turn_;
  size_t pending_ = 0;
  bool quitting_ = false;
  const EventLoop* other_ = nullptr;
  std::atomic<core::Instant> last_event_at_ = core::kLongAgo;

  std::mutex mutex_;
  std::vector<Task> posted_;  // While it has any, the alarm is on its way.
  std::vector<Task> running_;
  std::unique_ptr<grpc::Alarm> alarm_;
  bool ended_ = false;
};

}  // namespace epochcast::service
