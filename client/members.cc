#include "client/members.h"

#include <algorithm>
#include <functional>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/ask.h"
#include "client/logic/request_limits.h"

namespace epochcast::client {
namespace {

// A change has a response every second.
constexpr absl::Duration kLongestQuiet = absl::Seconds(5);

MemberList ToList(const v1::MemberList& list) {
  MemberList result{.version = list.version(), .changing = list.changing()};
  for (const v1::Member& member : list.members()) {
    result.members.push_back({member.name(), member.address(), ToStanding(member.standing())});
  }
  return result;
}

MemberChange ToChange(const v1::MemberChange& change) {
  return {ToList(change.list()), change.waiting_for(), change.copied_bytes(), change.remaining_bytes(),
          change.unchanged()};
}

// Tells progress from a change that is stuck, also one whose nodes take turns at saying why.
class Headway {
 public:
  bool IsMadeBy(const MemberChange& change) {
    const bool copied = change.copied_bytes != 0 && std::exchange(copied_, change.copied_bytes) != change.copied_bytes;
    if (copied || change.list.version > version_) waits_.clear();
    version_ = std::max(version_, change.list.version);
    return waits_.size() < kMostWaits && waits_.insert(change.waiting_for).second;
  }

 private:
  static constexpr size_t kMostWaits = 64;

  uint64_t version_ = 0;
  uint64_t copied_ = 0;
  std::set<std::string> waits_;  // Since either of those changed.
};

absl::Status Stuck(absl::Duration timeout, const std::string& waiting_for, const std::string& causes) {
  return absl::DeadlineExceededError(absl::StrCat("no progress for ", absl::FormatDuration(timeout), ", waiting for ",
                                                  waiting_for, causes.empty() ? "" : "; and then ", causes));
}

// `is_done` says whether a list has the change in it already.
template <typename Response, typename Request>
absl::StatusOr<MemberChange> Change(const std::shared_ptr<Transport>& transport, const char* method,
                                    const Request& request, const MemberChangeOptions& options,
                                    const std::function<bool(const MemberList&)>& is_done) {
  const absl::Duration timeout = options.timeout.value_or(transport->options().timeout);
  if (timeout <= absl::ZeroDuration()) return absl::InvalidArgumentError("the timeout must be above zero");
  // A retry finds nothing to do if an earlier attempt has done it all, perhaps with no word of that.
  const absl::StatusOr<MemberList> before = ListMembers(transport);
  if (!before.ok()) return before.status();
  bool was_needed = !is_done(*before);
  int attempts = 0;
  const auto attempt = [&] {
    ++attempts;
    return request;
  };
  ResponseReader<Request, Response> reader(transport, transport->NewFailover(timeout),
                                           {.method = method, .request = attempt}, absl::OkStatus());
  Headway headway;
  MemberChange change;
  absl::Time stuck_at = absl::InfiniteFuture();
  for (Response response; BootTime() < stuck_at && reader.Next(response, stuck_at);) {
    change = ToChange(response.change());
    if (change.waiting_for.empty()) {
      change.unchanged &= attempts == 1 || !was_needed;
      return change;
    }
    was_needed |= !is_done(change.list);
    const bool moved = headway.IsMadeBy(change);
    if (options.on_progress) options.on_progress(change);
    if (moved) stuck_at = BootTime() + timeout;
    reader.failover().OnProgress(BootTime());
    reader.failover().OnServing();
    reader.failover().ExpectWordBy(BootTime() + kLongestQuiet);
  }
  if (reader.ended() && (!absl::IsUnavailable(reader.status()) || BootTime() < stuck_at)) return reader.status();
  return Stuck(timeout, change.waiting_for, reader.failover().Causes());
}

}  // namespace

MemberStanding ToStanding(v1::MemberStanding standing) {
  if (standing == v1::MEMBER_STANDING_NEWCOMER) return MemberStanding::kNewcomer;
  return standing == v1::MEMBER_STANDING_LEAVING ? MemberStanding::kLeaving : MemberStanding::kVoter;
}

absl::StatusOr<MemberList> ListMembers(const std::shared_ptr<Transport>& transport) {
  const auto response = Ask<v1::ListMembersResponse>(transport, "/epochcast.v1.MemberService/ListMembers",
                                                     v1::ListMembersRequest(), absl::OkStatus());
  if (!response.ok()) return response.status();
  return ToList(response->list());
}

absl::StatusOr<MemberChange> AddMember(const std::shared_ptr<Transport>& transport, const std::string& name,
                                       const std::string& address, const MemberChangeOptions& options) {
  absl::Status checked = CheckName("the member's name", name);
  checked.Update(CheckName("the member's address", address));
  if (!checked.ok()) return checked;
  v1::AddMemberRequest request;
  request.set_name(name);
  request.set_address(address);
  return Change<v1::AddMemberResponse>(
      transport, "/epochcast.v1.MemberService/AddMember", request, options, [&name](const MemberList& list) {
        const auto member = std::ranges::find(list.members, name, &Member::name);
        return member != list.members.end() && member->standing == MemberStanding::kVoter;
      });
}

absl::StatusOr<MemberChange> RemoveMember(const std::shared_ptr<Transport>& transport, const std::string& name,
                                          const MemberChangeOptions& options) {
  if (absl::Status checked = CheckName("the member's name", name); !checked.ok()) return checked;
  v1::RemoveMemberRequest request;
  request.set_name(name);
  return Change<v1::RemoveMemberResponse>(
      transport, "/epochcast.v1.MemberService/RemoveMember", request, options,
      [&name](const MemberList& list) { return std::ranges::count(list.members, name, &Member::name) == 0; });
}

}  // namespace epochcast::client
