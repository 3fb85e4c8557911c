#include "core/epoch/campaigners.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "core/limits.h"

namespace epochcast::core {
namespace {

std::string Format(Duration duration) { return absl::FormatDuration(absl::FromChrono(duration)); }

template <class Seats, class Act>
void ForEachKnown(const Seats& seats, const std::vector<CampaignId>& ids, Act act) {
  for (const CampaignId id : ids) {
    if (const auto found = seats.find(id); found != seats.end()) act(found->second);
  }
}

}  // namespace

void Campaigners::Handle(CallId call, Join& join, const absl::Status& serving) {
  if (calls_.contains(call)) return End(call, absl::InvalidArgumentError("a campaign joins only once"));
  absl::Status status = CheckJoin(join);
  if (!absl::IsInvalidArgument(status) && !serving.ok()) status = serving;
  if (!status.ok()) return End(call, status);
  Add(call, calls_[call], join);
  Handle(call, KeepAlive{join.sent_at});
}

void Campaigners::Handle(CallId call, KeepAlive keep_alive) {
  const Seat* seat = LoneSeat(call);
  if (seat == nullptr) return;
  if (keep_alive.taken) NoteTaken(*seat);
  if (const std::optional<Grant> grant = Hear(*seat, keep_alive.sent_at)) return out_.Indicate(call, *grant);
  if (!seat->hosted->candidates.stopping()) out_.Indicate(call, Waiting{TermsFor(seat->candidate->bid.lease)});
}

void Campaigners::Handle(CallId call, Resign /*resign*/) {
  const Seat* seat = LoneSeat(call);
  if (seat == nullptr) return;
  seat->hosted->candidates.Resign(*seat->candidate, seat->hosted->election, view_);
  End(call, absl::OkStatus());
}

void Campaigners::Handle(CallId call, Close /*close*/) {
  const auto node = calls_.extract(call);
  if (node.empty()) return;
  for (const auto& [id, seat] : node.mapped().seats) Remove(seat);
}

void Campaigners::Handle(CallId id, Campaigns& request, const absl::Status& serving) {
  if (request.first) calls_.try_emplace(id, Call{.shared = true});
  const auto found = calls_.find(id);
  if (found == calls_.end() || !found->second.shared) return;
  Call& call = found->second;

  ForEachKnown(call.seats, request.withdraw, [&](Seat seat) {
    seat.candidate->withdrawn = true;
    table_.Step(*seat.hosted, view_, out_);
  });
  ForEachKnown(call.seats, request.resign, [&](Seat seat) {
    seat.hosted->candidates.Resign(*seat.candidate, seat.hosted->election, view_);
    call.seats.erase(seat.candidate->id);
    Remove(seat);
  });
  if (absl::Status status = serving.ok() ? JoinAll(id, call, request) : serving; !status.ok()) return End(id, status);
  ForEachKnown(call.seats, request.taken, [&](Seat seat) { NoteTaken(seat); });
  RenewAsked(id, call, request);
}

absl::Status Campaigners::JoinAll(CallId id, Call& call, Campaigns& request) {
  for (Join& join : request.joins) {
    if (!join.id || call.seats.contains(join.id)) {
      return absl::InvalidArgumentError(absl::StrCat("a join has the id ", join.id.value(), ", which is 0 or in use"));
    }
    join.sent_at = request.sent_at;
    if (absl::Status refusal = CheckJoin(join); !refusal.ok()) {
      out_.Indicate(id, Refused{join.id, std::move(refusal)});
    } else {
      table_.Step(*Add(id, call, join).hosted, view_, out_);
    }
  }
  return absl::OkStatus();
}

void Campaigners::RenewAsked(CallId id, Call& call, const Campaigns& request) {
  Answered answer{.sent_at = request.sent_at};
  const auto renew = [&](Seat seat) {
    const EpochTs known = seat.candidate->granted;
    const std::optional<Grant> grant = Hear(seat, request.sent_at);
    if (grant && grant->ts == known) answer.renewed.emplace_back(grant->id, grant->valid_for);
    if (grant && grant->ts != known) out_.Indicate(id, *grant);
  };
  if (request.renew_all) {
    call.shortest_ttl = kMaxLease;
    answer.renewed.reserve(call.seats.size());
    for (const auto& [campaign, seat] : call.seats) {
      renew(seat);
      call.shortest_ttl = std::min(call.shortest_ttl, seat.candidate->bid.lease);
    }
  } else {
    ForEachKnown(call.seats, request.renew, renew);
  }
  answer.terms = TermsFor(call.shortest_ttl);
  out_.Indicate(id, std::move(answer));
}

void Campaigners::Dismiss(const absl::Status& cause) {
  std::vector<CallId> dismissed;
  for (const auto& [id, call] : calls_) {
    const Seat* seat = LoneSeat(id);
    if (seat == nullptr || !seat->hosted->candidates.Holds(*seat->candidate, view_.now)) dismissed.push_back(id);
  }
  for (const CallId call : dismissed) End(call, cause);
}

absl::Status Campaigners::CheckJoin(const Join& join) const {
  const Config& config = view_.config;
  if (join.election.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the election name is empty: give it 1 to ", kMaxNameBytes, " bytes"));
  }
  absl::Status status = CheckSize("the election name", join.election.size(), kMaxNameBytes);
  status.Update(CheckSize("the value", join.value.size(), kMaxValueBytes));
  // A lease keeps its ttl when it moves, also to a node whose own is longer.
  if (join.ttl && (*join.ttl < (join.move ? kMinLease : config.lease) || *join.ttl > kMaxLease)) {
    status.Update(absl::InvalidArgumentError(absl::StrCat(
        "the ttl is ", Format(*join.ttl), ", and must be from the node's lease of ", Format(config.lease), " to 60s")));
  }
  status.Update(table_.CheckRoomFor(join.election));
  if (candidates_ >= kMaxCandidates) {
    status.Update(absl::ResourceExhaustedError(
        absl::StrCat(config.NameOf(config.self), " has reached its limit of ", kMaxCandidates, " candidates")));
  }
  return status;
}

const Campaigners::Seat* Campaigners::LoneSeat(CallId call) const {
  const auto found = calls_.find(call);
  return found == calls_.end() || found->second.shared ? nullptr : &found->second.seats.begin()->second;
}

Campaigners::Seat Campaigners::Add(CallId id, Call& call, Join& join) {
  HostedElection& hosted = table_.Open(join.election);
  const Bid bid{++last_ticket_, join.ttl.value_or(view_.config.lease),
                hosted.election.Share(std::make_shared<const std::string>(std::move(join.value))), join.claim,
                join.move};
  ++candidates_;
  call.shortest_ttl = std::min(call.shortest_ttl, bid.lease);
  return call.seats[join.id] = {&hosted, &hosted.candidates.Add({bid, id, join.id, join.sent_at, view_.now})};
}

std::optional<Grant> Campaigners::Hear(Seat seat, uint64_t sent_at) {
  HostedElection& hosted = *seat.hosted;
  Candidate& candidate = *seat.candidate;
  if (candidate.withdrawn) return std::nullopt;
  // Most keep-alives change nothing but times, and one request may carry thousands.
  const bool routine = hosted.candidates.IsChosen(candidate)
                           ? hosted.candidates.Holds(candidate, view_.now) && hosted.election.Renew(view_)
                           : Candidates::IsAwake(candidate, view_.now) && hosted.live;
  // A grant that has run out must end its epoch before the client counts as awake again.
  if (!routine) table_.Step(hosted, view_, out_);
  candidate.sent_at = sent_at;
  candidate.heard_at = view_.now;
  if (!routine) table_.Step(hosted, view_, out_);
  return hosted.candidates.Answer(candidate, hosted.election.lease());
}

void Campaigners::NoteTaken(Seat seat) {
  if (!seat.candidate->granted) return;
  seat.hosted->election.OnMoveTaken(seat.candidate->bid.ticket);
  table_.Step(*seat.hosted, view_, out_);
}

void Campaigners::Remove(Seat seat) {
  --candidates_;
  seat.hosted->candidates.Remove(seat.candidate->bid.ticket);
  table_.Step(*seat.hosted, view_, out_);
}

void Campaigners::End(CallId call, absl::Status status) {
  Handle(call, Close{});
  out_.Indicate(call, Ended{std::move(status)});
}

}  // namespace epochcast::core
