#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include "epochcast/client.h"
#include "tests/process/harness/child.h"
#include "tests/process/harness/disk.h"
#include "tests/process/harness/relay.h"

namespace epochcast::process {

// A client that waits as long as a test does.
Client Connect(Words endpoints, const TlsFiles& tls = {}, Duration timeout = kPatience);

// One member: `epochcast serve` on ports and a disk of its own. The test fails if it dies unasked.
class Node {
 public:
  Node(std::string name, const Path& directory, TlsFiles client_tls);
  ~Node();

  const std::string& name() const { return name_; }
  // Reaches the node whatever is cut.
  std::string endpoint() const { return client_port_.address(); }
  // Reaches it through a path that can be cut.
  Relay& client_link() { return client_link_; }
  const Port& peer_port() const { return peer_port_; }
  Child& process() { return process_; }
  Disk& disk() { return disk_; }
  // How many disks it has lost.
  int wipes() const { return wipes_; }
  // How often it has been started.
  int runs() const { return runs_; }

  // These apply from the next start. Peers' paths still lead to the old port.
  void SetFlag(const std::string& flag, const std::string& value) { flags_[flag] = value; }
  void SetTls(const TlsFiles& files);
  void ChangePeerPort() { old_peer_port_ = std::exchange(peer_port_, Port()); }

  // Returns at once.
  void Start();
  void Kill() { process_.Kill(); }
  // Kills it, and drops what it had not synced. Returns how many bytes that is.
  uint64_t LosePower(const Disk::Luck& luck = [](uint64_t) { return 0; });
  // Kills it, and replaces its disk with an empty one, or with a copy of `snapshot`.
  void Wipe(const Path& snapshot = {});

  // Nothing if it does not answer.
  std::optional<NodeStatus> Status();
  // It can take a broadcast.
  bool ready();
  void AwaitReady(Where where = Where::current(), Duration patience = kPatience);
  // Waits until it cannot take a broadcast and gives a reason with this in it.
  void AwaitRefusal(const std::string& part_of_reason, Where where = Where::current());

  // The payloads that it serves from `cursor` on, up to everything acknowledged.
  absl::StatusOr<Words> Read(const std::string& cursor = "start", Duration timeout = kPatience);
  // A client of this node alone.
  Client NewClient(Duration timeout = kPatience) const { return Connect({endpoint()}, client_tls_, timeout); }

 private:
  std::string name_;
  TlsFiles client_tls_;
  std::map<std::string, std::string> flags_;
  Port client_port_;
  Port peer_port_;
  std::optional<Port> old_peer_port_;
  Relay client_link_{client_port_.number()};
  Child process_;
  Disk disk_;
  std::atomic<int> wipes_ = 0;
  std::atomic<int> runs_ = 0;
  std::optional<Client> inspector_;
};

}  // namespace epochcast::process
