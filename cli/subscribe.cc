#include <algorithm>
#include <chrono>
#include <cstdint>
#include <limits>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "cli/client_verb.h"
#include "cli/client_verbs.h"
#include "cli/cursor_file.h"
#include "cli/output.h"
#include "cli/settings.h"
#include "cli/stop_signals.h"
#include "cli/text.h"

namespace epochcast::cli {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kOutputBatch = 64 << 10;
// Saving syncs, so a busy stream does it only this often. An idle one looks for a closed pipe as often.
constexpr auto kSaveInterval = std::chrono::milliseconds(50);

// All that `Done` needs.
Message WithoutContent(const Message& message) {
  return {.seq = message.seq, .cursor_stem = message.cursor_stem, .saver = message.saver, .ordinal = message.ordinal};
}

class Subscribe final : public ClientVerb {
  Help help() const override {
    return {"subscribe", "Print messages, each once, from the start or from a cursor", R"(
It follows until interrupted, and moves to another node by itself. With --name or --cursor-file, progress is
saved only after the messages are printed: a crash may repeat a few, and never skips one.

Examples:
  epochcast subscribe
  epochcast subscribe --from now --topic 'orders.*' --json
  epochcast subscribe --since 10m --no-follow
  epochcast subscribe --name billing
  epochcast subscribe --cursor-file orders.cursor --no-follow --raw >> orders.log
)"};
  }

  void DeclareOwn(Flags& flags) override {
    flags.Add("--from", "start|now|INDEX|CURSOR", from_, "Where to start (default start, the oldest kept message)");
    flags.Add("--since", "DURATION|TIME", stream_.since, "Start this long ago, or at an RFC 3339 time");
    flags.Add("--order", "total|causal", order_, "total (default) is the same for all; causal needs no leader");
    flags.Add("--topic", "TOPIC", stream_.topics, "Only this topic, or a prefix if it ends in *; repeatable");
    flags.Add("--count", "N", count_, "Exit after this many messages");
    flags.AddSwitch("--no-follow", no_follow_, "Exit once past everything acknowledged before the call");
    flags.Add("--cursor-file", "FILE", cursor_file_, "Resume from this file if it exists, and save progress in it");
    flags.Add("--name", "NAME", name_, "Resume from this named cursor if it exists, and save progress in it");
    fence_flag_ =
        &flags.Add("--fence", "TEXT", fence_, "With --name: save only until a successor has raised this fence")
             .FromEnvironment();
    flags.AddSwitch("--raw", raw_, "Print payloads alone, byte for byte, each with a newline unless --count is 1");
  }

  std::optional<Exit> Prepare() override {
    if (raw_ && json_) return UsageError("--raw does not go with --json");
    if (count_ == 0) return UsageError("--count must be at least 1");
    if (std::optional<Exit> exit = ChooseStream()) return exit;
    if (cursor_file_ == "" || cursor_file_ == "-") return UsageError("--cursor-file takes the name of a file");
    stream_.follow = !no_follow_;
    if (stream_.follow) {
      stream_.timeout = follow_timeout();
      WarnOfNodeFailures();
    }
    if (cursor_file_) {
      const absl::StatusOr<std::optional<std::string>> loaded = LoadCursor(*cursor_file_);
      if (!loaded.ok()) return loaded.status();
      if (absl::Status status = CheckCursorFileWritable(*cursor_file_); !status.ok()) return status;
      saved_ = printed_ = loaded->value_or("");
      if (!saved_.empty()) {
        stream_.from = saved_;
        stream_.since.reset();
      }
    }
    BlockStopSignals();
    return std::nullopt;
  }

  std::optional<Exit> ChooseStream() {
    if (from_ && stream_.since) return UsageError("--since does not go with --from");
    stream_.from = Unwrapped(from_.value_or("start"));
    // An unset shell variable must not mean a replay of everything.
    if (stream_.from.empty()) return UsageError("--from is empty; it takes start, now, an index or a cursor");
    if (order_ != "total" && order_ != "causal") {
      return UsageError(absl::StrCat("--order: expected total or causal, but got \"", order_, "\""));
    }
    stream_.order = order_ == "total" ? Order::kTotal : Order::kCausal;
    if (!name_) return fence_flag_->typed ? std::optional(UsageError("--fence goes only with --name")) : std::nullopt;
    if (cursor_file_) return UsageError("--name does not go with --cursor-file");
    stream_.name = name_->text;
    stream_.fence = Unwrapped(fence_.value_or(""));
    if (fence_ && stream_.fence.empty()) return UsageError("--fence is empty");
    return std::nullopt;
  }

