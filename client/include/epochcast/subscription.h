#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "epochcast/broadcast.h"
#include "epochcast/stream_iterator.h"

namespace epochcast {

namespace client {
class CursorSaver;
}

enum class Order {
  // The one order that every such subscription has, on any node.
  kTotal,
  // Concurrent messages may come in any order. In return, only fenced ones wait for a leader.
  kCausal,
};

struct SubscribeOptions {
  // "start" is the oldest kept message, and "now" is past everything acknowledged before the call. Or a cursor.
  // Or digits alone: the first message whose index is at least that.
  std::string from = "start";
  // Exact topics, or prefixes that end in `*`. With none, every message matches.
  std::vector<std::string> topics;
  // If false, the subscription ends once it is past everything acknowledged before the call.
  bool follow = true;
  // How long to go on without a working node. By default for ever if it follows, and else the client's timeout.
  std::optional<absl::Duration> timeout;
  Order order = Order::kTotal;
  // In place of `from`: the first message that was published at or after this time.
  std::optional<absl::Time> since;
  // Starts where the cluster last saved this name, and saves the messages that are `Done`. A new name starts at `from`
  // or `since`. At most 255 bytes of UTF-8.
  std::string name;
  // From `Lease::Fence`. With it, saves under `name` fail ABORTED once a successor has raised the fence.
  std::string fence;
};

// A delivered message. A copy stays valid for as long as it is kept.
struct Message {
  uint64_t origin = 0;
  uint64_t seq = 0;
  std::string topic;
  std::string payload;
  // The part of the cursor that neighbouring messages share.
  std::shared_ptr<const std::string> cursor_stem;
  // Its place in the order. 0 with `Order::kCausal`, and for a message from before the order began.
  uint64_t index = 0;
  // By the clock of the node that took it.
  absl::Time time;
  Headers headers;
  // What `Done` tells, and how many messages the subscription handed out before this one.
  std::shared_ptr<client::CursorSaver> saver;
  uint64_t ordinal = 0;

  // Resumes right after this message, on any node.
  std::string Cursor() const;
  // Lets a named subscription save past this message, once all before it are done too. It never waits. Any thread may
  // call it, while the subscription exists. Without a name it does nothing.
  void Done() const;
};

// Hands out each message once, and moves to another node by itself. One thread reads it, and any may cancel it.
//
// A loop over it ends on an error too, such as OUT_OF_RANGE when messages are no longer kept, so check `status()`
// afterwards. A gap must never pass in silence: an error that nobody has asked for is written to standard error.
class Subscription {
 public:
  class Impl;
  explicit Subscription(std::unique_ptr<Impl> impl);
  Subscription(Subscription&&) noexcept;
  Subscription& operator=(Subscription&&) noexcept;
  ~Subscription();

  // The next message, valid until the next call. Null if the subscription has ended, or if none came within `wait`.
  const Message* Next(absl::Duration wait = absl::InfiniteDuration());

  // Resumes after all that has been handed out or filtered away. Empty until a node has fixed the starting point.
  std::string Cursor() const;
  // Everything acknowledged before the subscription began has been handed out.
  bool caught_up() const;
  bool ended() const;
  // Why it ended: OK if it does not follow and has caught up, and CANCELLED after `Cancel` or `Client::Close`.
  // ABORTED if it may no longer save under its name.
  absl::Status status() const;

  // Returns once the messages that are done are saved. That also happens by itself: in the background, at the end of
  // a subscription that does not follow, in the destructor and in `Client::Close`. Any thread may call it.
  absl::Status Save();

  void Cancel();

  StreamIterator<Subscription, Message> begin() { return StreamIterator<Subscription, Message>(*this); }
  std::default_sentinel_t end() { return {}; }

 private:
  std::unique_ptr<Impl> impl_;
};

}  // namespace epochcast
