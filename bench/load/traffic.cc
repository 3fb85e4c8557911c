#include <algorithm>
#include <atomic>
#include <latch>
#include <limits>
#include <mutex>
#include <random>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "bench/load/dialogue.h"
#include "bench/load/modes.h"
#include "bench/load/systems.h"

namespace epochcast::load {
namespace {

// Random bytes that depend only on a message's number, so that a reader knows what to expect.
class Payloads {
 public:
  explicit Payloads(size_t size) : size_(size), pool_(kPoolSize + size, '\0') {
    std::ranges::generate(pool_, std::mt19937());
  }

  std::string_view operator[](uint64_t number) const { return {pool_.data() + number * size_ % kPoolSize, size_}; }

  void Expect(uint64_t number, std::string_view payload) const {
    if (payload != (*this)[number]) Fail(absl::StrCat("message ", number, " differs from what was published"));
  }

 private:
  // Larger than a compressor's window, and prime so that every offset is used before one repeats.
  static constexpr size_t kPoolSize = 8'388'617;

  const size_t size_;
  std::string pool_;
};

std::unique_ptr<Publisher> Connect(const Options& options, size_t index, OnAck on_ack) {
  const auto connect = options.system == "etcd"        ? EtcdPublisher
                       : options.system == "jetstream" ? JetStreamPublisher
                       : options.system == "unary"     ? UnaryPublisher
                                                       : LibraryPublisher;
  return connect(options, options.endpoints[index % options.endpoints.size()], std::move(on_ack));
}

void Subscribe(const Options& options, size_t index, From from, OnMessage on_message) {
  const auto subscribe = options.system == "jetstream" ? JetStreamSubscribe : LibrarySubscribe;
  subscribe(options, options.read_endpoints[index % options.read_endpoints.size()], from, std::move(on_message));
}

// Each message that completes sends the next. Waiting for the last subscriber keeps them all live.
class ClosedLoop {
 public:
  ClosedLoop(const Options& options, const Payloads& payloads)
      : options_(options),
        payloads_(payloads),
        limit_(options.count > 0 ? options.count : std::numeric_limits<uint64_t>::max()),
        lanes_(options.publishers),
        readers_(options.subscribers),
        awaited_(readers_.empty() || options.unpaced ? 0 : options.in_flight),
        starting_(static_cast<ptrdiff_t>(options.publishers)),
        running_(static_cast<ptrdiff_t>(options.publishers * options.in_flight)) {
    SubscribeAll();
    for (size_t i = 0; i < lanes_.size(); ++i) {
      lanes_[i].publisher = Connect(options, i, [this, i](Clock::time_point sent) {
        if (awaited_.empty()) Complete(lanes_[i], sent);
      });
    }
  }

  void Start() {
    meter_.Lap();
    for (Lane& lane : lanes_) {
      for (size_t i = 0; i < options_.in_flight; ++i) Send(lane, Clock::now());
    }
  }

  void AwaitEveryPublisher() { starting_.wait(); }
  void Stop() { stopped_ = true; }

  // Waits until nothing is in flight, and returns how many messages were sent in all.
  uint64_t Drain() {
    running_.wait();
    return std::min(next_.load(), limit_);
  }

  std::string Lap() {
    uint64_t total = 0;
    for (const Reader& reader : readers_) total += reader.next;
    return absl::StrCat(meter_.Lap(), R"(,"deliveries":)", total - std::exchange(deliveries_, total));
  }

 private:
  struct Lane {
    std::mutex mutex;
    std::unique_ptr<Publisher> publisher;
    std::atomic<bool> going = false;
  };
  struct alignas(64) Reader {
    std::atomic<uint64_t> next = 0;
  };
  struct Awaited {
    Clock::time_point sent;
    std::atomic<size_t> readers_left = 0;
  };

