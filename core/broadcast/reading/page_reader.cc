#include "core/broadcast/reading/page_reader.h"

#include <algorithm>

#include "core/broadcast/logs/payloads.h"
#include "core/broadcast/reading/cursor.h"
#include "core/coverage.h"
#include "core/text.h"

namespace epochcast::core {
namespace {

// What a message adds to a response beside its payload, topic, headers and cursor stem.
constexpr size_t kDeliverOverheadBytes = 80;
// A batch that is not in memory costs a seek and a read, and other clients wait meanwhile.
constexpr size_t kStepsPerStoreRead = 8;

}  // namespace

bool PageReader::Read(Page* page) {
  page_bytes_ = steps_ = 0;
  stem_for_ = {};
  awaits_order_ = false;
  const auto has_room = [&] {
    return page_bytes_ < config_.budgets.page_bytes && steps_ < config_.budgets.steps_per_turn;
  };
  bool more = true;
  while (more && has_room()) {
    const std::optional<Walk::Stop> stop = Next();
    more = stop || !walk_.at_end_of_order();
    if (!stop) continue;
    steps_ += stop->batch->body().empty() ? kStepsPerStoreRead : 1;
    if (page == nullptr || stop->batch->header().commands()) {
      walk_.Pass(*stop, EndOf(*stop->batch).seq);
    } else if (!Seek(*stop)) {
      ReadBatch(*stop, *page);
    }
  }
  walk_.Rest();
  return more;
}

std::optional<Walk::Stop> PageReader::Next() {
  std::optional<Walk::Stop> stop = walk_.NextInOrder(steps_, config_.budgets.steps_per_turn);
  if (stop || !options_.causal || !walk_.at_end_of_order()) return stop;
  awaits_order_ |= walk_.cursor().seeking();
  if (walk_.cursor().seeking()) return std::nullopt;
  return walk_.NextBeyondOrder([&](const internal::BatchHeader& header) { return NeedsNoVerdict(header); });
}

// A fenced message comes only in its place, or the reader could meet a later copy of it first.
bool PageReader::NeedsNoVerdict(const internal::BatchHeader& header) {
  const auto fenced = [&](const internal::Run& run) {
    return run.fence() != 0 && options_.topics.Matches(run.topic());
  };
  const bool waits = std::ranges::any_of(header.runs(), fenced) || order_.Doubts(OriginId(header.origin()));
  awaits_order_ |= waits;
  return !waits;
}

// Passes what comes before the stream's first message. Returns whether there was any.
bool PageReader::Seek(const Walk::Stop& stop) {
  const Cursor& cursor = walk_.cursor();
  const Seq last = EndOf(*stop.batch).seq;
  if (cursor.first_wall_micros && stop.batch->header().wall_micros() < *cursor.first_wall_micros) {
    walk_.Pass(stop, last);
  } else if (stop.mark.index < cursor.first_index) {
    walk_.Pass(stop, stop.first + std::min(last - stop.first, cursor.first_index - stop.mark.index - 1));
  } else {
    walk_.StopSeeking();
    return false;
  }
  return true;
}

void PageReader::ReadBatch(const Walk::Stop& stop, Page& page) {
  const internal::BatchHeader& header = stop.batch->header();
  const OriginId origin(header.origin());
  if (origin != std::get<OriginId>(stem_for_)) stem_for_ = {};
  // Only the header is read of a batch that has nothing for this subscriber.
  const bool wanted =
      std::ranges::any_of(header.runs(), [&](const auto& run) { return options_.topics.Matches(run.topic()); });
  const BatchPtr batch = wanted ? logs_.batches().WithBody(stop.batch) : stop.batch;

  std::string_view body = batch->body();  // From the message `body_at` on.
  Seq body_at(header.first_seq());
  Seq run_end = body_at - 1;
  for (const internal::Run& run : batch->header().runs()) {
    const Seq run_first = std::exchange(run_end, run_end + run.count()) + 1;
    if (run_end < stop.first) continue;
    const Seq first = FirstToShow(run, run_first, {origin, std::max(run_first, stop.first)}, header.forgotten_eras());
    Seq last = run_end;
    if (first <= run_end) {
      TakePayloads(body, first - body_at);
      Slice& slice = page.slices.emplace_back(
          Slice{.batch = batch, .first = {origin, first}, .topic = run.topic(), .headers = run.headers()});
      Fill(stop, slice, run_end - first + 1, body);
      body_at = first + slice.count;
      last = body_at - 1;
    }
    NoteSeen(run.publisher(), run.first_number() + (last - run_first));
    walk_.Pass(stop, last);
    if (Overfull() || steps_ >= kOverrun * config_.budgets.steps_per_turn) return;
  }
}

// Of the run's messages from `first` on. Past its end if there is none.
Seq PageReader::FirstToShow(const internal::Run& run, Seq run_first, Position first, uint64_t forgotten_eras) {
  ++steps_;
  if (std::exchange(forgotten_eras_, forgotten_eras) != forgotten_eras) highest_seen_.clear();
  const Seq past = run_first + run.count();
  if (!options_.topics.Matches(run.topic())) return past;
  if (run.fence() != 0 && order_.log().refusals().Of(first) != internal::REFUSAL_UNSPECIFIED) return past;
  if (run.publisher().empty()) return first.seq;
  const size_t seeks_before = index_.seeks();
  const uint64_t seen = CountSeen(run.publisher(), run.first_number() + (first.seq - run_first), past - first.seq);
  steps_ += index_.seeks() - seeks_before;
  return first.seq + seen;
}

// Moves up to `count` payloads from `body` into the slice, and at least one.
void PageReader::Fill(const Walk::Stop& stop, Slice& slice, uint64_t count, std::string_view& body) {
  const Position first = slice.first;
  const std::tuple stem_for(first.origin, stop.mark.checksum,
                            stop.mark.index ? stop.mark.index.value() - stop.first.value() : 0);
  if (std::exchange(stem_for_, stem_for) != stem_for) {
    slice.cursor_stem = stop.mark.index ? StemInOrder(walk_.cursor(), stop.mark, stop.first)
                                        : StemBeyondOrder(walk_.cursor(), first.origin);
    stem_bytes_ = slice.cursor_stem.size();
    page_bytes_ += stem_bytes_;
  }
  if (stop.mark.index && !options_.causal) slice.first_index = stop.mark.index + (first.seq - stop.first);
  const size_t overhead =
      kDeliverOverheadBytes + slice.topic.size() + slice.headers.size() + (options_.compact_cursors ? 0 : stem_bytes_);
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
      for (const NumberedRun& run : index_.Find(publisher, asked, forgotten_eras_)) {
        if (const NumberedRun covered = CoveredPart(run, walk_.at()); covered.count != 0)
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
