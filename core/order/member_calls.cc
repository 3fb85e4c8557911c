#include "core/order/member_calls.h"

#include <iterator>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/coverage.h"
#include "core/text.h"

namespace epochcast::core {
namespace {

using Role = Configuration::Role;

constexpr size_t kMostCalls = 64;
// A node that does not reach the order's leader then sends its client to another.
constexpr int kLeasesOfAsking = 6;

template <class... Parts>
MemberProgress Await(const Parts&... parts) {
  return {.waiting_for = absl::StrCat(parts...)};
}

}  // namespace

absl::Status MemberCalls::Open(CallId call, ChangeMember request) {
  if (calls_.size() >= kMostCalls) {
    return absl::ResourceExhaustedError(
        absl::StrCat(kMostCalls, " changes of the members are waiting on ", config_.name(), ", which is the limit"));
  }
  calls_[call] = {.wanted = std::move(request), .round = rounds_.Start()};
  return absl::OkStatus();
}

void MemberCalls::OnVetted(CallId call) {
  if (const auto found = calls_.find(call); found != calls_.end()) found->second.vetted = true;
}

void MemberCalls::EndAll(const absl::Status& status, BroadcastEffects& out) {
  for (const auto& [id, call] : std::exchange(calls_, {})) out.Indicate(id, Ended{status});
}

void MemberCalls::Step(Instant now, BroadcastEffects& out) {
  if (calls_.empty() && request_.version() == 0) return;
  request_.Clear();
  for (auto entry = calls_.begin(); entry != calls_.end();) {
    auto& [id, call] = *entry;
    absl::StatusOr<MemberProgress> progress = Advance(call, now);
    if (progress.ok()) {
      progress->version = members().version();
      progress->unchanged = progress->waiting_for.empty() && !call.begun;
      if (std::exchange(call.told, *progress) != *progress) out.Indicate(id, *progress);
    }
    const bool ends = !progress.ok() || progress->waiting_for.empty();
    if (ends) out.Indicate(id, Ended{progress.status()});
    entry = ends ? calls_.erase(entry) : std::next(entry);
  }
  if (order_.Request(request_)) out.WakeBy(now);
}

absl::StatusOr<MemberProgress> MemberCalls::Advance(Call& call, Instant now) {
  // A member sees its own removal through, since its address may be the only one that the client has.
  const bool own_removal = call.wanted.address.empty() && call.wanted.name == config_.name();
  if (own_removal && membership_.members().removed() && !members().SlotOf(config_.name())) return MemberProgress();
  const bool leaves = own_removal && !membership_.members().removed() && membership_.members().role() == Role::kLeaving;
  if (absl::Status connected = leaves ? membership_.CheckInTouch(now) : membership_.CheckConnected(now);
      !connected.ok()) {
    return connected;
  }
  if (call.round && !order_.Covers(*call.round)) {
    if (!call.round->status().ok()) return call.round->status();
    return Await(config_.name(), " to catch up with the others");
  }
  call.round.reset();
  if (call.version != members().version()) {
    call = {std::move(call.wanted), nullptr, call.begun, call.copying, std::move(call.told), members().version()};
  }
  return call.wanted.address.empty() ? Remove(call, now) : Add(call, now);
}

absl::StatusOr<MemberProgress> MemberCalls::Add(Call& call, Instant now) {
  const auto& [name, address] = call.wanted;
  const Slot slot = members().SlotOf(name);
  if (slot && members()[slot].role != Role::kLeaving) {
    const std::string dialled = membership_.members().AsDialled()[slot].address;
    if (!absl::EqualsIgnoreCase(address, members()[slot].address) && !absl::EqualsIgnoreCase(address, dialled)) {
      return absl::AlreadyExistsError(absl::StrCat(name, " is a member already, at ", dialled,
                                                   ". To move it, change its address in each node's --members"));
    }
    call.copying = members()[slot].role == Role::kNewcomer;
    call.begun |= members().subject() == slot;
    if (members().subject() == slot) return AwaitChange();
    const bool votes = membership_.StandingOf(slot) == internal::STANDING_VOTER;
    return call.begun && !votes ? Await(name, " to vote") : MemberProgress();
  }
  if (call.copying) return absl::AbortedError(absl::StrCat("the addition of ", name, " was cancelled"));
  if (members().subject()) return AwaitChange();
  if (absl::Status room = CheckRoomFor(call.wanted); !room.ok()) return room;
  if (call.vetted) return Ask(call, now);
  return MemberProgress{.waiting_for = absl::StrCat(name, " to answer at ", address), .wants_vetting = true};
}

absl::Status MemberCalls::CheckRoomFor(const ChangeMember& wanted) const {
  const Configuration dialled = membership_.members().AsDialled();
  const Configuration& given = membership_.members().given();
  if (dialled.size() == 1 && given[given.SlotOf(config_.name())].address.empty()) {
    return absl::FailedPreconditionError(absl::StrCat(config_.name(), " has no peer port. Restart it with --members ",
                                                      config_.name(), "=HOST:PORT, and then add ", wanted.name));
  }
  for (const Slot member : dialled.everyone()) {
    if (!absl::EqualsIgnoreCase(dialled[member].address, wanted.address)) continue;
    return absl::AlreadyExistsError(
        absl::StrCat(wanted.address, " is the address of ", dialled[member].name, ". Remove that member first"));
  }
  if (dialled.size() < kSlots) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat("a cluster has at most ", kMaxMembers,
                                                    " members, and one more while one is replaced. Remove one first"));
}

