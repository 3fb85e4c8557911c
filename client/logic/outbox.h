#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "client/logic/causal_past.h"
#include "client/logic/failover.h"
#include "client/logic/recycling_queue.h"
#include "epochcast/broadcast.h"
#include "epochcast/v1/broadcast.pb.h"

namespace epochcast::client {

// A client's unacknowledged broadcasts, and every decision about them. Each message gets an identity that makes a
// retry the same message, and leaves in the order it came, acknowledged or failed.
//
// While it is not empty, its owner keeps one BroadcastStream open to `failover().endpoint()`, from `retry_at()` on,
// and ends that stream with `Silence()` at `silent_at()`.
class Outbox {
 public:
  // The oldest `count` messages have failed and are gone.
  struct Failure {
    size_t count = 0;
    absl::Status status;
  };

  // No other client may ever have the same `random_id`, which is at most 200 bytes.
  Outbox(Failover failover, std::string random_id);

  // Queues a message that has passed CheckBroadcast. `now` matters only if the outbox is empty.
  void Add(std::string_view payload, const BroadcastOptions& options, absl::Time now);
  // A subscription has read this far. Whatever is sent from now on follows it.
  void NoteRead(uint64_t origin, uint64_t seq, uint64_t index = 0) { past_.NoteRead(origin, seq, index); }

  void OnStreamOpened(absl::Time now);
  // Fills `request` with the next batch of what this stream has not carried. False if nothing should be sent now.
  bool NextRequest(v1::BroadcastStreamRequest& request);
  // Removes the messages that the response covers, those that were fenced out too. False, with no change, if it
  // covers more than the stream carried.
  [[nodiscard]] bool OnAcknowledged(const v1::BroadcastStreamResponse& response, absl::Time now);
  // A refusal fails one message, and the timeout all. The rest go out again on the next stream.
  [[nodiscard]] Failure OnStreamEnded(const absl::Status& status, absl::Time now);

  bool empty() const { return size() == 0; }
  size_t size() const { return messages_.size(); }
  size_t payload_bytes() const { return payload_bytes_; }
  Failover& failover() { return failover_; }

 private:
  struct Queued {
    std::string payload;
    BroadcastOptions options;
    // Which of this client's publisher ids it has.
    uint64_t generation = 0;
    // 0 until it is first sent, and for a message with a key.
    uint64_t number = 0;
  };
  struct Gap {
    uint64_t generation = 0;
    absl::Status cause;
  };

  static bool Continues(const Queued& previous, const Queued& next);
  void Describe(const Queued& first, v1::Publication& publication) const;
  Failure Refuse(const absl::Status& refusal);
  absl::Status CauseOf(const Queued& refused, const absl::Status& refusal);
  void TakeNewPublisherId();
  void Remove(size_t count);

  Failover failover_;
  std::string random_id_;
  uint64_t generation_ = 0;
  uint64_t last_number_ = 0;
  absl::Time last_acknowledged_ = absl::InfiniteFuture();

  RecyclingQueue<Queued> messages_;
  size_t payload_bytes_ = 0;
  // Both count from the oldest message: those that this stream has carried, and those that an earlier one may have
  // stored.
  size_t sent_ = 0;
  size_t in_doubt_ = 0;
  // After a refusal one message goes at a time, or else failing a full window would take quadratic time.
  bool probing_ = false;
  // Left by the last refusal of a numbered message.
  std::optional<Gap> gap_;

  CausalPast past_;
  bool last_was_data_loss_ = false;
};

}  // namespace epochcast::client
