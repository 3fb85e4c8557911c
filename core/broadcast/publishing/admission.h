#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "core/broadcast/calls.h"
#include "core/broadcast/publishing/own_log.h"

namespace epochcast::core {

// A publication that has passed its checks, less the messages already admitted.
struct Submission {
  // INVALID_ARGUMENT or a cursor's error, with the cause.
  static absl::StatusOr<Submission> From(Publication publication, const internal::Founding& founding);

  std::string_view rest() const { return std::string_view(body).substr(offset); }

  std::string body;
  size_t offset = 0;
  uint64_t count = 0;
  std::string topic;
  std::string publisher;  // Empty for messages without identity.
  uint64_t number = 0;
  Frontier after;
};

// Decides what becomes of a submission's next messages: they join the own log, or are copies of known ones, or wait.
class Admission {
 public:
  struct Verdict {
    std::optional<Acknowledgement> admitted;  // To give once it is committed.
    // Otherwise why not. With `may_pass`, more deliveries may change that.
    absl::Status refusal;
    bool may_pass = false;
  };

  Admission(const Config& config, const Logs& logs, OwnLog& own_log)
      : config_(config), logs_(logs), own_log_(own_log) {}

  // Takes the messages that it admits off `submission`: as many as the open batch has room for, and at least one.
  Verdict Admit(Submission& submission, Moment moment, Write& out);

 private:
  bool Follows(const Frontier& after) const;
  NumberedRun Reliable(const NumberedRun& run) const;
  std::optional<NumberedRun> FindCopy(const std::string& publisher, uint64_t number) const;
  std::optional<Verdict> CheckKey(Submission& submission) const;
  std::optional<Verdict> CheckNumber(Submission& submission) const;
  Verdict Append(Submission& submission, Moment moment, Write& out);

  const Config& config_;
  const Logs& logs_;
  OwnLog& own_log_;
  // Recent publishers' highest numbers in the own log, so that the next in line needs no lookup.
  absl::flat_hash_map<std::string, uint64_t> last_numbers_;
};

}  // namespace epochcast::core
