#include "core/broadcast/replication/floor_transfer.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/coverage.h"
#include "core/storage/records.h"

namespace epochcast::core {

bool CanServeFloor(const Logs& logs) {
  return std::ranges::all_of(logs.all(),
                             [](const auto& entry) { return entry.second.base.seq <= entry.second.synced.seq; });
}

internal::FloorPart ServeFloor(const internal::FloorRequest& request, const Logs& logs, const KeyValueReader& store,
                               size_t max_entries) {
  internal::FloorPart part;
  part.set_resume_key(request.resume_key());
  for (const auto& [origin, log] : logs.all()) {
    if (!log.base.seq) continue;
    internal::FloorPart::Base& base = *part.add_bases();
    base.set_origin(origin.value());
    log.base.ToRecord(*base.mutable_mark());
  }

  const std::string prefix = keys::Of(keys::Kind::kRun);
  const std::string from = request.resume_key().starts_with(prefix) ? request.resume_key() : prefix;
  store.Scan(prefix, from, [&](std::string_view key, std::string_view value) {
    if (max_entries-- == 0) {
      part.mutable_next_key()->assign(key);
      return false;
    }
    const std::optional<keys::Run> run = keys::ParseRun(key);
    auto record = Decode<internal::RunRecord>(store, key, value);
    if (run && Seq(record.first_seq()) <= logs[run->origin].base.seq) {
      internal::FloorPart::IndexEntry& entry = *part.add_index();
      entry.mutable_key()->assign(key);
      *entry.mutable_run() = std::move(record);
    }
    return true;
  });
  return part;
}

std::optional<internal::FloorRequest> FloorTransfer::Step(Slot source, Instant now) {
  if (std::exchange(source_, source) != source) Restart();
  if (!source_ || now < ask_at_) return std::nullopt;
  ask_at_ = now + config_.lease / 2;
  internal::FloorRequest request;
  request.set_resume_key(resume_key_);
  return request;
}

void FloorTransfer::OnPart(Slot from, const internal::FloorPart& part, NodeEffects& out) {
  if (from != source_ || part.resume_key() != resume_key_) return;
  Frontier bases;
  for (const auto& base : part.bases()) bases.Advance(Position{OriginId(base.origin()), Seq(base.mark().seq())});
  if (std::exchange(bases_, bases) != bases && !resume_key_.empty()) return Restart();

  // An entry is a fact about a committed batch, so it does no harm if the transfer is never finished.
  for (const internal::FloorPart::IndexEntry& entry : part.index()) {
    if (keys::ParseRun(entry.key())) out.write.Put(entry.key(), entry.run().SerializeAsString());
  }
  resume_key_ = part.next_key();
  ask_at_ = kLongAgo;
  if (!resume_key_.empty()) return;

  Reached(RarePath::kFloorInstalled);
  for (const auto& base : part.bases())
    logs_.InstallBase(OriginId(base.origin()), LogMark::FromRecord(base.mark()), out.write);
  out.Note(Notice::Level::kWarning,
           absl::StrCat("no member still keeps the messages that this node lacks: going on from the oldest that ",
                        config_.NameOf(from), " has"));
}

void FloorTransfer::Restart() {
  resume_key_.clear();
  ask_at_ = kLongAgo;
}

}  // namespace epochcast::core
