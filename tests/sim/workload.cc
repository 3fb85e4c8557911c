#include "tests/sim/workload.h"

#include "absl/strings/str_cat.h"
#include "tests/sim/clients/cursor_user.h"

namespace epochcast::sim {
namespace {

// Most are recent, since only those can be ahead of a node.
template <class T>
const T* PickRecent(Random& random, const std::vector<T>& items) {
  return items.empty() ? nullptr : &items[items.size() - 1 - random.Below(std::min<size_t>(items.size(), 3))];
}

}  // namespace

Workload::Workload(Stage& stage, bool steady_holders)
    : stage_(stage), world_(stage.world()), random_(world_.random()), everyone_(stage.cluster().everyone()) {
  AddWatchers({});
  AddWatchers({.eventual = true});
  // A seed that leans to one primitive has the time to go deep in it.
  const int leaning = random_.OneOf({-1, 0, 1});
  for (int i = 0; i < 1 - leaning; ++i) AddElection(absl::StrCat("job", i), steady_holders);
  if (leaning < 0 && random_.Chance(0.6)) {
    for (const char* name : {"brief0", "brief1", "brief2"}) AddPassingElection(name);
  }
  for (int i = 0; i < 2 + leaning; ++i) AddPublisher();
  AddReader(nullptr, /*follows=*/true);
  if (leaning < 0) return;

  Repeat(2s, [this] { AddReader(nullptr, /*follows=*/false); });
  if (random_.Chance(0.5)) Repeat(800ms, [this] { SendKeyed(); });
  if (random_.Chance(0.6)) {
    fence_user_ = &stage_.Add<FenceUser>("fenced", everyone_);
    Repeat(random_.OneOf({150ms, 500ms}), [this] { fence_user_->Act(); });
  }
  if (random_.Chance(0.4)) {
    auto& cursor_user = stage_.Add<CursorUser>("named", everyone_);
    Repeat(600ms, [&cursor_user] { cursor_user.Act(); });
  }
  if (random_.Chance(0.25)) {
    stage.ledger().broadcast.retention = true;
    Repeat(1500ms, [this] { Trim(); });
  }
}

void Workload::WindDown() {
  winding_down_ = true;
  if (fence_user_ != nullptr) fence_user_->Finish();
  for (Reader* reader : readers_) reader->Hurry();
  for (StockCandidate* candidate : stock_candidates_) candidate->Leave(/*resigns=*/random_.Chance(0.5));
  for (Candidate* candidate : candidates_) {
    candidate->process().Resume();
    candidate->Campaign();
  }
}

void Workload::AddPublisher() {
  const absl::Duration timeout = absl::Seconds(random_.OneOf({1, 2, 2, 8}));
  auto& publisher = stage_.Add<Publisher>(absl::StrCat("p", publishers_.size()), everyone_, timeout);
  publishers_.push_back(&publisher);
  if (random_.Chance(0.4)) AddReader(&publisher, /*follows=*/true);
  Repeat(random_.OneOf({300ms, 600ms, 1200ms}), [this, &publisher] { PublishBurst(publisher); });
}

void Workload::AddReader(Publisher* publisher, bool follows) {
  Reader::Habits habits{.from_now = random_.Chance(follows ? 0.2 : 0.6),
                        .follows = follows,
                        .longest_think = random_.OneOf<Duration>({100us, 100us, 5ms, 1s}),
                        .restlessness = random_.OneOf({0.0, 0.03, 0.2}),
                        .causality = random_.OneOf({0.0, 0.0, 0.5, 1.0}),
                        .publisher = publisher};
  if (random_.Chance(0.3)) habits.topics = {random_.OneOf({"orders.*", "orders.new", "logs"}), "keyed"};
  readers_.push_back(&stage_.Add<Reader>(absl::StrCat("r", readers_.size()), everyone_, std::move(habits)));
}

void Workload::AddElection(const std::string& name, bool steady_holders) {
  elections_.push_back(name);
  AddWatchers({.election = name});
  for (int64_t left = random_.Between(1, 3); left > 0; --left) {
    std::optional<Duration> ttl;
    if (random_.Chance(0.4)) ttl = random_.OneOf({800ms, 1000ms, 2000ms});
    auto& candidate = stage_.Add<Candidate>(absl::StrCat("c", candidates_.size()), everyone_, name, ttl);
    candidates_.push_back(&candidate);
    candidate.Campaign();
    if (!steady_holders) Repeat(random_.OneOf({500ms, 1500ms, 4000ms}), [this, &candidate] { Disturb(candidate); });
  }
  if (steady_holders || random_.Chance(0.6)) return;
  auto& stock = stage_.Add<StockCandidate>(name + "-stock", everyone_, name, random_.OneOf({800ms, 2000ms}));
  stock_candidates_.push_back(&stock);
  Repeat(3s, [this, &stock] { stock.process().Pause(random_.Spread(20ms, 2s)); });
}

// Its clients come and go, so that the name is folded and taken up again.
void Workload::AddPassingElection(const std::string& name) {
  auto& watcher =
      stage_.Add<Watcher>(name + "-watcher", SlotSet::Of(random_.Member(everyone_)), core::Watch{.election = name});
  watcher.LookAway(1h);
  Repeat(random_.OneOf({1500ms, 4000ms}), [this, name, &watcher] {
    auto& candidate = stage_.Add<Candidate>(NextPayload(name), everyone_, name);
    candidate.Campaign();
    if (random_.Chance(0.7)) watcher.LookAway({});
    world_.After(random_.Spread(2ms, 400ms), [this, &candidate, &watcher] {
      random_.Chance(0.8) ? candidate.Resign() : candidate.Crash();
      watcher.LookAway(1h);
    });
  });
}

void Workload::AddWatchers(const core::Watch& watch) {
  const std::string subject = watch.eventual ? "eventual" : watch.election.empty() ? "leased" : watch.election;
  for (Node& node : stage_.cluster()) {
    watchers_.push_back(&stage_.Add<Watcher>(absl::StrCat(subject, "@", node.name()), node.only(), watch));
  }
}

void Workload::PublishBurst(Publisher& publisher) {
  Duration delay{};
  for (int left = random_.OneOf({1, 1, 2, 3, 8}); left > 0 && publisher.pending() < 20; --left) {
    if (random_.Chance(0.5)) delay += random_.Spread(50us, 3ms);
    world_.After(delay, [this, &publisher] {
      if (winding_down_) return;
      Publisher::Message message{.payload = NextPayload(publisher.name()),
                                 .topic = random_.OneOf({"orders.new", "orders.new", "orders.paid", "logs", ""})};
      if (random_.Chance(0.1)) message.key = message.payload;
      if (random_.Chance(0.2)) message.after_receipt = PickRecent(random_, stage_.ledger().receipts);
      if (random_.Chance(0.1)) message.after_bookmark = PickRecent(random_, stage_.ledger().bookmarks);
      publisher.Publish(message);
    });
  }
}

void Workload::SendKeyed() {
  if (keyed_senders_.empty() || random_.Chance(0.5)) {
    // Now and then two payloads race under one key.
    const std::string key = absl::StrCat("key", keyed_senders_.size() - (random_.Chance(0.2) ? 1 : 0));
    keyed_senders_.push_back(&stage_.Add<KeyedSender>("keyed", everyone_, key, NextPayload(key)));
  }
  KeyedSender& sender = **PickRecent(random_, keyed_senders_);
  for (int left = random_.OneOf({1, 2}); left > 0; --left) sender.Attempt(stage_.cluster()[random_.Member(everyone_)]);
}

void Workload::Trim() {
  const Ledger::Bookmark* bookmark = PickRecent(random_, stage_.ledger().bookmarks);
  if (bookmark == nullptr) return;
  for (Node& node : stage_.cluster()) {
    if (random_.Chance(0.2)) continue;
    world_.Trace("operator", "trims ", node.name());
    node.replicate().Open(core::Trim{bookmark->cursor, /*force=*/true},
                          [this](const core::BroadcastIndication& indication) {
                            const auto* ended = std::get_if<core::Ended>(&indication);
                            if (ended != nullptr && client::IsRefusal(ended->status)) {
                              world_.Fail("a trim was wrongly refused: " + ended->status.ToString());
                            }
                          });
  }
}

void Workload::Disturb(Candidate& candidate) {
  const Duration span = random_.Spread(20ms, 2s);
  const uint64_t choice = random_.Below(5);
  if (choice < 2) {
    world_.Trace(candidate.name(), "pauses for ", span.count(), " us");
    return candidate.process().Pause(span);
  }
  world_.Trace(candidate.name(), choice == 2 ? "crashes" : "resigns");
  choice == 2 ? candidate.Crash() : candidate.Resign();
  world_.After(span, [&candidate] { candidate.Campaign(); });
}

void Workload::Repeat(Duration longest_gap, const std::function<void()>& act) {
  world_.After(random_.Between(1ms, longest_gap), [this, longest_gap, act] {
    if (winding_down_) return;
    act();
    Repeat(longest_gap, act);
  });
}

std::string Workload::NextPayload(const std::string& sender) {
  std::string payload = absl::StrCat(sender, "#", ++payloads_);
  if (random_.Chance(0.1)) payload.append(random_.Below(100), '.');
  return payload;
}

}  // namespace epochcast::sim
