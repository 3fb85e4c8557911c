#include "service/stream.h"

#include "grpc/grpc.h"
#include "grpcpp/channel.h"
#include "grpcpp/generic/generic_stub.h"

namespace epochcast::service {

void Stream::Read() {
  if (!read_.pending() && !reads_ended_ && !closed_) StartRead(incoming_, Begin(read_));
}

void Stream::OnReadDone(bool ok) {
  if (closed_) return;
  reads_ended_ = !ok;
  if (!ok) return OnReadsEnd();
  grpc::ByteBuffer frame;
  frame.Swap(&incoming_);
  OnFrame(frame);
}

void Stream::Write(const grpc::ByteBuffer& frame, bool replaceable) {
  if (ending_) return;
  if (drained()) {
    WriteNow(frame);
    return OnUnsent(/*progress=*/false);
  }
  if (!queue_.empty() && queue_.back().replaceable) {
    queued_bytes_ -= queue_.back().frame.Length();
    queue_.pop_back();
  }
  queued_bytes_ += frame.Length();
  queue_.push_back({frame, replaceable});
  OnUnsent(/*progress=*/false);
}

void Stream::WriteNow(const grpc::ByteBuffer& frame) {
  writing_bytes_ = frame.Length();
  StartWrite(frame, Begin(write_));
}

void Stream::DropQueued() {
  queue_.clear();
  queued_bytes_ = 0;
}

void Stream::Finish(absl::Status status) {
  if (std::exchange(ending_, true)) return;
  if (drained()) return StartFinish(status, Begin(write_));
  queued_finish_ = std::move(status);
}

void* Stream::BeginLastWrite() {
  ending_ = true;
  return Begin(write_);
}

void Stream::OnWriteDone(bool ok) {
  writing_bytes_ = 0;
  if (closed_ || !ok) DropQueued();
  OnUnsent(/*progress=*/true);
  if (closed_ || !ok) {
    // The call is dead, and will close by itself.
    ending_ = true;
  } else if (!queue_.empty()) {
    queued_bytes_ -= queue_.front().frame.Length();
    WriteNow(queue_.front().frame);
    queue_.pop_front();
  } else if (queued_finish_) {
    StartFinish(*std::exchange(queued_finish_, std::nullopt), Begin(write_));
  } else if (!ending_) {
    OnDrained();
  }
}

void Stream::MarkClosed(const absl::Status& status) {
  closed_ = ending_ = true;
  OnClosed(status);
}

EventLoop::Task Stream::WhileOpen(EventLoop::Task task) {
  return [weak = weak_from_this(), task = std::move(task)] {
    if (const auto stream = weak.lock(); stream && !stream->closed_) task();
  };
}

void AcceptedStream::Listen(Method method, int backlog, Factory factory) {
  const auto listener = std::make_shared<Listener>(Listener{std::move(method), std::move(factory)});
  for (int i = 0; i < backlog; ++i) Await(listener);
}

void AcceptedStream::Await(std::shared_ptr<Listener> listener) {
  const std::shared_ptr<AcceptedStream> stream = listener->factory();
  // gRPC returns this tag only for a call that has begun, so the operation counts from then.
  stream->context_.AsyncNotifyWhenDone(&stream->done_);
  listener->method(stream->context_, stream->incoming_, stream->wire_, stream->loop_.queue(),
                   stream->Begin(stream->accept_));
  stream->listener_ = std::move(listener);
}

void AcceptedStream::OnAccepted(bool ok) {
  if (!ok) return;
  Begin(done_);
  if (Admit()) OnOpen();
  incoming_.Clear();
  Await(std::move(listener_));
}

void AcceptedStream::Reply(const grpc::ByteBuffer& frame) {
  if (!ending()) wire_.WriteAndFinish(frame, {}, grpc::Status::OK, BeginLastWrite());
}

void AcceptedStream::Abort(const absl::Status& status) {
  MarkEnding();
  grpc_call_cancel_with_status(context_.c_call(), static_cast<grpc_status_code>(status.code()),
                               std::string(status.message()).c_str(), nullptr);
}

void AcceptedStream::StartFinish(const absl::Status& status, void* tag) {
  wire_.Finish({static_cast<grpc::StatusCode>(status.code()), std::string(status.message())}, tag);
}

void DialledStream::Dial(const std::shared_ptr<grpc::Channel>& channel, const std::string& method) {
  wire_ = grpc::GenericStub(channel).PrepareCall(&context_, method, loop_.queue());
  wire_->StartCall(Begin(start_));
}

}  // namespace epochcast::service
