#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tests/process/harness/await.h"
#include "tests/process/harness/files.h"

namespace epochcast::process {

using Words = std::vector<std::string>;

// The epochcast under test: $TESTED_EPOCHCAST, or else this build's.
std::string TestedBinary();

// A program that a test starts, hurts and starts again. The kernel kills it when the thread that started it ends. If
// the test has failed, the destructor prints the end of its output.
class Child {
 public:
  // The output of all its runs goes to `log`.
  explicit Child(Path log) : log_(std::move(log)) {}
  Child(const Child&) = delete;
  ~Child();

  // Adds to the environment of later runs. None inherits an EPOCHCAST_ variable.
  void SetVariable(const std::string& name, const std::string& value) { variables_[name] = value; }
  // Loads a library into later runs.
  void Preload(const std::string& library);
  // Shifts the wall clock alone, with libfaketime, by an offset such as "-1h". The first call must come before the
  // start. A later one takes effect within about a second.
  void ShiftWallClock(const std::string& offset);
  void Start(Words command);

  // kill -9. Returns once it is gone.
  void Kill();
  // SIGTERM. Returns once it has exited, which it must do with status 0.
  void Stop(Where where = Where::current());
  // SIGSTOP. Returns once every thread stands still.
  void Freeze();
  void Thaw();

  bool running();
  // The exit status, or 128 plus the signal that ended it.
  int AwaitExit(Where where = Where::current());
  // It has ended, and nobody killed it or waited for that.
  bool died() { return !running() && !end_expected_; }

  std::string name() const { return log_.stem(); }
  // Of the latest run.
  std::string output() const { return ReadFile(log_).substr(output_start_); }
  uint64_t peak_memory_bytes() const;

 private:
  void Signal(int signal);
  void Reap(int flags);
  void Remark(const std::string& text) const;

  Path log_;
  std::map<std::string, std::string> variables_;
  size_t output_start_ = 0;
  pid_t pid_ = 0;  // 0 unless it runs.
  int exit_status_ = 0;
  bool end_expected_ = true;
};

struct Outcome {
  int status = 0;
  std::string output;
};

// Runs a command to its end.
Outcome RunCommand(Words command, Where where = Where::current());

}  // namespace epochcast::process
