#include <utility>

#include "service/api_call.h"
#include "service/driver/translate.h"

namespace epochcast::service {
namespace {

using EpochCall = CoreCall<core::EpochCore>;

class GetEpoch final : public EpochCall {
 public:
  using EpochCall::EpochCall;

 private:
  void OnOpen() override {
    v1::GetEpochRequest request;
    if (!TakeRequest(request)) return;
    const auto epoch = lane_.Current().Current(ToCore(request));
    if (!Require(epoch.status())) return;
    v1::GetEpochResponse response;
    Fill(*epoch, node_.config, /*named=*/!request.election().empty(), response);
    Reply(Encode(response));
  }
};

class ListElections final : public EpochCall {
 public:
  using EpochCall::EpochCall;

 private:
  void OnOpen() override {
    v1::ListElectionsRequest request;
    if (!TakeRequest(request)) return;
    const auto page = lane_.Current().ListElections(request.after());
    if (!Require(page.status())) return;
    v1::ListElectionsResponse response;
    Fill(*page, node_.config, response);
    Reply(Encode(response));
  }
};

class WatchEpochs final : public EpochCall {
 public:
  using EpochCall::EpochCall;

 private:
  void OnOpen() override {
    v1::WatchEpochsRequest request;
    if (!TakeRequest(request) || !TakeStreamSlot()) return;
    named_ = !request.election().empty();
    Ask(ToCore(request));
  }

  void OnAnswer(core::EpochIndication& indication) override {
    v1::WatchEpochsResponse response;
    Fill(std::get<core::Shown>(indication).epoch, node_.config, named_, response);
    Respond(response);
  }

  bool named_ = false;
};

// A stream of requests that the core answers.
template <class Request>
class CampaignStream : public EpochCall {
 public:
  using EpochCall::EpochCall;

 private:
  // A client that does not read its grants is not heard either, so its candidacy lapses.
  static constexpr size_t kUnreadThatPauses = 16;

  void OnOpen() override {
    if (TakeStreamSlot()) Read();
  }

  void OnFrame(grpc::ByteBuffer& frame) override {
    if (ending()) return;
    Request message;
    const absl::Status parsed = Parse(frame, message);
    absl::StatusOr<core::EpochRequest> request = parsed.ok() ? ToCore(message, /*first=*/!has_asked()) : parsed;
    if (!request.ok()) return Leave(request.status());
    Ask(*std::move(request));
    if (queued_frames() < kUnreadThatPauses) Read();
  }

  void OnDrained() override { Read(); }
  void OnReadsEnd() override { Leave(absl::OkStatus()); }

  void Leave(absl::Status status) {
    // The answers to its earlier requests go first.
    lane_.Current();
    Withdraw();
    End(std::move(status));
  }
};

class Campaign final : public CampaignStream<v1::CampaignRequest> {
 public:
  using CampaignStream::CampaignStream;

 private:
  void OnAnswer(core::EpochIndication& indication) override {
    v1::CampaignResponse response;
    Fill(indication, response);
    Respond(response);
  }
};

class Campaigns final : public CampaignStream<v1::CampaignsRequest> {
 public:
  using CampaignStream::CampaignStream;

 private:
  // All that one turn has for the client goes in one response.
  void OnAnswer(core::EpochIndication& indication) override {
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
