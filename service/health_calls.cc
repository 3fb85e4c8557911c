#include "absl/strings/str_cat.h"
#include "core/text.h"
#include "health.pb.h"
#include "service/api_call.h"

namespace epochcast::service {
namespace {

using grpc::health::v1::HealthCheckRequest;
using Health = grpc::health::v1::HealthCheckResponse;

constexpr std::chrono::milliseconds kEpochCheckPeriod(100);

class HealthCall : public CoreCall<core::BroadcastCore> {
 public:
  using CoreCall::CoreCall;

 protected:
  Health Examine() {
    Health health;
    if (!request_.service().empty() && !node_.ports.Serves(request_.service())) {
      health.set_status(Health::SERVICE_UNKNOWN);
    } else {
      health.set_status(Serves(request_.service()) ? Health::SERVING : Health::NOT_SERVING);
    }
    return health;
  }

  HealthCheckRequest request_;

 private:
  bool Serves(const std::string& service) {
    if (service == kEpochService) return node_.serves_epochs;
    // An operator needs these most when the others fail.
    if (service == kAdminService || service == kMemberService || service == kHealthService) return true;
    if (service == kBroadcastService) return lane_.Current().ready().ok();
    return lane_.Current().status().ready.ok();
  }
};

class Check final : public HealthCall {
 public:
  using HealthCall::HealthCall;

 private:
  void OnOpen() override {
    if (!TakeRequest(request_)) return;
    const Health health = Examine();
    if (health.status() != Health::SERVICE_UNKNOWN) return Reply(Encode(health));
    End(absl::NotFoundError(absl::StrCat("there is no service ", core::Quote(request_.service()))));
  }
};

class Watch final : public HealthCall {
 public:
  using HealthCall::HealthCall;

 private:
  static constexpr std::chrono::milliseconds kPeriod{200};

  void OnOpen() override {
    if (TakeRequest(request_) && TakeStreamSlot()) Report();
  }

  void Report() {
    const Health health = Examine();
    if (std::exchange(reported_, health.status()) != health.status()) Write(Encode(health), /*replaceable=*/true);
    loop_.After(kPeriod, WhileOpen([this] { Report(); }));
  }

  Health::ServingStatus reported_ = Health::UNKNOWN;
};

}  // namespace

void ServeHealth(ReplicateLane& lane, ControlLane& control) {
  control.loop().Post([&control] {
    control.loop().Every(kEpochCheckPeriod,
                         [&control] { control.node().serves_epochs = control.Current().Current(core::Watch{}).ok(); });
  });
  Serve<Check>(kHealthService, "Check", lane);
  Serve<Watch>(kHealthService, "Watch", lane);
}

}  // namespace epochcast::service
