#include "tests/sim/clients/reader.h"

#include <algorithm>

#include "core/broadcast/reading/cursor.h"
#include "service/driver/translate.h"

namespace epochcast::sim {

Reader::Reader(Setup setup, Habits habits)
    : Client(std::move(setup)),
      habits_(std::move(habits)),
      failover_(NewFailover(absl::InfiniteDuration())),
      resume_({}) {
  BeginLog();
}

bool Reader::Reached(const core::Prefix& order) const {
  const auto cursor = core::ParseCursor(resume_.cursor());
  return cursor.ok() && std::ranges::all_of(order.logs, [&](const auto& log) {
           return log.second.message_index <= cursor->prefix.index ||
                  cursor->ahead[log.first] >= log.second.message_seq;
         });
}

void Reader::Hurry() {
  habits_.longest_think = 100us;
  habits_.restlessness = 0;
  process().Resume();
  WakeAt(Now());
}

void Reader::BeginLog() {
  log_ = ledger_.broadcast.readers.size();
  using From = checkers::ReaderLog::From;
  ledger_.broadcast.readers.push_back({.name = name(),
                                       .topics = habits_.topics,
                                       .from = habits_.from_now ? From::kNow : From::kStart,
                                       .opened = world_.now()});
  Restart(habits_.from_now ? "now" : "start");
}

void Reader::Restart(const std::string& from) {
  Drop(call_);
  const bool follow = habits_.follows && world_.random().Chance(0.8);
  resume_ = client::ResumePoint({.from = from, .topics = habits_.topics, .follow = follow});
  failover_ = NewFailover(absl::InfiniteDuration());
  WakeAt(Now());
}

void Reader::Advance() {
  if (call_ && std::exchange(owes_next_page_, false)) call_->Send(core::NextPage{});
  if (call_ || finished()) return;
  if (Now() < failover_.retry_at()) return WakeAt(failover_.retry_at());

  failover_.OnAttempt(Now());
  Node& node = NodeOf(failover_);
  world_.Trace(name(), "subscribes on ", node.name());
  log().resumptions.push_back({node.name(), log().deliveries.size()});
  asked_ = world_.now();
  owes_next_page_ = false;
  core::Subscribe request = service::ToCore(resume_.OnStreamOpened());
  request.causal = world_.random().Chance(habits_.causality);
  Open(node.replicate(), call_, std::move(request), [this](const core::BroadcastIndication& event) {
    const auto* page = std::get_if<core::Page>(&event);
    page != nullptr ? OnPage(*page) : OnEnded(std::get<core::Ended>(event).status);
  });
}

void Reader::OnPage(const core::Page& page) {
  if (owes_next_page_) return world_.Fail(name() + " got a page that it had not asked for");
  service::Fill(page, /*compact_cursors=*/true, response_);
  resume_.OnResponse(response_, failover_);
  if (!log().started) log().started = world_.now();

  const std::string* stem = nullptr;
  for (const v1::Deliver& deliver : response_.delivers()) {
    if (!deliver.cursor_stem().empty()) stem = &deliver.cursor_stem();
    if (stem == nullptr) return world_.Fail(name() + " got a message without a cursor");
    if (!Take(deliver, *stem)) return;
  }
  if (response_.caught_up()) {
    world_.Trace(name(), "has caught up");
    log().caught_up.push_back({asked_, log().deliveries.size()});
  }
  if (world_.random().Chance(0.2)) ledger_.bookmarks.push_back({{log_, log().deliveries.size()}, response_.cursor()});
  owes_next_page_ = true;
  WakeAt(Now() + absl::FromChrono(world_.random().Spread(10us, habits_.longest_think)));
}

bool Reader::Take(const v1::Deliver& deliver, const std::string& cursor_stem) {
  world_.Trace(name(), "reads ", deliver.payload(), " at ", deliver.origin(), ":", deliver.seq(), " index ",
               deliver.index());
  log().deliveries.push_back({deliver.payload(), deliver.topic(), deliver.index()});
  if (habits_.publisher != nullptr) habits_.publisher->NoteRead(deliver, {log_, log().deliveries.size()});
  if (!world_.random().Chance(habits_.restlessness)) return true;
  Restart(client::CompleteStem(cursor_stem, deliver.seq()));
  return false;
}

void Reader::OnEnded(const absl::Status& status) {
  world_.Trace(name(), "loses its stream: ", status);
  Drop(call_);
  if (status.ok()) {
    if (!resume_.finished()) return world_.Fail(name() + "'s stream ended OK before it had caught up");
    if (habits_.follows) Restart(std::string(resume_.cursor()));
  } else if (failover_.OnFailure(status, Now()).ok()) {
    WakeAt(Now());
  } else if (absl::IsOutOfRange(status)) {
    log().told_of_gap = true;
    BeginLog();
  } else {
    world_.Fail(name() + " was wrongly refused: " + status.ToString());
  }
}

}  // namespace epochcast::sim
