#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "core/broadcast/calls.h"
#include "core/configuration.h"
#include "core/epoch/calls.h"
#include "epochcast/v1/admin.pb.h"
#include "epochcast/v1/broadcast.pb.h"
#include "epochcast/v1/epoch.pb.h"
#include "epochcast/v1/members.pb.h"

// Between the public API and the cores' calls. The cores check every limit.
// Fill replaces all that `response` held and keeps its buffers, so a stream should reuse one.
namespace epochcast::service {

core::Publish ToCore(const v1::BroadcastRequest& request);
// `first` says that the request opens its stream. A half-close is Publish{.first = first, .last = true}.
core::Publish ToCore(const v1::BroadcastStreamRequest& request, bool first);
core::Subscribe ToCore(const v1::SubscribeRequest& request);
core::Trim ToCore(const v1::TrimRequest& request);

// `acknowledged` is that of a call with one message.
void Fill(const core::Acknowledged& acknowledged, v1::BroadcastResponse& response);
void Fill(const core::Acknowledged& acknowledged, v1::BroadcastStreamResponse& response);
void Fill(const core::Page& page, bool compact_cursors, v1::SubscribeResponse& response);
void Fill(const core::Page& page, v1::TrimResponse& response);

v1::MemberStanding ToApi(core::Configuration::Role role);

core::Watch ToCore(const v1::GetEpochRequest& request);
core::Watch ToCore(const v1::WatchEpochsRequest& request);
// INVALID_ARGUMENT if the request is empty or out of turn. The host then ends the stream, and tells the core Close.
absl::StatusOr<core::EpochRequest> ToCore(const v1::CampaignRequest& request, bool first);
absl::StatusOr<core::EpochRequest> ToCore(const v1::CampaignsRequest& request, bool first);

// `named` says that the election has a name, and so a holder other than its leader.
void Fill(const std::optional<core::Epoch>& epoch, bool named, v1::GetEpochResponse& response);
void Fill(const std::optional<core::Epoch>& epoch, bool named, v1::WatchEpochsResponse& response);
void Fill(const core::ElectionPage& page, v1::ListElectionsResponse& response);
// `indication` is neither Shown nor Ended.
void Fill(const core::EpochIndication& indication, v1::CampaignResponse& response);
// Adds an indication of a shared call, other than Ended. A response is full once it has an answer.
void Append(const core::EpochIndication& indication, v1::CampaignsResponse& response);

}  // namespace epochcast::service
