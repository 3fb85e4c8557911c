#include "cli/stop_signals.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <future>

namespace epochcast::cli {
namespace {

sigset_t StopSignalSet() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  return signals;
}

// Returns the signal, or 0 once `finished` is readable.
int AwaitSignal(int finished) {
  const sigset_t signals = StopSignalSet();
  const int fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
  std::array<pollfd, 2> events{{{.fd = fd, .events = POLLIN}, {.fd = finished, .events = POLLIN}}};
  signalfd_siginfo info{};
  while (events[1].revents == 0 && read(fd, &info, sizeof info) <= 0) poll(events.data(), events.size(), -1);
  close(fd);
  return static_cast<int>(info.ssi_signo);
}

}  // namespace

void BlockStopSignals() {
  const sigset_t signals = StopSignalSet();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

StopSignals::StopSignals(absl::Duration grace, std::function<void()> on_signal, std::function<bool()> may_exit)
    : finished_(eventfd(0, EFD_CLOEXEC)),
      thread_([this, grace, on_signal = std::move(on_signal), may_exit = std::move(may_exit)] {
        signal_ = AwaitSignal(finished_);
        if (!received()) return;
        // The handler may wait for a thread that is stuck, so it must not be the one that keeps the time.
        const std::future<void> stopped = std::async(std::launch::async, [&] {
          on_signal();
          for (eventfd_t ignored = 0; eventfd_read(finished_, &ignored) != 0 && errno == EINTR;) {
          }
        });
        while (stopped.wait_for(absl::ToChronoNanoseconds(grace)) == std::future_status::timeout) {
          if (may_exit()) _exit(exit_code());
        }
      }) {}

StopSignals::~StopSignals() {
  eventfd_write(finished_, 1);
  thread_.join();
  close(finished_);
}

}  // namespace epochcast::cli
