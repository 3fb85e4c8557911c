#pragma once

#include <memory>
#include <string>
#include <utility>
#include <variant>

#include "core/limits.h"
#include "service/access/permit.h"
#include "service/lane.h"
#include "service/stream.h"
#include "service/visitor.h"

namespace epochcast::service {

inline constexpr size_t kMaxRequestBytes = 4 * core::kMiB;

// A call on the client port. Whatever it writes counts against its lane's memory until the client has taken it.
// Under `--access` it is never opened for a certificate that has no right at all. Any further right is its own to
// check.
class ApiCall : public AcceptedStream, protected MemoryPool::Holder {
 public:
  ApiCall(NodeContext& node, EventLoop& loop, LaneMemory& memory)
      : AcceptedStream(loop), node_(node), memory_(memory), unsent_(memory.responses, *this) {}
  ~ApiCall() override;

  // `method` outlives the node.
  void set_method(const char* method) { method_ = method; }

 protected:
  // INVALID_ARGUMENT if the frame is malformed or too large. `claim`, if any, then holds what the request costs.
  absl::Status Parse(grpc::ByteBuffer& frame, google::protobuf::Message& request, MemoryPool::Claim* claim = nullptr);

  // Each of these ends the call if it returns false.
  bool Require(absl::Status status);
  bool TakeRequest(google::protobuf::Message& request) { return Require(Parse(incoming_, request)); }
  bool TakeStreamSlot();
  // For calls other than those of elections, which must go on whatever the others have taken.
  bool RequireMemory();
  bool RequireAdmin() { return Require(node_.security.CheckAdmin(names_)); }

  // The access file has changed, and the call has a stream slot. It must end if it has lost a right that it uses.
  virtual void ReviewRights() { Require(permit_.CheckStatus()); }

  // Ends the call of a client that has left too many responses unread.
  void Respond(const google::protobuf::Message& response);
  void End(absl::Status status);

  // The client's address. gRPC forgets it when the call is cancelled, so ask before.
  const std::string& connection();

  NodeContext& node_;
  LaneMemory& memory_;
  CertificateNames names_;
  Permit permit_;

 private:
  bool Admit() final;
  void WatchRights(core::Duration phase);
  void OnUnsent(bool progress) final;
  uint64_t BytesDelivered() final;
  void Evict() final;
  void Disconnect() final;
  absl::Status OutOfMemory() const;

  MemoryPool::Claim unsent_;
  std::string connection_;
  const char* method_ = "";
  std::shared_ptr<Visitor> visitor_;
  bool has_slot_ = false;
};

// A call that a core answers.
template <class Core>
class CoreCall : public ApiCall, Lane<Core>::Caller {
 public:
  explicit CoreCall(Lane<Core>& lane) : ApiCall(lane.node(), lane.loop(), lane.memory()), lane_(lane) {}

 protected:
  // Any but Ended. It must not call Ask.
  virtual void OnAnswer(typename Core::Indication& /*indication*/) {}
  virtual void OnEnded(absl::Status status) { End(std::move(status)); }
  // The client has gone, and the core is told.
  virtual void OnGone() {}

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
  void OnClosed(const absl::Status& /*status*/) final {
    Withdraw();
    OnGone();
  }

  core::CallId id_;
};

// Answers each call of a method with a new `Call(lane, more...)`, on the lane's thread.
template <class Call, int kBacklog = 8, class Core, class... More>
void Serve(const char* service, const char* method, Lane<Core>& lane, More&... more) {
  AcceptedStream::Listen(lane.node().ports.Find(service, method), kBacklog, [method, &lane, &more...] {
    auto call = std::make_shared<Call>(lane, more...);
    call->set_method(method);
    return call;
  });
}

// Each runs on the thread of its first argument.
void ServeEpochs(ControlLane& lane);
void ServeBroadcasts(ReplicateLane& lane);
void ServeTable(ReplicateLane& lane, ControlLane& control);
void ServeAdmin(ReplicateLane& lane, ControlLane& control);
void ServeClients(ReplicateLane& lane);
void ServeMembers(ReplicateLane& lane);
void ServeHealth(ReplicateLane& lane, ControlLane& control);

}  // namespace epochcast::service
