#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/broadcast/logs/frontier.h"
#include "core/calls.h"
#include "core/effects.h"
#include "core/ids.h"
#include "epochcast/internal/replicate.pb.h"

// What clients ask of the broadcast core, and what it tells them. proto/epochcast/v1 has the meanings.
namespace epochcast::core {

using BatchPtr = std::shared_ptr<const internal::Batch>;

struct Publication {
  std::string body;  // Built with AppendPayload.
  std::string topic;
  std::string key;
  std::vector<std::string> after;
  Frontier after_positions;
  std::string publisher;
  uint64_t first_number = 0;
};

// Opens a call, or adds to it after WantsMore.
struct Publish {
  std::vector<Publication> publications;
  bool first = true;
  // The call ends OK once all is acknowledged. With no publications this may come without a WantsMore.
  bool last = false;
};

// Opens a call that gets one Page, and another after each NextPage.
struct Subscribe {
  std::string from;
  std::vector<std::string> topics;
  bool no_follow = false;
  bool compact_cursors = false;  // Only sizes the pages.
};
struct NextPage {};

// Opens a call that gets one Page, whose cursor is the oldest that works, and ends.
struct Trim {
  std::string before;
};

// Opens a call that ends OK once the store holds, as delivered, everything acknowledged before it.
struct CatchUp {};

using BroadcastRequest = std::variant<Publish, Subscribe, NextPage, Trim, CatchUp, Close>;

// The next `count` messages of a call. They lie at `first` and up.
struct Acknowledgement {
  Position first;
  uint32_t count = 0;
  bool duplicate = false;
};
struct Acknowledged {
  ClusterId cluster;  // For ReceiptStem.
  std::vector<Acknowledgement> runs;
};
struct WantsMore {};

// Consecutive messages of one log and one topic.
struct Slice {
  BatchPtr batch;  // Owns what the views see.
  Position first;
  uint32_t count = 0;
  std::string_view topic;
  std::string_view body;    // Read with TakePayload.
  std::string cursor_stem;  // For CompleteStem. Empty means that of the slice before.
};
struct Page {
  std::vector<Slice> slices;
  std::string cursor;
  bool caught_up = false;
};

// The payload of an OUT_OF_RANGE status that holds the oldest cursor.
inline constexpr char kOldestCursor[] = "epochcast-oldest-cursor";

using BroadcastIndication = std::variant<Acknowledged, WantsMore, Page, Ended>;

// A message whose `batches` are kept apart, so that peers and the store share them.
struct OutgoingReplication {
  internal::Replication message;
  std::vector<BatchPtr> batches;
};

using BroadcastEffects = Effects<OutgoingReplication, BroadcastIndication>;

}  // namespace epochcast::core
