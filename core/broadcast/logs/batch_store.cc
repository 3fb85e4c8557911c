#include "core/broadcast/logs/batch_store.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/broadcast/logs/run_index.h"
#include "core/coverage.h"
#include "core/storage/records.h"

namespace epochcast::core {

using keys::Kind;

namespace {

size_t MemoryOf(const internal::Batch& batch) {
  constexpr size_t kHeaderBytes = 512;
  constexpr size_t kRunBytes = 192;
  size_t bytes = batch.body().capacity() + kHeaderBytes;
  for (const internal::Run& run : batch.header().runs()) bytes += kRunBytes + run.topic().size() + run.headers().size();
  return bytes;
}

void Missing(const KeyValueReader& store, Position position) {
  store.Damaged(absl::StrCat("the batch with message ", position.seq.value(), " of origin ", position.origin.value(),
                             " is missing or damaged"));
}

}  // namespace

void BatchStore::Append(BatchPtr batch, WriteId id, Write& out) {
  const OriginId origin(batch->header().origin());
  const Seq last = EndOf(*batch).seq;
  out.Put(keys::Of(Kind::kHeader, origin, last), batch->header().SerializeAsString());
  out.Put(keys::Of(Kind::kBody, origin, last), std::shared_ptr<const std::string>(batch, &batch->body()));
  IndexRuns(batch->header(), out);

  by_age_.push_back({origin, id, MemoryOf(*batch), last});
  cached_bytes_ += by_age_.back().bytes;
  tails_[origin].push_back(std::move(batch));
}

void BatchStore::Erase(OriginId origin, Seq from, Seq through, Write& out) {
  for (const Kind kind : {Kind::kHeader, Kind::kBody}) {
    out.EraseRange(keys::Of(kind, origin, from + 1), keys::Of(kind, origin, through + 1));
  }
  Evict(origin, through);
}

void BatchStore::OnSynced(WriteId id) {
  for (; cached_bytes_ > cache_bytes_ && by_age_.front().written_in <= id; by_age_.pop_front()) {
    cached_bytes_ -= by_age_.front().bytes;
    Evict(by_age_.front().origin, by_age_.front().last);
  }
}

void BatchStore::Evict(OriginId origin, Seq through) {
  const auto tail = tails_.find(origin);
  if (tail == tails_.end()) return;
  while (!tail->second.empty() && EndOf(*tail->second.front()).seq <= through) tail->second.pop_front();
  if (tail->second.empty()) tails_.erase(tail);
}

BatchPtr BatchStore::Peek(Position position) const {
  const auto holds = [&](const internal::BatchHeader& header) { return Seq(header.first_seq()) <= position.seq; };
  if (const auto tail = tails_.find(position.origin); tail != tails_.end() && holds(tail->second.front()->header())) {
    const std::deque<BatchPtr>& batches = tail->second;
    if (holds(batches.back()->header())) return batches.back();
    return *std::ranges::lower_bound(batches, position.seq, {},
                                     [](const BatchPtr& batch) { return EndOf(*batch).seq; });
  }

  Reached(RarePath::kBatchReadFromStore);
  std::optional<internal::BatchHeader> header = LoadFirst<internal::BatchHeader>(
      store_, keys::Of(Kind::kHeader, position.origin.value()), keys::Of(Kind::kHeader, position.origin, position.seq));
  if (!header || !IsSound(*header) || OriginId(header->origin()) != position.origin || !holds(*header) ||
      Seq(header->end().seq()) < position.seq) {
    Missing(store_, position);
  }
  auto batch = std::make_shared<internal::Batch>();
  *batch->mutable_header() = std::move(*header);
  return batch;
}

void BatchStore::ForEachWrittenAfter(WriteId id, absl::FunctionRef<void(const internal::BatchHeader&)> visit) const {
  for (auto each = by_age_.rbegin(); each != by_age_.rend() && each->written_in > id; ++each) {
    const auto tail = tails_.find(each->origin);
    if (tail == tails_.end() || each->last < EndOf(*tail->second.front()).seq) continue;
    visit(Peek({each->origin, each->last})->header());
  }
}

BatchPtr BatchStore::WithBody(BatchPtr batch) const {
  // Even an empty payload has its length in the body.
  if (!batch->body().empty()) return batch;
  const Position last{OriginId(batch->header().origin()), EndOf(*batch).seq};
  auto whole = std::make_shared<internal::Batch>(*batch);
  if (!store_.Get(keys::Of(Kind::kBody, last.origin, last.seq), *whole->mutable_body()) || !IsSound(*whole)) {
    Missing(store_, last);
  }
  return whole;
}

}  // namespace epochcast::core
