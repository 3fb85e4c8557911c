#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>

#include "core/calls.h"
#include "core/effects.h"
#include "core/ids.h"
#include "core/time.h"
#include "epochcast/internal/control.pb.h"

// What clients ask of the epoch core, and what it tells them. proto/epochcast/v1/epoch.proto has the meanings.
namespace epochcast::core {

struct Epoch {
  bool operator==(const Epoch&) const = default;

  EpochTs ts;
  Slot leader;
  std::string holder;  // Empty but in a named election.
};

struct Watch {
  std::string election;
  bool eventual = false;
};
struct Join {
  std::string election;
  std::string value;
  std::optional<Duration> ttl;
  uint64_t sent_at = 0;
};
struct KeepAlive {
  uint64_t sent_at = 0;
};
struct Resign {};

// Watch and Join open a call.
using EpochRequest = std::variant<Watch, Join, KeepAlive, Resign, Close>;

struct Shown {
  std::optional<Epoch> epoch;
};
struct Terms {
  Duration ttl{};
  Duration renew_every{};
};
struct Waiting {
  Terms terms;
};
struct Prompt {};
struct Grant {
  Terms terms;
  EpochTs ts;
  uint64_t sent_at = 0;
  Duration valid_for{};
};
struct Lost {
  EpochTs ts;
};
struct Stopping {};

using EpochIndication = std::variant<Shown, Waiting, Prompt, Grant, Lost, Stopping, Ended>;
using EpochEffects = Effects<internal::Heartbeat, EpochIndication>;

}  // namespace epochcast::core
