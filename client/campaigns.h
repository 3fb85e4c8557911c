#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <thread>

#include "client/campaign_group.h"
#include "client/transport.h"
#include "epochcast/campaign.h"

namespace epochcast::client {

// A client's campaigns. They all run on its I/O thread. Loss callbacks may block, so they share a second thread,
// where they delay no renewal.
class Campaigns {
 public:
  explicit Campaigns(const std::shared_ptr<Transport>& transport) : transport_(*transport), for_leases_(transport) {}

  Campaign Start(const std::string& election, CampaignOptions options);
  // Resigns them all at once, and waits for them and for the loss callbacks.
  void Close();

 private:
  friend class Campaign::Impl;

  std::shared_ptr<CampaignGroup> GroupFor(absl::Duration timeout);
  void Forget(const std::shared_ptr<Campaign::Impl>& campaign);
  void RunLossCallback(std::function<void()> callback);
  bool OnCallbackThread();
  void RunCallbacks();

  Transport& transport_;
  // A lease may outlive its client.
  const std::weak_ptr<Transport> for_leases_;
  // Campaigns that give up after the same time share a stream. For the I/O thread only.
  std::map<absl::Duration, std::weak_ptr<CampaignGroup>> groups_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool closed_ = false;
  std::set<std::shared_ptr<Campaign::Impl>> running_;
  std::deque<std::function<void()>> callbacks_;
  std::thread callback_thread_;
};

}  // namespace epochcast::client
