#include "tests/process/harness/child.h"

#include <fcntl.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iostream>

#include "gtest/gtest.h"

namespace epochcast::process {
namespace {

constexpr size_t kShownBytes = 6000;
constexpr char kClockVariable[] = "FAKETIME_TIMESTAMP_FILE";

std::vector<char*> Pointers(Words& words) {
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::string Inherited(const char* variable) {
  const char* value = std::getenv(variable);
  return value == nullptr ? "" : value;
}

Words Environment(const std::map<std::string, std::string>& variables) {
  Words entries;
  for (const auto& [name, value] : variables) entries.push_back(std::string(name).append("=").append(value));
  for (char** inherited = environ; *inherited != nullptr; ++inherited) {
    const std::string entry = *inherited;
    if (!entry.starts_with("EPOCHCAST_") && !variables.contains(entry.substr(0, entry.find('=')))) {
      entries.push_back(entry);
    }
  }
  return entries;
}

}  // namespace

std::string TestedBinary() {
  const char* other = std::getenv("TESTED_EPOCHCAST");
  return other != nullptr ? other : EPOCHCAST_BINARY;
}

Child::~Child() {
  Kill();
  if (!testing::Test::HasFailure()) return;
  const std::string text = ReadFile(log_);
  const size_t start = text.size() > kShownBytes ? text.find('\n', text.size() - kShownBytes) + 1 : 0;
  if (!text.empty()) std::cout << "======== " << name() << '\n' << text.substr(start) << std::flush;
}

void Child::Preload(const std::string& library) {
  variables_.try_emplace("LD_PRELOAD", Inherited("LD_PRELOAD")).first->second += " " + library;
  // AddressSanitizer otherwise insists on being the first library.
  variables_["ASAN_OPTIONS"] = Inherited("ASAN_OPTIONS") + ":verify_asan_link_order=0";
}

void Child::ShiftWallClock(const std::string& offset) {
  const std::string file = log_.string() + ".clock";
  WriteFile(file, offset);
  if (!variables_.emplace(kClockVariable, file).second) return;
  Preload(FAKETIME_LIBRARY);
  SetVariable("FAKETIME_CACHE_DURATION", "1");
  SetVariable("FAKETIME_DONT_FAKE_MONOTONIC", "1");
  SetVariable("FAKETIME_FORCE_MONOTONIC_FIX", "0");
}

void Child::Start(Words command) {
  if (running()) Abandon(name() + " is already running");
  Remark("start");
  output_start_ = std::filesystem::file_size(log_);
  Words environment = Environment(variables_);
  const std::vector<char*> arguments = Pointers(command);
  const std::vector<char*> variables = Pointers(environment);

  const pid_t parent = getpid();
  const pid_t pid = fork();
  if (pid == 0) {
    // Other threads may have held locks, so nothing here allocates.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    const int log = open(log_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
    if (getppid() == parent && dup2(log, STDOUT_FILENO) >= 0 && dup2(log, STDERR_FILENO) >= 0) {
      closefrom(STDERR_FILENO + 1);
      execvpe(arguments[0], arguments.data(), variables.data());
    }
    _exit(127);
  }
  if (pid < 0) Abandon(std::string("cannot fork: ") + std::strerror(errno));
  pid_ = pid;
  end_expected_ = false;
}

void Child::Kill() {
  if (!running()) return;
  end_expected_ = true;
  Signal(SIGKILL);
  Reap(0);
}

void Child::Stop(Where where) {
  Signal(SIGTERM);
  if (const int status = AwaitExit(where); status != 0) {
    Abandon(name() + " answered SIGTERM with status " + std::to_string(status), where);
  }
}

void Child::Freeze() {
  Signal(SIGSTOP);
  siginfo_t info{};
  if (pid_ != 0) waitid(P_PID, pid_, &info, WSTOPPED | WEXITED | WNOWAIT);
}

void Child::Thaw() { Signal(SIGCONT); }

bool Child::running() {
  Reap(WNOHANG);
  return pid_ != 0;
}

int Child::AwaitExit(Where where) {
  end_expected_ = true;
  Await(name() + " exits", [this] { return !running(); }, where);
  return exit_status_;
}

uint64_t Child::peak_memory_bytes() const {
  const std::string status = ReadFile("/proc/" + std::to_string(pid_) + "/status");
  return std::stoull(status.substr(status.find("VmHWM:") + std::strlen("VmHWM:"))) * 1024;
}

void Child::Signal(int signal) {
  if (!running()) return;
  Remark(std::string("SIG") + sigabbrev_np(signal));
  kill(pid_, signal);
}

void Child::Reap(int flags) {
  int status = 0;
  if (pid_ == 0 || TEMP_FAILURE_RETRY(waitpid(pid_, &status, flags)) != pid_) return;
  // libfaketime removes these only on a clean exit, and fails in a later process that gets the same id.
  if (variables_.contains(kClockVariable)) {
    shm_unlink(("/faketime_shm_" + std::to_string(pid_)).c_str());
    sem_unlink(("/faketime_sem_" + std::to_string(pid_)).c_str());
  }
  pid_ = 0;
  exit_status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  if (!end_expected_) Remark("exit status " + std::to_string(exit_status_));
}

void Child::Remark(const std::string& text) const { std::ofstream(log_, std::ios::app) << "-- " << text << '\n'; }

Outcome RunCommand(Words command, Where where) {
  const TemporaryDirectory directory;
  Child child(directory / Path(command.front()).filename());
  child.Start(std::move(command));
  const int status = child.AwaitExit(where);
  return {status, child.output()};
}

}  // namespace epochcast::process
