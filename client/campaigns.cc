#include "client/campaigns.h"

#include <utility>

#include "client/boot_clock.h"
#include "client/fences.h"
#include "client/lease.h"
#include "client/logic/request_limits.h"

namespace epochcast {

using client::BootTime;

// What a campaign's user sees of it. The client keeps it alive until it has finished, and after that it no longer
// touches the client.
class Campaign::Impl final : public client::CampaignGroup::Member, public std::enable_shared_from_this<Impl> {
 public:
  Impl(client::Campaigns& owner, CampaignOptions options, const absl::Status& refusal)
      : owner_(owner),
        transport_(owner.transport_),
        options_(std::move(options)),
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
    Post(&client::CampaignGroup::Resign);
  }

  void AwaitFinish() {
    std::unique_lock lock(mutex_);
    if (finished_ || transport_.OnIoThread() || owner_.OnCallbackThread()) return;
    changed_.wait(lock, [this] { return finished_; });
  }

  // The rest runs on the I/O thread.
  void Begin(const std::string& election) {
    election_ = election;
    group_ = owner_.GroupFor(options_.timeout);
    id_ = group_->Add(election, options_, *this);
  }

  bool Publish(const std::optional<client::Candidacies::Term>& term, const absl::Status& outcome) override {
    std::unique_lock lock(mutex_);
    if (outcome_.ok() && !outcome.ok()) {
      outcome_ = outcome;
      changed_.notify_all();
    }
    if (lease_ && (!term || term->ts != lease_->token())) {
      lease_->End();
      ended_lease_ = std::exchange(lease_, nullptr);
    }
    if (!term || !outcome_.ok() || (lease_ && term->expires == published_expiry_)) return true;

    published_expiry_ = term->expires;
    if (!lease_) {
      lease_ = std::make_shared<Lease::State>(term->ts, term->ttl, term->expires, election_, owner_.for_leases_);
      changed_.notify_all();
    } else if (!lease_->Renew(term->expires)) {
      return false;
    }
    if (!options_.on_granted) return true;
    const Lease granted(lease_);
    lock.unlock();
    options_.on_granted(granted);
    return true;
  }

  void OnLost() override {
    std::shared_ptr<Lease::State> lost = std::exchange(ended_lease_, nullptr);
    if (!lost || !options_.on_lost) return Post(&client::CampaignGroup::OnWorkStopped);
    owner_.RunLossCallback([self = shared_from_this(), lost = Lease(std::move(lost))] {
      self->options_.on_lost(lost);
      self->Post(&client::CampaignGroup::OnWorkStopped);
    });
  }

  void OnFinished(const absl::Status& outcome) override {
    Publish(std::nullopt, outcome);
    const auto self = shared_from_this();
    group_.reset();
    {
      const std::lock_guard lock(mutex_);
      finished_ = true;
      changed_.notify_all();
    }
    owner_.Forget(self);
  }

 private:
  bool holding() { return lease_ && lease_->TimeLeft() > absl::ZeroDuration(); }

  void Post(void (client::CampaignGroup::*report)(client::Candidacies::Id)) {
    transport_.Post([self = shared_from_this(), report] {
      if (self->group_) ((*self->group_).*report)(self->id_);
    });
  }

  client::Campaigns& owner_;
  client::Transport& transport_;
  const CampaignOptions options_;

  // For the I/O thread only.
  std::string election_;
  std::shared_ptr<client::CampaignGroup> group_;
  client::Candidacies::Id id_ = 0;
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
absl::StatusOr<std::string> Lease::Fence() const {
  const std::shared_ptr<client::Transport> transport = state_->transport();
  if (!transport) return client::ClosedError();
  return client::RaiseFence(transport, state_->election(), *this);
}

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
  auto campaign = std::make_shared<Campaign::Impl>(*this, std::move(options), refusal);
  if (refusal.ok()) {
    running_.insert(campaign);
    transport_.Post([campaign, election] { campaign->Begin(election); });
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

std::shared_ptr<CampaignGroup> Campaigns::GroupFor(absl::Duration timeout) {
  std::erase_if(groups_, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<CampaignGroup> group = groups_[timeout].lock();
  if (!group) groups_[timeout] = group = std::make_shared<CampaignGroup>(transport_, timeout);
  return group;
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
