#include "tests/sim/clients/candidate.h"

#include "absl/strings/str_format.h"
#include "service/driver/translate.h"

namespace epochcast::sim {

Candidate::Candidate(Setup setup, std::string election, std::optional<Duration> ttl)
    : Client(std::move(setup)), election_(std::move(election)), ttl_(ttl) {}

void Candidate::Campaign() {
  if (candidacies_ && !resigned_) return;
  Crash();
  world_.Trace(name(), "campaigns for ", election_);
  CampaignOptions options{.value = name()};
  if (ttl_) options.ttl = absl::FromChrono(*ttl_);
  candidacies_.emplace(NewFailover(absl::InfiniteDuration()), absl::InfiniteDuration(),
                       absl::StrFormat("%016x", world_.random().Next()));
  id_ = candidacies_->Add(election_, options, Now());
  resigned_ = false;
  WakeAt(Now());
}

void Candidate::Resign() {
  if (!candidacies_) return;
  if (token() != 0) tenure_->let_go = true;
  candidacies_->Resign(id_);
  resigned_ = true;
  if (tenure_ != nullptr) tenure_->until = std::min<checkers::Time>(tenure_->until, world_.now());
  WakeAt(Now());
}

void Candidate::Crash() {
  if (token() != 0) tenure_->let_go = true;
  for (const auto& [line, call] : std::exchange(calls_, {})) {
    call->Break(1s);
    call->Abandon();
  }
  process().Kill();
  candidacies_.reset();
  ++campaigns_;
  // Its work may outlive it, so the tenure stands.
  tenure_ = nullptr;
}

uint64_t Candidate::token() const {
  const auto term = candidacies_ ? candidacies_->term(id_) : std::nullopt;
  return term && Now() < term->expires ? term->ts : 0;
}

void Candidate::Advance() {
  if (!candidacies_) return;
  const client::Candidacies::Effects effects = candidacies_->Advance(Now());
  if (!effects.lost.empty()) {
    world_.Trace(name(), "has lost");
    world_.After(world_.random().Spread(10us, 100ms), [this, campaign = campaigns_] {
      if (campaign != campaigns_) return;
      candidacies_->OnWorkStopped(id_);
      WakeAt(Now());
    });
  }
  for (const auto& [id, outcome] : effects.finished) {
    if (!resigned_) world_.Fail(name() + " was wrongly refused: " + outcome.ToString());
  }
  for (const client::CampaignLine::Id line : effects.close) CloseLine(line);
  for (const auto& [line, request] : effects.send) {
    RecordRequest(request);
    const bool first = !calls_.contains(line);
    core::EpochRequest translated = *service::ToCore(request, first);
    first ? OpenLine(line, std::move(translated)) : calls_[line]->Send(std::move(translated));
  }
  WakeAt(candidacies_->next_advance());
}

void Candidate::OpenLine(client::CampaignLine::Id line, core::EpochRequest request) {
  Node& node = NodeOf(candidacies_->failover());
  node_ = node.slot();
  world_.Trace(name(), token() == 0 ? "joins through " : "moves to ", node.name());
  calls_[line] = node.control().Open(std::move(request), [this, line](core::EpochIndication& indication) {
    process().Run([this, line, indication = std::move(indication)] { OnIndication(line, indication); });
  });
}

void Candidate::CloseLine(client::CampaignLine::Id line) {
  if (const auto closed = calls_.extract(line)) closed.mapped()->Abandon();
}

void Candidate::OnIndication(client::CampaignLine::Id line, const core::EpochIndication& indication) {
  if (const auto* ended = std::get_if<core::Ended>(&indication)) {
    world_.Trace(name(), "loses its stream: ", ended->status);
    candidacies_->OnStreamEnded(line, ended->status, Now());
  } else {
    v1::CampaignsResponse response;
    service::Append(indication, response);
    if (world_.Traces(Detail::kMessages)) world_.Trace(name(), "hears ", response.ShortDebugString());
    candidacies_->OnResponse(line, response, Now());
    RecordTerm();
  }
  Advance();
}

void Candidate::RecordTerm() {
  if (token() == 0) return;
  if (tenure_ == nullptr || tenure_->ts != token()) {
    world_.Trace(name(), "is elected with token ", token());
    tenure_ = &ledger_.epochs.tenures.emplace_back(checkers::Tenure{election_, name(), token(), world_.now()});
    tenure_->stayed = true;
  }
  tenure_->until = When(candidacies_->term(id_)->expires) - 1us;
}

void Candidate::RecordRequest(const v1::CampaignsRequest& request) {
  if (request.resign_size() > 0) world_.Trace(name(), "resigns its seat");
  if (request.joins_size() == 0 || !request.joins(0).join().has_move()) return;
  ++moves_;
  tenure_->stayed = false;
}

}  // namespace epochcast::sim
