#include "service/inquiry.h"

#include <chrono>
#include <utility>

#include "absl/strings/str_cat.h"
#include "epochcast/internal/peer_service.pb.h"
#include "service/codec.h"
#include "service/ports.h"
#include "service/stream.h"

namespace epochcast::service {
namespace {

constexpr std::chrono::seconds kPatience(2);

class Question final : public DialledStream {
 public:
  Question(EventLoop& loop, const Security& security, internal::Hello hello, std::string address,
           Inquiry::Answer answer, EventLoop::Task done)
      : DialledStream(loop),
        security_(security),
        address_(std::move(address)),
        answer_(std::move(answer)),
        done_(std::move(done)) {
    *question_.mutable_hello() = std::move(hello);
    question_.mutable_hello()->set_asks_only(true);
  }

  void Put(const std::shared_ptr<grpc::Channel>& channel) {
    Dial(channel, absl::StrCat("/", kPeerService, "/Control"));
    loop_.After(kPatience, WhileOpen([this] { Cancel(); }));
  }

 private:
  void OnOpen() override {
    Read();
    Write(Encode(question_));
  }

  void OnFrame(grpc::ByteBuffer& frame) override {
    Read();
    if (Decode(frame, reply_)) certified_ = security_.CheckMember(auth().get(), reply_.hello().from());
  }

  void OnClosed(const absl::Status& status) override {
    const auto refusal = [&](const auto&... cause) {
      return absl::FailedPreconditionError(absl::StrCat(address_, cause..., ". Nothing has changed"));
    };
    if (!certified_.ok()) {
      *answer_ = refusal(" cannot be a member: ", certified_.message());
    } else if (reply_.has_hello()) {
      *answer_ = reply_.hello();
    } else if (absl::IsUnimplemented(status) || absl::IsFailedPrecondition(status) ||
               absl::IsPermissionDenied(status)) {
      *answer_ = refusal(": ", ExplainFailedDial(status));
    } else {
      *answer_ = absl::UnavailableError(ExplainFailedDial(status));
    }
    loop_.Post(std::move(done_));
  }

  const Security& security_;
  const std::string address_;
  const Inquiry::Answer answer_;
  EventLoop::Task done_;
  internal::ControlFrame question_;
  internal::ControlFrame reply_;
  absl::Status certified_;
};

}  // namespace

void Inquiry::Ask(internal::Hello hello, const Address& address, const Answer& answer, EventLoop::Task done) {
  const Dialler::Channel channel = dialler_.NewChannel(address, security_);
  if (!channel || !channel->ok()) {
    *answer = absl::UnavailableError(channel ? channel->status().message() : "");
    return loop_.Post(std::move(done));
  }
  dialler_.TryAnotherNext();
  std::make_shared<Question>(loop_, security_, std::move(hello), address.ToString(), answer, std::move(done))
      ->Put(**channel);
}

}  // namespace epochcast::service
