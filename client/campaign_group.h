#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "client/logic/candidacies.h"
#include "client/transport.h"

namespace epochcast::client {

// Carries out what one Candidacies decides. Its members keep it alive. For the I/O thread only.
class CampaignGroup : public std::enable_shared_from_this<CampaignGroup> {
 public:
  class Member {
   public:
    virtual ~Member() = default;

    // Makes what other threads see agree with the campaign. False if one of them has seen the term as expired.
    virtual bool Publish(const std::optional<Candidacies::Term>& term, const absl::Status& outcome) = 0;
    // Must lead to OnWorkStopped.
    virtual void OnLost() = 0;
    // Comes last.
    virtual void OnFinished(const absl::Status& outcome) = 0;
  };

  CampaignGroup(Transport& transport, absl::Duration timeout);

  Candidacies::Id Add(const std::string& election, const CampaignOptions& options, Member& member);
  void OnWorkStopped(Candidacies::Id id);
  void Resign(Candidacies::Id id);

 private:
  class Stream;

  // Reports that come together share one advance, since each looks at every campaign.
  void AdvanceSoon();
  void Advance();
  void UseStreams(Candidacies::Effects& effects);
  void Open(CampaignLine::Id line);

  Transport& transport_;
  Candidacies candidacies_;
  absl::flat_hash_map<Candidacies::Id, Member*> members_;
  std::map<CampaignLine::Id, std::shared_ptr<Stream>> streams_;
  bool advance_posted_ = false;
  absl::Time timer_ = absl::InfiniteFuture();
};

}  // namespace epochcast::client
