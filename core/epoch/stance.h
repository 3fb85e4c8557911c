#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/epoch/calls.h"
#include "core/ids.h"
#include "core/time.h"
#include "epochcast/internal/control.pb.h"

namespace epochcast::core {

struct OfferId {
  static OfferId FromRecord(const internal::OfferId& record);
  internal::OfferId ToRecord() const;
  bool operator==(const OfferId&) const = default;

  Slot leader;
  BootId boot;
  EpochTs ts;
  uint64_t moves = 0;
};

struct Offer {
  bool operator==(const Offer&) const = default;

  EpochTs ts;
  Duration lease{};
  bool holding = false;
  Holder holder;
  ClaimId claim;
  uint64_t moves = 0;
};

// Whom a promise is for. With no timestamp it is for nobody, and so binds against everybody.
struct Binding {
  bool operator==(const Binding&) const = default;

  EpochTs ts;
  ClaimId claim;
};

// An incumbent: an epoch whose lease is held, or is on its way to another node.
struct Sighting {
  bool operator==(const Sighting&) const = default;
  Move rank() const { return {ts, moves}; }

  Slot leader;
  EpochTs ts;
  Holder holder;
  bool recent = false;
  bool holding = true;
  uint64_t moves = 0;
};

// What one node says about one election. ElectionEntry in control.proto explains the fields.
struct Stance {
  static Stance FromEntry(const internal::ElectionEntry& entry, SlotSet members);
  void ToEntry(bool with_holders, internal::ElectionEntry& entry) const;
  bool operator==(const Stance&) const = default;

  // Whether its node's grants under `ts` are over. An offer and the `last_ts` that records it appear together, and a
  // host that gives way to a move stays bound until its last grant ends.
  bool HasReleased(EpochTs ts) const {
    return last_ts >= ts && !(offer && offer->ts == ts) && !(bound && bound->ts == ts);
  }
  Holder offered() const { return offer ? offer->holder : nullptr; }
  Holder sighted() const { return sighting ? sighting->holder : nullptr; }

  bool candidate = false;
  Slot trusted;
  EpochTs last_ts;
  Duration lease{};
  std::optional<Offer> offer;
  OfferId acknowledged;
  std::optional<Sighting> sighting;
  std::optional<Binding> bound;
  EpochTs over_ts;
  uint32_t clients = 0;
};

}  // namespace epochcast::core
