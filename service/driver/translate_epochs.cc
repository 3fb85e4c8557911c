#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "core/check.h"
#include "service/driver/translate.h"

namespace epochcast::service {
namespace {

constexpr size_t kMinClaimBytes = 16;
constexpr size_t kMaxClaimBytes = 64;
// One request must not keep the heartbeats waiting.
constexpr int kMaxCampaignsPerList = 1000;

// Clamps far outside every limit, so that the core refuses an absurd value rather than an overflowed one.
core::Duration ToDuration(const google::protobuf::Duration& duration) {
  constexpr int64_t kFarSeconds = 1'000'000'000;
  return std::chrono::seconds(std::clamp<int64_t>(duration.seconds(), -kFarSeconds, kFarSeconds)) +
         std::chrono::duration_cast<core::Duration>(std::chrono::nanoseconds(duration.nanos()));
}

void FillDuration(core::Duration duration, google::protobuf::Duration& out) {
  const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(duration);
  out.set_seconds(seconds.count());
  out.set_nanos(static_cast<int32_t>(std::chrono::nanoseconds(duration - seconds).count()));
}

template <class Response>
void FillTerms(const core::Terms& terms, Response& response) {
  FillDuration(terms.ttl, *response.mutable_ttl());
  FillDuration(terms.renew_every, *response.mutable_renew_every());
}

void FillStart(const core::Epoch& epoch, bool named, v1::StartEpoch& start) {
  start.set_ts(epoch.ts.value());
  start.set_leader(epoch.leader);
  start.set_holder(!named ? epoch.leader : epoch.holder ? *epoch.holder : "");
}

template <class Response>
void FillEpoch(const std::optional<core::Epoch>& epoch, bool named, Response& response) {
  response.Clear();
  if (!epoch) {
    response.mutable_no_leader();
    return;
  }
  FillStart(*epoch, named, *response.mutable_start_epoch());
}

// Peers and stores get only this. It covers the value, so a move cannot give an epoch another holder.
core::ClaimId DigestOf(const std::string& secret, const std::string& value) {
  const std::string text = absl::StrCat(secret.size(), ":", secret, value);
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data());
  uint64_t number = 0;
  for (size_t i = 0; i < sizeof number; ++i) number = number << 8 | digest[i];
  return core::ClaimId(std::max<uint64_t>(number, 1));
}

absl::StatusOr<core::Join> ToJoin(const v1::CampaignRequest::Join& request) {
  core::Join join{.election = request.election(), .value = request.value()};
  if (request.has_ttl()) join.ttl = ToDuration(request.ttl());
  if (const size_t bytes = request.claim().size(); bytes != 0) {
    if (bytes < kMinClaimBytes || bytes > kMaxClaimBytes) {
      return absl::InvalidArgumentError(
          absl::StrCat("the claim is ", bytes, " bytes, and must be from ", kMinClaimBytes, " to ", kMaxClaimBytes));
    }
    join.claim = DigestOf(request.claim(), request.value());
  }
  if (!request.has_move()) return join;
  join.move = {core::EpochTs(request.move().ts()), request.move().count()};
  if (join.claim && join.move.ts && join.move) return join;
  return absl::InvalidArgumentError("a move needs a `claim`, the lease's `ts`, and a `count` from 1");
}

std::vector<core::CampaignId> ToIds(const google::protobuf::RepeatedField<uint64_t>& numbers) {
  return {numbers.begin(), numbers.end()};
}

void FillGrant(const core::Grant& grant, v1::CampaignResponse::Grant& out) {
  out.set_ts(grant.ts.value());
  out.set_sent_at(grant.sent_at);
  FillDuration(grant.valid_for, *out.mutable_valid_for());
}

void FillAnswer(const core::Answered& answered, v1::CampaignsResponse::Answer& out) {
  out.set_sent_at(answered.sent_at);
  FillTerms(answered.terms, out);
  // Leases of one ttl rest on the same echoes, so a few lengths serve them all.
  absl::flat_hash_map<core::Duration::rep, v1::CampaignsResponse::Renewal*> by_length;
  for (const auto& [id, valid_for] : answered.renewed) {
    v1::CampaignsResponse::Renewal*& renewal = by_length[valid_for.count()];
    if (renewal == nullptr) {
      renewal = out.add_renewals();
      FillDuration(valid_for, *renewal->mutable_valid_for());
    }
    renewal->add_ids(id.value());
  }
}

}  // namespace

core::Watch ToCore(const v1::GetEpochRequest& request) {
  return {.election = request.election(), .eventual = request.eventual()};
}

