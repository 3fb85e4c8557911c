#pragma once

#include <optional>
#include <string>

#include "client/logic/candidacy.h"
#include "tests/sim/clients/client.h"

namespace epochcast::sim {

// Campaigns through the library's Candidacy, with its name as the value. The ledger gets the longest tenure that it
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
  const std::string& election() const { return election_; }

 private:
  void Advance() override;
  void OnIndication(const core::EpochIndication& indication);
  void RecordTerm();
  void ResignStream();

  std::string election_;
  std::optional<Duration> ttl_;
  std::optional<client::Candidacy> candidacy_;
  int campaigns_ = 0;
  std::shared_ptr<Call<core::EpochCore>> call_;
  Slot node_;
  checkers::Tenure* tenure_ = nullptr;
};

}  // namespace epochcast::sim
