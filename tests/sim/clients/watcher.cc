#include "tests/sim/clients/watcher.h"

#include "service/driver/translate.h"

namespace epochcast::sim {

Watcher::Watcher(Setup setup, core::Watch watch)
    : Client(setup), node_(setup.cluster[setup.endpoints.highest()]), watch_(std::move(watch)) {
  Advance();
}

void Watcher::LookAway(Duration span) {
  Drop(call_);
  connected_ = false;
  current_ = {};
  WakeAt(Now() + absl::FromChrono(span));
}

void Watcher::Advance() {
  if (std::exchange(store_generation_, node_.store_generation()) != node_.store_generation()) {
    log_ = &ledger_.epochs.watches.emplace_back(
        checkers::WatchLog{.node = node_.name(), .election = watch_.election, .eventual = watch_.eventual});
  }
  Open(node_.control(), call_, watch_, [this](const core::EpochIndication& indication) { OnIndication(indication); });
}

void Watcher::OnIndication(const core::EpochIndication& indication) {
  if (const auto* ended = std::get_if<core::Ended>(&indication)) {
    if (!absl::IsUnavailable(ended->status)) world_.Fail(name() + " was wrongly refused: " + ended->status.ToString());
    if (connected_) world_.Trace(name(), "loses its stream: ", ended->status);
    return LookAway(world_.random().Between(1ms, 150ms));
  }
  v1::WatchEpochsResponse response;
  service::Fill(std::get<core::Shown>(indication).epoch, !watch_.election.empty(), response);
  const v1::StartEpoch& epoch = response.start_epoch();
  current_ = {epoch.ts(), epoch.leader(), epoch.holder(), /*opens_stream=*/!std::exchange(connected_, true)};
  log_->shown.push_back(current_);
  world_.Trace(name(), "sees ", epoch.ts(), " ", epoch.leader(), " ", watch_.election.empty() ? "" : epoch.holder());
}

}  // namespace epochcast::sim
