#include "client/campaign_group.h"

#include <deque>
#include <random>
#include <utility>

#include "client/boot_clock.h"

namespace epochcast::client {
namespace {

std::string NewClaim() {
  std::random_device random;
  std::string claim(16, '\0');
  for (char& byte : claim) byte = static_cast<char>(random());
  return claim;
}

}  // namespace

// One Campaigns call. It queues requests while a write is under way.
class CampaignGroup::Stream {
 public:
  void Pump() {
    if (queue.empty() || !call->writable()) return;
    call->Write(queue.front());
    queue.pop_front();
  }

  const std::shared_ptr<v1::CampaignsResponse> inbox = std::make_shared<v1::CampaignsResponse>();
  std::shared_ptr<Call> call;
  std::deque<v1::CampaignsRequest> queue;
};

CampaignGroup::CampaignGroup(Transport& transport, absl::Duration timeout)
    : transport_(transport), candidacies_(transport.NewFailover(timeout), timeout, NewClaim()) {}

Candidacies::Id CampaignGroup::Add(const std::string& election, const CampaignOptions& options, Member& member) {
  const Candidacies::Id id = candidacies_.Add(election, options, BootTime());
  members_[id] = &member;
  AdvanceSoon();
  return id;
}

void CampaignGroup::OnWorkStopped(Candidacies::Id id) {
  candidacies_.OnWorkStopped(id);
  AdvanceSoon();
}

void CampaignGroup::Resign(Candidacies::Id id) {
  candidacies_.Resign(id);
  AdvanceSoon();
}

void CampaignGroup::AdvanceSoon() {
  if (std::exchange(advance_posted_, true)) return;
  transport_.Post([self = shared_from_this()] {
    self->advance_posted_ = false;
    self->Advance();
  });
}

void CampaignGroup::Advance() {
  Candidacies::Effects effects = candidacies_.Advance(BootTime());
  // A resignation may leave only once its lease is invalid, and the user's thread or an earlier advance has seen to
  // that.
  UseStreams(effects);
  for (const Candidacies::Id id : effects.changed) {
    if (members_.at(id)->Publish(candidacies_.term(id), candidacies_.outcome(id))) continue;
    candidacies_.OnSeenExpired(id);
    AdvanceSoon();
  }
  for (const Candidacies::Id id : effects.lost) members_.at(id)->OnLost();
  for (const auto& [id, outcome] : effects.finished) members_.extract(id).mapped()->OnFinished(outcome);

  const absl::Time time = candidacies_.next_advance();
  if (time >= timer_) return;
  timer_ = time;
  transport_.RunAt(time, [weak = weak_from_this(), time] {
    const auto self = weak.lock();
    if (!self || self->timer_ != time) return;
    self->timer_ = absl::InfiniteFuture();
    self->Advance();
  });
}

void CampaignGroup::UseStreams(Candidacies::Effects& effects) {
  for (const CampaignLine::Id line : effects.close) {
    if (const auto closed = streams_.extract(line)) closed.mapped()->call->Abandon();
  }
  for (const auto& [endpoint, cause] : effects.failures) {
    // A line that is left may stay open. Behind one address, a move on its connection would get to the same node.
    for (const auto& [line, stream] : streams_) stream->call->Doubt();
    transport_.ReportFailure(endpoint, cause);
  }
  if (effects.open) Open(*effects.open);
  for (auto& [line, request] : effects.send) {
    Stream& stream = *streams_.at(line);
    stream.queue.push_back(std::move(request));
    stream.Pump();
  }
}

// No handler starts once the call is abandoned, and that comes before the stream or the group goes.
void CampaignGroup::Open(CampaignLine::Id line) {
  Stream& stream = *(streams_[line] = std::make_shared<Stream>());
  CallSpec spec{.method = "/epochcast.v1.EpochService/Campaigns", .inbox = stream.inbox};
  spec.on_writable = [&stream] { stream.Pump(); };
  spec.on_response = [this, line, &stream] {
    candidacies_.OnResponse(line, *stream.inbox, BootTime());
    stream.call->ReadNext();
    AdvanceSoon();
  };
  spec.on_end = [this, line](const absl::Status& status) {
    candidacies_.OnStreamEnded(line, status, BootTime());
    AdvanceSoon();
  };
  stream.call = transport_.Open(candidacies_.failover().endpoint(), std::move(spec));
}

}  // namespace epochcast::client
