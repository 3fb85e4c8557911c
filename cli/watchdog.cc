#include "cli/watchdog.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "cli/output.h"
#include "client/boot_clock.h"

namespace epochcast::cli {

enum class Watchdog::Order : int { kStart, kRenew, kStop, kLose };

namespace {

using client::BootTime;
using Order = Watchdog::Order;

constexpr absl::Duration kStopGrace = absl::Seconds(5);
// Nothing announces the end of a process group.
constexpr absl::Duration kGroupPoll = absl::Milliseconds(2);

// The two ends are one program, so these cross the socket as they lie in memory.
struct Instruction {
  Order order;
  uint64_t token;
  absl::Time expires;
  absl::Duration ttl;
};
// A start has the fence after it, in the same packet.
constexpr size_t kLargestPacket = 4096;
struct Report {
  pid_t group;
  std::optional<Watchdog::Outcome> outcome;
};

// The caller must have reaped its children, or their zombies count.
bool GroupExists(pid_t group) { return kill(-group, 0) == 0 || errno == EPERM; }

// Says so, again and again, while a command runs as a user whom this one may not signal.
class OutOfReach {
 public:
  void Check(pid_t group, bool must_stop) {
    const auto forbidden = [](pid_t target) { return kill(target, 0) != 0 && errno == EPERM; };
    seen_ = forbidden(-group) || forbidden(group);
    if (!seen_) return;
    if (must_stop && BootTime() >= repeat_at_) {
      repeat_at_ = BootTime() + kStopGrace;
      PrintNotice(absl::StrCat("CANNOT STOP THE COMMAND: its process group ", group,
                               " runs as another user, and may outlive the lease. End it yourself; campaign waits"));
    } else if (!must_stop && !std::exchange(warned_, true)) {
      PrintNotice(
          "the command runs as another user, so it cannot be stopped if the lease is lost. Run campaign as "
          "that user, as in `sudo epochcast campaign ...`");
    }
  }
  absl::Duration poll() const { return seen_ ? 25 * kGroupPoll : kGroupPoll; }

 private:
  bool seen_ = false;
  bool warned_ = false;
  absl::Time repeat_at_ = absl::InfinitePast();
};

[[noreturn]] void Execute(std::vector<std::string> command, uint64_t token, const std::string& fence, pid_t watchdog) {
  setpgid(0, 0);
  // The last resort, if the watchdog and `campaign` are both killed.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != watchdog) _exit(1);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  std::signal(SIGPIPE, SIG_DFL);
  setenv("EPOCHCAST_TOKEN", absl::StrCat(token).c_str(), /*overwrite=*/1);
  if (!fence.empty()) setenv("EPOCHCAST_FENCE", fence.c_str(), /*overwrite=*/1);

  std::vector<char*> arguments(command.size() + 1);
  std::ranges::transform(command, arguments.begin(), [](std::string& argument) { return argument.data(); });
  execvp(arguments[0], arguments.data());
  const int error = errno;
  PrintNotice(absl::StrCat("cannot run ", command[0], ": ", std::strerror(error)));
  _exit(error == ENOENT ? 127 : 126);
}

// The watchdog process.
class Guard {
 public:
  Guard(std::vector<std::string> command, int socket) : command_(std::move(command)), socket_(socket) {}

  void Run() {
    // Signals meant for `campaign`, its terminal or its process group must not take the watchdog along.
    setsid();
    sigset_t signals;
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, nullptr);
    // Orphans of the command come here to be reaped, so its group can really end.
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    const int children = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    const int timer = timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC);

    while (!done()) {
      itimerspec wake{};
      if (group_ != 0)
        wake.it_value = absl::ToTimespec(terminated_ ? BootTime() + out_of_reach_.poll() : terminate_at());
      timerfd_settime(timer, TFD_TIMER_ABSTIME, &wake, nullptr);
      std::array<pollfd, 3> events{{{abandoned_ ? -1 : socket_, POLLIN}, {children, POLLIN}, {timer, POLLIN}}};
      poll(events.data(), events.size(), -1);
      for (signalfd_siginfo info{}; read(children, &info, sizeof info) > 0;) {
      }
      TakeInstructions();
      Reap();
      Enforce();
    }
    Tell({.group = group_, .outcome = outcome_});
  }

 private:
  bool done() const { return group_ == 0 ? abandoned_ || terminated_ : command_exited_ && !GroupExists(group_); }
  absl::Time terminate_at() const { return lease_->expires - lease_->ttl / 3; }
  void Tell(const Report& report) const { send(socket_, &report, sizeof report, MSG_NOSIGNAL); }

  void TakeInstructions() {
    std::array<char, kLargestPacket> packet{};
    ssize_t size = 0;
    while ((size = recv(socket_, packet.data(), packet.size(), MSG_DONTWAIT)) > 0) {
      Instruction next{};
      std::memcpy(static_cast<void*>(&next), packet.data(), sizeof next);
      if (next.order == Order::kStart) {
        lease_ = next;
        fence_.assign(packet.data() + sizeof next, packet.data() + size);
      }
      if (next.order == Order::kRenew && lease_ && next.token == lease_->token && !outcome_.lost) {
        lease_->expires = std::max(lease_->expires, next.expires);
      }
      if (next.order == Order::kLose && !command_exited_) outcome_.lost = true;
      if (next.order == Order::kStop || next.order == Order::kLose) Terminate();
    }
    abandoned_ |= size == 0 || errno != EAGAIN;
    // A lease that is already nearly over may yet be renewed, and otherwise is reported lost.
    if (lease_ && group_ == 0 && !done() && BootTime() < terminate_at()) Launch();
  }

