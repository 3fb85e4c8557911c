#include "core/broadcast/publishing/own_log.h"

#include "absl/strings/str_cat.h"
#include "core/broadcast/logs/origins.h"
#include "core/coverage.h"
#include "core/storage/records.h"

namespace epochcast::core {

OwnLog::OwnLog(const Config& config, const KeyValueReader& store, Membership& membership, Logs& logs,
               const Copies& copies, const OrderLog& order)
    : config_(config),
      membership_(membership),
      logs_(logs),
      copies_(copies),
      order_(order),
      index_(store, order),
      stored_origin_(LoadNumber(store, keys::Kind::kOwnOrigin)),
      recovered_length_(logs[stored_origin_].tip.seq) {}

void OwnLog::Claim(bool waiting, Instant now, NodeEffects& out) {
  if (origin_ || membership_.roster().standing() != internal::STANDING_VOTER || !membership_.roster().booted()) return;
  if (stored_origin_ && HoldsLongestTail()) {
    Reached(logs_[stored_origin_].tip.seq > recovered_length_ ? RarePath::kOriginTailPulled : RarePath::kOriginKept);
    origin_ = stored_origin_;
  } else {
    if (!waiting) return;
    // Every origin stays in every table of logs, so keeping one is worth a short wait after a start.
    const Instant give_up_at = membership_.booted_at() + config_.lease / 2;
    if (stored_origin_ && now < give_up_at) return out.WakeBy(give_up_at);
    if (stored_origin_) Reached(RarePath::kOriginMinted);
    origin_ = MintOrigin(config_.boot_id, config_.self);
    PutNumber(keys::Kind::kOwnOrigin, origin_.value(), out.write);
  }
  uncommitted_.push_back(logs_[origin_].tip);
  out.Note(Notice::Level::kInfo, absl::StrCat("publishing as origin ", origin_.value(),
                                              origin_ == stored_origin_ ? ", as before" : ", which is new"));
}

bool OwnLog::HoldsLongestTail() {
  // A learner's old store may have relayed more than anyone has yet reported.
  const SlotSet voters =
      config_.peers().Where([&](Slot peer) { return membership_.ReportOf(peer).standing == internal::STANDING_VOTER; });
  if (voters != config_.peers() || !membership_.TakeCensus(voters)) return false;
  const Log& log = logs_[stored_origin_];
  const BySlot<Copy>& copies = copies_[stored_origin_];
  return log.synced.seq == log.tip.seq &&
         voters.Where([&](Slot peer) { return copies[peer].received > log.tip.seq; }).empty();
}

bool OwnLog::HasRoom() const {
  const Log& log = logs_[origin_];
  return log.tip.bytes - std::min(uncommitted_.front().bytes, log.synced.bytes) < config_.budgets.uncommitted_bytes;
}

Position OwnLog::AddCommands(uint32_t count, std::string_view body, Moment moment, Write& out) {
  Begin(/*commands=*/true, moment, out);
  const Position first{origin_, length() + 1};
  open_.Add({}, count, body);
  Seal(moment, out);
  return first;
}

// A batch says what its origin knew when it admitted the messages, so it cannot span two eras.
void OwnLog::Begin(bool commands, Moment moment, Write& out) {
  const internal::Era& era = order_.decided().prefix().era;
  if (open_.count() != 0 && (commands || stamp_.era != era.number())) Seal(moment, out);
  stamp_ = {.era = era.number(), .forgotten_eras = era.forgotten(), .commands = commands};
}

Position OwnLog::Add(const RunFields& fields, uint32_t count, std::string_view body, Moment moment, Write& out) {
  Begin(/*commands=*/false, moment, out);
  const Position first{origin_, length() + 1};
  open_.Add(fields, count, body);
  if (!fields.publisher.empty()) {
    index_.Expect(fields.publisher, {first, fields.first_number, count, fields.fence, stamp_.era});
  }
  if (open_.bytes() >= config_.budgets.batch_bytes) Seal(moment, out);
  return first;
}

void OwnLog::Review() {
  const Log& log = logs_[origin_];
  index_.OnOwnLogSynced(log.synced.seq);
  while (uncommitted_.size() > 1 && uncommitted_[1].seq <= log.committed) uncommitted_.pop_front();
}

void OwnLog::SealIfDiskIdle(Moment moment, Write& out) {
  const Log& log = logs_[origin_];
  if (open_.count() != 0 && log.synced.seq == log.tip.seq) Seal(moment, out);
}

void OwnLog::Seal(Moment moment, Write& out) {
  stamp_.wall_micros = moment.wall_micros;
  // Earlier batches of this log carry the rest of what was settled, and this one follows them.
  BatchPtr batch = open_.Seal(origin_, logs_[origin_].tip, logs_.TakeNewlySettled(), stamp_);
  uncommitted_.push_back(EndOf(*batch));
  logs_.Append(std::move(batch), out);
}

}  // namespace epochcast::core
