#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <mutex>
#include <utility>

#include "absl/strings/str_cat.h"
#include "cli/client_verb.h"
#include "cli/client_verbs.h"
#include "cli/line_splitter.h"
#include "cli/output.h"
#include "cli/settings.h"
#include "cli/small_file.h"
#include "cli/stop_signals.h"
#include "cli/text.h"
#include "client/logic/request_limits.h"

namespace epochcast::cli {
namespace {

void AppendJson(std::string& out, const Receipt& receipt, bool ordered) {
  absl::StrAppend(&out, R"({"origin":)", receipt.origin, R"(,"seq":)", receipt.seq, R"(,"duplicate":)",
                  receipt.duplicate ? "true" : "false", R"(,"receipt":)");
  AppendJsonString(out, receipt.Text());
  if (ordered) absl::StrAppend(&out, R"(,"index":)", receipt.index);
  out += "}\n";
}

// Pipelines standard input, a message per line. Completions only take notes, and this thread does all the reading and
// printing, so a slow reader of the output never holds up the client's I/O thread.
class LineBroadcast {
 public:
  LineBroadcast(Client& client, BroadcastOptions options, bool json)
      : client_(client), options_(std::move(options)), json_(json) {}
  ~LineBroadcast() { close(news_); }

  Exit Run() {
    const StopSignals signals(absl::Seconds(1), [this] {
      Fail(absl::CancelledError("interrupted"));
      client_.Close();
    });
    absl::Status status = SendAll();
    // After a failure, whatever is still queued is better left unsent.
    if (failed_) client_.Close();
    client_.Flush().IgnoreError();
    status.Update(Report());

    const std::lock_guard lock(mutex_);
    if (!failure_.ok()) status = failure_;
    if (status.ok() && json_) return status;
    if (status.ok()) return Print(absl::StrCat("acknowledged ", count_, count_ == 1 ? " message\n" : " messages\n"));
    return Exit(ExitCodeOf(status),
                absl::StrCat(status.message().empty() ? "standard output was closed" : status.message(), "; ",
                             count_ == 0 ? "no line was acknowledged"
                                         : absl::StrCat("everything up to line ", last_line_, " was acknowledged")));
  }

 private:
  absl::Status SendAll() {
    std::string piece(256 << 10, '\0');
    std::array<pollfd, 2> events{{{.fd = STDIN_FILENO, .events = POLLIN}, {.fd = news_, .events = POLLIN}}};
    while (!failed_) {
      if (absl::Status status = Report(); !status.ok()) return status;
      if (failed_ || poll(events.data(), events.size(), -1) < 0 || events[0].revents == 0) continue;
      const ssize_t size = read(STDIN_FILENO, piece.data(), piece.size());
      if (size < 0 && errno == EAGAIN) continue;
      if (size < 0) return absl::UnavailableError(absl::StrCat("cannot read standard input: ", std::strerror(errno)));
      if (absl::Status status = Send({piece.data(), static_cast<size_t>(size)}); !status.ok() || size == 0)
        return status;
    }
    return absl::OkStatus();
  }

  absl::Status Send(std::string_view piece) {
    lines_.Feed(piece);
    while (const std::optional<std::string_view> line = failed_ ? std::nullopt : lines_.Next()) {
      absl::Status status = client_.BroadcastAsync(
          *line, options_,
          [this, number = lines_.line_number()](const absl::StatusOr<Receipt>& receipt) { Note(number, receipt); });
      if (!status.ok()) return status;
    }
    return lines_.status();
  }

  void Note(uint64_t line_number, const absl::StatusOr<Receipt>& receipt) {
    if (!receipt.ok()) return Fail(receipt.status());
    const std::lock_guard lock(mutex_);
    if (failed_) return;
    last_line_ = line_number;
    ++count_;
    if (!json_) return;
    if (unprinted_.empty()) eventfd_write(news_, 1);
    AppendJson(unprinted_, *receipt, options_.ordered);
  }

  void Fail(const absl::Status& status) {
    const std::lock_guard lock(mutex_);
    failure_.Update(status);
    if (!failed_.exchange(true)) eventfd_write(news_, 1);
  }

  absl::Status Report() {
    eventfd_t ignored = 0;
    eventfd_read(news_, &ignored);
    std::unique_lock lock(mutex_);
    const std::string text = std::exchange(unprinted_, {});
    lock.unlock();
    return Print(text);
  }

  Client& client_;
  const BroadcastOptions options_;
  const bool json_;
  LineSplitter lines_{kMaxPayloadSize};
  // Readable when there is a failure, or something to print.
  const int news_ = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

