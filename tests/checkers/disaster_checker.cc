#include <set>
#include <string_view>

#include "tests/checkers/disaster_history.h"
#include "tests/checkers/violation.h"

namespace epochcast::checkers {
namespace {

using Message = DisasterHistory::Message;
using Reading = DisasterHistory::Reading;
using Payloads = std::multiset<std::string_view>;

Payloads PayloadsOf(const Reading& reading) { return {reading.payloads.begin(), reading.payloads.end()}; }

absl::Status GotEachOnce(const DisasterHistory& history, const Reading& reading) {
  Payloads left = PayloadsOf(reading);
  for (const Message& message : history.messages) {
    if (left.erase(message.payload) > 1 && !message.may_repeat) {
      return Violation("B3: ", reading.reader, " got '", message.payload, "' twice");
    }
  }
  if (left.empty()) return absl::OkStatus();
  return Violation("B3: ", reading.reader, " got '", std::string(*left.begin()), "', which nobody broadcast");
}

absl::Status EndedWithCause(const DisasterHistory& history, const Reading& reading) {
  if (reading.end == Reading::End::kToldOfGap && !history.retention) {
    return Violation("B5: ", reading.reader, " was told of a gap, though nothing may be dropped");
  }
  if (reading.end == Reading::End::kToldOfLoss && !history.data_lost) {
    return Violation("B5: ", reading.reader, " was told of data loss, though nothing was given up");
  }
  return absl::OkStatus();
}

absl::Status GotAllThatSurvived(const DisasterHistory& history, const Reading& reading) {
  if (reading.end != Reading::End::kComplete) return absl::OkStatus();
  const Payloads got = PayloadsOf(reading);
  for (const Message& message : history.messages) {
    const bool owed = !history.retention || (reading.started && *reading.started < message.sent);
    if (owed && message.acknowledged && !message.may_be_lost && !got.contains(message.payload)) {
      return Violation("B1: ", reading.reader, " never got the acknowledged '", message.payload, "'");
    }
  }
  return absl::OkStatus();
}

absl::Status GotTheSame(const Reading& one, const Reading& other) {
  const Payloads ones = PayloadsOf(one);
  const Payloads others = PayloadsOf(other);
  for (const Payloads* side : {&ones, &others}) {
    for (const std::string_view payload : *side) {
      if (ones.count(payload) == others.count(payload)) continue;
      return Violation("B2: ", one.reader, " got '", std::string(payload), "' ", ones.count(payload), " times, and ",
                       other.reader, " ", others.count(payload), " times");
    }
  }
  return absl::OkStatus();
}

absl::Status ReceiptsTellTheTruth(const DisasterHistory& history) {
  const Payloads kept = PayloadsOf(history.audits.front());
  for (const Message& message : history.messages) {
    if (message.receipt_honoured == false && !message.may_be_lost) {
      return Violation("B4: the receipt of '", message.payload, "' gets DATA_LOSS, though it was not given up");
    }
    if (message.receipt_honoured == true && !history.retention && !kept.contains(message.payload)) {
      return Violation("B4: a broadcast went ahead after '", message.payload, "', which is lost");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Check(const DisasterHistory& history) {
  absl::Status status;
  for (const Reading& reading : history.readings) {
    status.Update(GotEachOnce(history, reading));
    status.Update(EndedWithCause(history, reading));
  }
  // A run that broke off has no audit, and its readers are not at the end.
  if (history.audits.empty()) return status;

  for (const Reading& audit : history.audits) {
    status.Update(GotEachOnce(history, audit));
    status.Update(GotAllThatSurvived(history, audit));
    status.Update(GotTheSame(history.audits.front(), audit));
  }
  for (const Reading& reading : history.readings) {
    status.Update(GotAllThatSurvived(history, reading));
    // One that read a message which is now lost must have been told.
    if (!history.retention && reading.end == Reading::End::kComplete) {
      status.Update(GotTheSame(history.audits.front(), reading));
    }
  }
  status.Update(ReceiptsTellTheTruth(history));
  return status;
}

}  // namespace epochcast::checkers
