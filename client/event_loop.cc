#include "client/event_loop.h"

#include <algorithm>
#include <utility>

#include "client/boot_clock.h"

namespace epochcast::client {
namespace {

// Tasks notice within this time that the machine has been suspended, which gRPC's clock does not count.
constexpr absl::Duration kLongestSleep = absl::Seconds(1);

}  // namespace

EventLoop::EventLoop()
    : alarm_rang_([this](bool /*ok*/) {
        const std::lock_guard lock(mutex_);
        alarm_.reset();
      }) {
  // The thread's first step takes the lock, so it cannot read `thread_` before that is set.
  const std::lock_guard lock(mutex_);
  thread_ = std::thread([this] { Run(); });
}

EventLoop::~EventLoop() {
  RunAt(absl::InfinitePast(), [this] { stopping_ = true; });
  thread_.join();
  queue_.Shutdown();
  void* tag = nullptr;
  for (bool ok = false; queue_.Next(&tag, &ok);) {
  }
}

void* EventLoop::Tag(Operation& operation, std::shared_ptr<void> owner) {
  operation.owner_ = std::move(owner);
  ++under_way_;
  return &operation;
}

void EventLoop::RunAt(absl::Time time, std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  const auto added = tasks_.emplace(time, std::move(task));
  if (added != tasks_.begin() || alarm_ || OnThread()) return;
  alarm_ = std::make_unique<grpc::Alarm>();
  alarm_->Set(&queue_, gpr_inf_past(GPR_CLOCK_MONOTONIC), Tag(alarm_rang_, nullptr));
}

void EventLoop::Run() {
  while (true) {
    const absl::Duration sleep = std::min(RunDueTasks(), kLongestSleep);
    if (stopping_ && under_way_ == 0) return;
    void* tag = nullptr;
    bool ok = false;
    const gpr_timespec deadline =
        gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_nanos(absl::ToInt64Nanoseconds(sleep), GPR_TIMESPAN));
    if (queue_.AsyncNext(&tag, &ok, deadline) != grpc::CompletionQueue::GOT_EVENT) continue;

    // This comes first, so that ThreadSanitizer sees it follow Tag. It cannot see the order that the queue gives.
    --under_way_;
    auto* operation = static_cast<Operation*>(tag);
    const std::shared_ptr<void> owner = std::move(operation->owner_);
    operation->on_done_(ok);
  }
}

absl::Duration EventLoop::RunDueTasks() {
  // A bounded turn, so that a crowd of due tasks does not keep responses waiting.
  for (int turn = 0; turn < 16; ++turn) {
    std::unique_lock lock(mutex_);
    if (tasks_.empty()) return absl::InfiniteDuration();
    if (const absl::Duration left = tasks_.begin()->first - BootTime(); left > absl::ZeroDuration()) return left;
    const auto task = tasks_.extract(tasks_.begin());
    lock.unlock();
    task.mapped()();
  }
  return absl::ZeroDuration();
}

}  // namespace epochcast::client
