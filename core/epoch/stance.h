#pragma once

#include <memory>
#include <optional>
#include <string>

#include "core/ids.h"
#include "core/time.h"
#include "epochcast/internal/control.pb.h"

namespace epochcast::core {

// A candidate's value. Stances are compared and copied at every step, so they share it.
using Holder = std::shared_ptr<const std::string>;

struct OfferId {
  static OfferId FromRecord(const internal::OfferId& record);
  internal::OfferId ToRecord() const;
  bool operator==(const OfferId&) const = default;

  Slot leader;
  BootId boot;
  EpochTs ts;
};

struct Offer {
  bool operator==(const Offer&) const = default;

  EpochTs ts;
  Duration lease{};
  bool holding = false;
  Holder holder;
};

// An epoch whose lease is held.
struct Sighting {
  bool operator==(const Sighting&) const = default;

  Slot leader;
  EpochTs ts;
  Holder holder;
  bool recent = false;
};

// What one node says about one election. ElectionEntry in control.proto explains the fields.
struct Stance {
  static Stance FromEntry(const internal::ElectionEntry& entry, SlotSet members);
  void ToEntry(internal::ElectionEntry& entry) const;
  bool operator==(const Stance&) const = default;

  // Whether its node has given up `ts`. An offer and the `last_ts` that records it appear together.
  bool HasReleased(EpochTs ts) const { return last_ts >= ts && !(offer && offer->ts == ts); }

  bool candidate = false;
  Slot trusted;
  EpochTs last_ts;
  Duration lease{};
  std::optional<Offer> offer;
  OfferId acknowledged;
  std::optional<Sighting> sighting;
};

}  // namespace epochcast::core
