#include "client/streams.h"

#include <atomic>
#include <cstdio>
#include <utility>

#include "client/logic/epoch_filter.h"
#include "client/logic/request_limits.h"
#include "client/logic/resume_point.h"
#include "client/response_reader.h"

namespace epochcast {

std::string Message::Cursor() const { return cursor_stem ? client::CompleteStem(*cursor_stem, seq) : ""; }

void Message::Done() const {
  if (saver) saver->OnDone(*this);
}

class Subscription::Impl {
 public:
  Impl(const std::shared_ptr<client::Transport>& transport, std::shared_ptr<client::Publisher> publisher,
       client::CursorSavers& savers, const SubscribeOptions& options)
      : publisher_(std::move(publisher)),
        resume_(options),
        reader_(transport,
                transport->NewFailover(
                    options.timeout.value_or(options.follow ? absl::InfiniteDuration() : transport->options().timeout)),
                {.method = "/epochcast.v1.BroadcastService/Subscribe",
                 .request = [this] { return resume_.OnStreamOpened(); }},
                client::CheckSubscribe(options)) {
    if (!options.name.empty() && !reader_.ended()) {
      saver_ = std::make_shared<client::CursorSaver>(transport, options, [this](const absl::Status& refusal) {
        reader_.Cancel(refusal);
        cancelled_ = true;
      });
      savers.Add(saver_);
      message_.saver = saver_;
    }
    if (options.from == "now") Fetch(absl::InfiniteFuture());
  }
  ~Impl() {
    reader_.ReportUnseenError("a subscription");
    if (!saver_) return;
    const absl::Status saving = saver_->Finish();
    if (saving.ok() || saving == reader_.status() || save_failed_) return;
    std::fprintf(stderr, "epochcast: a named cursor was not saved: %s\n", saving.ToString().c_str());
  }

  const Message* Next(absl::Duration wait) {
    if (cancelled_.load(std::memory_order_relaxed)) reader_.EndIfCancelled();
    if (reader_.ended()) return nullptr;
    if (drained()) {
      const absl::Time deadline = client::BootTime() + wait;
      do {
        if (resume_.finished()) reader_.End(saver_ ? saver_->Save() : absl::OkStatus());
        if (!Fetch(deadline)) return nullptr;
      } while (drained());
    }
    v1::Deliver& deliver = *response_.mutable_delivers(handed_out_++);
    message_.origin = deliver.origin();
    message_.seq = deliver.seq();
    if (message_.topic != deliver.topic()) message_.topic = deliver.topic();
    // The buffer of the last payload goes back to the response, for a later one to be parsed into.
    message_.payload.swap(*deliver.mutable_payload());
    if (!deliver.cursor_stem().empty()) message_.cursor_stem = std::make_shared<std::string>(deliver.cursor_stem());
    message_.index = deliver.index();
    message_.time = absl::FromUnixMicros(deliver.time_micros());
    if (!message_.headers.empty()) message_.headers.clear();
    for (const v1::Header& header : deliver.headers()) message_.headers.emplace(header.name(), header.value());
    message_.ordinal = ordinals_++;
    return &message_;
  }

  absl::Status Save() {
    absl::Status status = saver_ ? saver_->Save() : absl::OkStatus();
    save_failed_ = !status.ok();
    return status;
  }

  std::string Cursor() const {
    return drained() ? resume_.cursor() : handed_out_ > 0 ? message_.Cursor() : std::string();
  }
  bool caught_up() const { return drained() ? resume_.caught_up() : was_caught_up_; }
  const auto& reader() const { return reader_; }
  void Cancel() {
    reader_.Cancel();
    cancelled_ = true;
  }

 private:
  // An idle stream has a response every second. A node that is stuck may still answer pings.
  static constexpr absl::Duration kLongestQuiet = absl::Seconds(5);

  bool drained() const { return handed_out_ == response_.delivers_size(); }