  // Each takes several round trips, so a thousand in turn would outlast the measurement.
  void SubscribeAll() {
    std::atomic<size_t> next = 0;
    std::vector<std::jthread> workers(std::min<size_t>(readers_.size(), 16));
    for (std::jthread& worker : workers) {
      worker = std::jthread([&] {
        for (size_t i = next++; i < readers_.size(); i = next++) {
          Subscribe(options_, i, From::kNow, [this, i](std::string_view payload) { OnDelivery(readers_[i], payload); });
        }
      });
    }
  }

  void Send(Lane& lane, Clock::time_point now) {
    const std::lock_guard lock(lane.mutex);
    const uint64_t number = stopped_ ? limit_ : next_++;
    if (number >= limit_) return running_.count_down();
    if (!awaited_.empty()) {
      Awaited& awaited = awaited_[number % awaited_.size()];
      awaited.sent = now;
      awaited.readers_left = readers_.size();
    }
    lane.publisher->Publish({number, payloads_[number], now});
  }

  void Complete(Lane& lane, Clock::time_point sent) {
    if (!lane.going && !lane.going.exchange(true)) starting_.count_down();
    Send(lane, meter_.Record(sent));
  }

  void OnDelivery(Reader& reader, std::string_view payload) {
    const uint64_t number = reader.next++;
    payloads_.Expect(number, payload);
    if (awaited_.empty()) return;
    Awaited& awaited = awaited_[number % awaited_.size()];
    if (--awaited.readers_left == 0) Complete(lanes_.front(), awaited.sent);
  }

  const Options& options_;
  const Payloads& payloads_;
  const uint64_t limit_;
  std::vector<Lane> lanes_;
  std::vector<Reader> readers_;
  std::vector<Awaited> awaited_;
  std::latch starting_;
  std::latch running_;
  std::atomic<uint64_t> next_ = 0;
  std::atomic<bool> stopped_ = false;
  uint64_t deliveries_ = 0;
  Meter meter_;
};

// Compares sums of hashes, because concurrent messages have no order. With retention, the newest must be there.
void ReadBack(const Options& options, const Payloads& payloads, const std::string& from, uint64_t acknowledged) {
  const std::hash<std::string_view> hash;
  uint64_t read = 0;
  size_t difference = 0;
  ReadToEnd(options, options.retention ? "start" : from, [&](std::string_view payload) {
    ++read;
    difference += hash(payload);
  });
  if (read == 0 || read > acknowledged || (read < acknowledged && !options.retention)) {
    Fail(absl::StrCat("read back ", read, " messages, but ", acknowledged, " were acknowledged"));
  }
  for (uint64_t number = acknowledged - read; number < acknowledged; ++number) difference -= hash(payloads[number]);
  if (difference != 0) Fail("what was read back differs from what was acknowledged");
}

}  // namespace

void Publish(const Options& options) {
  if (options.subscribers > 0 && options.publishers > 1) Fail("--subscribers needs the order of a single publisher");
  const bool ours = options.system == "library" || options.system == "unary";
  const std::string from = ours ? CursorNow(options) : "";
  const Payloads payloads(options.size);
  ClosedLoop loop(options, payloads);
  loop.Start();
  if (options.count == 0) {
    loop.AwaitEveryPublisher();
    Say("{}");
    while (AwaitPrompt()) Say(absl::StrCat("{", loop.Lap(), "}"));
    loop.Stop();
  }
  const uint64_t acknowledged = loop.Drain();
  const std::string lap = loop.Lap();
  if (ours) ReadBack(options, payloads, from, acknowledged);
  Finish(absl::StrCat("{", lap, R"(,"from":")", from, R"("})"));
}

void Replay(const Options& options) {
  const Payloads payloads(options.size);
  std::latch done(1);
  uint64_t next = 0;
  const Clock::time_point start = Clock::now();
  Subscribe(options, 0, From::kStart, [&](std::string_view payload) {
    if (next == options.count) return;
    payloads.Expect(next, payload);
    if (++next == options.count) done.count_down();
  });
  done.wait();
  const double seconds = Seconds(Clock::now() - start);
  if (options.system == "library" && !options.name.empty()) AwaitSaved(options);
  Finish(absl::StrCat(R"({"seconds":)", seconds, "}"));
}

}  // namespace epochcast::load
