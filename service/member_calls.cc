#include <algorithm>
#include <chrono>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "core/membership/handshake.h"
#include "epochcast/v1/members.pb.h"
#include "service/api_call.h"
#include "service/driver/translate.h"
#include "service/inquiry.h"
#include "service/members.h"

namespace epochcast::service {
namespace {

using MemberCall = CoreCall<core::BroadcastCore>;

constexpr std::chrono::milliseconds kProgressPeriod(200);
constexpr std::chrono::milliseconds kInquiryPeriod(100);

void Fill(const core::Configuration& members, v1::MemberList& list) {
  list.set_version(members.version());
  list.set_changing(static_cast<bool>(members.subject()));
  for (const core::Slot slot : members.everyone()) {
    v1::Member& member = *list.add_members();
    member.set_name(members[slot].name);
    member.set_address(members[slot].address);
    member.set_standing(ToApi(members[slot].role));
  }
  std::sort(list.mutable_members()->begin(), list.mutable_members()->end(),
            [](const v1::Member& a, const v1::Member& b) { return a.name() < b.name(); });
}

absl::StatusOr<core::ChangeMember> ToCore(const v1::RemoveMemberRequest& request) {
  std::string name(absl::StripAsciiWhitespace(request.name()));
  if (absl::Status named = CheckMemberName(name); !named.ok()) return named;
  return core::ChangeMember{std::move(name)};
}

absl::StatusOr<core::ChangeMember> ToCore(const v1::AddMemberRequest& request) {
  std::string name(absl::StripAsciiWhitespace(request.name()));
  if (absl::Status named = CheckMemberName(name); !named.ok()) return named;
  const absl::StatusOr<Address> address = ParseAddress(request.address());
  if (!address.ok()) return address.status();
  return core::ChangeMember{std::move(name), address->ToString()};
}

class List final : public MemberCall {
 public:
  using MemberCall::MemberCall;

 private:
  void OnOpen() override {
    if (v1::ListMembersRequest request; !TakeRequest(request)) return;
    const core::Membership& membership = lane_.Current().membership();
    if (membership.members().removed() || !membership.roster().cluster()) return End(membership.CheckVoter());
    v1::ListMembersResponse response;
    Fill(membership.members().AsDialled(), *response.mutable_list());
    Reply(Encode(response));
  }
};

template <class Request, class Response>
class Change final : public MemberCall {
 public:
  using MemberCall::MemberCall;

 private:
  void OnOpen() override {
    Request request;
    if (!RequireAdmin() || !TakeRequest(request)) return;
    absl::StatusOr<core::ChangeMember> wanted = ToCore(request);
    if (!Require(wanted.status())) return;
    wanted_ = *std::move(wanted);
    Ask(wanted_);
    ReportRegularly();
  }

  // The core is in mid-poll, so it is read only after the turn.
  void OnAnswer(core::BroadcastIndication& indication) override {
    progress_ = std::get<core::MemberProgress>(indication);
    if (progress_.wants_vetting) loop_.Post(WhileOpen([this] { Inquire(); }));
  }

  void OnEnded(absl::Status status) override {
    loop_.Post(WhileOpen([this, status = std::move(status)] {
      if (status.ok()) Respond(Describe());
      End(status);
    }));
  }

  // Most steps take milliseconds, and are not worth a line.
  void ReportRegularly() {
    loop_.After(kProgressPeriod, WhileOpen([this] {
                  if (!progress_.waiting_for.empty()) Respond(Describe());
                  ReportRegularly();
                }));
  }

  Response Describe() {
    const core::BroadcastCore& core = lane_.Current();
    core::Configuration members = core.membership().members().AsDialled();
    const core::Slot slot = members.SlotOf(wanted_.name);
    // This node's flags may still have the address of an earlier member of that name.
    if (slot && !wanted_.address.empty()) members.SetAddress(slot, wanted_.address);

    Response response;
    v1::MemberChange& change = *response.mutable_change();
    Fill(members, *change.mutable_list());
    const bool explains = progress_.wants_vetting && !silence_.empty();
    change.set_waiting_for(absl::StrCat(progress_.waiting_for, explains ? ": " : "", explains ? silence_ : ""));
    change.set_unchanged(progress_.unchanged);
    for (const core::Slot newcomer : members.newcomers()) {
      const core::MemberStatus status = core.status().members[newcomer];
      change.set_copied_bytes(status.kept_bytes);
      change.set_remaining_bytes(status.lag_bytes);
    }
    return response;
  }

  // A link that the newcomer dials would hide a wrong address, so this node dials for itself.
  void Inquire() {
    if (!progress_.wants_vetting || ending() || std::exchange(inquiring_, true)) return;
    const auto answer = std::make_shared<absl::StatusOr<internal::Hello>>();
    inquiry_.Ask(lane_.links().HelloTo(wanted_.name), *ParseAddress(wanted_.address), answer,
                 WhileOpen([this, answer] { OnInquired(*answer); }));
  }

  void OnInquired(const absl::StatusOr<internal::Hello>& answer) {
    // Another call may have added it meanwhile.
    lane_.Current();
    if (progress_.wants_vetting && !absl::IsUnavailable(answer.status())) {
      const absl::Status fit = answer.ok()
                                   ? core::CheckNewcomer(lane_.links().HelloTo(wanted_.name), wanted_.address, *answer)
                                   : answer.status();
      fit.ok() ? Ask(core::Vetted{}) : End(fit);
    }
    silence_ = std::string(answer.status().message());
    loop_.After(kInquiryPeriod, WhileOpen([this] {
                  inquiring_ = false;
                  Inquire();
                }));
  }

  core::ChangeMember wanted_;
  core::MemberProgress progress_;
  Inquiry inquiry_{loop_, node_.security};
  bool inquiring_ = false;
  std::string silence_;  // Why the newcomer did not answer.
};

}  // namespace

void ServeMembers(ReplicateLane& lane) {
  Serve<List>(kMemberService, "ListMembers", lane);
  Serve<Change<v1::AddMemberRequest, v1::AddMemberResponse>>(kMemberService, "AddMember", lane);
  Serve<Change<v1::RemoveMemberRequest, v1::RemoveMemberResponse>>(kMemberService, "RemoveMember", lane);
}

}  // namespace epochcast::service