  Exit RunWith(Client& client) override {
    std::mutex mutex;
    std::optional<Subscription> opened;
    // Closing the client would keep what is being printed from being saved under a name.
    const StopSignals signals(absl::Seconds(name_ ? 5 : 1), [&] {
      const std::lock_guard lock(mutex);
      opened ? opened->Cancel() : client.Close();
    });
    Subscription fresh = client.Subscribe(stream_);
    std::unique_lock lock(mutex);
    Subscription& subscription = opened.emplace(std::move(fresh));
    lock.unlock();

    absl::Status status = Copy(subscription);
    if (const absl::Status saving = Save(); !saving.ok()) status = saving;
    if (const absl::Status saving = subscription.Save(); !saving.ok()) status = saving;
    const absl::Status ending = subscription.status();
    if (!status.ok() || ending.ok()) return Exit(ExitCodeOf(status), std::string(status.message()));
    // A stream with no end has done its job when it is told to stop.
    if (signals.received()) return Exit(no_follow_ || count_ ? signals.exit_code() : 0);
    if (stream_.from != saved_ || absl::IsUnavailable(ending)) return ending;
    return Exit(1, absl::StrCat("cannot resume from the cursor file ", *cursor_file_, ": ", ending.message()));
  }

  // Prints until the subscription ends or the count is reached. An error is about the output or the cursor file.
  absl::Status Copy(Subscription& subscription) {
    uint64_t left = count_.value_or(std::numeric_limits<uint64_t>::max());
    absl::Status status;
    while (left > 0 && !subscription.ended() && status.ok()) {
      const Message* message = subscription.Next(absl::FromChrono(kSaveInterval));
      if (message == nullptr) status = CheckOutputOpen();
      for (; message != nullptr; message = subscription.Next(absl::ZeroDuration())) {
        Append(*message);
        if (name_) unsaved_.push_back(WithoutContent(*message));
        if (--left == 0 || output_.size() >= kOutputBatch) break;
      }
      status.Update(Print(output_));
      output_.clear();
      if (!status.ok()) break;
      printed_messages_ = unsaved_.size();
      if (std::string cursor = cursor_file_ ? subscription.Cursor() : ""; !cursor.empty()) printed_ = std::move(cursor);
      if (Clock::now() >= next_save_) status = Save();
    }
    return status;
  }

  absl::Status Save() {
    if (name_) return MarkDone();
    if (printed_ == saved_) return absl::OkStatus();
    absl::Status status = SaveCursor(*cursor_file_, printed_);
    if (status.ok()) saved_ = printed_;
    next_save_ = Clock::now() + kSaveInterval;
    return status;
  }

  absl::Status MarkDone() {
    unsaved_.resize(std::exchange(printed_messages_, 0));
    if (unsaved_.empty()) return absl::OkStatus();
    absl::Status status = SyncOutput();
    if (status.ok()) std::ranges::for_each(unsaved_, &Message::Done);
    unsaved_.clear();
    next_save_ = Clock::now() + kSaveInterval;
    return status;
  }

  void Append(const Message& message) {
    if (json_) {
      AppendJson(message);
    } else if (raw_) {
      output_ += message.payload;
      if (count_ == 1) return;
    } else {
      if (!message.topic.empty()) absl::StrAppend(&output_, "[", Escaped(message.topic), "] ");
      AppendEscaped(output_, message.payload);
    }
    output_ += '\n';
  }

  void AppendJson(const Message& message) {
    absl::StrAppend(&output_, R"({"origin":)", message.origin, R"(,"seq":)", message.seq, R"(,"topic":)");
    AppendJsonString(output_, message.topic);
    const size_t before_payload = output_.size();
    output_ += R"(,"payload":)";
    if (!AppendJsonString(output_, message.payload)) {
      output_.resize(before_payload);
      absl::Base64Escape(message.payload, &base64_);
      absl::StrAppend(&output_, R"(,"payload_base64":")", base64_, "\"");
    }
    output_ += R"(,"cursor":)";
    AppendJsonString(output_, message.Cursor());
    if (stream_.order == Order::kTotal) absl::StrAppend(&output_, R"(,"index":)", message.index);
    // Neighbours mostly share their time, and formatting it is slow.
    if (std::exchange(time_, message.time) != message.time) {
      time_text_ = absl::FormatTime("%Y-%m-%dT%H:%M:%E6SZ", time_, absl::UTCTimeZone());
    }
    absl::StrAppend(&output_, R"(,"time":")", time_text_, "\"");
    const char* separator = R"(,"headers":{)";
    for (const auto& [name, value] : message.headers) {
      absl::StrAppend(&output_, std::exchange(separator, ","), JsonString(name), ":", JsonString(value));
    }
    output_ += message.headers.empty() ? "}" : "}}";
  }

  SubscribeOptions stream_;
  std::optional<uint64_t> count_;
  bool no_follow_ = false;
  std::optional<std::string> cursor_file_;
  std::optional<std::string> from_;
  std::string order_ = "total";
  std::optional<Name> name_;
  std::optional<std::string> fence_;
  const Flag* fence_flag_ = nullptr;
  bool raw_ = false;

  std::string output_;
  std::string base64_;
  absl::Time time_ = absl::InfinitePast();
  std::string time_text_;
  // Under a name: the messages that are not done yet, and how many of them standard output has taken.
  std::vector<Message> unsaved_;
  size_t printed_messages_ = 0;
  // Cursors: after what standard output has taken, and in the file.
  std::string printed_;
  std::string saved_;
  Clock::time_point next_save_;
};

}  // namespace

std::unique_ptr<Verb> SubscribeVerb() { return std::make_unique<Subscribe>(); }

}  // namespace epochcast::cli
