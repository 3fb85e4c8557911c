#include "service/log.h"

#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <condition_variable>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <string_view>
#include <thread>
#include <utility>

#include "spdlog/sinks/base_sink.h"
#include "spdlog/spdlog.h"

namespace epochcast::service {
namespace {

constexpr size_t kQueueBytes = size_t{256} << 10;
constexpr int kDrainMillis = 1000;

std::atomic<uint64_t> dropped_lines = 0;
std::atomic<size_t> unwritten_bytes = 0;

// It is safe in a signal handler.
void Drain() {
  for (int waited = 0; unwritten_bytes > 0 && waited < kDrainMillis; ++waited) poll(nullptr, 0, 1);
}

// Each line is a write of its own, so that processes which share a pipe do not mix theirs.
void WriteLines(std::string_view text) {
  while (!text.empty()) {
    const ssize_t count = write(STDERR_FILENO, text.data(), std::min(text.find('\n'), text.size() - 1) + 1);
    if (count > 0) {
      text.remove_prefix(count);
    } else if (errno == EAGAIN || errno == EINTR) {
      pollfd writable{.fd = STDERR_FILENO, .events = POLLOUT};
      poll(&writable, 1, -1);
    } else {
      dropped_lines += std::ranges::count(text, '\n');
      return;
    }
  }
}

class Queue {
 public:
  void Add(std::string_view text) {
    const std::lock_guard lock(mutex_);
    if (text_.size() + text.size() > kQueueBytes) {
      const auto lines = std::ranges::count(text, '\n');
      dropped_lines += lines;
      unreported_ += lines;
      return;
    }
    text_.append(text);
    unwritten_bytes += text.size();
    filled_.notify_one();
  }

  [[noreturn]] void Run() {
    pthread_setname_np(pthread_self(), "log");
    while (true) {
      std::unique_lock lock(mutex_);
      filled_.wait(lock, [this] { return !text_.empty(); });
      const std::string text = std::exchange(text_, {});
      const uint64_t lost = std::exchange(unreported_, 0);
      lock.unlock();
      if (lost > 0) spdlog::warn("dropped {} lines of this log, because standard error was not read", lost);
      WriteLines(text);
      unwritten_bytes -= text.size();
    }
  }

 private:
  std::mutex mutex_;
  std::condition_variable filled_;
  std::string text_;
  uint64_t unreported_ = 0;
};

class Sink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  explicit Sink(Queue& queue) : queue_(queue) {}

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    queue_.Add({line.data(), line.size()});
  }
  void flush_() override { Drain(); }

  Queue& queue_;
};

void RedirectStderr(Queue& queue) {
  const auto add = [](void* cookie, const char* text, size_t size) {
    static_cast<Queue*>(cookie)->Add({text, size});
    return static_cast<ssize_t>(size);
  };
  stderr = fopencookie(&queue, "w", {.write = add});
  setvbuf(stderr, nullptr, _IOLBF, BUFSIZ);
}

}  // namespace

void StartLogging(const std::string& name, spdlog::level::level_enum level) {
  // Its thread may be stuck in a write when the process ends, so it is never destroyed.
  static auto* const queue = new Queue;
  spdlog::set_default_logger(std::make_shared<spdlog::logger>(name, std::make_shared<Sink>(*queue)));
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %n %l: %v", spdlog::pattern_time_type::utc);
  spdlog::set_level(level);
  RedirectStderr(*queue);
  std::thread([] { queue->Run(); }).detach();

  std::atexit(Drain);
  std::signal(SIGABRT, [](int signal) {
    Drain();
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  });
  // gRPC would log every failed handshake. The node reports each cause once.
  setenv("GRPC_VERBOSITY", "NONE", /*replace=*/0);
}

uint64_t DroppedLogLines() { return dropped_lines; }

}  // namespace epochcast::service
