#include "core/broadcast/logs/run_index.h"

#include <xxhash.h>

#include <algorithm>

#include "core/storage/records.h"

namespace epochcast::core {

using keys::Kind;

namespace {

enum Seed : uint64_t { kIdSeed = 1, kKeySeed = 2 };

std::string Publisher(std::string_view name, Seed seed, uint64_t variant) {
  XXH128_canonical_t digest;
  XXH128_canonicalFromHash(&digest, XXH3_128bits_withSeed(name.data(), name.size(), seed));
  static_assert(sizeof digest == keys::kPublisherNameBytes);
  std::string publisher(reinterpret_cast<const char*>(&digest), sizeof digest);
  return publisher.append(reinterpret_cast<const char*>(&variant), sizeof variant);
}

keys::Run DecodeKey(const KeyValueReader& store, std::string_view key) {
  const std::optional<keys::Run> run = keys::ParseRun(key);
  if (!run) store.Damaged("the index key " + Quote(key) + " is malformed");
  return *run;
}

NumberedRun DecodeRun(const KeyValueReader& store, std::string_view key, std::string_view value) {
  const keys::Run place = DecodeKey(store, key);
  const auto record = Decode<internal::RunRecord>(store, key, value);
  return {{place.origin, Seq(record.first_seq())},
          place.last_number - record.count() + 1,
          record.count(),
          record.fence(),
          record.era()};
}

}  // namespace

std::string PublisherOfId(std::string_view id) { return Publisher(id, kIdSeed, 0); }

std::string PublisherOfKey(std::string_view key, std::string_view topic, std::string_view headers,
                           std::string_view payload) {
  uint64_t content = XXH3_64bits_withSeed(payload.data(), payload.size(), XXH3_64bits(topic.data(), topic.size()));
  if (!headers.empty()) content = XXH3_64bits_withSeed(headers.data(), headers.size(), content);
  return Publisher(key, kKeySeed, content | 1);
}

bool IsKey(std::string_view publisher) { return publisher[keys::kPublisherNameBytes] != 0; }

void IndexRuns(const internal::BatchHeader& header, Write& out) {
  ForEachNumberedRun(header, [&](std::string_view publisher, const NumberedRun& run) {
    internal::RunRecord record;
    record.set_first_seq(run.first.seq.value());
    record.set_count(run.count);
    record.set_era(run.era);
    record.set_fence(run.fence);
    out.Put(RunKey(publisher, run), record.SerializeAsString());
  });
}

std::string RunKey(std::string_view publisher, const NumberedRun& run) {
  return keys::Of(keys::Run{publisher, run.first.origin, run.last_number()});
}

void RunIndex::UnindexEarlierRuns(const internal::BatchHeader& header, Write& out) const {
  ForEachNumberedRun(header, [&](std::string_view publisher, const NumberedRun& run) {
    if (run.first_number == 1 || order_.refusals().Of(run.first) != internal::REFUSAL_UNSPECIFIED) return;
    std::string key = keys::Of(keys::Run{publisher, run.first.origin, run.first_number - 1});
    // An accepted run proves the verdict on earlier ones only under its own fence.
    const uint64_t fence = order_.decided().prefix().has_commands ? Load<internal::RunRecord>(store_, key).fence() : 0;
    if (fence == 0 || fence == run.fence) out.Erase(std::move(key));
  });
}

bool RunIndex::Counts(std::string_view publisher, const NumberedRun& run, uint64_t forgotten) const {
  if (run.era < forgotten) return false;
  const internal::Refusal refusal = order_.refusals().Of(run.first);
  return refusal == internal::REFUSAL_UNSPECIFIED || (refusal != internal::REFUSAL_STALE && !IsKey(publisher));
}

RunIndex::Runs RunIndex::Find(std::string_view publisher, uint64_t number, uint64_t forgotten) const {
  Runs runs;
  const std::string prefix = keys::Of(Kind::kRun, publisher);
  // A publisher may have millions of runs in a log, so seek past those that do not matter.
  for (std::string from = prefix; !from.empty(); ++seeks_) {
    store_.Scan(prefix, std::exchange(from, {}), [&](std::string_view key, std::string_view value) {
      const keys::Run place = DecodeKey(store_, key);
      if (!runs.empty() && runs.back().first.origin == place.origin) {
        from = keys::Of(keys::Run{publisher, place.origin + 1, number});
      } else if (place.last_number < number) {
        from = keys::Of(keys::Run{publisher, place.origin, number});
      } else if (const NumberedRun run = DecodeRun(store_, key, value); Counts(publisher, run, forgotten)) {
        runs.push_back(run);
      }
      return from.empty();
    });
  }
  if (!expected_.empty()) {
    const OriginId own = expected_.begin()->second.first.origin;
    const auto run = expected_.lower_bound(keys::Of(keys::Run{publisher, own, number}));
    if (run != expected_.end() && run->first.starts_with(prefix)) runs.push_back(run->second);
  }
  return runs;
}

RunIndex::Runs RunIndex::FindKey(std::string_view publisher, uint64_t forgotten) const {
  Runs runs;
  const std::string prefix = keys::Of(Kind::kRun, publisher.substr(0, keys::kPublisherNameBytes));
  store_.Scan(prefix, prefix, [&](std::string_view key, std::string_view value) {
    if (const NumberedRun run = DecodeRun(store_, key, value); Counts(publisher, run, forgotten)) runs.push_back(run);
    return true;
  });
  for (auto run = expected_.lower_bound(prefix); run != expected_.end() && run->first.starts_with(prefix); ++run) {
    runs.push_back(run->second);
  }
  return runs;
}

void RunIndex::Expect(std::string_view publisher, const NumberedRun& run) {
  expected_in_order_.emplace_back(run.first.seq, RunKey(publisher, run));
  expected_.emplace(expected_in_order_.back().second, run);
}

void RunIndex::OnOwnLogSynced(Seq through) {
  for (; !expected_in_order_.empty() && expected_in_order_.front().first <= through; expected_in_order_.pop_front()) {
    expected_.erase(expected_in_order_.front().second);
  }
}

NumberedRun CoveredPart(NumberedRun run, const Frontier& frontier) {
  const Seq end = frontier[run.first.origin];
  run.count = end < run.first.seq ? 0 : static_cast<uint32_t>(std::min<uint64_t>(run.count, end - run.first.seq + 1));
  return run;
}

}  // namespace epochcast::core
