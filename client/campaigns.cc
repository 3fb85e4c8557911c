#include "client/campaigns.h"

#include <utility>

#include "client/boot_clock.h"
#include "client/lease.h"
#include "client/logic/candidacy.h"
#include "client/logic/request_limits.h"

namespace epochcast {
namespace {

using client::BootTime;

// How long a node gets to confirm a resignation.
constexpr absl::Duration kResignPatience = absl::Milliseconds(500);

// One Campaign call. It queues requests while a write is under way. For the I/O thread only.
class CampaignStream : public std::enable_shared_from_this<CampaignStream> {
 public:
  struct Listener {
    std::function<void(const v1::CampaignResponse&)> on_response;
    std::function<void(const absl::Status&)> on_end;
  };

  CampaignStream(client::Transport& transport, Listener listener)
      : transport_(transport), listener_(std::move(listener)) {}

  // The stream then lives until it ends.
  void Open(size_t endpoint) {
    client::CallSpec spec{.method = "/epochcast.v1.EpochService/Campaign", .inbox = inbox_};
    spec.on_writable = [self = shared_from_this()] { self->Pump(); };
    spec.on_end = [this](const absl::Status& status) { End(status); };
    spec.on_response = [this] {
      if (!on_resigned_) listener_.on_response(*inbox_);
      if (call_) call_->ReadNext();
    };
    call_ = transport_.Open(endpoint, std::move(spec));
  }

  void Send(v1::CampaignRequest request) {
    // A newer keep-alive makes a waiting one pointless, which bounds the queue.
    if (!queue_.empty() && queue_.back().has_keep_alive()) queue_.pop_back();
    queue_.push_back(std::move(request));
    Pump();
  }

  // Calls `on_resigned` once the node has confirmed or failed to, and the listener no more.
  void Resign(std::function<void()> on_resigned) {
    on_resigned_ = std::move(on_resigned);
    if (!queue_.empty() && queue_.front().has_join()) return End(absl::OkStatus());
    v1::CampaignRequest request;
    request.mutable_resign();
    Send(std::move(request));
    transport_.RunAt(BootTime() + kResignPatience, [weak = weak_from_this()] {
      if (const auto self = weak.lock()) self->End(client::Silence());
    });
  }

 private:
  void Pump() {
    if (queue_.empty() || !call_ || !call_->writable()) return;
    call_->Write(queue_.front());
    queue_.pop_front();
  }

  void End(const absl::Status& status) {
    if (!call_) return;
    const auto self = shared_from_this();
    std::exchange(call_, nullptr)->Abandon();
    if (on_resigned_) return on_resigned_();
    listener_.on_end(status);
  }

  client::Transport& transport_;
  const Listener listener_;
  const std::shared_ptr<v1::CampaignResponse> inbox_ = std::make_shared<v1::CampaignResponse>();
  std::shared_ptr<client::Call> call_;
  std::deque<v1::CampaignRequest> queue_;
  std::function<void()> on_resigned_;
};

}  // namespace

// Carries out what a Candidacy decides. The client keeps it alive until it has finished, and after that it no longer
// touches the client.
class Campaign::Impl : public std::enable_shared_from_this<Impl> {
 public:
  Impl(client::Campaigns& owner, const std::string& election, CampaignOptions options, const absl::Status& refusal)
      : owner_(owner),
        transport_(owner.transport_),
        options_(std::move(options)),
        candidacy_(transport_.NewFailover(options_.timeout), election, options_),
        outcome_(refusal),
        finished_(!refusal.ok()) {}

  absl::StatusOr<Lease> WaitUntilElected(absl::Duration wait) {
    std::unique_lock lock(mutex_);
    if (outcome_.ok() && wait > absl::ZeroDuration() && transport_.OnIoThread()) return client::WouldDeadlockError();
    if (!client::WaitUntil(changed_, lock, BootTime() + wait, [this] { return !outcome_.ok() || holding(); })) {
      return absl::DeadlineExceededError("not elected yet");
    }
    if (!outcome_.ok()) return outcome_;
    return Lease(lease_);
  }