absl::StatusOr<MemberProgress> MemberCalls::Remove(Call& call, Instant now) {
  const std::string& name = call.wanted.name;
  const Slot slot = members().SlotOf(name);
  if (!slot && (call.begun || members().WasMember(name))) return MemberProgress();
  if (!slot) {
    return absl::NotFoundError(
        absl::StrCat("there is no member ", Quote(name), "; the members are ", absl::StrJoin(members().names(), ", ")));
  }
  if (members()[slot].role == Role::kNewcomer) return Ask(call, now);
  call.begun |= members()[slot].role == Role::kLeaving;
  if (members().subject()) return AwaitChange();

  const SlotSet rest = members().voters() - SlotSet::Of(slot);
  if (rest.empty()) return absl::FailedPreconditionError(absl::StrCat(name, " is the only member"));
  // A member that has only just died is still heard.
  if (call.probe == 0) {
    call.probe = membership_.Probe();
    call.probed_at = now;
  }
  const SlotSet working = Working(call.probe);
  if (Quorum(rest).IsMajority(working)) return Ask(call, now);
  if (now < call.probed_at + 2 * config_.lease) return Await(config_.NamesOf(rest - working), " to answer");
  // The leader may have had the request.
  if (call.begun) return absl::UnavailableError(absl::StrCat(config_.NamesOf(rest - working), " stopped answering"));
  Reached(RarePath::kRemovalRefused);
  return absl::FailedPreconditionError(
      absl::StrCat("without ", name, " the cluster would have no majority, since ", config_.NamesOf(rest - working),
                   " cannot be counted on: see `epochcast status`. Mend or remove what is down first"));
}

// The members that vote in both lanes, keep up, and have said so since the probe.
SlotSet MemberCalls::Working(uint64_t probe) const {
  return membership_.voters().Where([&](Slot member) {
    const bool answered = member == config_.self || membership_.HasAnswered(member, probe);
    return answered && membership_.StandingOf(member) == internal::STANDING_VOTER &&
           order_.FitnessOf(member) == internal::FITNESS_FIT;
  });
}

absl::StatusOr<MemberProgress> MemberCalls::Ask(Call& call, Instant now) {
  call.begun = true;
  call.asking_since = std::min(call.asking_since, now);
  if (now > call.asking_since + kLeasesOfAsking * config_.lease) {
    return absl::UnavailableError(absl::StrCat("the order's leader does not answer ", config_.name()));
  }
  if (request_.version() == 0) {
    request_.set_version(members().version());
    request_.set_name(call.wanted.name);
    request_.set_address(call.wanted.address);
  }
  return Await("the members to agree");
}

MemberProgress MemberCalls::AwaitChange() const {
  const Slot slot = members().subject();
  const Configuration::Member& subject = members()[slot];
  if (subject.role != Role::kNewcomer) {
    return Await("the leases from before ", subject.name, subject.role == Role::kLeaving ? " left" : " voted",
                 " to run out");
  }
  if (membership_.reaches().contains(slot)) return Await(subject.name, " to copy from the others");
  return Await(subject.name, " to connect from ", subject.address, " (`epochcast members remove ", subject.name,
               "` cancels its addition)");
}

}  // namespace epochcast::core
