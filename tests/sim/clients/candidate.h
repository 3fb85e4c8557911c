#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "client/logic/candidacies.h"
#include "tests/sim/clients/client.h"

namespace epochcast::sim {

// Campaigns through the library's Candidacies, with its name as the value. The ledger gets the longest tenure that it
// could claim: from the first grant until the last runs out on its own clock, or until it resigns.
class Candidate final : public Client {
 public:
  Candidate(Setup setup, std::string election, std::optional<Duration> ttl = std::nullopt);

  // Both do nothing if that is already so.
  void Campaign();
  void Resign();
  // The process dies without a word, and campaigns no more until told to.
  void Crash();

  // 0 unless it holds the lease now.
  uint64_t token() const;
  // The node that it last campaigned through.
  Slot node() const { return node_; }
  // How often it has asked a node to continue its lease.
  int moves() const { return moves_; }
  const std::string& election() const { return election_; }

 private:
  void Advance() override;
  void OpenLine(client::CampaignLine::Id line, core::EpochRequest request);
  void CloseLine(client::CampaignLine::Id line);
  void OnIndication(client::CampaignLine::Id line, const core::EpochIndication& indication);
  void RecordTerm();
  void RecordRequest(const v1::CampaignsRequest& request);

  std::string election_;
  std::optional<Duration> ttl_;
  std::optional<client::Candidacies> candidacies_;
  client::Candidacies::Id id_ = 0;
  bool resigned_ = false;
  int campaigns_ = 0;
  int moves_ = 0;
  std::map<client::CampaignLine::Id, std::shared_ptr<Call<core::EpochCore>>> calls_;
  Slot node_;
  checkers::Tenure* tenure_ = nullptr;
};

}  // namespace epochcast::sim
