#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

// What clients saw. Each log belongs to one client, so threads can fill their own without a lock.
namespace epochcast::checkers {

// True time: one clock for all logs, such as steady_clock's time_since_epoch().
using Time = std::chrono::nanoseconds;

// The first `count` deliveries of BroadcastHistory::readers[reader].
struct ReadPrefix {
  size_t reader = 0;
  size_t count = 0;
};

// One message, however often it was retried.
struct Published {
  std::string payload;  // Unique in the history. For a large payload, any digest that the readers record too.
  std::string topic;
  Time sent{};  // Read before the first attempt.
  std::optional<Time> acknowledged;
  bool refused = false;                     // The client was told that it is not stored. Otherwise it may be.
  std::vector<std::string> after;           // The payloads whose receipts it named.
  std::optional<ReadPrefix> after_reading;  // What its client had read.
  uint64_t index = 0;                       // From a receipt that waited for its place.
  Time placed{};                            // When that came back.
  std::string election;                     // Of its fence, if it has one.
  uint64_t token = 0;
};

// Messages whose order is promised. A client that gives up on a message in doubt begins another log.
struct PublisherLog {
  std::string name;
  std::vector<Published> messages;
};

struct Delivery {
  std::string payload;
  std::string topic;
  uint64_t index = 0;  // On an ordered stream.
};

// A stream said that it had caught up, or ended OK under no_follow.
struct CaughtUp {
  Time asked{};           // Read before that stream's call.
  size_t deliveries = 0;  // How many the reader had by then.
};

// The reader went on from its cursor. It only explains a violation.
struct Resumption {
  std::string node;
  size_t deliveries = 0;
};

// One chain of cursors. A reader that starts afresh, as after OUT_OF_RANGE, begins another log.
struct ReaderLog {
  enum class From { kStart, kNow };

  std::string name;
  std::vector<std::string> topics;  // As in SubscribeRequest.
  From from = From::kStart;
  Time opened{};                // Read before the first call.
  std::optional<Time> started;  // Read after the first response.
  std::vector<Delivery> deliveries;
  std::vector<CaughtUp> caught_up;
  std::vector<Resumption> resumptions;
  bool told_of_gap = false;  // It ended OUT_OF_RANGE.
  bool complete = false;     // It read all there is, after every publisher and every other reader had stopped.
};

// A fence that was raised.
struct Raise {
  std::string election;
  uint64_t token = 0;
  uint64_t index = 0;
};

// A save of a named cursor, or a read of it.
struct CursorUse {
  std::string name;
  uint64_t index = 0;  // Through which the cursor covers the order.
  Time began{};
  std::optional<Time> returned;
};

struct BroadcastHistory {
  std::deque<PublisherLog> publishers;
  std::deque<ReaderLog> readers;
  std::deque<Raise> raises;
  std::deque<CursorUse> saves;
  std::deque<CursorUse> loads;
  bool retention = false;  // Retention or a trim may have dropped messages.
};

struct Shown {
  uint64_t ts = 0;  // 0 means no leader.
  std::string leader;
  std::string holder;
  bool opens_stream = false;  // Then it may repeat the one before.
};

// What one node showed of one election, across restarts. A node that loses its disk begins another log.
struct WatchLog {
  std::string node;
  std::string election;
  bool eventual = false;
  std::vector<Shown> shown;
  bool settled = false;  // The last entry is current, and the network has long been whole.
};

// A span in which a client, or in the cluster's own election a node, took itself to be the holder.
struct Tenure {
  std::string election;
  std::string holder;  // Its value.
  uint64_t ts = 0;
  Time from{};
  Time until{};
  bool stayed = false;  // It is known never to have asked for a move.
  bool let_go = false;  // Its client resigned or died.
};

// A span in which every holder's client ran, and could get in time to a node that reached a majority of voters.
struct FairSpell {
  Time from{};
  Time until{};
};

struct EpochHistory {
  std::deque<WatchLog> watches;
  std::deque<Tenure> tenures;
  std::vector<FairSpell> fair_spells;
};

}  // namespace epochcast::checkers
