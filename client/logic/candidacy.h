#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "client/logic/failover.h"
#include "epochcast/campaign.h"
#include "epochcast/v1/epoch.pb.h"

namespace epochcast::client {

// Every decision of one campaign. Its owner reports what happens, calls `Advance` after each report and at
// `next_advance()`, and carries out what that returns. Times are on a clock that counts suspended time.
class Candidacy {
 public:
  struct Term {
    uint64_t ts = 0;
    absl::Time expires;
    absl::Duration ttl;
  };

  // To be carried out in this order.
  struct Effects {
    // Invalidate the lease, stop the work under it, and then call OnWorkStopped.
    bool lost = false;
    // Send Resign on the stream, if it is still open. Report nothing more from it.
    bool resign_stream = false;
    // Open a stream to `failover().endpoint()`.
    bool open_stream = false;
    std::optional<v1::CampaignRequest> send;
  };

  // The election and options have passed CheckCampaign. Only the value and the ttl are used.
  Candidacy(Failover failover, const std::string& election, const CampaignOptions& options);

  void OnResponse(const v1::CampaignResponse& response, absl::Time now);
  void OnStreamEnded(const absl::Status& status, absl::Time now);
  void OnWorkStopped();
  // Somebody saw the lease as expired before its renewal reached them.
  void OnSeenExpired(absl::Time now);
  // Ends the term, which is no loss, and the campaign.
  void Resign();

  [[nodiscard]] Effects Advance(absl::Time now);
  absl::Time next_advance() const;

  // The client is the holder while this is set and the clock is before `expires`. A `ts` that goes never comes back.
  const std::optional<Term>& term() const { return term_; }
  // Not OK once the campaign is ending.
  const absl::Status& outcome() const { return outcome_; }
  // There will be no more effects.
  bool finished() const { return !outcome_.ok() && !stream_ && !stopping_work_; }
  const Failover& failover() const { return failover_; }

 private:
  struct Stream {
    // InfiniteFuture until the node has answered.
    absl::Time next_keep_alive = absl::InfiniteFuture();
    absl::Time unanswered_since = absl::InfiniteFuture();
    absl::Time last_sent;
    bool answered = false;
    // The node takes this stream for the holder's, so resigning it lets a successor start.
    bool granted = false;
    bool leaving = false;
  };

  void OnGrant(const v1::CampaignResponse::Grant& grant, absl::Time now);
  void ExpireIfDue(absl::Time now);
  void Lose();
  void Leave(const absl::Status& failure, absl::Time now);
  absl::Time silent_at() const;
  v1::CampaignRequest Stamp(v1::CampaignRequest request, absl::Time now);

  Failover failover_;
  v1::CampaignRequest join_;
  // As the node last said.
  absl::Duration ttl_;
  absl::Duration renew_every_;

  std::optional<Stream> stream_;
  std::optional<Term> term_;
  uint64_t ended_ts_ = 0;
  bool loss_unreported_ = false;
  // Meanwhile the client keeps quiet, so work that is slow to stop neither overlaps a new term nor blocks other
  // candidates.
  bool stopping_work_ = false;
  absl::Status outcome_;
};

}  // namespace epochcast::client
