#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "bench/load/meter.h"
#include "bench/load/options.h"

// What the generator needs of each system. Every connection lasts until the process ends, and any failure ends it.
namespace epochcast::load {

// With `Options::retry`, how long a write to a peer may take, and the rest before the next try.
inline constexpr std::chrono::milliseconds kAttemptTimeout{100};
inline constexpr std::chrono::milliseconds kRetryPause{5};

struct Outgoing {
  uint64_t number = 0;
  std::string_view payload;
  Clock::time_point sent;
};

// Hears of each acknowledgement, on a thread of the connection's. It may publish.
using OnAck = std::function<void(Clock::time_point sent)>;
// Hears of each message in turn, on a thread of the connection's. It may publish.
using OnMessage = std::function<void(std::string_view payload)>;

// One connection, for one caller at a time.
class Publisher {
 public:
  virtual ~Publisher() = default;
  // Does not wait for the acknowledgement.
  virtual void Publish(const Outgoing& message) = 0;
};

std::unique_ptr<Publisher> LibraryPublisher(const Options& options, const std::string& endpoint, OnAck on_ack);
std::unique_ptr<Publisher> UnaryPublisher(const Options& options, const std::string& endpoint, OnAck on_ack);
std::unique_ptr<Publisher> EtcdPublisher(const Options& options, const std::string& endpoint, OnAck on_ack);
std::unique_ptr<Publisher> JetStreamPublisher(const Options& options, const std::string& endpoint, OnAck on_ack);

enum class From { kStart, kNow };

// Each makes a connection, and returns once no later message can be missed.
void LibrarySubscribe(const Options& options, const std::string& endpoint, From from, OnMessage on_message);
void JetStreamSubscribe(const Options& options, const std::string& endpoint, From from, OnMessage on_message);

// epochcast alone: a cursor past all that is acknowledged, and a read from a cursor to that point.
std::string CursorNow(const Options& options);
void ReadToEnd(const Options& options, const std::string& from, const OnMessage& on_message);
// Returns once the cluster has saved the one named cursor past every message.
void AwaitSaved(const Options& options);

}  // namespace epochcast::load