  std::optional<Lease> lease() {
    const std::lock_guard lock(mutex_);
    return holding() ? std::optional(Lease(lease_)) : std::nullopt;
  }

  void BeginResigning() {
    const std::lock_guard lock(mutex_);
    if (!outcome_.ok()) return;
    outcome_ = absl::CancelledError("the campaign was resigned");
    if (lease_) lease_->End();
    changed_.notify_all();
    Post(&client::Candidacy::Resign);
  }

  void AwaitFinish() {
    std::unique_lock lock(mutex_);
    if (finished_ || transport_.OnIoThread() || owner_.OnCallbackThread()) return;
    changed_.wait(lock, [this] { return finished_; });
  }

  // The rest runs on the I/O thread.
  void Advance() {
    if (candidacy_.finished() && resigning_streams_ == 0) return Finish();
    Publish();
    const client::Candidacy::Effects effects = candidacy_.Advance(BootTime());
    Publish();
    if (effects.lost) ReportLoss();
    if (effects.resign_stream) ResignStream();
    if (effects.open_stream) OpenStream();
    if (effects.send) stream_->Send(*effects.send);
    if (candidacy_.finished() && resigning_streams_ == 0) return Finish();

    if (const absl::Time time = candidacy_.next_advance(); time < timer_) {
      timer_ = time;
      transport_.RunAt(time, [weak = weak_from_this(), time] {
        const auto self = weak.lock();
        if (!self || self->timer_ != time) return;
        self->timer_ = absl::InfiniteFuture();
        self->Advance();
      });
    }
  }

 private:
  bool holding() { return lease_ && lease_->TimeLeft() > absl::ZeroDuration(); }

  void Post(void (client::Candidacy::*report)()) {
    transport_.Post([self = shared_from_this(), report] {
      (self->candidacy_.*report)();
      self->Advance();
    });
  }

  // Makes what other threads see agree with the candidacy.
  void Publish() {
    const std::optional<client::Candidacy::Term>& term = candidacy_.term();
    std::unique_lock lock(mutex_);
    if (outcome_.ok() && !candidacy_.outcome().ok()) {
      outcome_ = candidacy_.outcome();
      changed_.notify_all();
    }
    if (lease_ && (!term || term->ts != lease_->token())) {
      lease_->End();
      ended_lease_ = std::exchange(lease_, nullptr);
    }
    if (!term || !outcome_.ok() || (lease_ && term->expires == published_expiry_)) return;

    published_expiry_ = term->expires;
    if (!lease_) {
      lease_ = std::make_shared<Lease::State>(term->ts, term->ttl, term->expires);
      changed_.notify_all();
    } else if (!lease_->Renew(term->expires)) {
      return candidacy_.OnSeenExpired(BootTime());
    }
    const Lease granted(lease_);
    lock.unlock();
    if (options_.on_granted) options_.on_granted(granted);
  }

  void ReportLoss() {
    std::shared_ptr<Lease::State> lost = std::exchange(ended_lease_, nullptr);
    if (!lost || !options_.on_lost) return Post(&client::Candidacy::OnWorkStopped);
    owner_.RunLossCallback([self = shared_from_this(), lost = Lease(std::move(lost))] {
      self->options_.on_lost(lost);
      self->Post(&client::Candidacy::OnWorkStopped);
    });
  }

  void OpenStream() {
    const size_t endpoint = candidacy_.failover().endpoint();
    CampaignStream::Listener listener;
    listener.on_response = [this](const v1::CampaignResponse& response) {
      candidacy_.OnResponse(response, BootTime());
      Advance();
    };
    listener.on_end = [this, endpoint](const absl::Status& status) {
      stream_.reset();
      candidacy_.OnStreamEnded(status, BootTime());
      if (candidacy_.outcome().ok()) transport_.ReportFailure(endpoint, status);
      Advance();
    };
    stream_ = std::make_shared<CampaignStream>(transport_, std::move(listener));
    stream_->Open(endpoint);
  }

