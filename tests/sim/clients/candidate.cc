#include "tests/sim/clients/candidate.h"

#include "service/driver/translate.h"

namespace epochcast::sim {

Candidate::Candidate(Setup setup, std::string election, std::optional<Duration> ttl)
    : Client(std::move(setup)), election_(std::move(election)), ttl_(ttl) {}

void Candidate::Campaign() {
  if (candidacy_ && candidacy_->outcome().ok()) return;
  Crash();
  world_.Trace(name(), "campaigns for ", election_);
  CampaignOptions options{.value = name()};
  if (ttl_) options.ttl = absl::FromChrono(*ttl_);
  candidacy_.emplace(NewFailover(absl::InfiniteDuration()), election_, options);
  WakeAt(Now());
}

void Candidate::Resign() {
  if (!candidacy_) return;
  candidacy_->Resign();
  WakeAt(Now());
}

void Candidate::Crash() {
  if (call_) call_->Break(1s);
  Drop(call_);
  process().Kill();
  candidacy_.reset();
  ++campaigns_;
  // Its work may outlive it, so the tenure stands.
  tenure_ = nullptr;
}

uint64_t Candidate::token() const {
  const bool holds = candidacy_ && candidacy_->term() && Now() < candidacy_->term()->expires;
  return holds ? candidacy_->term()->ts : 0;
}

void Candidate::Advance() {
  if (!candidacy_) return;
  const client::Candidacy::Effects effects = candidacy_->Advance(Now());
  if (effects.lost) {
    world_.Trace(name(), "has lost");
    world_.After(world_.random().Spread(10us, 100ms), [this, campaign = campaigns_] {
      if (campaign != campaigns_) return;
      candidacy_->OnWorkStopped();
      WakeAt(Now());
    });
  }
  if (effects.resign_stream) ResignStream();
  if (effects.open_stream) {
    Node& node = NodeOf(candidacy_->failover());
    node_ = node.slot();
    world_.Trace(name(), "joins through ", node.name());
    Open(node.control(), call_, *service::ToCore(*effects.send, /*first=*/true),
         [this](const core::EpochIndication& indication) { OnIndication(indication); });
  } else if (effects.send) {
    call_->Send(*service::ToCore(*effects.send, /*first=*/false));
  }
  WakeAt(candidacy_->next_advance());
}

void Candidate::OnIndication(const core::EpochIndication& indication) {
  if (const auto* ended = std::get_if<core::Ended>(&indication)) {
    world_.Trace(name(), "loses its stream: ", ended->status);
    if (client::IsRefusal(ended->status)) world_.Fail(name() + " was wrongly refused: " + ended->status.ToString());
    Drop(call_);
    candidacy_->OnStreamEnded(ended->status, Now());
  } else {
    v1::CampaignResponse response;
    service::Fill(indication, response);
    if (world_.Traces(Detail::kMessages)) world_.Trace(name(), "hears ", response.ShortDebugString());
    candidacy_->OnResponse(response, Now());
    RecordTerm();
  }
  Advance();
}

void Candidate::RecordTerm() {
  if (token() == 0) return;
  if (tenure_ == nullptr || tenure_->ts != token()) {
    world_.Trace(name(), "is elected with token ", token());
    tenure_ = &ledger_.epochs.tenures.emplace_back(checkers::Tenure{election_, name(), token(), world_.now()});
  }
  tenure_->until = When(candidacy_->term()->expires) - 1us;
}

void Candidate::ResignStream() {
  world_.Trace(name(), "resigns its stream");
  if (tenure_ != nullptr && !candidacy_->term())
    tenure_->until = std::min<checkers::Time>(tenure_->until, world_.now());
  if (call_) call_->Send(core::Resign{});
  Drop(call_);
}

}  // namespace epochcast::sim
