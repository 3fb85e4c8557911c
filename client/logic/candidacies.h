#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "client/logic/campaign_line.h"
#include "client/logic/failover.h"
#include "epochcast/campaign.h"
#include "epochcast/v1/epoch.pb.h"

namespace epochcast::client {

// Every decision of the campaigns that share a stream. When the stream fails, or a lease stops growing, they all go to
// the next node, and the holders ask it to continue their leases. The former stream stays open until that has worked.
//
// Its owner reports what happens, calls `Advance` after reports and at `next_advance()`, and carries out what that
// returns. Times are on a clock that counts suspended time.
class Candidacies {
 public:
  using Id = uint64_t;

  struct Term {
    uint64_t ts = 0;
    absl::Time expires;
    absl::Duration ttl;
  };

  struct Failure {
    size_t endpoint = 0;
    absl::Status cause;
  };

  struct Effects {
    // These have another term or outcome.
    std::vector<Id> changed;
    // Stop the work under each one's last term, and then call OnWorkStopped.
    std::vector<Id> lost;
    // These are forgotten, after the two above.
    std::vector<std::pair<Id, absl::Status>> finished;
    // The rest is to be carried out in this order. Cancel these streams, and report nothing more from them.
    std::vector<CampaignLine::Id> close;
    // The next stream to each of these endpoints should get a new connection.
    std::vector<Failure> failures;
    // Open this stream to `failover().endpoint()`.
    std::optional<CampaignLine::Id> open;
    CampaignLine::Requests send;
  };

  // `timeout` is that of `failover`. `claim` is 16 random bytes.
  Candidacies(Failover failover, absl::Duration timeout, std::string claim);

  // The election and options have passed CheckCampaign. Only the value and the ttl are used.
  Id Add(const std::string& election, const CampaignOptions& options, absl::Time now);
  void OnResponse(CampaignLine::Id line, const v1::CampaignsResponse& response, absl::Time now);
  void OnStreamEnded(CampaignLine::Id line, const absl::Status& status, absl::Time now);
  void OnWorkStopped(Id id);
  // Somebody saw the lease as expired before its renewal reached them.
  void OnSeenExpired(Id id);
  // Ends the term, which is no loss, and the campaign.
  void Resign(Id id);

  [[nodiscard]] Effects Advance(absl::Time now);
  absl::Time next_advance() const { return next_advance_; }

  // The client is the holder while this is set and the clock is before `expires`. A `ts` that goes never comes back.
  std::optional<Term> term(Id id) const;
  // Not OK once the campaign is ending.
  absl::Status outcome(Id id) const;
  bool empty() const { return campaigns_.empty(); }
  const Failover& failover() const { return failover_; }

 private:
  // A campaign's place on one line.
  struct Place {
    bool joined = false;
    uint64_t granted = 0;  // The token that the line's renewals are for.
  };
  struct Candidacy {
    bool HoldsBy(const Place& place) const { return term && place.granted == term->ts; }

    Id id = 0;
    // It takes a new one after each term, so that late grants find nobody.
    uint64_t seat = 0;
    Place current, former;
    std::optional<Term> term;
    // The term's end when it last grew, and the first renewal that was sent since.
    absl::Time grown_to;
    absl::Time asked_at = absl::InfiniteFuture();
    uint64_t ended_ts = 0;
    uint64_t moves = 0;
    // The seat takes no more grants, and is resigned once no work is stopping.
    bool leaving = false;
    // Meanwhile it stands nowhere, so work that is slow to stop neither overlaps a new term nor blocks others.
    bool stopping_work = false;
    absl::Time resigned_at = absl::InfiniteFuture();
    absl::Time added_at;
    absl::Status outcome;
    v1::CampaignRequest::Join join;
  };

  Candidacy* Seated(uint64_t seat, Place Candidacy::* place, absl::Time now);
  void OnGrant(Candidacy& campaign, CampaignLine& line, const v1::CampaignsResponse::Grant& grant, absl::Time now);
  void Lengthen(Candidacy& campaign, absl::Time expires);
  void Lose(Candidacy& campaign);
  void End(Candidacy& campaign, const absl::Status& outcome);

  absl::Time LeaveAt(absl::Time now);
  absl::Time SilentAt() const;
  absl::Time MoveAt(const Candidacy& campaign) const;
  void Leave(const absl::Status& failure, bool still_open, absl::Time now);
  void KeepAsFormer();
  void Close(std::optional<CampaignLine>& line, Place Candidacy::* place);
  void Open(absl::Time now);
  void Unseat(Candidacy& campaign, absl::Time now);
  void Seat(Candidacy& campaign);
  bool AwaitsResignation(const Candidacy& campaign, absl::Time now) const;
  void TendCampaigns(absl::Time now);
  void Send(absl::Time now);

  Failover failover_;
  absl::Duration timeout_;
  std::string claim_;
  std::map<Id, Candidacy> campaigns_;
  absl::flat_hash_map<uint64_t, Candidacy*> seats_;
  std::optional<CampaignLine> current_, former_;
  // Lines that were given up in silence since the last one that gave a grant.
  int silent_lines_ = 0;
  uint64_t last_id_ = 0;
  Effects effects_;
  absl::Time next_advance_ = absl::InfiniteFuture();
};

}  // namespace epochcast::client
