#include "core/epoch/stance.h"

#include <algorithm>

#include "core/limits.h"

namespace epochcast::core {
namespace {

Holder Share(const std::string& value) { return value.empty() ? nullptr : std::make_shared<const std::string>(value); }

Duration LeaseOf(uint64_t micros) { return Duration(std::min<uint64_t>(micros, kMaxLease.count())); }

}  // namespace

OfferId OfferId::FromRecord(const internal::OfferId& record) {
  return {Slot(record.leader()), BootId(record.boot_id()), EpochTs(record.ts()), record.moves()};
}

internal::OfferId OfferId::ToRecord() const {
  internal::OfferId record;
  record.set_leader(leader.value());
  record.set_boot_id(boot.value());
  record.set_ts(ts.value());
  record.set_moves(moves);
  return record;
}

Stance Stance::FromEntry(const internal::ElectionEntry& entry, SlotSet members) {
  Stance stance{
      .candidate = entry.candidate(),
      .trusted = Slot(entry.trusted()),
      .last_ts = EpochTs(entry.last_ts()),
      .lease = LeaseOf(entry.lease_micros()),
      .acknowledged = OfferId::FromRecord(entry.acknowledged()),
      .over_ts = EpochTs(entry.over_ts()),
      .clients = entry.clients(),
  };
  if (entry.has_bound()) stance.bound = Binding{EpochTs(entry.bound().ts()), ClaimId(entry.bound().claim())};
  if (const internal::Offer& offer = entry.offer(); offer.ts() != 0) {
    stance.offer = Offer{EpochTs(offer.ts()),   LeaseOf(offer.lease_micros()), offer.holding(),
                         Share(offer.holder()), ClaimId(offer.claim()),        offer.moves()};
  }
  if (const internal::Sighting& seen = entry.sighting(); seen.ts() != 0) {
    // One of a former member has no leader. It is kept for its value, which the next entry may leave out.
    const Slot leader = members.contains(Slot(seen.leader())) ? Slot(seen.leader()) : Slot();
    stance.sighting =
        Sighting{leader, EpochTs(seen.ts()), Share(seen.holder()), seen.recent(), seen.holding(), seen.moves()};
  }
  return stance;
}

void Stance::ToEntry(bool with_holders, internal::ElectionEntry& entry) const {
  entry.set_same_holders(!with_holders);
  entry.set_candidate(candidate);
  entry.set_trusted(trusted.value());
  entry.set_last_ts(last_ts.value());
  entry.set_lease_micros(lease.count());
  entry.set_over_ts(over_ts.value());
  entry.set_clients(clients);
  if (bound) {
    entry.mutable_bound()->set_ts(bound->ts.value());
    entry.mutable_bound()->set_claim(bound->claim.value());
  }
  if (acknowledged.ts) *entry.mutable_acknowledged() = acknowledged.ToRecord();
  if (offer) {
    internal::Offer& out = *entry.mutable_offer();
    out.set_ts(offer->ts.value());
    out.set_lease_micros(offer->lease.count());
    out.set_holding(offer->holding);
    out.set_claim(offer->claim.value());
    out.set_moves(offer->moves);
    if (with_holders && offer->holder) out.set_holder(*offer->holder);
  }
  if (sighting) {
    internal::Sighting& out = *entry.mutable_sighting();
    out.set_leader(sighting->leader.value());
    out.set_ts(sighting->ts.value());
    out.set_recent(sighting->recent);
    out.set_holding(sighting->holding);
    out.set_moves(sighting->moves);
    if (with_holders && sighting->holder) out.set_holder(*sighting->holder);
  }
}

}  // namespace epochcast::core
