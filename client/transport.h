#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "client/logic/failover.h"
#include "epochcast/client_options.h"
#include "google/protobuf/message_lite.h"

namespace epochcast::client {

// One gRPC call of any shape. Any thread may use it, but only one at a time may write.
class Call {
 public:
  virtual ~Call() = default;

  virtual bool writable() const = 0;
  // Needs `writable()`. The message is encoded before this returns.
  virtual void Write(const google::protobuf::MessageLite& message) = 0;
  // Gives the inbox back. The call ends only through this, once every response has been taken.
  virtual void ReadNext() = 0;
  // Cancels the call. No handler starts afterwards.
  virtual void Abandon() = 0;
  // The call goes on, but counts as failed for Reconnect.
  virtual void Doubt() = 0;
  // How long, since the last time that this was asked, a slow link has been moving a queue of bytes. That is no
  // silence.
  virtual absl::Duration TakeTimeInTransit() = 0;
};

struct CallSpec {
  const char* method;
  // If set, it is the call's only request, and `on_writable` never runs.
  std::shared_ptr<const google::protobuf::MessageLite> request;
  // Each response is parsed into this.
  std::shared_ptr<google::protobuf::MessageLite> inbox;
  // These run on the I/O thread, and never inside a method of Call or Transport.
  std::function<void()> on_writable;
  std::function<void()> on_response;
  std::function<void(const absl::Status&)> on_end;
};

// A client's connections and its I/O thread: all of the library that knows gRPC. Any thread may use it, but the I/O
// thread must not destroy it.
class Transport {
 public:
  // A bad endpoint or option makes a transport that is closed with that error.
  static std::shared_ptr<Transport> Create(std::vector<std::string> endpoints, ClientOptions options);
  virtual ~Transport() = default;

  virtual const std::vector<std::string>& endpoints() const = 0;
  virtual const ClientOptions& options() const = 0;
  // Starts at the endpoint that answered last, so only one call pays for finding a frozen node.
  virtual Failover NewFailover(absl::Duration timeout) const = 0;
  // For a failure that the client rides out: tells the user's logger, and calls Reconnect.
  virtual void ReportFailure(size_t endpoint, const absl::Status& cause) = 0;
  // For after a failed call has been abandoned. The endpoint's next call gets a new connection, to its next address,
  // and so perhaps to another node. A call that ends with an error does this by itself, unless every node would refuse
  // it.
  virtual void Reconnect(size_t endpoint) = 0;

  virtual std::shared_ptr<Call> Open(size_t endpoint, CallSpec spec) = 0;

  // Runs `task` on the I/O thread at the BootTime `time`. Tasks for one time run in the order given.
  virtual void RunAt(absl::Time time, std::function<void()> task) = 0;
  void Post(std::function<void()> task) { RunAt(absl::InfinitePast(), std::move(task)); }
  virtual bool OnIoThread() const = 0;

  // Cancels every call, now and from now on.
  virtual void Close() = 0;
  // Not OK once it is closed.
  virtual absl::Status status() const = 0;
};

inline absl::Status ClosedError() { return absl::CancelledError("the client was closed"); }
inline absl::Status WouldDeadlockError() {
  return absl::FailedPreconditionError("this call waits, so it cannot be made from the client's I/O thread");
}

}  // namespace epochcast::client