  bool Fetch(absl::Time deadline) {
    if (!reader_.Next(response_, deadline)) return false;
    handed_out_ = 0;
    was_caught_up_ = resume_.caught_up();
    resume_.OnResponse(response_, reader_.failover());
    reader_.failover().ExpectWordBy(client::BootTime() + kLongestQuiet);
    // Naming a response's messages a little before they are handed out is safe, and takes one lock for them all.
    publisher_->NoteRead(response_);
    if (saver_) saver_->OnResponse(response_);
    return true;
  }

  const std::shared_ptr<client::Publisher> publisher_;
  client::ResumePoint resume_;
  client::ResponseReader<v1::SubscribeRequest, v1::SubscribeResponse> reader_;
  v1::SubscribeResponse response_;
  int handed_out_ = 0;
  Message message_;
  bool was_caught_up_ = false;
  std::atomic<bool> cancelled_ = false;
  // Null without a name.
  std::shared_ptr<client::CursorSaver> saver_;
  uint64_t ordinals_ = 0;
  // The caller knows that the last save failed.
  std::atomic<bool> save_failed_ = false;
};

Subscription::Subscription(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Subscription::Subscription(Subscription&&) noexcept = default;
Subscription& Subscription::operator=(Subscription&&) noexcept = default;
Subscription::~Subscription() = default;
const Message* Subscription::Next(absl::Duration wait) { return impl_->Next(wait); }
std::string Subscription::Cursor() const { return impl_->Cursor(); }
bool Subscription::caught_up() const { return impl_->caught_up(); }
bool Subscription::ended() const { return impl_->reader().ended(); }
absl::Status Subscription::status() const { return impl_->reader().status(); }
absl::Status Subscription::Save() { return impl_->Save(); }
void Subscription::Cancel() { impl_->Cancel(); }

class EpochWatch::Impl {
 public:
  Impl(const std::shared_ptr<client::Transport>& transport, const EpochOptions& options)
      : reader_(transport, transport->NewFailover(options.timeout.value_or(absl::InfiniteDuration())),
                {.method = "/epochcast.v1.EpochService/WatchEpochs",
                 .request = [options] { return client::ToEpochRequest<v1::WatchEpochsRequest>(options); }},
                client::CheckEpochQuery(options)) {}
  ~Impl() { reader_.ReportUnseenError("an epoch watch"); }

  const Epoch* Next(absl::Duration wait) {
    const absl::Time deadline = client::BootTime() + wait;
    for (v1::WatchEpochsResponse response; reader_.Next(response, deadline);) {
      reader_.failover().OnAnswer(client::BootTime());
      if (!filter_.Admit(response.start_epoch().ts())) continue;
      epoch_ = client::ToEpoch(response.start_epoch());
      return &epoch_;
    }
    return nullptr;
  }
  auto& reader() { return reader_; }

 private:
  client::ResponseReader<v1::WatchEpochsRequest, v1::WatchEpochsResponse> reader_;
  client::EpochFilter filter_;
  Epoch epoch_;
};

EpochWatch::EpochWatch(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
EpochWatch::EpochWatch(EpochWatch&&) noexcept = default;
EpochWatch& EpochWatch::operator=(EpochWatch&&) noexcept = default;
EpochWatch::~EpochWatch() = default;
const Epoch* EpochWatch::Next(absl::Duration wait) { return impl_->Next(wait); }
bool EpochWatch::ended() const { return impl_->reader().ended(); }
absl::Status EpochWatch::status() const { return impl_->reader().status(); }
void EpochWatch::Cancel() { impl_->reader().Cancel(); }

namespace client {

Subscription OpenSubscription(const std::shared_ptr<Transport>& transport, std::shared_ptr<Publisher> publisher,
                              CursorSavers& savers, const SubscribeOptions& options) {
  return Subscription(std::make_unique<Subscription::Impl>(transport, std::move(publisher), savers, options));
}

EpochWatch OpenEpochWatch(const std::shared_ptr<Transport>& transport, const EpochOptions& options) {
  return EpochWatch(std::make_unique<EpochWatch::Impl>(transport, options));
}

}  // namespace client
}  // namespace epochcast
