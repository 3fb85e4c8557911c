#include "core/broadcast/replication/catch_up.h"

#include "absl/strings/str_cat.h"

namespace epochcast::core {

absl::Status CatchUpRounds::Round::status() const {
  return overdue_ ? absl::UnavailableError("no majority answers this node, so it cannot tell what was acknowledged")
                  : absl::OkStatus();
}

CatchUpRounds::Ticket CatchUpRounds::Start() {
  if (!has_unlaunched()) rounds_.push_back(std::make_shared<Round>());
  return rounds_.back();
}

void CatchUpRounds::Restart() {
  for (const std::shared_ptr<Round>& round : rounds_) *round = {};
}

bool CatchUpRounds::Step(Instant now, NodeEffects& out) {
  // Like its peers, this node answers only once it cannot go back to the configuration before.
  if (!membership_.members().synced()) return false;
  bool news = false;
  for (const std::shared_ptr<Round>& round : rounds_) {
    if (round->probe_ == 0) Launch(*round, now);
    news |= Advance(*round, now, out);
  }
  std::erase_if(rounds_, [](const auto& round) { return round->reached_ || round.use_count() == 1; });
  return news;
}

void CatchUpRounds::Launch(Round& round, Instant now) {
  round.probe_ = membership_.Probe();
  round.deadline_ = now + 2 * config_.lease;
  Frontier& own = round.answers_[config_.self].emplace();
  for (const auto& [origin, log] : logs_.all()) own.Advance(Position{origin, log.synced.seq});
}

bool CatchUpRounds::Advance(Round& round, Instant now, NodeEffects& out) {
  for (const Slot peer : config_.peers()) {
    const bool votes = membership_.ReportOf(peer).standing == internal::STANDING_VOTER;
    if (!round.answers_[peer] && votes && membership_.HasAnswered(peer, round.probe_)) {
      round.answers_[peer] = copies_.SyncedBeyond(peer, logs_.delivered());
    }
  }
  const SlotSet answered = config_.everyone().Where([&](Slot member) { return round.answers_[member].has_value(); });
  if (!config_.quorum().IsMajority(answered)) {
    if (now < round.deadline_) out.WakeBy(round.deadline_);
    return now >= round.deadline_ && !std::exchange(round.overdue_, true);
  }
  round.overdue_ = false;
  // Any majority will do. One member's answer may hold a tail that nobody else has, and that dies with it.
  if (config_.quorum().IsMajority(
          answered.Where([&](Slot member) { return logs_.delivered().Covers(*round.answers_[member]); }))) {
    round.reached_ = logs_.delivered();
  }
  return round.reached_.has_value();
}

absl::Status NotInCluster(const char* what) {
  return absl::DataLossError(absl::StrCat(what,
                                          " names messages that this cluster does not have: it was restored from an "
                                          "earlier backup, or is not the cluster that they came from"));
}

}  // namespace epochcast::core
