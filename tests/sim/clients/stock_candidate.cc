#include "tests/sim/clients/stock_candidate.h"

#include <algorithm>
#include <utility>

namespace epochcast::sim {
namespace {

constexpr absl::Duration kRenewEvery = absl::Milliseconds(60);

}  // namespace

StockCandidate::StockCandidate(Setup setup, std::string election, std::optional<Duration> ttl)
    : Client(setup), endpoints_(setup.endpoints), election_(std::move(election)), ttl_(ttl) {
  WakeAt(Now());
}

void StockCandidate::Leave(bool resigns) {
  left_ = true;
  HangUp(resigns);
}

void StockCandidate::Advance() {
  if (left_) return;
  if (tenure_ != nullptr && token() == 0) HangUp(/*resigns=*/true);
  if (call_) {
    call_->Send(core::KeepAlive{Stamp()});
  } else if (tenure_ == nullptr) {
    Open(cluster_[world_.random().Member(endpoints_)].control(), call_, core::Join{election_, name(), ttl_, Stamp()},
         [this](const core::EpochIndication& indication) { OnIndication(indication); });
  }
  WakeAt(Now() + kRenewEvery);
}

void StockCandidate::OnIndication(const core::EpochIndication& indication) {
  if (const auto* grant = std::get_if<core::Grant>(&indication)) OnGrant(*grant);
  if (std::holds_alternative<core::Prompt>(indication)) call_->Send(core::KeepAlive{Stamp()});
  if (std::holds_alternative<core::Stopping>(indication)) HangUp(/*resigns=*/true);
  if (std::holds_alternative<core::Ended>(indication)) HangUp(/*resigns=*/false);
}

void StockCandidate::OnGrant(const core::Grant& grant) {
  const absl::Time expires =
      absl::FromUnixMicros(static_cast<int64_t>(grant.sent_at)) + absl::FromChrono(grant.valid_for);
  if (token() != grant.ts.value()) {
    const bool is_new = std::exchange(latest_ts_, grant.ts.value()) != grant.ts.value();
    if (!is_new || expires <= Now()) return HangUp(/*resigns=*/true);
    world_.Trace(name(), "is elected with token ", latest_ts_);
    tenure_ = &ledger_.epochs.tenures.emplace_back(checkers::Tenure{election_, name(), latest_ts_, world_.now()});
    tenure_->stayed = true;
    expires_ = expires;
  }
  expires_ = std::max(expires_, expires);
  tenure_->until = When(expires_) - 1us;
}

// A tenure outlasts a stream that only closes.
void StockCandidate::HangUp(bool resigns) {
  if (resigns && tenure_ != nullptr) {
    tenure_->until = std::min<checkers::Time>(tenure_->until, world_.now());
    tenure_ = nullptr;
  }
  if (resigns && call_) call_->Send(core::Resign{});
  Drop(call_);
}

}  // namespace epochcast::sim
