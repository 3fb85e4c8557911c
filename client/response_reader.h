#pragma once

#include <condition_variable>
#include <cstdio>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/status/status.h"
#include "client/boot_clock.h"
#include "client/logic/failover.h"
#include "client/transport.h"

namespace epochcast::client {

// Reads, on the caller's thread, the responses to one request, and makes the request again elsewhere when a node
// fails. It holds one response at most, so a slow reader pushes back on its node.
template <typename Request, typename Response>
class ResponseReader {
 public:
  struct Spec {
    const char* method;
    // Called for each attempt.
    std::function<Request()> request;
    // Added to the failover's index, for a failover that knows only one of the transport's endpoints.
    size_t first_endpoint = 0;
    // A call that ends OK has given the whole answer.
    bool ends = false;
    // Picks the refusals that count as failures of their node.
    std::function<bool(const absl::Status&)> doubts;
  };

  // If `precondition` is an error, the reader has ended with it.
  ResponseReader(std::shared_ptr<Transport> transport, Failover failover, Spec spec, const absl::Status& precondition)
      : transport_(std::move(transport)), failover_(std::move(failover)), spec_(std::move(spec)) {
    absl::Status status = transport_->status();
    status.Update(precondition);
    if (status.ok()) {
      Open();
    } else {
      End(status);
    }
  }
  ResponseReader(const ResponseReader&) = delete;
  ~ResponseReader() { Abandon(); }

  // False if the reader has ended, or at the BootTime `deadline`. A call that ends OK counts as a failure of its node,
  // unless the spec says that it `ends`, or `StayWithThisNode` has been called.
  bool Next(Response& response, absl::Time deadline) {
    while (!outcome_) {
      if (absl::Status status = transport_->status(); !status.ok()) return End(status);
      if (!call_ && BootTime() >= failover_.retry_at()) Open();
      const absl::Time wake = call_ ? failover_.silent_at() : failover_.retry_at();
      if (transport_->OnIoThread() && deadline > BootTime()) return End(WouldDeadlockError());

      std::unique_lock lock(mailbox_->mutex);
      WaitUntil(mailbox_->changed, lock, std::min(wake, deadline),
                [this] { return mailbox_->event.has_value() || !mailbox_->cancelled.ok(); });
      const std::optional<Event> event = std::exchange(mailbox_->event, std::nullopt);
      const absl::Status cancelled = mailbox_->cancelled;
      lock.unlock();

      const absl::Time now = BootTime();
      if (!cancelled.ok()) return End(cancelled);
      if (event) failover_.Postpone(now - event->time);
      if (call_) failover_.Postpone(call_->TakeTimeInTransit());
      if (event && !event->end) return Take(response);
      if (event) OnEnd(*event->end, now);
      if (!event && call_ && now >= failover_.silent_at()) OnFailure(Silence(), now);
      if (!event && now >= deadline) return false;
    }
    return false;
  }

  // However the running call ends, the reader ends the same way.
  void StayWithThisNode() { staying_ = true; }
  void OnFailure(const absl::Status& status, absl::Time now) {
    Abandon();
    const size_t failed = endpoint();
    const absl::Status closed = transport_->status();
    const absl::Status verdict = !closed.ok() ? closed : staying_ ? status : failover_.OnFailure(status, now);
    if (verdict.ok() && !staying_) return transport_->ReportFailure(failed, status);
    if (closed.ok() && !status.ok() && DependsOnTheNode(status)) transport_->Reconnect(failed);
    End(verdict);
  }
  // Always false, for `return End(...)`.
  bool End(absl::Status outcome) {
    Abandon();
    if (!outcome_) outcome_ = std::move(outcome);
    return false;
  }
  // The one method for other threads.
  void Cancel(const absl::Status& outcome = absl::CancelledError("the stream was cancelled")) {
    const std::lock_guard lock(mailbox_->mutex);
    mailbox_->cancelled.Update(outcome);
    mailbox_->changed.notify_one();
  }
  void EndIfCancelled() {
    std::unique_lock lock(mailbox_->mutex);
    const absl::Status cancelled = mailbox_->cancelled;
    lock.unlock();
    if (!cancelled.ok()) End(cancelled);
  }

  Failover& failover() { return failover_; }
  size_t endpoint() const { return spec_.first_endpoint + failover_.endpoint(); }
  bool ended() const { return outcome_.has_value(); }
  absl::Status status() const {
    outcome_seen_ = ended();
    return outcome_.value_or(absl::OkStatus());
  }
  // For a stream whose reader may have taken an error for its end.
  void ReportUnseenError(const char* what) const {
    if (!outcome_ || outcome_->ok() || absl::IsCancelled(*outcome_) || outcome_seen_) return;
    std::fprintf(stderr, "epochcast: %s failed, and its status was never checked: %s\n", what,
                 outcome_->ToString().c_str());
  }

 private:
  // The two buffers keep the memory of the largest payload that each slot has held. An odd count renews them in turn.
  static constexpr int kResponseReuses = 63;

  struct Event {
    absl::Time time;
    // Unset for a response.
    std::optional<absl::Status> end;
  };
  // The I/O thread may still hold this when the reader is gone.
  struct Mailbox {
    std::mutex mutex;
    std::condition_variable changed;
    int attempt = 0;
    std::optional<Event> event;
    absl::Status cancelled;
  };

  void Open() {
    failover_.OnAttempt(BootTime());
    inbox_ = std::make_shared<Response>();
    const auto post = [mailbox = mailbox_, attempt = mailbox_->attempt](const std::optional<absl::Status>& end) {
      std::unique_lock lock(mailbox->mutex);
      if (attempt != mailbox->attempt) return;
      mailbox->event = Event{.time = BootTime(), .end = end};
      lock.unlock();
      mailbox->changed.notify_one();
    };
    call_ = transport_->Open(endpoint(), {.method = spec_.method,
                                          .request = std::make_shared<Request>(spec_.request()),
                                          .inbox = inbox_,
                                          .on_response = [post] { post(std::nullopt); },
                                          .on_end = post});
  }

  void OnEnd(const absl::Status& status, absl::Time now) {
    if (status.ok() && spec_.ends) {
      End(status);
    } else {
      OnFailure(spec_.doubts && spec_.doubts(status) ? absl::UnavailableError(status.message()) : status, now);
    }
  }

  bool Take(Response& response) {
    if (++taken_ % kResponseReuses == 0) response = Response();
    response.Swap(inbox_.get());
    call_->ReadNext();
    return true;
  }

  void Abandon() {
    if (!call_) return;
    std::exchange(call_, nullptr)->Abandon();
    const std::lock_guard lock(mailbox_->mutex);
    ++mailbox_->attempt;
    mailbox_->event.reset();
  }

  const std::shared_ptr<Transport> transport_;
  Failover failover_;
  const Spec spec_;
  const std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();
  std::shared_ptr<Call> call_;
  std::shared_ptr<Response> inbox_;
  uint64_t taken_ = 0;
  bool staying_ = false;
  std::optional<absl::Status> outcome_;
  mutable bool outcome_seen_ = false;
};

}  // namespace epochcast::client
