#include <chrono>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "epochcast/v1/broadcast.pb.h"
#include "service/api_call.h"
#include "service/fence_right.h"

namespace epochcast::service {
namespace {

// Measuring a named cursor reads the store.
constexpr std::chrono::seconds kCursorMetricsPeriod(5);

using internal::Command;
using TableCall = CoreCall<core::BroadcastCore>;

core::ChangeTable ToCore(const v1::DeleteFenceRequest& request) {
  return {.verb = Command::VERB_DELETE_FENCE, .name = request.election(), .must_exist = true};
}
core::ChangeTable ToCore(const v1::DeleteCursorRequest& request) {
  return {.verb = Command::VERB_DELETE_CURSOR, .name = request.name(), .must_exist = true};
}

core::ChangeTable ToCore(const v1::SetCursorRequest& request) {
  return {.verb = Command::VERB_SET_CURSOR, .name = request.name(), .cursor = request.to()};
}

core::ChangeTable ToCore(const v1::SaveCursorRequest& request) {
  return {.verb = Command::VERB_SAVE_CURSOR,
          .name = request.name(),
          .cursor = request.cursor(),
          .generation = core::Index(request.name_generation()),
          .fence = request.fence()};
}

const std::string& NameOf(const core::FenceInfo& fence) { return fence.election; }
const std::string& NameOf(const core::CursorInfo& cursor) { return cursor.name; }

v1::ListFencesResponse ToApi(const std::vector<core::FenceInfo>& fences) {
  v1::ListFencesResponse response;
  for (const core::FenceInfo& fence : fences) {
    v1::Fence& out = *response.add_fences();
    out.set_election(fence.election);
    out.set_token(fence.token);
    out.set_index(fence.index.value());
  }
  return response;
}

v1::ListCursorsResponse ToApi(const std::vector<core::CursorInfo>& cursors) {
  v1::ListCursorsResponse response;
  for (const core::CursorInfo& cursor : cursors) {
    v1::NamedCursor& out = *response.add_cursors();
    out.set_name(cursor.name);
    out.set_cursor(cursor.cursor);
    out.set_index(cursor.index.value());
    out.set_lag(cursor.lag);
    out.set_behind_micros(cursor.behind.count());
    out.set_margin(cursor.margin);
  }
  return response;
}

// Each of these waits for the order, so it counts as a stream.
template <class Request, class Response, Right kRight>
class Change final : public TableCall {
 public:
  using TableCall::TableCall;

 private:
  void OnOpen() override {
    Request request;
    if (!TakeRequest(request)) return;
    core::ChangeTable change = ToCore(request);
    if (!Require(permit_.Check(kRight, change.name)) || !Require(FenceRight().Check(change.fence, permit_, lane_)))
      return;
    if (TakeStreamSlot() && RequireMemory()) Ask(std::move(change));
  }
  void OnEnded(absl::Status status) override {
    Response response;
    if constexpr (requires { response.missing(); }) {
      response.set_missing(absl::IsNotFound(status));
      if (response.missing()) status = absl::OkStatus();
    }
    if (Require(std::move(status))) Reply(Encode(response));
  }
};

template <class Request, class CoreRequest, class Info, Right kRight>
class List final : public TableCall {
 public:
  using TableCall::TableCall;

 private:
  void OnOpen() override {
    if (!Require(permit_.CheckSome(kRight))) return;
    if (Request request; TakeRequest(request) && TakeStreamSlot() && RequireMemory()) Ask(CoreRequest{});
  }
  void OnAnswer(core::BroadcastIndication& indication) override {
    auto& rows = std::get<std::vector<Info>>(indication);
    std::erase_if(rows, [this](const Info& row) { return !permit_.Allows(kRight, NameOf(row)); });
    Write(Encode(ToApi(rows)));
  }
  void OnDrained() override { Ask(core::NextPage{}); }
};

// A token that is too high would lock every holder out, so the marker goes only while this node shows that very epoch.
class RaiseFence final : public TableCall {
 public:
  RaiseFence(ReplicateLane& lane, ControlLane& control) : TableCall(lane), control_(control) {}

 private:
  using Shown = absl::StatusOr<std::optional<core::Epoch>>;

  static constexpr std::chrono::milliseconds kLookPeriod{5};

  void OnOpen() override {
    if (!TakeRequest(request_) || !Require(permit_.Check(Right::kCampaign, request_.election())) || !TakeStreamSlot())
      return;
    if (request_.election().empty()) return End(absl::InvalidArgumentError("the election name is empty"));
    give_up_at_ = BootTime() + node_.config.lease;
    Look();
  }

  void Look() {
    const auto shown = std::make_shared<Shown>();
    control_.loop().Post([&control = control_, &home = loop_, election = request_.election(), shown,
                          judge = WhileOpen([this, shown] { Judge(*shown); })] {
      *shown = control.Current().Current(core::Watch{.election = election});
      home.Post(judge);
    });
  }

  void Judge(const Shown& shown) {
    if (!Require(shown.status())) return;
    const uint64_t ts = *shown ? (*shown)->ts.value() : 0;
    if (ts != 0 && ts == request_.token())
      return Ask(core::ChangeTable{Command::VERB_RAISE_FENCE, request_.election(), ts});
    if (ts < request_.token() && BootTime() < give_up_at_)
      return loop_.After(kLookPeriod, WhileOpen([this] { Look(); }));
    End(absl::AbortedError(absl::StrCat("token ", request_.token(), " does not hold the election ",
                                        core::Quote(request_.election()),
                                        ts == 0 ? ": nobody does" : absl::StrCat(": token ", ts, " does"))));
  }

  void OnAnswer(core::BroadcastIndication& indication) override {
    v1::RaiseFenceResponse response;
    response.set_fence(std::get<core::Raised>(indication).fence);
    Reply(Encode(response));
  }

  ControlLane& control_;
  v1::RaiseFenceRequest request_;
  core::Instant give_up_at_;
};

}  // namespace

void ServeTable(ReplicateLane& lane, ControlLane& control) {
  if (lane.node().options.metrics_listen) {
    lane.loop().Every(kCursorMetricsPeriod, [&lane] {
      lane.node().metrics.Record(lane.Current().NamedCursors(ReadClock(CLOCK_REALTIME).count()));
    });
  }
  Serve<RaiseFence>(kBroadcastService, "RaiseFence", lane, control);
  Serve<List<v1::ListFencesRequest, core::ListFences, core::FenceInfo, Right::kWatch>>(kBroadcastService, "ListFences",
                                                                                       lane);
  Serve<Change<v1::DeleteFenceRequest, v1::DeleteFenceResponse, Right::kCampaign>>(kBroadcastService, "DeleteFence",
                                                                                   lane);
  Serve<Change<v1::SaveCursorRequest, v1::SaveCursorResponse, Right::kCursor>>(kBroadcastService, "SaveCursor", lane);
  Serve<List<v1::ListCursorsRequest, core::ListCursors, core::CursorInfo, Right::kCursor>>(kBroadcastService,
                                                                                           "ListCursors", lane);
  Serve<Change<v1::SetCursorRequest, v1::SetCursorResponse, Right::kCursor>>(kBroadcastService, "SetCursor", lane);
  Serve<Change<v1::DeleteCursorRequest, v1::DeleteCursorResponse, Right::kCursor>>(kBroadcastService, "DeleteCursor",
                                                                                   lane);
}

}  // namespace epochcast::service
