#include "tests/sim/clients/publisher.h"

#include "absl/strings/match.h"
#include "client/logic/resume_point.h"
#include "service/driver/translate.h"

namespace epochcast::sim {

Publisher::Publisher(Setup setup, absl::Duration timeout)
    : Client(std::move(setup)),
      outbox_(NewFailover(timeout), name() + "/"),
      acknowledged_(ledger_.broadcast.publishers.emplace_back(checkers::PublisherLog{.name = name()})) {}

void Publisher::Publish(const Message& message) {
  BroadcastOptions options{.topic = message.topic, .key = message.key};
  checkers::Published& published = pending_.emplace_back(checkers::Published{
      .payload = message.payload, .topic = message.topic, .sent = world_.now(), .after_reading = read_});
  if (message.after_receipt != nullptr) {
    options.after.push_back(message.after_receipt->text);
    published.after.push_back(message.after_receipt->payload);
  }
  if (message.after_bookmark != nullptr) {
    options.after.push_back(message.after_bookmark->cursor);
    published.after_reading = message.after_bookmark->read;
  }
  world_.Trace(name(), "publishes ", message.payload);
  outbox_.Add(message.payload, options, Now());
  WakeAt(Now());
}

void Publisher::NoteRead(const v1::Deliver& deliver, checkers::ReadPrefix read) {
  outbox_.NoteRead(deliver.origin(), deliver.seq());
  read_ = read;
}
void Publisher::Close() { GiveUp(pending_.size(), /*refused=*/false); }

void Publisher::Advance() {
  if (outbox_.empty()) return;
  const client::Failover& failover = outbox_.failover();
  if (call_ && Now() >= failover.silent_at()) return EndStream(client::Silence());

  v1::BroadcastStreamRequest request;
  if (!call_ && Now() >= failover.retry_at()) {
    outbox_.OnStreamOpened(Now());
    outbox_.NextRequest(request);
    world_.Trace(name(), "opens a stream to ", NodeOf(failover).name());
    may_send_ = false;
    Open(NodeOf(failover).replicate(), call_, service::ToCore(request, /*first=*/true),
         [this](const core::BroadcastIndication& indication) { OnIndication(indication); });
  } else if (call_ && may_send_ && outbox_.NextRequest(request)) {
    may_send_ = false;
    call_->Send(service::ToCore(request, /*first=*/false));
  }
  WakeAt(call_ ? failover.silent_at() : failover.retry_at());
}

void Publisher::OnIndication(const core::BroadcastIndication& indication) {
  if (const auto* ended = std::get_if<core::Ended>(&indication)) return EndStream(ended->status);
  if (const auto* acknowledged = std::get_if<core::Acknowledged>(&indication)) OnAcknowledged(*acknowledged);
  may_send_ |= std::holds_alternative<core::WantsMore>(indication);
  Advance();
}

void Publisher::OnAcknowledged(const core::Acknowledged& acknowledged) {
  v1::BroadcastStreamResponse response;
  service::Fill(acknowledged, response);
  if (!outbox_.OnAcknowledged(response, Now())) return world_.Fail(name() + " had more acknowledged than it sent");
  for (const v1::Acknowledgement& run : response.acknowledgements()) {
    for (uint64_t seq = run.first_seq(); seq < run.first_seq() + run.count(); ++seq) {
      checkers::Published& published = acknowledged_.messages.emplace_back(std::move(pending_.front()));
      pending_.pop_front();
      published.acknowledged = world_.now();
      world_.Trace(name(), "has ", published.payload, " at ", run.origin(), ":", seq, run.duplicate() ? " again" : "");
      ledger_.receipts.push_back({published.payload, client::CompleteStem(run.receipt_stem(), seq)});
    }
  }
}

void Publisher::EndStream(const absl::Status& status) {
  world_.Trace(name(), "loses its stream: ", status);
  Drop(call_);
  const client::Outbox::Failure failure = outbox_.OnStreamEnded(status, Now());
  const absl::Status& outcome = failure.count > 0 ? failure.status : status;
  if (client::IsRefusal(outcome) && !absl::IsResourceExhausted(outcome)) {
    world_.Fail(name() + " was wrongly refused: " + outcome.ToString());
  }
  if (failure.count > 0) {
    world_.Trace(name(), "gives up ", failure.count, " from ", pending_.front().payload, " on: ", failure.status);
    const bool in_doubt = absl::StrContains(failure.status.message(), "may still be delivered");
    GiveUp(failure.count, /*refused=*/!in_doubt);
  }
  Advance();
}

// These follow what was acknowledged, but later messages do not follow them.
void Publisher::GiveUp(size_t count, bool refused) {
  checkers::PublisherLog& log = ledger_.broadcast.publishers.emplace_back(checkers::PublisherLog{.name = name()});
  for (; count > 0; --count, pending_.pop_front()) {
    checkers::Published& published = log.messages.emplace_back(std::move(pending_.front()));
    published.refused = refused;
    if (!acknowledged_.messages.empty()) published.after.push_back(acknowledged_.messages.back().payload);
  }
}

KeyedSender::KeyedSender(Setup setup, const std::string& key, const std::string& payload)
    : Client(std::move(setup)),
      published_(ledger_.broadcast.publishers.emplace_back().messages.emplace_back(
          checkers::Published{.payload = payload, .topic = "keyed", .sent = world_.now()})) {
  request_.set_key(key);
  request_.set_topic(published_.topic);
  request_.set_payload(payload);
}

void KeyedSender::Attempt(Node& node) {
  world_.Trace(name(), "sends ", published_.payload, " through ", node.name());
  ++unrefused_attempts_;
  published_.refused = false;
  node.replicate().Open(service::ToCore(request_), [this](const core::BroadcastIndication& indication) {
    if (const auto* acknowledged = std::get_if<core::Acknowledged>(&indication)) {
      v1::BroadcastResponse response;
      service::Fill(*acknowledged, response);
      world_.Trace(name(), "has ", published_.payload, " at ", response.origin(), ":", response.seq());
      if (!published_.acknowledged) published_.acknowledged = world_.now();
      ledger_.receipts.push_back({published_.payload, response.receipt()});
    }
    const auto* ended = std::get_if<core::Ended>(&indication);
    if (ended == nullptr || !client::IsRefusal(ended->status)) return;
    published_.refused = --unrefused_attempts_ == 0;
    if (!absl::IsResourceExhausted(ended->status) && !absl::IsAlreadyExists(ended->status)) {
      world_.Fail(name() + " was wrongly refused: " + ended->status.ToString());
    }
  });
}

}  // namespace epochcast::sim