  std::mutex mutex_;
  std::atomic<bool> failed_ = false;
  absl::Status failure_;
  uint64_t last_line_ = 0;
  uint64_t count_ = 0;
  std::string unprinted_;
};

class Broadcast final : public ClientVerb {
  Help help() const override {
    return {"broadcast", "Send messages, and wait until a majority has synced them", R"(
Give one of PAYLOAD, --file and --lines. The exit status is 0 only if everything was acknowledged, and 75 if
the fence is no longer current.

Examples:
  epochcast broadcast hello
  epochcast broadcast --topic config --key release-42 --file settings.json
  tail -F app.log | epochcast broadcast --topic logs --lines
  epochcast campaign scheduler --fence -- epochcast broadcast 'assign job 7'
  epochcast broadcast -- --a-payload-that-starts-with-a-dash
)"};
  }

  void DeclareOwn(Flags& flags) override {
    flags.Add("PAYLOAD", "", payload_, "The message, of at most 3 MiB");
    flags.Add("--file", "FILE", file_, "Send this file as one message, byte for byte; - is standard input");
    flags.AddSwitch("--lines", lines_, "Send each line of standard input as it arrives, except empty ones");
    flags.Add("--topic", "TOPIC", message_.topic, "What subscribers can filter by");
    flags.Add("--key", "KEY", key_, "Sending the same key, topic, headers and payload again is the same message");
    flags.Add("--after", "CURSOR", message_.after, "A cursor or receipt that the message must follow; repeatable");
    flags.Add("--header", "NAME=VALUE", headers_, "Goes with each message; repeatable, up to 8 KiB in all");
    flags.AddSwitch("--ordered", message_.ordered, "Also wait for the message's place in the order");
    flags.Add("--fence", "TEXT", fence_, "From campaign --fence: send only until a successor has raised the fence")
        .FromEnvironment();
  }

  std::optional<Exit> Prepare() override {
    if (static_cast<int>(payload_.has_value()) + file_.has_value() + lines_ != 1) {
      return UsageError("give exactly one of PAYLOAD, --file and --lines");
    }
    if (key_ && lines_) return UsageError("--key names one message, so it does not go with --lines");
    if (key_ && key_->empty()) return UsageError("--key is empty");
    message_.key = key_.value_or("");
    for (std::string& cursor : message_.after) {
      cursor = Unwrapped(cursor);
      if (cursor.empty()) return UsageError("--after is empty");
    }
    message_.fence = Unwrapped(fence_.value_or(""));
    // An unset shell variable must not take the protection away.
    if (fence_ && message_.fence.empty()) return UsageError("--fence is empty");
    for (const std::string& header : headers_) {
      const size_t equals = header.find('=');
      if (equals == 0 || equals == std::string::npos) {
        return UsageError(absl::StrCat("--header: expected NAME=VALUE, but got \"", header, "\""));
      }
      if (!message_.headers.emplace(header.substr(0, equals), header.substr(equals + 1)).second) {
        return UsageError(absl::StrCat("--header: \"", header.substr(0, equals), "\" is given twice"));
      }
    }
    if (absl::Status status = client::CheckBroadcast("", message_); !status.ok()) return status;

    if (lines_) BlockStopSignals();
    if (!file_) return std::nullopt;
    absl::StatusOr<std::string> content = ReadSmallFile(*file_, kMaxPayloadSize);
    if (!content.ok()) return content.status();
    payload_ = *std::move(content);
    return std::nullopt;
  }

  Exit RunWith(Client& client) override {
    if (lines_) return LineBroadcast(client, message_, json_).Run();
    const absl::StatusOr<Receipt> receipt = client.Broadcast(*payload_, message_);
    if (!receipt.ok()) return Exit(ExitCodeOf(receipt.status()), std::string(receipt.status().message()));
    std::string text;
    if (json_) {
      AppendJson(text, *receipt, message_.ordered);
    } else {
      text = absl::StrCat("acknowledged", receipt->duplicate ? " as a duplicate" : "",
                          message_.ordered ? absl::StrCat(", index ", receipt->index) : "", ", receipt ",
                          Escaped(receipt->Text()), "\n");
    }
    return Print(text);
  }

  std::optional<std::string> payload_;
  std::optional<std::string> file_;
  std::optional<std::string> key_;
  std::optional<std::string> fence_;
  std::vector<std::string> headers_;
  bool lines_ = false;
  BroadcastOptions message_;
};

}  // namespace

std::unique_ptr<Verb> BroadcastVerb() { return std::make_unique<Broadcast>(); }

}  // namespace epochcast::cli
