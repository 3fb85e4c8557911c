// What a node would refuse, checked before sending. Text that is not UTF-8 would not even parse there, and so would
// look like a broken connection.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "epochcast/broadcast.h"
#include "epochcast/campaign.h"
#include "epochcast/epochs.h"
#include "epochcast/subscription.h"

namespace epochcast::client {

absl::Status CheckBroadcast(std::string_view payload, const BroadcastOptions& options);
absl::Status CheckSubscribe(const SubscribeOptions& options);
absl::Status CheckEpochQuery(const EpochOptions& options);
absl::Status CheckCampaign(const std::string& election, const CampaignOptions& options);
// For a name that may not be empty. `what` begins the error.
absl::Status CheckName(const char* what, std::string_view name);
absl::Status CheckCursor(std::string_view cursor);

}  // namespace epochcast::client
