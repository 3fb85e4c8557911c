#include <chrono>
#include <map>
#include <string>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "service/api_call.h"
#include "service/driver/translate.h"

namespace epochcast::service {
namespace {

using EpochCall = CoreCall<core::EpochCore>;

// The cluster's own election has no name, and Status shows it too.
absl::Status CheckMayWatch(const std::string& election, Permit& permit) {
  return election.empty() ? permit.CheckStatus() : permit.Check(Right::kWatch, election);
}

class GetEpoch final : public EpochCall {
 public:
  using EpochCall::EpochCall;

 private:
  void OnOpen() override {
    v1::GetEpochRequest request;
    if (!TakeRequest(request) || !Require(CheckMayWatch(request.election(), permit_))) return;
    const auto epoch = lane_.Current().Current(ToCore(request));
    if (!Require(epoch.status())) return;
    v1::GetEpochResponse response;
    Fill(*epoch, /*named=*/!request.election().empty(), response);
    Reply(Encode(response));
  }
};

class ListElections final : public EpochCall {
 public:
  using EpochCall::EpochCall;

 private:
  void OnOpen() override {
    v1::ListElectionsRequest request;
    if (TakeRequest(request) && Require(permit_.CheckSome(Right::kWatch))) ListAfter(request.after());
  }

  void ListAfter(const std::string& after) {
    auto page = lane_.Current().ListElections(after);
    if (!Require(page.status())) return;
    const std::string last = page->more ? page->elections.back().name : "";
    std::erase_if(page->elections, [this](const auto& entry) { return !permit_.Allows(Right::kWatch, entry.name); });
    // The client could not ask for the page after an empty one. Leases are renewed in between.
    if (page->more && page->elections.empty()) {
      return loop_.After(std::chrono::milliseconds(1), WhileOpen([this, last] { ListAfter(last); }));
    }
    v1::ListElectionsResponse response;
    Fill(*page, response);
    Reply(Encode(response));
  }
};

class WatchEpochs final : public EpochCall {
 public:
  using EpochCall::EpochCall;

 private:
  void OnOpen() override {
    v1::WatchEpochsRequest request;
    if (!TakeRequest(request) || !Require(CheckMayWatch(request.election(), permit_)) || !TakeStreamSlot()) return;
    election_ = request.election();
    Ask(ToCore(request));
  }

  void ReviewRights() override { Require(CheckMayWatch(election_, permit_)); }

  void OnAnswer(core::EpochIndication& indication) override {
    v1::WatchEpochsResponse response;
    Fill(std::get<core::Shown>(indication).epoch, /*named=*/!election_.empty(), response);
    Respond(response);
  }

  std::string election_;
};

// A stream of requests that the core answers.
template <class Request>
class CampaignStream : public EpochCall {
 public:
  using EpochCall::EpochCall;

 protected:
  // Only under `--access`. It may take joins out of the request, and an error ends the call.
  virtual absl::Status ApplyRights(core::EpochRequest& request) = 0;

  void Leave(absl::Status status) {
    // The answers to its earlier requests go first.
    lane_.Current();
    Withdraw();
    End(std::move(status));
  }

 private:
  // A client that does not read its grants is not heard either, so its candidacy lapses.
  static constexpr size_t kUnreadThatPauses = 16;

  void OnOpen() override {
    if (Require(permit_.CheckSome(Right::kCampaign)) && TakeStreamSlot()) Read();
  }

  void OnFrame(grpc::ByteBuffer& frame) override {
    if (ending()) return;
    Request message;
    const absl::Status parsed = Parse(frame, message);
    absl::StatusOr<core::EpochRequest> request = parsed.ok() ? ToCore(message, /*first=*/!has_asked()) : parsed;
    if (!request.ok()) return Leave(request.status());
    if (absl::Status allowed = permit_.restricted() ? ApplyRights(*request) : absl::OkStatus(); !allowed.ok()) {
      return Leave(std::move(allowed));
    }
    Ask(*std::move(request));
    if (queued_frames() < kUnreadThatPauses) Read();
  }

  void OnDrained() override { Read(); }
  void OnReadsEnd() override { Leave(absl::OkStatus()); }
};

class Campaign final : public CampaignStream<v1::CampaignRequest> {
 public:
  using CampaignStream::CampaignStream;

 private:
  absl::Status ApplyRights(core::EpochRequest& request) override {
    if (const auto* join = std::get_if<core::Join>(&request)) election_ = join->election;
    return std::holds_alternative<core::Resign>(request) ? absl::OkStatus() : CheckRights();
  }

  void ReviewRights() override {
    if (absl::Status allowed = CheckRights(); !allowed.ok()) Leave(std::move(allowed));
  }

  absl::Status CheckRights() {
    return election_.empty() ? permit_.CheckSome(Right::kCampaign) : permit_.Check(Right::kCampaign, election_);
  }

  void OnAnswer(core::EpochIndication& indication) override {
    v1::CampaignResponse response;
    Fill(indication, response);
    Respond(response);
  }

  std::string election_;
};

class Campaigns final : public CampaignStream<v1::CampaignsRequest> {
 public:
  using CampaignStream::CampaignStream;

 private:
  absl::Status ApplyRights(core::EpochRequest& request) override {
    auto& campaigns = std::get<core::Campaigns>(request);
    // The core's refusals of earlier joins free their ids.
    if (!campaigns.joins.empty()) lane_.Current();
    for (const core::CampaignId id : campaigns.resign) elections_.erase(id);
    for (core::Join& join : std::exchange(campaigns.joins, {})) {
      if (absl::Status allowed = permit_.Check(Right::kCampaign, join.election); !allowed.ok()) {
        Append(core::Refused{join.id, std::move(allowed)}, response_);
      } else if (elections_.emplace(join.id, join.election).second) {
        campaigns.joins.push_back(std::move(join));
      } else {
        return absl::InvalidArgumentError(absl::StrCat("a join has the id ", join.id.value(), ", which is in use"));
      }
    }
    return absl::OkStatus();
  }

  // The protocol cannot end one campaign. So the client moves them all, which keeps their tokens, and that one is
  // refused.
  void ReviewRights() override {
    if (absl::Status some = permit_.CheckSome(Right::kCampaign); !some.ok()) return Leave(std::move(some));
    for (const auto& [id, election] : elections_) {
      const absl::Status allowed = permit_.Check(Right::kCampaign, election);
      if (!allowed.ok()) return Leave(absl::UnavailableError(allowed.message()));
    }
  }

  // All that one turn has for the client goes in one response.
  void OnAnswer(core::EpochIndication& indication) override {
    if (const auto* refused = std::get_if<core::Refused>(&indication)) elections_.erase(refused->id);
    Append(indication, response_);
    if (response_.has_answer()) return SendResponse();
    if (!std::exchange(unsent_, true))
      loop_.AfterTurn(WhileOpen([this] {
        if (unsent_) SendResponse();
      }));
  }

  void SendResponse() {
    Respond(response_);
    response_ = {};
    unsent_ = false;
  }

  std::map<core::CampaignId, std::string> elections_;  // Only under `--access`.
  v1::CampaignsResponse response_;
  bool unsent_ = false;
};

}  // namespace

void ServeEpochs(ControlLane& lane) {
  Serve<GetEpoch>(kEpochService, "GetEpoch", lane);
  Serve<ListElections>(kEpochService, "ListElections", lane);
  Serve<WatchEpochs>(kEpochService, "WatchEpochs", lane);
  Serve<Campaign>(kEpochService, "Campaign", lane);
  Serve<Campaigns>(kEpochService, "Campaigns", lane);
}

}  // namespace epochcast::service
