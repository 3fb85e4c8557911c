#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "core/broadcast/calls.h"
#include "core/broadcast/logs/frontier.h"
#include "core/ids.h"
#include "epochcast/internal/records.pb.h"

// A batch is consecutive messages of one log. It is the unit of storing, sending, committing and delivering.
namespace epochcast::core {

// The end of a batch, and so of a prefix of its log.
struct LogMark {
  static LogMark FromRecord(const internal::LogMarkRecord& record) {
    return {Seq(record.seq()), record.bytes(), record.checksum()};
  }
  void ToRecord(internal::LogMarkRecord& record) const;

  Seq seq;
  uint64_t bytes = 0;
  uint64_t checksum = 0;
};

inline LogMark EndOf(const internal::Batch& batch) { return LogMark::FromRecord(batch.header().end()); }

inline uint64_t CountOf(const internal::BatchHeader& header) { return header.end().seq() - header.first_seq() + 1; }

// Whether it agrees with itself, and a whole batch also with its checksum.
bool IsSound(const internal::BatchHeader& header);
bool IsSound(const internal::Batch& batch);

// Consecutive numbers of one publisher under one fence, at consecutive places in one log.
struct NumberedRun {
  uint64_t last_number() const { return first_number + count - 1; }

  Position first;
  uint64_t first_number = 0;
  uint32_t count = 0;
  uint64_t fence = 0;
  uint64_t era = 0;
};

// Visits the longest such runs in a batch, whatever their topics.
void ForEachNumberedRun(const internal::BatchHeader& header,
                        absl::FunctionRef<void(std::string_view publisher, const NumberedRun& run)> visit);

// What the messages of a run share. Run in records.proto explains the fields.
struct RunFields {
  std::string_view topic;
  std::string_view publisher;
  uint64_t first_number = 0;
  uint64_t fence = 0;
  std::string_view headers;
};

// What a batch says of its sealing. BatchHeader in records.proto explains the fields.
struct Stamp {
  int64_t wall_micros = 0;
  uint64_t era = 0;
  uint64_t forgotten_eras = 0;
  bool commands = false;
};

// The batch that a node is filling.
class BatchBuilder {
 public:
  // `body` holds `count` payloads.
  void Add(const RunFields& fields, uint32_t count, std::string_view body);

  // Hands out the batch that follows `previous`, and starts an empty one.
  BatchPtr Seal(OriginId origin, const LogMark& previous, const Frontier& dependencies, const Stamp& stamp);

  uint64_t count() const { return count_; }
  // About what the batch will take on disk.
  uint64_t bytes() const { return bytes_; }

 private:
  internal::Batch batch_;
  uint64_t count_ = 0;
  uint64_t bytes_ = 0;
};

}  // namespace epochcast::core