core::Watch ToCore(const v1::WatchEpochsRequest& request) {
  return {.election = request.election(), .eventual = request.eventual()};
}

absl::StatusOr<core::EpochRequest> ToCore(const v1::CampaignRequest& request, bool first) {
  if (first != request.has_join()) {
    return absl::InvalidArgumentError("a campaign sends `join` as its first request, and only then");
  }
  if (request.has_keep_alive()) return core::KeepAlive{request.sent_at(), request.keep_alive().taken()};
  if (request.has_resign()) return core::Resign{};
  if (!request.has_join()) return absl::InvalidArgumentError("the request has none of `join`, `keep_alive`, `resign`");

  absl::StatusOr<core::Join> join = ToJoin(request.join());
  if (!join.ok()) return join.status();
  join->sent_at = request.sent_at();
  return *std::move(join);
}

absl::StatusOr<core::EpochRequest> ToCore(const v1::CampaignsRequest& request, bool first) {
  for (const int count : {request.withdraw_size(), request.resign_size(), request.joins_size(), request.taken_size(),
                          request.renew_size()}) {
    if (count <= kMaxCampaignsPerList) continue;
    return absl::InvalidArgumentError(
        absl::StrCat("a list in the request has ", count, " campaigns, and the limit is ", kMaxCampaignsPerList));
  }
  core::Campaigns campaigns{.first = first,
                            .sent_at = request.sent_at(),
                            .withdraw = ToIds(request.withdraw()),
                            .resign = ToIds(request.resign()),
                            .taken = ToIds(request.taken()),
                            .renew = ToIds(request.renew()),
                            .renew_all = request.renew_all()};
  campaigns.joins.reserve(request.joins_size());
  for (const v1::CampaignsRequest::Join& entry : request.joins()) {
    absl::StatusOr<core::Join> join = ToJoin(entry.join());
    if (!join.ok()) return join.status();
    join->id = core::CampaignId(entry.id());
    campaigns.joins.push_back(*std::move(join));
  }
  return campaigns;
}

void Fill(const std::optional<core::Epoch>& epoch, bool named, v1::GetEpochResponse& response) {
  FillEpoch(epoch, named, response);
}

void Fill(const std::optional<core::Epoch>& epoch, bool named, v1::WatchEpochsResponse& response) {
  FillEpoch(epoch, named, response);
}

void Fill(const core::ElectionPage& page, v1::ListElectionsResponse& response) {
  response.Clear();
  response.set_more(page.more);
  for (const core::ElectionPage::Entry& entry : page.elections) {
    v1::ListElectionsResponse::Election& out = *response.add_elections();
    out.set_name(entry.name);
    out.set_candidates(entry.candidates);
    if (!entry.epoch) continue;
    FillStart(*entry.epoch, /*named=*/true, *out.mutable_epoch());
    FillDuration(entry.ttl, *out.mutable_ttl());
  }
}

void Fill(const core::EpochIndication& indication, v1::CampaignResponse& response) {
  response.Clear();
  if (const auto* grant = std::get_if<core::Grant>(&indication)) {
    FillGrant(*grant, *response.mutable_grant());
    FillTerms(grant->terms, response);
  } else if (const auto* waiting = std::get_if<core::Waiting>(&indication)) {
    response.mutable_waiting();
    FillTerms(waiting->terms, response);
  } else if (const auto* lost = std::get_if<core::Lost>(&indication)) {
    response.mutable_lost()->set_ts(lost->ts.value());
  } else if (std::holds_alternative<core::Prompt>(indication)) {
    response.mutable_prompt();
  } else {
    core::Check(std::holds_alternative<core::Stopping>(indication), "a campaign gets only its own indications");
    response.mutable_stopping();
  }
}

void Append(const core::EpochIndication& indication, v1::CampaignsResponse& response) {
  if (const auto* grant = std::get_if<core::Grant>(&indication)) {
    v1::CampaignsResponse::Grant& out = *response.add_grants();
    out.set_id(grant->id.value());
    FillGrant(*grant, *out.mutable_grant());
    FillDuration(grant->terms.ttl, *out.mutable_ttl());
  } else if (const auto* refused = std::get_if<core::Refused>(&indication)) {
    v1::CampaignsResponse::Refusal& out = *response.add_refusals();
    out.set_id(refused->id.value());
    out.set_code(refused->status.raw_code());
    out.set_message(std::string(refused->status.message()));
  } else if (const auto* prompt = std::get_if<core::Prompt>(&indication)) {
    response.add_prompts(prompt->id.value());
  } else {
    FillAnswer(std::get<core::Answered>(indication), *response.mutable_answer());
  }
}

}  // namespace epochcast::service
