#include "core/broadcast/publishing/admission.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/broadcast/logs/payloads.h"
#include "core/broadcast/publishing/fence.h"
#include "core/broadcast/reading/cursor.h"
#include "core/broadcast/replication/catch_up.h"
#include "core/coverage.h"
#include "core/limits.h"
#include "core/text.h"

namespace epochcast::core {
namespace {

// There is one table of publishers' numbers for the node, so it may take as much memory as this many subscribers'.
constexpr size_t kSubscribersWorth = 16;

absl::Status CheckIdentity(const Publication& publication, uint64_t count) {
  if (!publication.key.empty() && (!publication.publisher.empty() || count != 1)) {
    return absl::InvalidArgumentError("a key names one message, and does not go with a publisher");
  }
  if (publication.publisher.empty() != (publication.first_number == 0)) {
    return absl::InvalidArgumentError("a publisher and a number, from 1, go together");
  }
  if (publication.first_number > std::numeric_limits<uint64_t>::max() - count) {
    return absl::InvalidArgumentError("the publisher's numbers have run out");
  }
  absl::Status status = CheckSize("the key", publication.key.size(), kMaxNameBytes);
  status.Update(CheckSize("the publisher id", publication.publisher.size(), kMaxNameBytes));
  return status;
}

absl::Status CheckTopic(const std::string& topic) {
  if (topic.find('*') == std::string::npos) return CheckSize("the topic", topic.size(), kMaxNameBytes);
  return absl::InvalidArgumentError("the topic " + Quote(topic) + " has a *, which is only for subscribers' filters");
}

absl::StatusOr<std::string> EncodeHeaders(std::vector<std::pair<std::string, std::string>> headers) {
  std::ranges::sort(headers);
  std::string encoded;
  size_t bytes = 0;
  const std::string* previous = nullptr;
  for (const auto& [name, value] : headers) {
    if (name.empty()) return absl::InvalidArgumentError("a header has no name");
    if (previous != nullptr && *previous == name) {
      return absl::InvalidArgumentError("the header " + Quote(name) + " is given twice");
    }
    previous = &name;
    bytes += name.size() + value.size();
    AppendPayload(name, encoded);
    AppendPayload(value, encoded);
  }
  if (absl::Status size = CheckSize("the size of the headers", bytes, kMaxHeaderBytes); !size.ok()) return size;
  return encoded;
}

// Reads what the publication names as text.
absl::Status Resolve(Publication& publication, const internal::Founding& founding, Submission& submission) {
  submission.after = std::move(publication.after_positions);
  submission.after_index = publication.after_index;
  for (const std::string& text : publication.after) {
    const absl::StatusOr<Cursor> after = ResolveCursor(text, Receipts::kAccepted, founding);
    if (!after.ok()) return after.status();
    submission.after.Advance(after->ahead);
    submission.after_index = std::max(submission.after_index, after->prefix.index);
  }
  if (!publication.fence.empty()) {
    absl::StatusOr<internal::FenceText> fence = ParseFence(publication.fence, ClusterId(founding.cluster_id()));
    if (!fence.ok()) return fence.status();
    submission.fence_text = std::move(*fence);
  }
  if (publication.headers.empty()) return absl::OkStatus();
  absl::StatusOr<std::string> headers = EncodeHeaders(std::move(publication.headers));
  if (headers.ok()) submission.headers = std::move(*headers);
  return headers.status();
}

void Consume(Submission& submission, uint64_t count, size_t bytes) {
  submission.offset += bytes;
  submission.count -= count;
  if (!submission.publisher.empty()) submission.number += count;
}

// `copy` holds the submission's next number, or is what retention left: a later run, which stands for all before it.
Admission::Verdict Duplicate(Submission& submission, const NumberedRun& copy) {
  Reached(RarePath::kDuplicateAcknowledged);
  const bool exact = copy.first_number <= submission.number;
  const uint64_t skipped = exact ? submission.number - copy.first_number : 0;
  const auto count = static_cast<uint32_t>(exact ? std::min(submission.count, copy.count - skipped) : 1);
  std::string_view rest = submission.rest();
  Consume(submission, count, TakePayloads(rest, count).size());
  return {Acknowledgement{{copy.first.origin, copy.first.seq + skipped}, count, /*duplicate=*/true},
          /*of_fenced_copy=*/exact && copy.fence != 0};
}

}  // namespace

absl::StatusOr<Submission> Submission::From(Publication publication, const internal::Founding& founding) {
  Submission submission;
  std::string_view payload;
  for (std::string_view rest = publication.body; !rest.empty(); ++submission.count) {
    payload = TakePayload(rest);
    if (payload.size() > kMaxPayloadBytes) return CheckSize("the payload", payload.size(), kMaxPayloadBytes);
  }
  if (submission.count == 0) return absl::InvalidArgumentError("a publication has no payloads");
  absl::Status status = CheckTopic(publication.topic);
  status.Update(CheckIdentity(publication, submission.count));
  status.Update(Resolve(publication, founding, submission));
  if (!status.ok()) return status;

  if (!publication.key.empty()) {
    submission.publisher = PublisherOfKey(publication.key, publication.topic, submission.headers, payload);
    submission.number = 1;
  } else if (!publication.publisher.empty()) {
    submission.publisher = PublisherOfId(publication.publisher);
    submission.number = publication.first_number;
  }
  submission.ordered = publication.ordered;
  submission.topic = std::move(publication.topic);
  submission.body = std::move(publication.body);
  return submission;
}

Admission::Verdict Admission::Admit(Submission& submission, const CatchUpRounds::Ticket& round, Moment moment,
                                    Write& out) {
  if (std::exchange(era_, order_.prefix().era.number()) != order_.prefix().era.number()) last_numbers_.clear();
  if (std::optional<Verdict> verdict = CheckAfter(submission, round && round->reached())) return std::move(*verdict);
  submission.after_index = {};
  if (submission.fence_text && submission.fence == 0) {
    const std::optional<uint64_t> fence = ResolveFence(*submission.fence_text, order_, round);
    if (!fence) return {.wait = Wait::kForOrder};
    submission.fence = *fence;
  }
  if (!submission.publisher.empty()) {
    std::optional<Verdict> verdict =
        IsKey(submission.publisher) ? CheckKey(submission) : CheckNumber(submission, round);
    if (verdict) return std::move(*verdict);
  }
  return Append(submission, moment, out);
}

// A batch depends on all that is settled when it is sealed, and on its own log. What is ordered anywhere is committed,
// so a node that has caught up follows any index, and needs no leader for that.
std::optional<Admission::Verdict> Admission::CheckAfter(const Submission& submission, bool caught_up) const {
  const bool follows = std::ranges::all_of(submission.after, [&](Position end) {
    return end.origin == own_log_.origin() ? end.seq <= own_log_.length() : logs_.settled().Covers(end);
  });
  if (order_.prefix().InGap(submission.after_index) || (caught_up && !follows)) {
    return Verdict{.refusal = NotInCluster("`after`")};
  }
  if (caught_up || (follows && submission.after_index <= order_.decided().end().index)) return std::nullopt;
  return Verdict{.wait = Wait::kForDeliveries};
}

// The part of a run that is sure to be delivered before anything that this node adds now.
NumberedRun Admission::Reliable(const NumberedRun& run) const {
  if (run.first.origin == own_log_.origin()) return run;
  const NumberedRun delivered = CoveredPart(run, logs_.delivered());
  return order_.Doubts(run.first.origin) ? CoveredPart(delivered, order_.prefix().frontier) : delivered;
}

std::optional<NumberedRun> Admission::FindCopy(const std::string& publisher, uint64_t number) const {
  std::optional<NumberedRun> best;
  for (const NumberedRun& found : own_log_.index().Find(publisher, number, forgotten())) {
    const NumberedRun run = Reliable(found);
    if (run.count != 0 && run.last_number() >= number && (!best || run.first_number < best->first_number)) best = run;
  }
  return best;
}

std::optional<Admission::Verdict> Admission::CheckKey(Submission& submission) const {
  bool known = false;
  for (const NumberedRun& run : own_log_.index().FindKey(submission.publisher, forgotten())) {
    if (Reliable(run).count == 0) continue;
    // If it is refused, the key is still free.
    if (run.fence != 0 && !order_.prefix().frontier.Covers(run.first)) return Verdict{.wait = Wait::kForOrder};
    known = true;
  }
  if (!known) return std::nullopt;
  if (const std::optional<NumberedRun> copy = FindCopy(submission.publisher, 1)) return Duplicate(submission, *copy);
  // A copy that is not yet delivered shows that this payload was accepted too, and it must not be refused now.
  if (!own_log_.index().Find(submission.publisher, 1, forgotten()).empty()) return std::nullopt;
  return Verdict{.refusal = absl::AlreadyExistsError("the key was already used for another topic, payload or header")};
}

std::optional<Admission::Verdict> Admission::CheckNumber(Submission& submission,
                                                         const CatchUpRounds::Ticket& round) const {
  const auto last = last_numbers_.find(submission.publisher);
  if (last != last_numbers_.end() && last->second + 1 == submission.number) return std::nullopt;
  if (const std::optional<NumberedRun> copy = FindCopy(submission.publisher, submission.number)) {
    return Duplicate(submission, *copy);
  }
  if (submission.number == 1 || FindCopy(submission.publisher, submission.number - 1)) return std::nullopt;
  if (!round || !round->reached()) return Verdict{.wait = Wait::kForDeliveries};
  // The number before may be in a batch that only the order can vouch for.
  if (MayTurnStale(0, order_.horizon()) && !order_.Covers(*round)) return Verdict{.wait = Wait::kForOrder};
  return Verdict{.refusal =
                     absl::FailedPreconditionError(absl::StrCat("the publisher skipped a number: ", submission.number,
                                                                " came, and ", submission.number - 1, " is unknown"))};
}

Admission::Verdict Admission::Append(Submission& submission, Moment moment, Write& out) {
  std::string_view body = submission.rest();
  uint64_t count = submission.count;
  if (const size_t room = own_log_.BatchRoom(); body.size() > room) {
    std::string_view rest = body;
    for (count = 0; body.size() - rest.size() < room; ++count) TakePayload(rest);
    body.remove_suffix(rest.size());
  }
  const Position first =
      own_log_.Add({submission.topic, submission.publisher, submission.number, submission.fence, submission.headers},
                   static_cast<uint32_t>(count), body, moment, out);
  Consume(submission, count, body.size());
  if (!submission.publisher.empty() && !IsKey(submission.publisher)) {
    if (last_numbers_.size() >= kSubscribersWorth * config_.budgets.remembered_publishers) last_numbers_.clear();
    last_numbers_[submission.publisher] = submission.number - 1;
  }
  return {Acknowledgement{first, static_cast<uint32_t>(count)}};
}

}  // namespace epochcast::core