  void Launch() {
    const pid_t watchdog = getpid();
    const pid_t child = fork();
    if (child == 0) Execute(command_, lease_->token, fence_, watchdog);
    if (child < 0) {
      PrintNotice(absl::StrCat("cannot start ", command_[0], ": ", std::strerror(errno)));
      outcome_.exit_code = 1;
      return Terminate();
    }
    // Both sides set the group, so it exists whichever runs first.
    setpgid(child, child);
    group_ = child;
    Tell({.group = group_});
  }

  void Reap() {
    int status = 0;
    for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (pid != group_) continue;
      command_exited_ = true;
      const bool as_told = terminated_ && WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM;
      outcome_.exit_code = as_told ? 0 : WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
      // What it leaves behind must not go on without the lease.
      Terminate();
    }
  }

  void Enforce() {
    if (group_ == 0) return;
    const absl::Time now = BootTime();
    if (now >= terminate_at() && !command_exited_) outcome_.lost = true;
    if (outcome_.lost) Terminate();
    if (now >= std::min(kill_at_, lease_->expires - lease_->ttl / 10)) Signal(SIGKILL);
    out_of_reach_.Check(group_, terminated_);
  }

  void Terminate() {
    if (std::exchange(terminated_, true) || group_ == 0) return;
    if (!outcome_.lost) kill_at_ = BootTime() + kStopGrace;
    Signal(SIGTERM);
    Signal(SIGCONT);
  }

  void Signal(int signal) const {
    kill(-group_, signal);
    // An interactive shell, for one, moves itself to another group.
    if (!command_exited_ && getpgid(group_) != group_) kill(group_, signal);
  }

  const std::vector<std::string> command_;
  const int socket_;
  bool abandoned_ = false;
  std::optional<Instruction> lease_;
  std::string fence_;
  // The command's process id too. 0 until it has started.
  pid_t group_ = 0;
  bool terminated_ = false;
  absl::Time kill_at_ = absl::InfiniteFuture();
  bool command_exited_ = false;
  OutOfReach out_of_reach_;
  Watchdog::Outcome outcome_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Watchdog>> Watchdog::Fork(const std::vector<std::string>& command) {
  // An ignored SIGCHLD is inherited, and would discard the command's exit status.
  std::signal(SIGCHLD, SIG_DFL);
  // If the watchdog dies, the command's processes come here to be reaped.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  std::array<int, 2> sockets{};
  const pid_t pid = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets.data()) == 0 ? fork() : -1;
  if (pid < 0) return absl::UnavailableError(absl::StrCat("cannot start the watchdog: ", std::strerror(errno)));
  if (pid == 0) {
    close(sockets[0]);
    prctl(PR_SET_NAME, "lease-watchdog");
    Guard(command, sockets[1]).Run();
    _exit(0);
  }
  close(sockets[1]);
  return std::unique_ptr<Watchdog>(new Watchdog(pid, sockets[0]));
}

Watchdog::~Watchdog() {
  close(socket_);
  waitpid(pid_, nullptr, 0);
}

void Watchdog::Start(const Lease& lease, std::string_view fence) { Send(Order::kStart, &lease, fence); }
void Watchdog::Renew(const Lease& lease) { Send(Order::kRenew, &lease); }
void Watchdog::Stop() { Send(Order::kStop, nullptr); }
void Watchdog::Lose() { Send(Order::kLose, nullptr); }

void Watchdog::Send(Order order, const Lease* lease, std::string_view fence) {
  // Under the lock, a Start is at least as fresh as any renewal that was ignored before it.
  const std::lock_guard lock(send_mutex_);
  Instruction instruction{.order = order};
  if (lease != nullptr) {
    // The clock is read first, so a pause between the two readings can only shorten the lease.
    const absl::Time now = BootTime();
    instruction = {.order = order, .token = lease->token(), .expires = now + lease->TimeLeft(), .ttl = lease->ttl()};
  }
  std::string packet(reinterpret_cast<const char*>(&instruction), sizeof instruction);
  packet += fence;
  send(socket_, packet.data(), packet.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
}

absl::StatusOr<Watchdog::Outcome> Watchdog::Wait() {
  Report report{};
  while (true) {
    const ssize_t size = recv(socket_, &report, sizeof report, 0);
    if (report.outcome) return *report.outcome;
    // A peer that exits with instructions unread resets the socket, and its last report follows that error.
    if (size == 0 || (size < 0 && errno != EINTR && errno != ECONNRESET)) break;
  }
  for (OutOfReach out_of_reach; report.group != 0 && GroupExists(report.group);) {
    kill(-report.group, SIGKILL);
    out_of_reach.Check(report.group, /*must_stop=*/true);
    while (waitpid(-report.group, nullptr, WNOHANG) > 0) {
    }
    std::this_thread::sleep_for(absl::ToChronoNanoseconds(out_of_reach.poll()));
  }
  return absl::AbortedError("the watchdog died, so the command was killed");
}

}  // namespace epochcast::cli
