#include <algorithm>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "tests/checkers/checkers.h"
#include "tests/checkers/violation.h"

namespace epochcast::checkers {
namespace {

// The one order, as all ordered streams and receipts together show it.
class Places {
 public:
  absl::Status Add(const std::string& who, const std::string& payload, uint64_t index) {
    if (const uint64_t known = indexes_.try_emplace(payload, index).first->second; known != index) {
      return Violation("B7: ", who, " had '", payload.substr(0, 60), "' at index ", index, ", and another at ", known);
    }
    if (const std::string& known = *payloads_.try_emplace(index, &payload).first->second; known != payload) {
      return Violation("B7: at index ", index, ", ", who, " had '", payload.substr(0, 60), "', and another '",
                       known.substr(0, 60), "'");
    }
    return absl::OkStatus();
  }

  // 0 if nobody saw it.
  uint64_t Of(const Published& message) const {
    const auto found = indexes_.find(message.payload);
    return found == indexes_.end() ? 0 : found->second;
  }

 private:
  absl::flat_hash_map<std::string_view, uint64_t> indexes_;
  absl::flat_hash_map<uint64_t, const std::string*> payloads_;
};

using Messages = std::vector<const Published*>;

absl::Status AllSeeOneOrder(const BroadcastHistory& history, const Messages& messages, Places& places) {
  for (const ReaderLog& reader : history.readers) {
    uint64_t previous = 0;
    for (const Delivery& delivery : reader.deliveries) {
      if (delivery.index == 0) continue;
      if (delivery.index <= previous)
        return Violation("B7: ", reader.name, " got index ", delivery.index, " after ", previous);
      previous = delivery.index;
      if (absl::Status status = places.Add(reader.name, delivery.payload, delivery.index); !status.ok()) return status;
    }
  }
  for (const Published* message : messages) {
    if (message->index == 0) continue;
    if (absl::Status status = places.Add("a receipt", message->payload, message->index); !status.ok()) return status;
  }
  return absl::OkStatus();
}

absl::Status PlacedMessagesPrecedeLaterOnes(Messages by_sent, const Places& places) {
  Messages placed = by_sent;
  std::erase_if(placed, [](const Published* message) { return message->index == 0; });
  std::ranges::sort(placed, {}, [](const Published* message) { return message->placed; });
  std::ranges::sort(by_sent, {}, &Published::sent);
  const Published* latest = nullptr;
  auto next = placed.begin();
  for (const Published* message : by_sent) {
    for (; next != placed.end() && (*next)->placed < message->sent; ++next) {
      if (latest == nullptr || (*next)->index > latest->index) latest = *next;
    }
    const uint64_t index = places.Of(*message);
    if (latest == nullptr || index == 0 || index > latest->index) continue;
    return Violation("B7: '", message->payload.substr(0, 60), "' is at index ", index,
                     ", but was sent after the receipt for ", latest->index);
  }
  return absl::OkStatus();
}

absl::Status NothingFollowsALaterFence(const BroadcastHistory& history, const Messages& messages,
                                       const Places& places) {
  for (const Published* message : messages) {
    const uint64_t index = message->token == 0 ? 0 : places.Of(*message);
    if (index == 0) continue;
    for (const Raise& raise : history.raises) {
      if (raise.election != message->election || raise.token <= message->token || raise.index > index) continue;
      return Violation("B8: '", message->payload.substr(0, 60), "', under token ", message->token, ", is at index ",
                       index, ", after the fence of token ", raise.token, " at ", raise.index);
    }
  }
  return absl::OkStatus();
}

absl::Status LoadsSeeSaves(const BroadcastHistory& history) {
  for (const CursorUse& load : history.loads) {
    uint64_t must_see = 0;
    uint64_t may_see = 0;
    const auto weigh = [&](const CursorUse& other, bool is_save) {
      if (other.name != load.name) return;
      if (other.returned && *other.returned < load.began) must_see = std::max(must_see, other.index);
      if (is_save && other.began < load.returned) may_see = std::max(may_see, other.index);
    };
    for (const CursorUse& save : history.saves) weigh(save, /*is_save=*/true);
    for (const CursorUse& earlier : history.loads) weigh(earlier, /*is_save=*/false);
    if (load.index < must_see)
      return Violation("B9: '", load.name, "' was read at ", load.index, " after it had been at ", must_see);
    // A new name begins at the floor.
    if (load.index > may_see && !history.retention) {
      return Violation("B9: '", load.name, "' was read at ", load.index, ", but saved only at ", may_see);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckOrder(const BroadcastHistory& history) {
  Messages messages;
  for (const PublisherLog& publisher : history.publishers) {
    for (const Published& message : publisher.messages) messages.push_back(&message);
  }
  Places places;
  absl::Status status = AllSeeOneOrder(history, messages, places);
  status.Update(PlacedMessagesPrecedeLaterOnes(messages, places));
  status.Update(NothingFollowsALaterFence(history, messages, places));
  status.Update(LoadsSeeSaves(history));
  return status;
}

}  // namespace epochcast::checkers