  void ResignStream() {
    ++resigning_streams_;
    std::exchange(stream_, nullptr)->Resign([this] {
      transport_.Post([self = shared_from_this()] {
        --self->resigning_streams_;
        self->Advance();
      });
    });
  }

  void Finish() {
    Publish();
    const auto self = shared_from_this();
    {
      const std::lock_guard lock(mutex_);
      if (std::exchange(finished_, true)) return;
      changed_.notify_all();
    }
    owner_.Forget(self);
  }

  client::Campaigns& owner_;
  client::Transport& transport_;
  const CampaignOptions options_;

  // For the I/O thread only.
  client::Candidacy candidacy_;
  std::shared_ptr<CampaignStream> stream_;
  int resigning_streams_ = 0;
  absl::Time timer_ = absl::InfiniteFuture();
  absl::Time published_expiry_;
  std::shared_ptr<Lease::State> ended_lease_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::shared_ptr<Lease::State> lease_;
  absl::Status outcome_;
  bool finished_;
};

Lease::Lease(std::shared_ptr<State> state) : state_(std::move(state)) {}
uint64_t Lease::token() const { return state_->token(); }
absl::Duration Lease::ttl() const { return state_->ttl(); }
bool Lease::Valid() const { return TimeLeft() > absl::ZeroDuration(); }
absl::Duration Lease::TimeLeft() const { return state_->TimeLeft(); }

Campaign::Campaign(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}
Campaign::Campaign(Campaign&&) noexcept = default;
Campaign& Campaign::operator=(Campaign&& other) noexcept {
  if (this != &other) Resign();
  impl_ = std::move(other.impl_);
  return *this;
}
Campaign::~Campaign() { Resign(); }
absl::StatusOr<Lease> Campaign::WaitUntilElected(absl::Duration wait) { return impl_->WaitUntilElected(wait); }
std::optional<Lease> Campaign::lease() const { return impl_->lease(); }
void Campaign::Resign() {
  if (!impl_) return;
  impl_->BeginResigning();
  impl_->AwaitFinish();
}

namespace client {

Campaign Campaigns::Start(const std::string& election, CampaignOptions options) {
  absl::Status refusal = transport_.status();
  refusal.Update(CheckCampaign(election, options));
  const std::lock_guard lock(mutex_);
  if (closed_) refusal.Update(ClosedError());
  auto campaign = std::make_shared<Campaign::Impl>(*this, election, std::move(options), refusal);
  if (refusal.ok()) {
    running_.insert(campaign);
    transport_.Post([campaign] { campaign->Advance(); });
  }
  return Campaign(std::move(campaign));
}

void Campaigns::Close() {
  std::unique_lock lock(mutex_);
  closed_ = true;
  const auto running = running_;
  changed_.notify_all();
  lock.unlock();
  for (const auto& campaign : running) campaign->BeginResigning();
  lock.lock();
  changed_.wait(lock, [this] { return running_.empty(); });
  std::thread thread = std::move(callback_thread_);
  lock.unlock();
  if (thread.joinable()) thread.join();
}

void Campaigns::Forget(const std::shared_ptr<Campaign::Impl>& campaign) {
  const std::lock_guard lock(mutex_);
  running_.erase(campaign);
  changed_.notify_all();
}

void Campaigns::RunLossCallback(std::function<void()> callback) {
  const std::lock_guard lock(mutex_);
  callbacks_.push_back(std::move(callback));
  if (!callback_thread_.joinable()) callback_thread_ = std::thread([this] { RunCallbacks(); });
  changed_.notify_all();
}

bool Campaigns::OnCallbackThread() {
  const std::lock_guard lock(mutex_);
  return callback_thread_.get_id() == std::this_thread::get_id();
}

void Campaigns::RunCallbacks() {
  while (true) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return !callbacks_.empty() || (closed_ && running_.empty()); });
    if (callbacks_.empty()) return;
    const std::function<void()> callback = std::move(callbacks_.front());
    callbacks_.pop_front();
    lock.unlock();
    callback();
  }
}

}  // namespace client
}  // namespace epochcast
