#pragma once

#include <memory>
#include <optional>
#include <string>

#include "tests/sim/clients/client.h"

namespace epochcast::sim {

// Campaigns as a client with stock stubs does: on a call of its own, and with no claim. It resigns when its node stops
// or its lease runs out, and then stands again through any node.
class StockCandidate final : public Client {
 public:
  StockCandidate(Setup setup, std::string election, std::optional<Duration> ttl = std::nullopt);

  // For good. Without a resignation, it only closes its stream.
  void Leave(bool resigns);
  // 0 unless it holds the lease now.
  uint64_t token() const { return tenure_ != nullptr && Now() < expires_ ? tenure_->ts : 0; }

 private:
  void Advance() override;
  void OnIndication(const core::EpochIndication& indication);
  void OnGrant(const core::Grant& grant);
  void HangUp(bool resigns);
  uint64_t Stamp() const { return absl::ToUnixMicros(Now()); }

  SlotSet endpoints_;
  std::string election_;
  std::optional<Duration> ttl_;
  bool left_ = false;
  std::shared_ptr<Call<core::EpochCore>> call_;
  checkers::Tenure* tenure_ = nullptr;
  absl::Time expires_;
  uint64_t latest_ts_ = 0;
};

}  // namespace epochcast::sim
