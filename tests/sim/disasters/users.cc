#include "tests/sim/disasters/users.h"

#include <algorithm>
#include <memory>

#include "absl/strings/str_cat.h"
#include "service/driver/translate.h"

namespace epochcast::sim {
namespace {

using Reading = checkers::DisasterHistory::Reading;

// For a call to a cluster that has recovered.
constexpr Duration kPatience = 8s;

void Collect(const core::BroadcastIndication& indication, Answer& answer) {
  if (const auto* acknowledged = std::get_if<core::Acknowledged>(&indication)) {
    v1::BroadcastResponse response;
    service::Fill(*acknowledged, response);
    answer.cursor = response.receipt();
    answer.position = acknowledged->runs.front().first;
  } else if (const auto* page = std::get_if<core::Page>(&indication)) {
    v1::SubscribeResponse response;
    service::Fill(*page, /*compact_cursors=*/true, response);
    for (const v1::Deliver& deliver : response.delivers()) answer.payloads.push_back(deliver.payload());
    answer.cursor = response.cursor();
  }
}

// A cluster that was restored from an older backup does not know the ones that came in between.
bool TellsOfLoss(const absl::Status& status) { return absl::IsDataLoss(status) || absl::IsFailedPrecondition(status); }

v1::BroadcastRequest KeyedRequest(const std::string& payload) {
  v1::BroadcastRequest request;
  request.set_key(payload.substr(0, payload.find('.')));
  request.set_payload(payload);
  return request;
}

}  // namespace

void Ask(World& world, Node& node, core::BroadcastRequest request, Duration timeout,
         std::function<void(const Answer&)> done) {
  struct Pending {
    void End(absl::Status status) {
      const std::shared_ptr<Call<core::BroadcastCore>> open = call.lock();
      if (open) open->Abandon();
      answer.status = std::move(status);
      if (done) std::exchange(done, nullptr)(answer);
    }

    std::function<void(const Answer&)> done;
    Answer answer;
    std::weak_ptr<Call<core::BroadcastCore>> call;
  };
  const auto pending = std::make_shared<Pending>(Pending{.done = std::move(done)});
  pending->call = node.replicate().Open(std::move(request), [pending](const core::BroadcastIndication& indication) {
    if (const auto* ended = std::get_if<core::Ended>(&indication)) return pending->End(ended->status);
    Collect(indication, pending->answer);
    if (std::holds_alternative<core::Page>(indication)) pending->call.lock()->Send(core::NextPage{});
  });
  world.After(timeout, [pending] { pending->End(absl::DeadlineExceededError("the call does not end")); });
}

Users::Users(Stage& stage, checkers::DisasterHistory& history)
    : cluster_(stage.cluster()), world_(stage.world()), random_(world_.random()), history_(history) {
  Repeat(random_.OneOf({100ms, 300ms, 1000ms}), [this] { Send(); });
  Repeat(1500ms, [this] { Resend(); });
  for (const char* name : {"eager", "lazy"}) {
    Reader& reader = readers_.emplace_back(Reader{.name = name});
    Repeat(readers_.size() == 1 ? 400ms : 4s, [this, &reader] { Read(reader, /*insist=*/false); });
  }
  for (const char* name : {"c0", "c1"}) {
    std::optional<Duration> ttl;
    if (random_.Chance(0.3)) ttl = random_.OneOf<Duration>({2s, 60s});
    candidates_.push_back(&stage.Add<Candidate>(name, cluster_.everyone(), "job", ttl));
    candidates_.back()->Campaign();
  }
  Repeat(random_.OneOf({500ms, 3000ms}), [this] { ChangeHolder(); });
}

void Users::Doze(Duration span) {
  dozing_until_ = world_.now() + span;
  for (Candidate* candidate : candidates_) candidate->process().Pause(span);
}

void Users::DistrustKeys() {
  keys_distrusted_ = history_.retention;
  for (Sent& sent : sent_) sent.message.may_repeat |= keys_distrusted_;
}

void Users::Send(size_t padding) {
  NewMessage(padding);
  Attempt(sent_.size() - 1, /*retries=*/5);
}

void Users::Resend() {
  if (!sent_.empty()) Attempt(random_.Below(sent_.size()), /*retries=*/0);
}

Users::Sent& Users::NewMessage(size_t padding) {
  const std::string payload = absl::StrCat("m", sent_.size(), std::string(padding, '.'));
  history_.messages.push_back({.payload = payload, .sent = world_.now(), .may_repeat = keys_distrusted_});
  return sent_.emplace_back(Sent{.message = history_.messages.back()});
}

void Users::Attempt(size_t index, int retries) {
  Sent& sent = sent_[index];
  sent.message.may_repeat |= history_.retention && index < remembered_from_;
  Call(service::ToCore(KeyedRequest(sent.message.payload)), 700ms, [this, index, retries, &sent](const Answer& answer) {
    world_.Trace("user", "sent m", index, " at ", answer.position.origin, ":", answer.position.seq, ": ",
                 answer.status);
    if (!answer.status.ok()) {
      if (retries > 0 && index >= remembered_from_) Attempt(index, retries - 1);
    } else if (!std::exchange(sent.message.acknowledged, true)) {
      sent.receipt = answer.cursor;
      sent.position = answer.position;
      sent.acknowledged = world_.now();
    }
  });
}

void Users::AcceptLoss(const std::function<bool(core::Position, Time)>& survives) {
  history_.data_lost = true;
  for (Sent& sent : sent_) {
    sent.message.may_be_lost |= sent.message.acknowledged && !survives(sent.position, sent.acknowledged);
  }
}

void Users::NameReceipts() {
  // NOLINTNEXTLINE(modernize-loop-convert): the loop adds messages.
  for (size_t index = 0, count = sent_.size(); index < count; ++index) {
    Sent& named = sent_[index];
    if (!named.message.acknowledged || !random_.Chance(named.message.may_be_lost ? 0.5 : 0.05)) continue;
    v1::BroadcastRequest request = KeyedRequest(NewMessage(0).message.payload);
    request.add_after(named.receipt);
    Call(service::ToCore(request), kPatience, [this, &named](const Answer& answer) {
      if (answer.status.ok() || TellsOfLoss(answer.status)) {
        named.message.receipt_honoured = answer.status.ok();
      } else if (!absl::IsResourceExhausted(answer.status)) {
        world_.Fail(absl::StrCat("a broadcast after ", named.message.payload, " fails: ", answer.status.ToString()));
      }
    });
  }
}

void Users::CatchUp() {
  for (Reader& reader : readers_) Read(reader, /*insist=*/true);
}

void Users::Read(Reader& reader, bool insist) {
  if (std::exchange(reader.busy, true)) return;
  if (reader.reading == nullptr) reader.reading = &history_.readings.emplace_back(Reading{.reader = reader.name});
  const core::Subscribe subscribe{.from = reader.cursor.empty() ? "start" : reader.cursor, .no_follow = true};
  Call(subscribe, insist ? kPatience : 1s, [this, &reader, insist](const Answer& answer) {
    world_.Trace(reader.name, "reads ", answer.payloads.size(), " messages: ", answer.status);
    reader.busy = false;
    if (!answer.cursor.empty()) {
      reader.cursor = answer.cursor;
      if (!reader.reading->started) reader.reading->started = world_.now();
      std::ranges::copy(answer.payloads, std::back_inserter(reader.reading->payloads));
    }
    if (TellsOfLoss(answer.status) || absl::IsOutOfRange(answer.status)) {
      reader.reading->end = TellsOfLoss(answer.status) ? Reading::End::kToldOfLoss : Reading::End::kToldOfGap;
      reader = {.name = reader.name};
      if (insist) Read(reader, insist);
    } else if (insist && !answer.status.ok()) {
      world_.Fail(absl::StrCat("B5: ", reader.name, " does not get to the end: ", answer.status.ToString()));
    }
  });
}

void Users::Call(core::BroadcastRequest request, Duration timeout, std::function<void(const Answer&)> done) {
  const SlotSet running = cluster_.running();
  ++open_calls_;
  Ask(world_, cluster_[random_.Member(running.empty() ? cluster_.everyone() : running)], std::move(request), timeout,
      [this, done = std::move(done)](const Answer& answer) {
        --open_calls_;
        done(answer);
      });
}

bool Users::has_holder() const {
  return std::ranges::any_of(candidates_, [](const Candidate* candidate) { return candidate->token() != 0; });
}

void Users::ChangeHolder() {
  Candidate& candidate = *random_.Pick(candidates_);
  candidate.Resign();
  world_.After(random_.Spread(20ms, 300ms), [&candidate] { candidate.Campaign(); });
}

void Users::Repeat(Duration longest_gap, const std::function<void()>& act) {
  world_.At(std::max(world_.now(), dozing_until_) + random_.Between(1ms, longest_gap), [this, longest_gap, act] {
    if (!resting_ && world_.now() >= dozing_until_) act();
    Repeat(longest_gap, act);
  });
}

}  // namespace epochcast::sim
