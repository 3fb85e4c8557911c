#include "core/broadcast/reading/page_reader.h"

#include <algorithm>

#include "core/broadcast/logs/payloads.h"
#include "core/broadcast/reading/cursor.h"
#include "core/coverage.h"
#include "core/text.h"

namespace epochcast::core {
namespace {

// What a message adds to a response beside its payload, topic and cursor stem.
constexpr size_t kDeliverOverheadBytes = 56;

}  // namespace

bool PageReader::Read(const Frontier& limit, Page& page) {
  page_bytes_ = steps_ = 0;
  stem_origin_ = {};
  replay_.Aim(limit);
  BatchPtr batch = replay_.Next();
  for (; batch && page_bytes_ < config_.budgets.page_bytes && steps_ < config_.budgets.steps_per_turn;
       batch = replay_.Next()) {
    ReadBatch(std::move(batch), page);
  }
  replay_.Rest();
  return batch != nullptr;
}

void PageReader::ReadBatch(BatchPtr batch, Page& page) {
  const OriginId origin(batch->header().origin());
  if (origin != stem_origin_) stem_origin_ = {};
  // Only the header is read of a batch that has nothing for this subscriber.
  if (std::ranges::any_of(batch->header().runs(),
                          [&](const auto& run) { return options_.topics.Matches(run.topic()); })) {
    batch = logs_.batches().WithBody(std::move(batch));
  }

  std::string_view body = batch->body();  // From the message `body_at` on.
  Seq body_at(batch->header().first_seq());
  Seq run_end = body_at - 1;
  for (const internal::Run& run : batch->header().runs()) {
    const Seq run_first = std::exchange(run_end, run_end + run.count()) + 1;
    const auto number_at = [&](Seq seq) { return run.first_number() + (seq - run_first); };
    Seq first = std::max(run_first, at()[origin] + 1);
    if (first > run_end) continue;
    ++steps_;
    if (!options_.topics.Matches(run.topic())) {
      first = run_end + 1;
    } else if (!run.publisher().empty()) {
      const size_t seeks_before = index_.seeks();
      first = first + CountSeen(run.publisher(), number_at(first), run_end - first + 1);
      steps_ += index_.seeks() - seeks_before;
    }

    Seq last = run_end;
    if (first <= run_end) {
      TakePayloads(body, first - body_at);
      Slice& slice = page.slices.emplace_back(Slice{.batch = batch, .first = {origin, first}, .topic = run.topic()});
      Fill(slice, run_end - first + 1, body);
      body_at = first + slice.count;
      last = body_at - 1;
    }
    NoteSeen(run.publisher(), number_at(last));
    replay_.Pass({origin, last});
    if (Overfull() || steps_ >= kOverrun * config_.budgets.steps_per_turn) return;
  }
}

// Moves up to `count` payloads from `body` into the slice, and at least one.
void PageReader::Fill(Slice& slice, uint64_t count, std::string_view& body) {
  if (std::exchange(stem_origin_, slice.first.origin) != slice.first.origin) {
    slice.cursor_stem = CursorStem(options_.cluster, at(), stem_origin_);
    stem_bytes_ = slice.cursor_stem.size();
    page_bytes_ += stem_bytes_;
  }
  const size_t overhead = kDeliverOverheadBytes + slice.topic.size() + (options_.compact_cursors ? 0 : stem_bytes_);
  const std::string_view before = body;
  do {
    page_bytes_ += overhead + TakePayload(body).size();
  } while (++slice.count < count && !Overfull());
  slice.body = before.substr(0, before.size() - body.size());
}

// How many of these numbers the cursor already covers. It covers a publisher's numbers from 1 up, without gaps.
uint64_t PageReader::CountSeen(std::string_view publisher, uint64_t first_number, uint64_t count) {
  const uint64_t last_number = first_number + count - 1;
  uint64_t seen = first_number - 1;
  if (const auto known = highest_seen_.find(ToAbsl(publisher)); known != highest_seen_.end()) {
    seen = std::max(seen, known->second);
  } else {
    for (uint64_t asked = 0; asked <= seen && seen < last_number;) {
      asked = seen + 1;
      for (const NumberedRun& run : index_.Find(publisher, asked)) {
        if (const NumberedRun covered = CoveredPart(run, at()); covered.count != 0)
          seen = std::max(seen, covered.last_number());
      }
    }
    // Only a number that is not covered shows where the covered ones end.
    if (seen < last_number && !IsKey(publisher)) {
      if (highest_seen_.size() >= config_.budgets.remembered_publishers) highest_seen_.clear();
      highest_seen_.emplace(publisher, seen);
    }
  }
  if (seen >= first_number) Reached(RarePath::kSecondCopySkipped);
  return std::min(seen, last_number) + 1 - first_number;
}

void PageReader::NoteSeen(std::string_view publisher, uint64_t number) {
  if (const auto known = highest_seen_.find(ToAbsl(publisher)); known != highest_seen_.end()) {
    known->second = std::max(known->second, number);
  }
}

}  // namespace epochcast::core
