#include "tests/sim/clients/fence_user.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/broadcast/logs/payloads.h"
#include "core/broadcast/reading/token_text.h"

namespace epochcast::sim {
namespace {

constexpr char kElection[] = "writer";
// A log's messages must stay where they are.
constexpr size_t kMostNumbered = 64;

}  // namespace

void FenceUser::Act() {
  Random& random = world_.random();
  if (random.Chance(fences_.empty() ? 0.6 : 0.2))
    return Raise(random.Chance(0.8) ? ++highest_token_ : highest_token_ / 2 + 1);
  if (random.Chance(0.02)) return Delete();
  if (messages_.empty() || random.Chance(0.7)) Send();
  Message& recent = messages_[messages_.size() - 1 - random.Below(std::min<size_t>(messages_.size(), 4))];
  Attempt(recent);
  if (random.Chance(0.3)) Raise(++highest_token_);
  world_.After(random.Spread(50us, 300ms), [this, &recent] { Attempt(recent); });
}

void FenceUser::Raise(uint64_t token) {
  // After a deletion only the host's look at the election keeps a deposed holder from raising the fence again.
  if (ever_deleted_) token = ++highest_token_;
  highest_token_ = std::max(highest_token_, token);
  Node& node = AnyNode();
  world_.Trace(name(), "raises the fence to ", token, " through ", node.name());
  node.replicate().Open(core::ChangeTable{internal::Command::VERB_RAISE_FENCE, kElection, token},
                        [this, token](const core::BroadcastIndication& indication) {
                          const auto* raised = std::get_if<core::Raised>(&indication);
                          if (raised == nullptr) return;
                          fences_.push_back({raised->fence, token});
                          internal::FenceText fence;
                          core::DecodeText(raised->fence[0], raised->fence.substr(2), fence);
                          world_.Trace(name(), "has the fence of ", token, " at index ", fence.index());
                          if (!ever_deleted_) ledger_.broadcast.raises.push_back({kElection, token, fence.index()});
                        });
}

void FenceUser::Delete() {
  world_.Trace(name(), "deletes the fence");
  ever_deleted_ = true;
  AnyNode().replicate().Open(core::ChangeTable{internal::Command::VERB_DELETE_FENCE, kElection}, [](const auto&) {});
}

void FenceUser::Send() {
  Random& random = world_.random();
  const std::string payload = absl::StrCat(name(), "#", messages_.size());
  core::Publication publication{.topic = random.OneOf({"orders.new", "logs"}), .ordered = random.Chance(0.5)};
  core::AppendPayload(payload, publication.body);

  checkers::PublisherLog* log = numbered_;
  const bool keyed = random.Chance(0.4);
  if (keyed || log == nullptr || log->messages.size() == kMostNumbered) {
    log = &ledger_.broadcast.publishers.emplace_back(checkers::PublisherLog{.name = payload});
    log->messages.reserve(keyed ? 1 : kMostNumbered);
  }
  checkers::Published& published = log->messages.emplace_back(
      checkers::Published{.payload = payload, .topic = publication.topic, .sent = world_.now()});
  if (keyed) {
    publication.key = payload;
  } else {
    numbered_ = log;
    publication.publisher = log->name;
    publication.first_number = log->messages.size();
  }
  if (!fences_.empty() && random.Chance(0.8)) {
    const Fence& fence = fences_[fences_.size() - 1 - (random.Chance(0.2) ? random.Below(fences_.size()) : 0)];
    publication.fence = fence.text;
    published.election = kElection;
    published.token = ever_deleted_ ? 0 : fence.token;
  }
  Attempt(messages_.emplace_back(Message{&published, std::move(publication)}));
}

void FenceUser::Attempt(Message& message) {
  Node& node = AnyNode();
  world_.Trace(name(), "sends ", message.published->payload, " under ", message.published->token, " through ",
               node.name());
  ++message.attempts;
  node.replicate().Open(
      core::Publish{.publications = {message.publication}, .last = true},
      [this, &message](const core::BroadcastIndication& indication) {
        if (const auto* acknowledged = std::get_if<core::Acknowledged>(&indication)) {
          return OnVerdict(message, acknowledged->runs.front());
        }
        --message.attempts;
        const absl::Status& status = std::get<core::Ended>(indication).status;
        // An earlier number may not have got anywhere.
        if (client::IsRefusal(status) && !absl::IsResourceExhausted(status) && !absl::IsFailedPrecondition(status)) {
          world_.Fail(name() + " was wrongly refused: " + status.ToString());
        }
      });
}

void FenceUser::OnVerdict(Message& message, const core::Acknowledgement& run) {
  checkers::Published& published = *message.published;
  world_.Trace(name(), run.fenced_out ? "is refused " : "has ", published.payload, " at index ", run.first_index);
  if (message.accepted.value_or(!run.fenced_out) == run.fenced_out) {
    return world_.Fail("B8: " + published.payload + " was both accepted and refused");
  }
  message.accepted = !run.fenced_out;
  published.refused = run.fenced_out;
  if (run.fenced_out) {
    const bool is_current = !ever_deleted_ && published.token == highest_token_;
    if (message.publication.fence.empty() || is_current)
      world_.Fail("B8: " + published.payload + " was refused without a later fence");
    return;
  }
  if (!published.acknowledged) published.acknowledged = world_.now();
  if (!run.first_index) {
    if (message.publication.ordered && !ledger_.broadcast.retention)
      world_.Fail("B7: " + published.payload + " got no place");
  } else if (published.index == 0) {
    published.index = run.first_index.value();
    published.placed = world_.now();
  } else if (published.index != run.first_index.value()) {
    world_.Fail("B7: " + published.payload + " got two places");
  }
}

void FenceUser::Advance() {
  for (Message& message : messages_) {
    if (!message.accepted && message.attempts == 0) Attempt(message);
  }
  if (!done()) WakeAt(Now() + absl::Milliseconds(20));
}

bool FenceUser::done() const {
  return std::ranges::all_of(messages_, [](const Message& message) { return message.accepted.has_value(); });
}

}  // namespace epochcast::sim
