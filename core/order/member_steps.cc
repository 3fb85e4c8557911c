#include "core/order/member_steps.h"

#include <algorithm>
#include <utility>

#include "core/coverage.h"

namespace epochcast::core {
namespace {

// None are stored for a founder that began alone, or for the members of a cluster from format 1.
Configuration WithAddresses(Configuration members, const Configuration& dialled) {
  for (const Slot slot : dialled.everyone()) {
    if (members[slot].address.empty()) members.SetAddress(slot, dialled[slot].address);
  }
  return members;
}

}  // namespace

std::optional<Configuration> MemberSteps::Next(int64_t latest_micros) {
  const Configuration& members = config_.members;
  // A member that was left out may have had later versions, and must not bring them back.
  if (members.version() < log_.lineage().value()) return members.Reissued(log_.lineage().value());
  if (std::optional<Configuration> requested = Requested(latest_micros)) return requested;
  if (!members.subject()) return std::nullopt;
  return members.newcomers().empty() ? Completion() : Promotion();
}

// A request names the version that its node weighed it against, so a late one does nothing.
std::optional<Configuration> MemberSteps::Requested(int64_t latest_micros) const {
  const Configuration& members = config_.members;
  for (const Slot member : reporting()) {
    const internal::MembersReport::Request& request = ReportOf(member).request();
    if (request.version() != members.version()) continue;
    const Slot named = members.SlotOf(request.name());
    if (request.address().empty()) {
      const bool may_go = members.subject() ? members.newcomers().contains(named) : named && members.size() > 1;
      if (may_go) return members.Without(named);
    } else if (!named && !members.subject() && members.size() < kSlots) {
      const internal::Founding& founding = membership_.roster().founding();
      const EpochTs clock(std::max<int64_t>(latest_micros, 0) + founding.clock_lead_micros());
      Configuration next = members.WithNewcomer(request.name(), request.address(), log_.ts(), clock);
      return WithAddresses(std::move(next), membership_.members().AsDialled());
    }
  }
  return std::nullopt;
}

// This leader has a majority of the former voters, so with the newcomer it has one of the next.
std::optional<Configuration> MemberSteps::Promotion() const {
  const Slot newcomer = config_.members.subject();
  const internal::MembersReport& report = ReportOf(newcomer);
  const bool ready = report.handed_over() == config_.members.version() && !report.ready_store_ids().empty();
  if (!ready || !(membership_.reaches() & membership_.current()).contains(newcomer)) return std::nullopt;
  return config_.members.Promoted({report.ready_store_ids().begin(), report.ready_store_ids().end()});
}

// Whoever accepts this step holds all that is ordered before it. That includes what the round found, and so all that
// the former voters could have committed.
std::optional<Configuration> MemberSteps::Completion() {
  const uint64_t version = config_.members.version();
  if (std::exchange(round_version_, version) != version || !round_) round_ = rounds_.Start();
  if (!round_->reached() || !log_.decided().prefix().frontier.Covers(*round_->reached())) return std::nullopt;
  const SlotSet handed_over = reporting().Where([&](Slot member) { return ReportOf(member).handed_over() == version; });
  if (!config_.quorum().IsMajority(handed_over)) return std::nullopt;
  Reached(RarePath::kChangeCompleted);
  return config_.members.Completed();
}

}  // namespace epochcast::core
