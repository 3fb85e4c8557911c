#include "core/broadcast/logs/batch.h"

#include <xxhash.h>

#include "core/broadcast/logs/payloads.h"
#include "core/limits.h"
#include "core/storage/keys.h"

namespace epochcast::core {
namespace {

// What keys, headers and index entries add, so that budgets and retention also bound empty payloads.
constexpr uint64_t kBatchOverheadBytes = 96;
constexpr uint64_t kRunOverheadBytes = 96;

// Field by field, since protobuf does not promise the same bytes for the same message.
uint64_t ChecksumOf(const internal::Batch& batch) {
  const internal::BatchHeader& header = batch.header();
  std::string fields;
  fields.reserve(kKiB / 4);
  const auto add = [&](auto... numbers) {
    for (const uint64_t number : {static_cast<uint64_t>(numbers)...}) {
      fields.append(reinterpret_cast<const char*>(&number), sizeof number);
    }
  };
  add(header.origin(), header.first_seq(), header.previous_checksum(), header.end().seq(), header.end().bytes(),
      header.wall_micros(), header.dependencies().origins_size());
  for (const uint64_t origin : header.dependencies().origins()) add(origin);
  for (const uint64_t seq : header.dependencies().seqs()) add(seq);
  for (const internal::Run& run : header.runs()) {
    add(run.count(), run.first_number(), run.topic().size(), run.publisher().size());
    fields.append(run.topic()).append(run.publisher());
  }
  return XXH3_64bits_withSeed(fields.data(), fields.size(), XXH3_64bits(batch.body().data(), batch.body().size()));
}

uint64_t CountOf(const internal::BatchHeader& header) { return header.end().seq() - header.first_seq() + 1; }

bool IsSound(const internal::Run& run) {
  const bool numbered = run.publisher().size() == keys::kPublisherBytes && run.first_number() != 0;
  return run.count() != 0 && run.topic().size() <= kMaxNameBytes && (numbered || run.publisher().empty());
}

}  // namespace

void LogMark::ToRecord(internal::LogMarkRecord& record) const {
  record.set_seq(seq.value());
  record.set_bytes(bytes);
  record.set_checksum(checksum);
}

bool IsSound(const internal::BatchHeader& header) {
  uint64_t count = 0;
  for (const internal::Run& run : header.runs()) {
    if (!IsSound(run)) return false;
    count += run.count();
  }
  return header.origin() != 0 && header.first_seq() != 0 && header.end().seq() >= header.first_seq() &&
         CountOf(header) == count && header.dependencies().origins_size() == header.dependencies().seqs_size();
}

bool IsSound(const internal::Batch& batch) {
  const internal::BatchHeader& header = batch.header();
  return IsSound(header) && CountPayloads(batch.body()) == CountOf(header) &&
         header.end().checksum() == ChecksumOf(batch);
}

bool DependenciesMet(const internal::BatchHeader& header, const Frontier& delivered) {
  const internal::FrontierRecord& needed = header.dependencies();
  for (int i = 0; i < std::min(needed.origins_size(), needed.seqs_size()); ++i) {
    if (!delivered.Covers(Position{OriginId(needed.origins(i)), Seq(needed.seqs(i))})) return false;
  }
  return true;
}

void ForEachNumberedRun(const internal::BatchHeader& header,
                        absl::FunctionRef<void(std::string_view publisher, const NumberedRun& run)> visit) {
  Position at{OriginId(header.origin()), Seq(header.first_seq())};
  std::string_view publisher;
  NumberedRun joined;
  for (const internal::Run& run : header.runs()) {
    if (run.publisher() != publisher || run.first_number() != joined.last_number() + 1) {
      if (!publisher.empty()) visit(publisher, joined);
      publisher = run.publisher();
      joined = {at, run.first_number(), 0};
    }
    joined.count += run.count();
    at.seq = at.seq + run.count();
  }
  if (!publisher.empty()) visit(publisher, joined);
}

void BatchBuilder::Add(std::string_view topic, std::string_view publisher, uint64_t first_number, uint32_t count,
                       std::string_view body) {
  auto& runs = *batch_.mutable_header()->mutable_runs();
  internal::Run* run = runs.empty() ? nullptr : &*runs.rbegin();
  const bool continues = run != nullptr && run->topic() == topic && run->publisher() == publisher &&
                         (publisher.empty() || run->first_number() + run->count() == first_number);
  if (!continues) {
    run = runs.Add();
    run->mutable_topic()->assign(topic);
    run->mutable_publisher()->assign(publisher);
    run->set_first_number(first_number);
    bytes_ += kRunOverheadBytes + topic.size();
  }
  run->set_count(run->count() + count);
  batch_.mutable_body()->append(body);
  count_ += count;
  bytes_ += body.size();
}

BatchPtr BatchBuilder::Seal(OriginId origin, const LogMark& previous, const Frontier& dependencies,
                            int64_t wall_micros) {
  internal::BatchHeader& header = *batch_.mutable_header();
  header.set_origin(origin.value());
  header.set_first_seq(previous.seq.value() + 1);
  header.set_previous_checksum(previous.checksum);
  header.set_wall_micros(wall_micros);
  if (!dependencies.empty()) *header.mutable_dependencies() = dependencies.ToRecord();
  header.mutable_end()->set_seq(previous.seq.value() + count_);
  header.mutable_end()->set_bytes(previous.bytes + bytes_ + kBatchOverheadBytes);
  header.mutable_end()->set_checksum(ChecksumOf(batch_));
  count_ = bytes_ = 0;
  return std::make_shared<const internal::Batch>(std::exchange(batch_, {}));
}

}  // namespace epochcast::core
