#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "epochcast/v1/epoch.pb.h"

namespace epochcast::client {

absl::Duration FromProto(const google::protobuf::Duration& duration);

// What goes out on one Campaigns stream, and when. It packs changes into requests of bounded size, and lets only a few
// go unanswered, so that a renewal never queues behind thousands of joins. A seat is a campaign's id on the stream.
class CampaignLine {
 public:
  using Id = uint64_t;
  using Requests = std::vector<std::pair<Id, v1::CampaignsRequest>>;

  CampaignLine(Id id, size_t endpoint, absl::Time now) : id_(id), endpoint_(endpoint), progress_at_(now) {}

  void Join(uint64_t seat, v1::CampaignRequest::Join join) { joins_[seat] = std::move(join); }
  void Withdraw(uint64_t seat);
  void Resign(uint64_t seat);
  void Taken(uint64_t seat) { taken_.push_back(seat); }
  void Renew(uint64_t seat) { renew_.push_back(seat); }
  // Adds the requests that are due. Returns whether one renews every campaign.
  bool Flush(absl::Time now, Requests& out);

  void OnResponse(const v1::CampaignsResponse& response, absl::Time now);

  Id id() const { return id_; }
  size_t endpoint() const { return endpoint_; }
  bool answered() const { return answered_; }
  // When it opened, or last took joins or gave a first grant.
  absl::Time progress_at() const { return progress_at_; }
  absl::Time next_renewal() const;
  // For a line that has answered: when a request will have waited for a ttl.
  absl::Time silent_at() const;
  bool IsResigning(uint64_t seat) const { return resigning_.contains(seat); }

 private:
  struct Unanswered {
    absl::Time sent_at;
    bool joins = false;
    std::vector<uint64_t> resigned;
  };

  void TakeJoins(v1::CampaignsRequest& request);

  Id id_;
  size_t endpoint_;
  std::map<uint64_t, v1::CampaignRequest::Join> joins_;
  std::deque<uint64_t> withdraw_, resign_, taken_, renew_;
  std::set<uint64_t> resigning_;
  std::deque<Unanswered> unanswered_;

  bool answered_ = false;
  absl::Time progress_at_;
  absl::Time renewed_at_ = progress_at_;
  // As the node last said.
  absl::Duration ttl_;
  absl::Duration renew_every_;
};

}  // namespace epochcast::client
