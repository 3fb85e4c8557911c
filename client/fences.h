// The calls behind Lease::Fence, and Client's methods of the same names.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/transport.h"
#include "epochcast/campaign.h"
#include "epochcast/listings.h"

namespace epochcast::client {

absl::StatusOr<std::string> RaiseFence(const std::shared_ptr<Transport>& transport, const std::string& election,
                                       const Lease& lease);
absl::StatusOr<std::vector<FenceStatus>> ListFences(const std::shared_ptr<Transport>& transport);
absl::Status DeleteFence(const std::shared_ptr<Transport>& transport, const std::string& election, bool* existed);

}  // namespace epochcast::client
