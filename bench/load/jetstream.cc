// NATS JetStream through libnats: asynchronous publishes and ordered consumers, the fastest of each.
#include <nats/nats.h>

#include <deque>
#include <mutex>
#include <thread>
#include <utility>

#include "bench/load/dialogue.h"
#include "bench/load/systems.h"

namespace epochcast::load {
namespace {

constexpr const char* kStream = "bench";
constexpr const char* kSubject = "m";
// The default of 1,000 would hold a durable consumer up.
constexpr int64_t kMostUnacknowledged = 20'000;

void MustNats(natsStatus status) {
  if (status != NATS_OK) Fail(natsStatus_GetText(status));
}

jsCtx* Connect(const std::string& endpoint, bool send_at_once, jsOptions* jetstream_options) {
  natsOptions* options = nullptr;
  MustNats(natsOptions_Create(&options));
  MustNats(natsOptions_SetURL(options, ("nats://" + endpoint).c_str()));
  MustNats(natsOptions_SetAllowReconnect(options, false));
  MustNats(natsOptions_SetSendAsap(options, send_at_once));
  natsConnection* connection = nullptr;
  MustNats(natsConnection_Connect(&connection, options));
  natsOptions_Destroy(options);
  jsCtx* context = nullptr;
  MustNats(natsConnection_JetStream(&context, connection, jetstream_options));
  return context;
}

class JetStream final : public Publisher {
 public:
  JetStream(const Options& options, const std::string& endpoint, OnAck on_ack)
      : on_ack_(std::move(on_ack)), retry_(options.retry) {
    jsPubOptions_Init(&publish_options_);
    if (retry_) publish_options_.MaxWait = kAttemptTimeout.count();
    jsOptions jetstream_options;
    jsOptions_Init(&jetstream_options);
    jetstream_options.PublishAsync.AckHandler = OnReply;
    jetstream_options.PublishAsync.AckHandlerClosure = this;
    // libnats holds writes back for up to 1 ms to join them. That costs latency in a small window, and saves system
    // calls in a large one.
    context_ = Connect(endpoint, options.in_flight <= 16, &jetstream_options);
  }

  void Publish(const Outgoing& message) override {
    const std::lock_guard lock(mutex_);
    unacknowledged_.push_back(message);
    MustNats(js_PublishAsync(context_, kSubject, message.payload.data(), static_cast<int>(message.payload.size()),
                             &publish_options_));
  }

 private:
  static void OnReply(jsCtx* /*context*/, natsMsg* message, jsPubAck* ack, jsPubAckErr* error, void* closure) {
    auto& self = *static_cast<JetStream*>(closure);
    error == nullptr ? self.Acknowledge(ack->Sequence) : self.Retry(*error);
    natsMsg_Destroy(message);
  }

  void Acknowledge(uint64_t sequence) {
    if (sequence <= std::exchange(last_sequence_, sequence) && !retry_) Fail("acknowledgements came out of order");
    on_ack_(TakeOldest().sent);
  }

  void Retry(const jsPubAckErr& error) {
    if (!retry_) Fail(error.ErrText != nullptr ? error.ErrText : natsStatus_GetText(error.Err));
    std::this_thread::sleep_for(kRetryPause);
    Publish(TakeOldest());
  }

  Outgoing TakeOldest() {
    const std::lock_guard lock(mutex_);
    const Outgoing oldest = unacknowledged_.front();
    unacknowledged_.pop_front();
    return oldest;
  }

  const OnAck on_ack_;
  const bool retry_;
  jsPubOptions publish_options_;
  jsCtx* context_ = nullptr;
  uint64_t last_sequence_ = 0;
  std::mutex mutex_;
  std::deque<Outgoing> unacknowledged_;
};

struct Consumer {
  OnMessage on_message;
  uint64_t ack_every = 0;  // Never, if 0.
  uint64_t delivered = 0;
};

void OnDelivery(natsConnection* /*connection*/, natsSubscription* /*subscription*/, natsMsg* message, void* closure) {
  auto& consumer = *static_cast<Consumer*>(closure);
  consumer.on_message({natsMsg_GetData(message), static_cast<size_t>(natsMsg_GetDataLength(message))});
  if (consumer.ack_every > 0 && ++consumer.delivered % consumer.ack_every == 0) MustNats(natsMsg_Ack(message, nullptr));
  natsMsg_Destroy(message);
}

}  // namespace

std::unique_ptr<Publisher> JetStreamPublisher(const Options& options, const std::string& endpoint, OnAck on_ack) {
  return std::make_unique<JetStream>(options, endpoint, std::move(on_ack));
}

void JetStreamSubscribe(const Options& flags, const std::string& endpoint, From from, OnMessage on_message) {
  jsSubOptions options;
  jsSubOptions_Init(&options);
  const bool durable = !flags.name.empty();
  options.Ordered = !durable;
  if (durable) {
    options.ManualAck = true;
    options.Config.Durable = flags.name.c_str();
    options.Config.AckPolicy = flags.ack_every == 1 ? js_AckExplicit : js_AckAll;
    options.Config.MaxAckPending = kMostUnacknowledged;
  }
  options.Stream = kStream;
  options.Config.DeliverPolicy = from == From::kNow ? js_DeliverNew : js_DeliverAll;
  natsSubscription* subscription = nullptr;
  // Flow control should not wait, but an acknowledgement for each message is better joined with others.
  MustNats(js_Subscribe(&subscription, Connect(endpoint, !durable || flags.ack_every > 1, nullptr), kSubject,
                        OnDelivery,
                        new Consumer{.on_message = std::move(on_message), .ack_every = durable ? flags.ack_every : 0},
                        nullptr, &options, nullptr));
  MustNats(natsSubscription_SetPendingLimits(subscription, -1, -1));
}

}  // namespace epochcast::load
