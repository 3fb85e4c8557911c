#pragma once

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "grpcpp/client_context.h"
#include "grpcpp/server_context.h"
#include "grpcpp/support/async_stream.h"
#include "grpcpp/support/byte_buffer.h"
#include "service/event_loop.h"

namespace epochcast::service {

// One end of a gRPC call of any shape, as raw frames both ways. It lives until it is closed and no operation is
// pending. It is used on its loop's thread, and no method runs a handler before it returns.
class Stream : public std::enable_shared_from_this<Stream> {
 public:
  explicit Stream(EventLoop& loop) : loop_(loop) {}
  virtual ~Stream() = default;

  // Asks for the next frame, unless it has already.
  void Read();
  // Read makes gRPC send a window update. This lets the answer to the last frame go first.
  void ReadAfterTurn() {
    loop_.AfterTurn([self = shared_from_this()] { self->Read(); });
  }
  // A `replaceable` frame that is still queued gives way to the next one.
  void Write(const grpc::ByteBuffer& frame, bool replaceable = false);
  // Ends this side after all that is queued. Only the first call counts, and later writes are dropped.
  void Finish(absl::Status status);
  virtual void Cancel() = 0;

  // Every frame has been handed to the network.
  bool drained() const { return !write_.pending(); }
  size_t queued_bytes() const { return queued_bytes_; }
  // Those, and the frame that is on its way.
  size_t unsent_bytes() const { return queued_bytes_ + writing_bytes_; }
  size_t queued_frames() const { return queue_.size(); }
  bool ending() const { return ending_; }

  virtual std::shared_ptr<const grpc::AuthContext> auth() const = 0;

 protected:
  virtual void OnOpen() = 0;
  virtual void OnFrame(grpc::ByteBuffer& /*frame*/) {}
  // The other side has closed its half, or the call has failed.
  virtual void OnReadsEnd() {}
  virtual void OnDrained() {}
  // unsent_bytes() has changed, even after OnClosed. With `progress`, a frame has left. It must not use the stream.
  virtual void OnUnsent(bool /*progress*/) {}
  // Comes once, and last.
  virtual void OnClosed(const absl::Status& /*status*/) {}

  virtual void StartRead(grpc::ByteBuffer& frame, void* tag) = 0;
  virtual void StartWrite(const grpc::ByteBuffer& frame, void* tag) = 0;
  virtual void StartFinish(const absl::Status& status, void* tag) = 0;

  void* Begin(EventLoop::Operation& operation) { return loop_.Begin(operation, shared_from_this()); }
  // For an operation that writes and finishes at once, on a drained stream.
  void* BeginLastWrite();
  void MarkEnding() { ending_ = true; }
  void MarkClosed(const absl::Status& status);
  // Wraps a task, which then does nothing if the stream has closed or is gone.
  EventLoop::Task WhileOpen(EventLoop::Task task);

  EventLoop& loop_;
  grpc::ByteBuffer incoming_;

 private:
  struct Queued {
    grpc::ByteBuffer frame;
    bool replaceable = false;
  };

  void WriteNow(const grpc::ByteBuffer& frame);
  void DropQueued();
  void OnReadDone(bool ok);
  void OnWriteDone(bool ok);

  EventLoop::Operation read_{[this](bool ok) { OnReadDone(ok); }};
  EventLoop::Operation write_{[this](bool ok) { OnWriteDone(ok); }};
  std::list<Queued> queue_;
  size_t queued_bytes_ = 0;
  size_t writing_bytes_ = 0;
  std::optional<absl::Status> queued_finish_;
  bool reads_ended_ = false;
  bool ending_ = false;
  bool closed_ = false;
};

// The end of a call that another process made.
class AcceptedStream : public Stream {
 public:
  using Wire = grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;
  // Asks a server for the next call of one method. A method that takes a single request leaves it in the buffer.
  using Method =
      std::function<void(grpc::ServerContext&, grpc::ByteBuffer&, Wire&, grpc::ServerCompletionQueue*, void* tag)>;
  using Factory = std::function<std::shared_ptr<AcceptedStream>()>;

  // Keeps `backlog` streams waiting for calls, until the server shuts down.
  static void Listen(Method method, int backlog, Factory factory);

  using Stream::Stream;

  void Cancel() final { context_.TryCancel(); }
  std::shared_ptr<const grpc::AuthContext> auth() const final { return context_.auth_context(); }

 protected:
  // Comes before OnOpen. If it returns false it has ended the call, which is then never opened.
  virtual bool Admit() { return true; }
  // Sends the only frame of a call, and OK with it.
  void Reply(const grpc::ByteBuffer& frame);
  // Ends the call at once, and drops what the other side has not taken, behind which Finish would wait.
  void Abort(const absl::Status& status);

  grpc::ServerContext context_;

 private:
  struct Listener {
    Method method;
    Factory factory;
  };

  static void Await(std::shared_ptr<Listener> listener);
  void OnAccepted(bool ok);

  void StartRead(grpc::ByteBuffer& frame, void* tag) final { wire_.Read(&frame, tag); }
  void StartWrite(const grpc::ByteBuffer& frame, void* tag) final { wire_.Write(frame, tag); }
  void StartFinish(const absl::Status& status, void* tag) final;

  Wire wire_{&context_};
  std::shared_ptr<Listener> listener_;
  EventLoop::Operation accept_{[this](bool ok) { OnAccepted(ok); }};
  EventLoop::Operation done_{[this](bool /*ok*/) { MarkClosed(absl::OkStatus()); }};
};

// The end of a call that this process makes. It closes once a read fails, so it must go on reading.
class DialledStream : public Stream {
 public:
  using Stream::Stream;

  void Dial(const std::shared_ptr<grpc::Channel>& channel, const std::string& method);

  void Cancel() final { context_.TryCancel(); }
  std::shared_ptr<const grpc::AuthContext> auth() const final { return context_.auth_context(); }

 protected:
  void OnReadsEnd() override { wire_->Finish(&status_, Begin(finish_)); }

 private:
  void StartRead(grpc::ByteBuffer& frame, void* tag) final { wire_->Read(&frame, tag); }
  void StartWrite(const grpc::ByteBuffer& frame, void* tag) final { wire_->Write(frame, tag); }
  void StartFinish(const absl::Status& /*status*/, void* tag) final { wire_->WritesDone(tag); }

  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>> wire_;
  grpc::Status status_;
  EventLoop::Operation start_{[this](bool ok) { ok ? OnOpen() : DialledStream::OnReadsEnd(); }};
  EventLoop::Operation finish_{[this](bool /*ok*/) {
    MarkClosed({static_cast<absl::StatusCode>(status_.error_code()), status_.error_message()});
  }};
};

}  // namespace epochcast::service
