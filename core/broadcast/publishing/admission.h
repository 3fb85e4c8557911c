#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "core/broadcast/calls.h"
#include "core/broadcast/publishing/own_log.h"
#include "core/order/order.h"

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
  Index after_index;
  bool ordered = false;
  std::optional<internal::FenceText> fence_text;
  uint64_t fence = 0;  // Once the text is resolved.
  std::string headers;
};

// Decides what becomes of a submission's next messages: they join the own log, or are copies of known ones, or wait.
class Admission {
 public:
  enum class Wait { kNone, kForDeliveries, kForOrder };
  struct Verdict {
    std::optional<Acknowledgement> admitted;  // To give once it is committed.
    bool of_fenced_copy = false;
    absl::Status refusal;
    Wait wait = Wait::kNone;
  };

  Admission(const Config& config, const Logs& logs, const Order& order, OwnLog& own_log)
      : config_(config), logs_(logs), order_(order), own_log_(own_log) {}

  // Takes the messages that it admits off `submission`: as many as the open batch has room for, and at least one. Only
  // a node that has caught up can say that something does not exist, so one that waits needs a `round`.
  Verdict Admit(Submission& submission, const CatchUpRounds::Ticket& round, Moment moment, Write& out);

 private:
  std::optional<Verdict> CheckAfter(const Submission& submission, bool caught_up) const;
  NumberedRun Reliable(const NumberedRun& run) const;
  std::optional<NumberedRun> FindCopy(const std::string& publisher, uint64_t number) const;
  std::optional<Verdict> CheckKey(Submission& submission) const;
  std::optional<Verdict> CheckNumber(Submission& submission, const CatchUpRounds::Ticket& round) const;
  Verdict Append(Submission& submission, Moment moment, Write& out);
  uint64_t forgotten() const { return order_.prefix().era.forgotten(); }

  const Config& config_;
  const Logs& logs_;
  const Order& order_;
  OwnLog& own_log_;
  // Recent publishers' highest numbers in the own log, so that the next in line needs no lookup.
  absl::flat_hash_map<std::string, uint64_t> last_numbers_;
  uint64_t era_ = 0;  // In which those were noted.
};

}  // namespace epochcast::core
