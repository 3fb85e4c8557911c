#include "core/broadcast/replication/readiness.h"

#include "absl/strings/str_cat.h"

namespace epochcast::core {

void Readiness::Step() {
  if (!(membership_.quorate() & membership_.voters()).contains(config_.self)) {
    round_ = nullptr;
  } else if (round_ == nullptr) {
    round_ = rounds_.Start();
  }
}

absl::Status Readiness::Check() const {
  absl::Status status = membership_.CheckQuorateVoter();
  status.Update(membership_.other_lane().quorate);
  if (!status.ok() || (round_ != nullptr && round_->reached())) return status;
  return absl::UnavailableError(absl::StrCat(config_.name(), " is catching up with the others"));
}

bool Readiness::KnowsLagOf(Slot member) const {
  const SlotSet reporting = membership_.current() & membership_.reaches();
  const SlotSet known = membership_.voters() & (reporting | SlotSet::Of(config_.self));
  return config_.quorum().Blocks(known) && (member == config_.self || membership_.CurrentAt(member) != kLongAgo);
}

}  // namespace epochcast::core
