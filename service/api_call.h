#pragma once

#include <memory>
#include <utility>
#include <variant>

#include "service/lane.h"
#include "service/stream.h"

namespace epochcast::service {

// A call on the client port.
class ApiCall : public AcceptedStream {
 public:
  ApiCall(NodeContext& node, EventLoop& loop) : AcceptedStream(loop), node_(node) {}
  ~ApiCall() override;

 protected:
  // INVALID_ARGUMENT if the frame is malformed or too large.
  static absl::Status Parse(grpc::ByteBuffer& frame, google::protobuf::Message& request);

  // Each of these ends the call if it returns false.
  bool Require(absl::Status status);
  bool TakeRequest(google::protobuf::Message& request) { return Require(Parse(incoming_, request)); }
  bool TakeStreamSlot();
  bool RequireAdmin() { return Require(node_.security.CheckAdmin(auth().get())); }

  // Ends the call of a client that has left too many responses unread.
  void Respond(const google::protobuf::Message& response);
  void End(absl::Status status);

  NodeContext& node_;

 private:
  bool has_slot_ = false;
};

// A call that a core answers.
template <class Core>
class CoreCall : public ApiCall, Lane<Core>::Caller {
 public:
  explicit CoreCall(Lane<Core>& lane) : ApiCall(lane.node(), lane.loop()), lane_(lane) {}

 protected:
  // Any but Ended. It must not call Ask.
  virtual void OnAnswer(typename Core::Indication& /*indication*/) {}
  virtual void OnEnded(absl::Status status) { End(std::move(status)); }

  void Ask(typename Core::Request request) {
    if (!id_) id_ = lane_.Open(*this);
    lane_.Request(id_, std::move(request));
  }
  void Withdraw() { lane_.Close(id_); }
  bool has_asked() const { return static_cast<bool>(id_); }

  Lane<Core>& lane_;

 private:
  void OnIndication(typename Core::Indication& indication) final {
    auto* ended = std::get_if<core::Ended>(&indication);
    ended != nullptr ? OnEnded(std::move(ended->status)) : OnAnswer(indication);
  }
  void OnClosed(const absl::Status& /*status*/) final { Withdraw(); }

  core::CallId id_;
};

// Answers each call of a method with a new `Call(lane, more...)`, on the lane's thread.
template <class Call, int kBacklog = 8, class Core, class... More>
void Serve(const char* service, const char* method, Lane<Core>& lane, More&... more) {
  AcceptedStream::Listen(lane.node().ports.Find(service, method), kBacklog,
                         [&lane, &more...] { return std::make_shared<Call>(lane, more...); });
}

// Each runs on the thread of its first argument.
void ServeEpochs(ControlLane& lane);
void ServeBroadcasts(ReplicateLane& lane);
void ServeAdmin(ReplicateLane& lane, ControlLane& control);
void ServeHealth(ReplicateLane& lane);

}  // namespace epochcast::service
