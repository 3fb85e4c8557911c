#include "service/event_loop.h"

#include <algorithm>
#include <thread>

#include "core/check.h"
#include "grpcpp/alarm.h"
#include "grpcpp/completion_queue.h"
#include "service/clock.h"

namespace epochcast::service {
namespace {

// A flood of events must not keep timers and effects waiting.
constexpr int kEventsPerTurn = 512;
constexpr core::Duration kLongestDrain = std::chrono::milliseconds(2);
// gRPC's clock stands still while the machine is suspended.
constexpr core::Duration kLongestWait = std::chrono::milliseconds(100);
constexpr core::Duration kNap = std::chrono::milliseconds(2);

gpr_timespec MonotonicDeadline(core::Duration wait) {
  if (wait <= core::Duration::zero()) return gpr_inf_past(GPR_CLOCK_MONOTONIC);
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_micros(wait.count(), GPR_TIMESPAN));
}

}  // namespace

EventLoop::EventLoop(grpc::ServerCompletionQueue& queue) : queue_(queue), alarm_(std::make_unique<grpc::Alarm>()) {}

EventLoop::~EventLoop() = default;

void EventLoop::Run(absl::FunctionRef<core::Instant()> end_turn) {
  while (!quitting_ || pending_ > 0 || !after_turn_.empty()) {
    RunTimers();
    core::Instant wake_at = end_turn();
    for (const Task& task : after_turn_) task();
    after_turn_.clear();
    if (!timers_.empty()) wake_at = std::min(wake_at, timers_.begin()->first);
    if (!AwaitEvent(wake_at)) continue;

    last_event_at_.store(BootTime(), std::memory_order_relaxed);
    const core::Instant enough = BootTime() + kLongestDrain;
    for (int events = 1; events < kEventsPerTurn && BootTime() < enough && HandleEvent({});) ++events;
  }
  const std::lock_guard lock(mutex_);
  ended_ = true;
}

bool EventLoop::AwaitEvent(core::Instant deadline) {
  const core::Instant now = BootTime();
  const core::Duration wait = std::clamp(deadline, now, now + kLongestWait) - now;
  if (other_ == nullptr || other_->last_event_at_.load(std::memory_order_relaxed) < now - kNap)
    return HandleEvent(wait);
  std::this_thread::sleep_for(std::min(wait, kNap));
  return HandleEvent({});
}

bool EventLoop::HandleEvent(core::Duration wait) {
  void* tag = nullptr;
  bool ok = false;
  if (queue_.AsyncNext(&tag, &ok, MonotonicDeadline(wait)) != grpc::CompletionQueue::GOT_EVENT) return false;
  if (tag == this) {
    RunPosted();
    return true;
  }
  auto& operation = *static_cast<Operation*>(tag);
  const std::shared_ptr<void> owner = std::move(operation.owner_);
  --pending_;
  operation.on_done_(ok);
  return true;
}

void* EventLoop::Begin(Operation& operation, std::shared_ptr<void> owner) {
  core::Check(!operation.pending(), "a slot holds one operation at a time");
  operation.owner_ = std::move(owner);
  ++pending_;
  return &operation;
}

void EventLoop::After(core::Duration delay, Task task) { timers_.emplace(BootTime() + delay, std::move(task)); }

void EventLoop::Every(core::Duration period, Task task) {
  After(period, [this, period, task = std::move(task)] {
    task();
    Every(period, task);
  });
}

void EventLoop::RunTimers() {
  const core::Instant now = BootTime();
  while (!timers_.empty() && timers_.begin()->first <= now) timers_.extract(timers_.begin()).mapped()();
}

void EventLoop::Post(Task task) {
  const std::lock_guard lock(mutex_);
  if (ended_) return;
  if (posted_.empty()) alarm_->Set(&queue_, MonotonicDeadline({}), this);
  posted_.push_back(std::move(task));
}

void EventLoop::RunPosted() {
  {
    const std::lock_guard lock(mutex_);
    running_.swap(posted_);
  }
  for (const Task& task : running_) task();
  running_.clear();
}

}  // namespace epochcast::service
