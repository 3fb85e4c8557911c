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
    if (run.fence() == 0 && run.headers().empty()) continue;
    add(run.fence(), run.headers().size());
    fields.append(run.headers());
  }
  // A field that is left out is left out here too, so format 1's checksums hold.
  if (header.era() != 0 || header.forgotten_eras() != 0 || header.commands()) {
    add(header.era(), header.forgotten_eras(), header.commands());
  }
  return XXH3_64bits_withSeed(fields.data(), fields.size(), XXH3_64bits(batch.body().data(), batch.body().size()));
}

bool IsSound(const internal::Run& run) {
  const bool numbered = run.publisher().size() == keys::kPublisherBytes && run.first_number() != 0;
  return run.count() != 0 && run.topic().size() <= kMaxNameBytes && (numbered || run.publisher().empty()) &&
         CountPayloads(run.headers()).value_or(1) % 2 == 0;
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

void ForEachNumberedRun(const internal::BatchHeader& header,
                        absl::FunctionRef<void(std::string_view publisher, const NumberedRun& run)> visit) {
  Position at{OriginId(header.origin()), Seq(header.first_seq())};
  std::string_view publisher;
  NumberedRun joined;
  for (const internal::Run& run : header.runs()) {
    if (run.publisher() != publisher || run.first_number() != joined.last_number() + 1 || run.fence() != joined.fence) {
      if (!publisher.empty()) visit(publisher, joined);
      publisher = run.publisher();
      joined = {at, run.first_number(), 0, run.fence(), header.era()};
    }
    joined.count += run.count();
    at.seq = at.seq + run.count();
  }
  if (!publisher.empty()) visit(publisher, joined);
}

void BatchBuilder::Add(const RunFields& fields, uint32_t count, std::string_view body) {
  auto& runs = *batch_.mutable_header()->mutable_runs();
  internal::Run* run = runs.empty() ? nullptr : &*runs.rbegin();
  const bool continues = run != nullptr && run->topic() == fields.topic && run->publisher() == fields.publisher &&
                         run->fence() == fields.fence && run->headers() == fields.headers &&
                         (fields.publisher.empty() || run->first_number() + run->count() == fields.first_number);
  if (!continues) {
    run = runs.Add();
    run->mutable_topic()->assign(fields.topic);
    run->mutable_publisher()->assign(fields.publisher);
    run->set_first_number(fields.first_number);
    run->set_fence(fields.fence);
    if (!fields.headers.empty()) run->mutable_headers()->assign(fields.headers);
    bytes_ += kRunOverheadBytes + fields.topic.size() + fields.headers.size();
  }
  run->set_count(run->count() + count);
  batch_.mutable_body()->append(body);
  count_ += count;
  bytes_ += body.size();
}

BatchPtr BatchBuilder::Seal(OriginId origin, const LogMark& previous, const Frontier& dependencies,
                            const Stamp& stamp) {
  internal::BatchHeader& header = *batch_.mutable_header();
  header.set_origin(origin.value());
  header.set_first_seq(previous.seq.value() + 1);
  header.set_previous_checksum(previous.checksum);
  header.set_wall_micros(stamp.wall_micros);
  header.set_era(stamp.era);
  header.set_forgotten_eras(stamp.forgotten_eras);
  header.set_commands(stamp.commands);
  if (!dependencies.empty()) *header.mutable_dependencies() = dependencies.ToRecord();
  header.mutable_end()->set_seq(previous.seq.value() + count_);
  header.mutable_end()->set_bytes(previous.bytes + bytes_ + kBatchOverheadBytes);
  header.mutable_end()->set_checksum(ChecksumOf(batch_));
  count_ = bytes_ = 0;
  return std::make_shared<const internal::Batch>(std::exchange(batch_, {}));
}

}  // namespace epochcast::core
