#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "epochcast/broadcast.h"
#include "epochcast/campaign.h"
#include "epochcast/client_options.h"
#include "epochcast/epochs.h"
#include "epochcast/listings.h"
#include "epochcast/members.h"
#include "epochcast/node_status.h"
#include "epochcast/subscription.h"

namespace epochcast {

struct TrimResult {
  std::string endpoint;
  // The oldest cursor that now works there.
  absl::StatusOr<std::string> oldest_cursor;
};

struct EndpointClients {
  std::string endpoint;
  // By address.
  absl::StatusOr<std::vector<ConnectedClient>> clients;
};

// Takes the next part of a backup, and about how long the whole is. An error stops the backup.
using BackupSink = std::function<absl::Status(std::string_view chunk, uint64_t estimated_bytes)>;

// A connection to a cluster. It tries the endpoints in order, and moves on when a node fails or falls silent.
// Any thread may use it.
//
//   epochcast::Client client({"n1:7401", "n2:7401", "n3:7401"});
//   absl::StatusOr<epochcast::Receipt> receipt = client.Broadcast("hello", {.topic = "greetings"});
//   for (const epochcast::Message& message : client.Subscribe({.from = saved_cursor})) Apply(message);
class Client {
 public:
  // Each endpoint is HOST:PORT. Connections are made when first needed.
  explicit Client(std::vector<std::string> endpoints, ClientOptions options = {});
  Client(Client&&) noexcept;
  Client& operator=(Client&&) noexcept;
  ~Client();

  // What is wrong with the endpoints or the options, TLS files included. Every call fails with the same error.
  absl::Status configuration_status() const;

  // Returns once a majority has synced the message. However often the library retries, subscribers get it once, after
  // all that this client has broadcast or read before. After UNAVAILABLE or CANCELLED it may still be delivered.
  absl::StatusOr<Receipt> Broadcast(std::string_view payload, const BroadcastOptions& options = {});

  // Broadcast, pipelined. It waits only while the window is full, and never inside a completion. If it returns OK,
  // `done` runs exactly once, in the order of the calls. A timeout fails everything that is unacknowledged.
  absl::Status BroadcastAsync(std::string_view payload, const BroadcastOptions& options = {}, Completion done = {});

  // Waits for the completions of all earlier broadcasts. Returns the first failure of an asynchronous one since the
  // last flush.
  absl::Status Flush();

  // From "now", it returns once a node has fixed the starting point, so no later broadcast is missed.
  Subscription Subscribe(const SubscribeOptions& options = {});

  // The epoch as one working node knows it now, which may be that there is no leader.
  absl::StatusOr<Epoch> GetEpoch(const EpochOptions& options = {});
  EpochWatch WatchEpochs(const EpochOptions& options = {});
  // In the order of their names. A long list is read in pages, so it is not of one instant.
  absl::StatusOr<std::vector<LiveElection>> Elections();

  // Stands in the election, whose name is from 1 to 255 bytes of UTF-8. A campaign has no thread of its own.
  [[nodiscard]] epochcast::Campaign Campaign(const std::string& election, CampaignOptions options = {});

  // The view of the first node that answers, ready or not.
  absl::StatusOr<NodeStatus> Status();

  // Who is connected to each endpoint.
  std::vector<EndpointClients> Clients();

  // As the first node that answers knows them.
  absl::StatusOr<MemberList> Members();
  // Each returns once the change is complete, and may be called again. `address` is HOST:PORT of the newcomer's peer
  // port. DEADLINE_EXCEEDED says what the change was waiting for when it had made no progress for the timeout.
  absl::StatusOr<MemberChange> AddMember(const std::string& name, const std::string& address,
                                         const MemberChangeOptions& options = {});
  // It also cancels an addition. A name that was removed before is `unchanged`, and any other NOT_FOUND.
  absl::StatusOr<MemberChange> RemoveMember(const std::string& name, const MemberChangeOptions& options = {});

  absl::StatusOr<std::vector<FenceStatus>> ListFences();
  // Messages under the fence are refused from then on. It is no error if there is none: `existed` tells. That is also
  // false if a node deleted it and then failed before it could say so.
  absl::Status DeleteFence(const std::string& election, bool* existed = nullptr);

  absl::StatusOr<std::vector<NamedCursor>> ListCursors();
  // Creates or moves a named cursor. `to` is as `SubscribeOptions::from`. Those who read under the name get ABORTED at
  // their next save, as they do after `DeleteCursor`.
  absl::Status SetCursor(const std::string& name, const std::string& to);
  // `existed` is as for `DeleteFence`.
  absl::Status DeleteCursor(const std::string& name, bool* existed = nullptr);

  // Drops what the cursor covers, on each endpoint. Without `force`, a node refuses to pass a named cursor.
  std::vector<TrimResult> Trim(const std::string& before, bool force = false);

  // Streams one node's store, with everything acknowledged before the call. Once a part has reached `sink`, the
  // backup cannot move to another node, and fails with its own.
  absl::Status Backup(const BackupSink& sink);

  // Saves the named cursors, resigns every campaign, and ends every other call CANCELLED. It does not flush.
  // The destructor calls it. Neither may run inside one of this client's callbacks.
  void Close();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace epochcast
