#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "client/logic/progress.h"
#include "client/transport.h"
#include "epochcast/subscription.h"
#include "epochcast/v1/broadcast.pb.h"

namespace epochcast::client {

// Saves a named subscription's progress from a thread of its own, one save at a time. Any thread may use it.
class CursorSaver {
 public:
  // `on_refusal` runs at most once, and not after `Finish` has returned.
  CursorSaver(const std::shared_ptr<Transport>& transport, const SubscribeOptions& options,
              std::function<void(const absl::Status&)> on_refusal);

  void OnResponse(const v1::SubscribeResponse& response);
  void OnDone(const Message& message);
  // Returns once all that is done now is saved, or an attempt has failed.
  absl::Status Save();
  // Saves once more, and ends the thread. `Finish` waits for that, and must be called.
  void BeginFinishing();
  absl::Status Finish();

 private:
  using Lock = std::unique_lock<std::mutex>;

  void Run(const std::shared_ptr<Transport>& transport);
  void NoteChange();
  void Refuse(const absl::Status& refusal);

  const std::weak_ptr<Transport> transport_;
  const std::function<void(const absl::Status&)> on_refusal_;

  std::mutex mutex_;
  std::condition_variable changed_;
  Progress progress_;
  bool opened_ = false;
  uint64_t received_ = 0;
  // Its cursor is the last that was saved.
  v1::SaveCursorRequest saved_;
  bool unsaved_ = false;
  // Calls of `Save` so far, and how many of them an attempt has answered.
  uint64_t asked_ = 0;
  uint64_t answered_ = 0;
  absl::Status last_attempt_;
  bool refused_ = false;
  bool finishing_ = false;
  bool finished_ = false;
  bool done_too_late_ = false;

  std::once_flag joining_;
  std::thread thread_;
};

// A client's savers, so that closing it saves what is done.
class CursorSavers {
 public:
  void Add(const std::shared_ptr<CursorSaver>& saver);
  void FinishAll();

 private:
  std::mutex mutex_;
  std::vector<std::weak_ptr<CursorSaver>> savers_;
};

}  // namespace epochcast::client
