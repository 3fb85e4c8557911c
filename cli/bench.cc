#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <random>

#include "absl/strings/str_format.h"
#include "cli/client_verb.h"
#include "cli/client_verbs.h"
#include "cli/latency_histogram.h"
#include "cli/local_cluster.h"
#include "cli/output.h"
#include "cli/stop_signals.h"
#include "cli/text.h"

namespace epochcast::cli {
namespace {

using Clock = std::chrono::steady_clock;

constexpr const char* kTopic = "epochcast.bench";
constexpr uint64_t kMostInFlight = 1'000'000;
constexpr uint64_t kMostBytesInFlight = uint64_t{1} << 30;

// Keeps a fixed number of broadcasts in flight: each completion sends the next.
class ClosedLoop {
 public:
  ClosedLoop(Client& client, size_t size) : client_(client), size_(size), pool_(size + kPoolSize, '\0') {
    std::ranges::generate(pool_, std::mt19937(std::random_device()()));
  }

  absl::Status Run(uint64_t in_flight, absl::Duration duration) {
    // Connecting is not part of the measurement.
    if (absl::Status status = client_.Broadcast(NextPayload(), options_).status(); !status.ok()) return status;
    const Clock::time_point start = Clock::now();
    end_ = start + absl::ToChronoNanoseconds(duration);
    running_ = in_flight;
    for (uint64_t i = 0; i < in_flight; ++i) Send(Clock::now());

    std::unique_lock lock(mutex_);
    finished_.wait(lock, [this] { return running_ == 0; });
    seconds_ = std::chrono::duration<double>(Clock::now() - start).count();
    return failure_;
  }

  double messages_per_second() const { return static_cast<double>(nanoseconds_.count()) / seconds_; }
  uint64_t Microseconds(double fraction) const { return (nanoseconds_.Percentile(fraction) + 500) / 1000; }
  uint64_t count() const { return nanoseconds_.count(); }

 private:
  // Larger than any compressor's window.
  static constexpr size_t kPoolSize = 8 << 20;

  std::string_view NextPayload() { return std::string_view(pool_).substr(offset_.fetch_add(size_) % kPoolSize, size_); }

  void Send(Clock::time_point sent) {
    const absl::Status status =
        client_.BroadcastAsync(NextPayload(), options_, [this, sent](const absl::StatusOr<Receipt>& receipt) {
          if (!receipt.ok()) return Retire(receipt.status());
          const Clock::time_point now = Clock::now();
          nanoseconds_.Record(std::chrono::nanoseconds(now - sent).count());
          if (now >= end_ || stopped_) return Retire(absl::OkStatus());
          Send(now);
        });
    if (!status.ok()) Retire(status);
  }

  void Retire(const absl::Status& status) {
    if (!status.ok()) stopped_ = true;
    const std::lock_guard lock(mutex_);
    failure_.Update(status);
    if (--running_ == 0) finished_.notify_one();
  }

  Client& client_;
  const BroadcastOptions options_{.topic = kTopic};
  const size_t size_;
  std::string pool_;
  std::atomic<size_t> offset_ = 0;
  std::atomic<bool> stopped_ = false;
  Clock::time_point end_;
  LatencyHistogram nanoseconds_;
  double seconds_ = 0;

  std::mutex mutex_;
  std::condition_variable finished_;
  uint64_t running_ = 0;
  absl::Status failure_;
};

class Bench final : public ClientVerb {
  Help help() const override {
    return {"bench", "Measure how fast broadcasts are acknowledged", R"(
Unless --endpoints is typed, it starts a throwaway cluster of three nodes in the temporary directory.
On a real cluster the messages stay, under the topic epochcast.bench.

Examples:
  epochcast bench
  epochcast bench --in-flight 1 --duration 3s
  epochcast bench --size 64KiB --in-flight 16 --json
)"};
  }

  void DeclareOwn(Flags& flags) override {
    flags.Add("--size", "BYTES", size_, "Of each payload, which is random (default 256)");
    flags.Add("--in-flight", "N", in_flight_, "Messages that are unacknowledged at any time (default 64)");
    flags.Add("--duration", "DURATION", duration_, "How long to run (default 10s)");
  }

  std::optional<Exit> Prepare() override {
    if (size_.bytes > kMaxPayloadSize) return UsageError("--size is over the limit of 3 MiB");
    if (in_flight_ < 1 || in_flight_ > kMostInFlight) return UsageError("--in-flight must be from 1 to 1000000");
    if (in_flight_ * size_.bytes > kMostBytesInFlight) return UsageError("--size times --in-flight is over 1 GiB");
    if (duration_ <= absl::ZeroDuration()) return UsageError("--duration must be above zero");
    options_.window_messages = kMostInFlight;
    options_.window_bytes = kMostBytesInFlight;

    BlockStopSignals();
    if (endpoints_typed()) {
      PrintNotice(absl::StrFormat("the benchmark's messages stay in this cluster, under the topic %s", kTopic));
      return std::nullopt;
    }
    // Without retention, a long run would fill the disk.
    absl::StatusOr<std::unique_ptr<LocalCluster>> cluster =
        LocalCluster::Start({.serve_flags = {"--retain-bytes", "2GiB"}});
    if (!cluster.ok()) return cluster.status();
    cluster_ = *std::move(cluster);
    endpoints_ = cluster_->endpoints();
    options_.tls = {};
    return std::nullopt;
  }

  Exit RunWith(Client& client) override {
    ClosedLoop loop(client, size_.bytes);
    const StopSignals signals(absl::Seconds(1), [&client] { client.Close(); });
    const absl::Status status = loop.Run(in_flight_, duration_);
    if (signals.received()) return Exit(signals.exit_code());
    if (!status.ok()) return status;

    const double rate = loop.messages_per_second();
    if (json_) {
      return Print(absl::StrFormat("{\"messages_per_second\":%.1f,\"p50_us\":%d,\"p99_us\":%d}\n", rate,
                                   loop.Microseconds(0.5), loop.Microseconds(0.99)));
    }
    return Print(absl::StrFormat("%d messages of %s, %d in flight\n%.0f messages/s (%s/s), p50 %d us, p99 %d us\n",
                                 loop.count(), FormatBytes(size_.bytes), in_flight_, rate,
                                 FormatBytes(static_cast<uint64_t>(rate * static_cast<double>(size_.bytes))),
                                 loop.Microseconds(0.5), loop.Microseconds(0.99)));
  }

  ByteSize size_{256};
  uint64_t in_flight_ = 64;
  absl::Duration duration_ = absl::Seconds(10);
  std::unique_ptr<LocalCluster> cluster_;
};

}  // namespace

std::unique_ptr<Verb> BenchVerb() { return std::make_unique<Bench>(); }

}  // namespace epochcast::cli
