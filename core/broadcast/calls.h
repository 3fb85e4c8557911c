#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "core/broadcast/logs/frontier.h"
#include "core/calls.h"
#include "core/effects.h"
#include "core/ids.h"
#include "core/order/entry.h"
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
  Index after_index;
  bool ordered = false;
  std::string fence;
  std::vector<std::pair<std::string, std::string>> headers;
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
  bool causal = false;
  std::optional<int64_t> since_micros;
  std::string name;
};
struct NextPage {};

// Opens a call that gets one Page, whose cursor is the oldest that works, and ends.
struct Trim {
  std::string before;
  bool force = false;
};

// Opens a call that ends OK once the store holds, as ordered, everything acknowledged before it.
struct CatchUp {};

// Opens a call that changes the agreed table, and ends. One that raises a fence first gets Raised. The host must have
// seen the token's epoch, or a wrong number could lock every holder out.
struct ChangeTable {
  internal::Command::Verb verb{};
  std::string name;
  uint64_t token = 0;
  std::string cursor;  // To set a cursor, any `from`.
  Index generation;
  std::string fence;
  bool must_exist = false;  // Otherwise the call ends NOT_FOUND, and changes nothing.
};

// Each opens a call that gets one list, and another after each NextPage, until it ends.
struct ListFences {};
struct ListCursors {};

// Opens a call that gets MemberProgress whenever that changes, and ends OK once the change is complete.
struct ChangeMember {
  std::string name;
  std::string address;  // Empty for a removal.
};
// Answers `wants_vetting`: the newcomer is at its address, and can join.
struct Vetted {};

using BroadcastRequest = std::variant<Publish, Subscribe, NextPage, Trim, CatchUp, ChangeTable, ListFences, ListCursors,
                                      ChangeMember, Vetted, Close>;

// The next `count` messages of a call. They lie at `first` and up.
struct Acknowledgement {
  Position first;
  uint32_t count = 0;
  bool duplicate = false;
  bool fenced_out = false;
  Index first_index;
};
struct Acknowledged {
  ClusterId cluster;  // For ReceiptStem.
  std::vector<Acknowledgement> runs;
  // The order through this index covers these positions, which the call has named.
  Index folded_index;
  Frontier folded;
};
struct WantsMore {};

// Consecutive messages of one run.
struct Slice {
  BatchPtr batch;  // Owns what the views see.
  Position first;
  uint32_t count = 0;
  std::string_view topic;
  std::string_view body;     // Read with TakePayload.
  std::string cursor_stem;   // For CompleteStem. Empty means that of the slice before.
  std::string_view headers;  // Names and values in turn, as in a body.
  Index first_index;
};
struct Page {
  std::vector<Slice> slices;
  std::string cursor;
  bool caught_up = false;
  Index name_generation;
};

struct Raised {
  std::string fence;
};

struct FenceInfo {
  std::string election;
  uint64_t token = 0;
  Index index;
};

struct CursorInfo {
  std::string name;
  std::string cursor;
  Index index;
  uint64_t lag = 0;
  Duration behind{};
  int64_t margin = 0;
};

struct MemberProgress {
  bool operator==(const MemberProgress&) const = default;

  std::string waiting_for;  // Empty in the last one.
  bool wants_vetting = false;
  bool unchanged = false;
  uint64_t version = 0;  // Of the configuration.
};

// The payload of an OUT_OF_RANGE status that holds the oldest cursor.
inline constexpr char kOldestCursor[] = "epochcast-oldest-cursor";

using BroadcastIndication = std::variant<Acknowledged, WantsMore, Page, Raised, std::vector<FenceInfo>,
                                         std::vector<CursorInfo>, MemberProgress, Ended>;

// A message whose `batches` are kept apart, so that peers and the store share them.
struct OutgoingReplication {
  internal::Replication message;
  std::vector<BatchPtr> batches;
};

using BroadcastEffects = Effects<OutgoingReplication, BroadcastIndication>;

}  // namespace epochcast::core
