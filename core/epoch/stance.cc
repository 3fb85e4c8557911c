#include "core/epoch/stance.h"

#include <algorithm>

#include "core/limits.h"

namespace epochcast::core {
namespace {

Holder Share(const std::string& value) { return value.empty() ? nullptr : std::make_shared<const std::string>(value); }

Duration LeaseOf(uint64_t micros) { return Duration(std::min<uint64_t>(micros, kMaxLease.count())); }

}  // namespace

OfferId OfferId::FromRecord(const internal::OfferId& record) {
  return {Slot(record.leader()), BootId(record.boot_id()), EpochTs(record.ts())};
}

internal::OfferId OfferId::ToRecord() const {
  internal::OfferId record;
  record.set_leader(leader.value());
  record.set_boot_id(boot.value());
  record.set_ts(ts.value());
  return record;
}

Stance Stance::FromEntry(const internal::ElectionEntry& entry, SlotSet members) {
  Stance stance{
      .candidate = entry.candidate(),
      .trusted = Slot(entry.trusted()),
      .last_ts = EpochTs(entry.last_ts()),
      .lease = LeaseOf(entry.lease_micros()),
      .acknowledged = OfferId::FromRecord(entry.acknowledged()),
  };
  if (const internal::Offer& offer = entry.offer(); offer.ts() != 0) {
    stance.offer = Offer{EpochTs(offer.ts()), LeaseOf(offer.lease_micros()), offer.holding(), Share(offer.holder())};
  }
  if (const internal::Sighting& seen = entry.sighting(); members.contains(Slot(seen.leader()))) {
    stance.sighting = Sighting{Slot(seen.leader()), EpochTs(seen.ts()), Share(seen.holder()), seen.recent()};
  }
  return stance;
}

void Stance::ToEntry(internal::ElectionEntry& entry) const {
  entry.set_candidate(candidate);
  entry.set_trusted(trusted.value());
  entry.set_last_ts(last_ts.value());
  entry.set_lease_micros(lease.count());
  if (acknowledged.ts) *entry.mutable_acknowledged() = acknowledged.ToRecord();
  if (offer) {
    internal::Offer& out = *entry.mutable_offer();
    out.set_ts(offer->ts.value());
    out.set_lease_micros(offer->lease.count());
    out.set_holding(offer->holding);
    if (offer->holder) out.set_holder(*offer->holder);
  }
  if (sighting) {
    internal::Sighting& out = *entry.mutable_sighting();
    out.set_leader(sighting->leader.value());
    out.set_ts(sighting->ts.value());
    out.set_recent(sighting->recent);
    if (sighting->holder) out.set_holder(*sighting->holder);
  }
}

}  // namespace epochcast::core
