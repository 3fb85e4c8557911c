#include "client/cursor_saver.h"

#include <chrono>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/ask.h"

namespace epochcast::client {
namespace {

constexpr std::chrono::milliseconds kSaveInterval{100};
constexpr size_t kMostHoles = 100'000;

}  // namespace

CursorSaver::CursorSaver(const std::shared_ptr<Transport>& transport, const SubscribeOptions& options,
                         std::function<void(const absl::Status&)> on_refusal)
    : transport_(transport), on_refusal_(std::move(on_refusal)) {
  saved_.set_name(options.name);
  saved_.set_fence(options.fence);
  thread_ = std::thread([this, transport] { Run(transport); });
}

void CursorSaver::OnResponse(const v1::SubscribeResponse& response) {
  const Lock lock(mutex_);
  if (!std::exchange(opened_, true)) saved_.set_name_generation(response.name_generation());
  received_ += response.delivers_size();
  progress_.OnResponse(received_, response.cursor());
  NoteChange();
}

void CursorSaver::OnDone(const Message& message) {
  const Lock lock(mutex_);
  done_too_late_ |= finishing_;
  if (refused_ || finishing_) return;
  progress_.OnDone(message.ordinal, message.cursor_stem, message.seq);
  NoteChange();
  if (progress_.holes() <= kMostHoles) return;
  Refuse(absl::ResourceExhaustedError(
      absl::StrCat("over ", kMostHoles, " messages were passed over and are not done, so the cursor cannot move")));
}

void CursorSaver::NoteChange() {
  if (!std::exchange(unsaved_, true)) changed_.notify_all();
}

void CursorSaver::Refuse(const absl::Status& refusal) {
  refused_ = true;
  last_attempt_ = refusal;
  changed_.notify_all();
  on_refusal_(refusal);
}

absl::Status CursorSaver::Save() {
  if (const auto transport = transport_.lock(); transport && transport->OnIoThread()) return WouldDeadlockError();
  Lock lock(mutex_);
  const uint64_t ticket = ++asked_;
  changed_.notify_all();
  changed_.wait(lock, [&] { return answered_ >= ticket || finished_; });
  if (last_attempt_.ok() && finished_ && done_too_late_) return ClosedError();
  return last_attempt_;
}

void CursorSaver::BeginFinishing() {
  const Lock lock(mutex_);
  finishing_ = true;
  changed_.notify_all();
}

absl::Status CursorSaver::Finish() {
  BeginFinishing();
  std::call_once(joining_, [this] { thread_.join(); });
  const Lock lock(mutex_);
  return last_attempt_;
}

void CursorSaver::Run(const std::shared_ptr<Transport>& transport) {
  const auto urgent = [this] { return asked_ > answered_ || finishing_ || refused_; };
  Lock lock(mutex_);
  for (bool last = false; !last;) {
    changed_.wait(lock, [&] { return unsaved_ || urgent(); });
    if (refused_) break;
    last = finishing_;
    const uint64_t asked = asked_;
    unsaved_ = false;
    v1::SaveCursorRequest request = saved_;
    request.set_cursor(progress_.Cursor());

    absl::Status status;
    if (!request.cursor().empty() && request.cursor() != saved_.cursor()) {
      lock.unlock();
      status =
          Ask<v1::SaveCursorResponse>(transport, "/epochcast.v1.BroadcastService/SaveCursor", request, {}).status();
      lock.lock();
      if (refused_) break;
      if (status.ok()) saved_ = std::move(request);
    }
    last_attempt_ = status;
    // Whoever has waited through a failed attempt need not sit out another.
    answered_ = status.ok() ? asked : asked_;
    last |= !status.ok() && (finishing_ || !transport->status().ok());
    unsaved_ |= !status.ok();
    if (!DependsOnTheNode(status)) Refuse(status);
    changed_.notify_all();
    if (!last) changed_.wait_for(lock, kSaveInterval, urgent);
  }
  finished_ = true;
  changed_.notify_all();
}

void CursorSavers::Add(const std::shared_ptr<CursorSaver>& saver) {
  const std::lock_guard lock(mutex_);
  std::erase_if(savers_, std::mem_fn(&std::weak_ptr<CursorSaver>::expired));
  savers_.push_back(saver);
}

void CursorSavers::FinishAll() {
  std::vector<std::shared_ptr<CursorSaver>> live;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& weak : savers_) {
      if (auto saver = weak.lock()) live.push_back(std::move(saver));
    }
  }
  for (const auto& saver : live) saver->BeginFinishing();
  for (const auto& saver : live) saver->Finish().IgnoreError();
}

}  // namespace epochcast::client
