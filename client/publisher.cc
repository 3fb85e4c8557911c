#include "client/publisher.h"

#include <algorithm>
#include <future>
#include <iterator>
#include <random>
#include <utility>

#include "client/boot_clock.h"
#include "client/logic/request_limits.h"
#include "client/logic/resume_point.h"

namespace epochcast {

std::string Receipt::Text() const { return stem ? client::CompleteStem(*stem, seq) : ""; }

namespace client {
namespace {

// A reused request keeps the memory of the largest payload that each of its slots has held.
constexpr uint64_t kRequestReuses = 64;

absl::Status FencedOutError() {
  return absl::AbortedError("the fence is not its election's current one, so no subscriber gets the message");
}

std::string RandomId() {
  std::random_device random;
  std::string id(16, '\0');
  for (char& byte : id) byte = static_cast<char>(random());
  return id;
}

absl::StatusOr<Receipt> FirstOutcome(const v1::Acknowledgement& run) {
  if (run.fenced_out()) return FencedOutError();
  return Receipt{.origin = run.origin(),
                 .seq = run.first_seq(),
                 .duplicate = run.duplicate(),
                 .stem = std::make_shared<const std::string>(run.receipt_stem()),
                 .index = run.first_index()};
}

}  // namespace

Publisher::Publisher(Transport& transport)
    : transport_(transport),
      window_messages_(transport.options().window_messages),
      window_bytes_(transport.options().window_bytes),
      status_(transport.status()),
      outbox_(transport.NewFailover(transport.options().timeout), RandomId()) {}

absl::StatusOr<Receipt> Publisher::Broadcast(std::string_view payload, const BroadcastOptions& options) {
  if (transport_.OnIoThread()) return WouldDeadlockError();
  auto promise = std::make_shared<std::promise<absl::StatusOr<Receipt>>>();
  std::future<absl::StatusOr<Receipt>> result = promise->get_future();
  absl::Status status =
      Enqueue(payload, options,
              {.done = [promise](const absl::StatusOr<Receipt>& receipt) { promise->set_value(receipt); },
               .asynchronous = false});
  if (!status.ok()) return status;
  return result.get();
}

absl::Status Publisher::BroadcastAsync(std::string_view payload, const BroadcastOptions& options, Completion done) {
  return Enqueue(payload, options, {.done = std::move(done), .asynchronous = true});
}

absl::Status Publisher::Enqueue(std::string_view payload, const BroadcastOptions& options, Waiting waiting) {
  if (absl::Status status = CheckBroadcast(payload, options); !status.ok()) return status;
  Lock lock(mutex_);
  completed_some_.wait(lock, [this] {
    const bool room = outbox_.size() < window_messages_ && outbox_.payload_bytes() < window_bytes_;
    return room || outbox_.empty() || !status_.ok() || transport_.OnIoThread();
  });
  if (!status_.ok()) return status_;

  const bool first = outbox_.empty();
  // What the link did during a rest is no excuse for this message.
  if (first && call_) call_->TakeTimeInTransit();
  outbox_.Add(payload, options, first ? BootTime() : absl::Time());
  waiting_.push_back(std::move(waiting));
  ++accepted_;
  Pump();
  if (first) WatchTime();
  return absl::OkStatus();
}

absl::Status Publisher::Flush() {
  if (transport_.OnIoThread()) return WouldDeadlockError();
  Lock lock(mutex_);
  completed_some_.wait(lock, [this, target = accepted_] { return completed_ >= target; });
  return std::exchange(unflushed_failure_, absl::OkStatus());
}

void Publisher::NoteRead(const v1::SubscribeResponse& response) {
  const auto& delivers = response.delivers();
  if (delivers.empty()) return;
  const Lock lock(mutex_);
  for (int i = 0; i < delivers.size(); ++i) {
    const bool ends_run = i + 1 == delivers.size() || delivers[i + 1].origin() != delivers[i].origin();
    if (ends_run) outbox_.NoteRead(delivers[i].origin(), delivers[i].seq(), delivers[i].index());
  }
}

void Publisher::Close() {
  Lock lock(mutex_);
  status_.Update(ClosedError());
  bool done = false;
  transport_.Post([this, &done] {
    Lock io_lock(mutex_);
    if (call_) std::exchange(call_, nullptr)->Abandon();
    Fail(io_lock, {.count = waiting_.size(), .status = status_});
    done = true;
    completed_some_.notify_all();
  });
  completed_some_.wait(lock, [&done] { return done; });
}

void Publisher::Pump() {
  if (corked_ || outbox_.empty() || !status_.ok()) return;
  if (!call_) return OpenStream();
  if (!call_->writable() || !outbox_.NextRequest(request_)) return;
  call_->Write(request_);
  if (++requests_ % kRequestReuses == 0) request_ = v1::BroadcastStreamRequest();
}

void Publisher::OpenStream() {
  const absl::Time now = BootTime();
  if (now < outbox_.failover().retry_at()) return;
  outbox_.OnStreamOpened(now);
  inbox_ = std::make_shared<v1::BroadcastStreamResponse>();
  CallSpec spec{.method = "/epochcast.v1.BroadcastService/BroadcastStream", .inbox = inbox_};
  spec.on_response = [this] { OnResponse(); };
  spec.on_writable = [this] {
    const Lock lock(mutex_);
    Pump();
  };
  spec.on_end = [this](const absl::Status& status) {
    Lock lock(mutex_);
    EndStream(lock, status);
  };
  call_ = transport_.Open(outbox_.failover().endpoint(), std::move(spec));
}

// Progress only moves the deadline later, so a busy stream sets a timer once per timeout and not once per batch.
void Publisher::WatchTime() {
  if (outbox_.empty() || !status_.ok()) return;
  const absl::Time time = call_ ? outbox_.failover().silent_at() : outbox_.failover().retry_at();
  if (time >= timer_) return;
  timer_ = time;
  transport_.RunAt(time, [self = shared_from_this(), time] { self->OnTime(time); });
}

void Publisher::OnTime(absl::Time time) {
  Lock lock(mutex_);
  if (time != timer_ || !status_.ok()) return;
  timer_ = absl::InfiniteFuture();
  if (call_) outbox_.failover().Postpone(call_->TakeTimeInTransit());
  if (call_ && !outbox_.empty() && BootTime() >= outbox_.failover().silent_at()) return EndStream(lock, Silence());
  Pump();
  WatchTime();
}

void Publisher::OnResponse() {
  Lock lock(mutex_);
  const size_t before = outbox_.size();
  outbox_.failover().Postpone(call_->TakeTimeInTransit());
  if (!outbox_.OnAcknowledged(*inbox_, BootTime())) {
    return EndStream(lock, absl::InternalError("it acknowledged more than was sent"));
  }
  size_t first = 0;
  for (const v1::Acknowledgement& run : inbox_->acknowledgements()) {
    if (run.fenced_out()) NoteFailure(first, run.count(), FencedOutError());
    first += run.count();
  }
  Complete(lock, before - outbox_.size(), [this] {
    auto next = completing_.begin();
    for (const v1::Acknowledgement& run : inbox_->acknowledgements()) {
      absl::StatusOr<Receipt> receipt = FirstOutcome(run);
      for (uint32_t i = 0; i < run.count(); ++i, ++next) {
        if (next->done) next->done(receipt);
        if (!receipt.ok()) continue;
        ++receipt->seq;
        if (receipt->index != 0) ++receipt->index;
      }
    }
  });
  // Asking for a frame makes gRPC send a window update, which should not go ahead of the next batch.
  Pump();
  call_->ReadNext();
}

void Publisher::EndStream(Lock& lock, const absl::Status& status) {
  std::exchange(call_, nullptr)->Abandon();
  const size_t endpoint = outbox_.failover().endpoint();
  if (DependsOnTheNode(status)) transport_.Reconnect(endpoint);
  const Outbox::Failure failure = outbox_.OnStreamEnded(status, BootTime());
  if (failure.count == 0 && !outbox_.empty()) transport_.ReportFailure(endpoint, status);
  Fail(lock, failure);
  Pump();
  WatchTime();
}

void Publisher::NoteFailure(size_t first, size_t count, const absl::Status& status) {
  const auto failed = waiting_.begin() + static_cast<ptrdiff_t>(first);
  if (std::any_of(failed, failed + static_cast<ptrdiff_t>(count), std::mem_fn(&Waiting::asynchronous))) {
    unflushed_failure_.Update(status);
  }
}

void Publisher::Fail(Lock& lock, const Outbox::Failure& failure) {
  if (failure.count == 0) return;
  NoteFailure(0, failure.count, failure.status);
  Complete(lock, failure.count, [&] {
    for (const Waiting& waiting : completing_) {
      if (waiting.done) waiting.done(failure.status);
    }
  });
}

template <typename Run>
void Publisher::Complete(Lock& lock, size_t count, Run run) {
  const auto end = waiting_.begin() + static_cast<ptrdiff_t>(count);
  std::move(waiting_.begin(), end, std::back_inserter(completing_));
  waiting_.erase(waiting_.begin(), end);
  corked_ = true;
  lock.unlock();
  run();
  completing_.clear();
  lock.lock();
  corked_ = false;
  completed_ += count;
  completed_some_.notify_all();
}

}  // namespace client
}  // namespace epochcast
