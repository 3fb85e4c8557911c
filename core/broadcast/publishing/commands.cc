#include "core/broadcast/publishing/commands.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/broadcast/logs/payloads.h"
#include "core/broadcast/publishing/fence.h"

namespace epochcast::core {

Commands::Ticket Commands::Submit(internal::Command command) {
  return waiting_.emplace_back(std::make_shared<Pending>(Pending{std::move(command)}));
}

void Commands::Admit(Moment moment, Write& out) {
  std::erase_if(waiting_, [](const auto& pending) { return pending.use_count() == 1; });
  if (waiting_.empty() || !own_log_.origin() || !own_log_.HasRoom()) return;
  if (logs_[own_log_.origin()].synced.seq < last_admitted_) return;

  std::string body;
  std::vector<std::shared_ptr<Pending>> batch;
  for (; !waiting_.empty() && body.size() < config_.budgets.batch_bytes &&
         batch.size() <= config_.budgets.steps_per_turn / 4;
       waiting_.pop_front()) {
    AppendPayload(batch.emplace_back(waiting_.front())->command.SerializeAsString(), body);
  }
  Position at = own_log_.AddCommands(static_cast<uint32_t>(batch.size()), body, moment, out);
  for (const std::shared_ptr<Pending>& pending : batch) {
    pending->at = at;
    last_admitted_ = std::exchange(at.seq, at.seq + 1);
  }
}

std::optional<absl::Status> Commands::Outcome(const Pending& pending) const {
  if (!pending.at || !order_.prefix().frontier.Covers(*pending.at)) return std::nullopt;
  const std::string name = Quote(pending.command.name());
  const internal::Refusal refusal = order_.log().refusals().Of(*pending.at);
  if (refusal == internal::REFUSAL_UNSPECIFIED) return absl::OkStatus();
  if (refusal == internal::REFUSAL_FENCED_OUT) return FencedOut();
  if (refusal == internal::REFUSAL_TABLE_FULL) {
    return absl::ResourceExhaustedError(absl::StrCat("there is no room for ", name, ": a cluster has at most ",
                                                     kMaxRowsOfAKind, " fences and as many named cursors, in ",
                                                     kMaxTableBytes / kMiB, " MiB; delete some"));
  }
  if (refusal == internal::REFUSAL_OVERTAKEN && pending.command.verb() == internal::Command::VERB_SAVE_CURSOR) {
    return absl::AbortedError(
        absl::StrCat("the named cursor ", name,
                     " was set or deleted, or the cluster restored, since this reader began; subscribe again"));
  }
  return absl::UnavailableError(absl::StrCat("another change overtook the one to ", name, "; try again"));
}

}  // namespace epochcast::core
