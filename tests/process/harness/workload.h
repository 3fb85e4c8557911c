#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "tests/checkers/history.h"
#include "tests/process/harness/cluster.h"

namespace epochcast::process {

struct WorkloadOptions {
  // The nodes that its clients know, or else all. Each client tries them in another order.
  Nodes through;
  // Between one publisher's bursts.
  Duration pause = 40ms;
  uint64_t seed = 1;
  // Adds a causal subscriber and one that keeps changing its order, two publishers that wait for their places, two
  // rivals that publish under their fences, and a subscriber under a name. Each kind must record something.
  bool tests_order = false;
};

// Clients that run beside a story and ride out its faults: a pipelining publisher for each node, one that sends each
// message under a key through several nodes, one that replies to what it reads, a subscriber for each node, one that
// starts from now with a filter, and one that keeps moving its cursor to another node. Any error fails the test.
class Workload {
 public:
  // Returns once every client has made progress.
  explicit Workload(Cluster& cluster, WorkloadOptions options = {}, Where where = Where::current());

  // Waits until every publisher has had a message acknowledged, and every subscriber has got one, that was sent after
  // this call.
  void AwaitProgress(Where where = Where::current());

  // Stops the clients once all is acknowledged, reads each running member from the start, and judges it all by the
  // checkers.
  void Finish(Where where = Where::current());

  size_t acknowledged() const;
  // How much of each kind the checks of the order have had to judge.
  std::string OrderSummary() const;

 private:
  // A thread, and the clients that it may be waiting in.
  struct Actor {
    ~Actor();

    std::deque<Client> clients;
    std::atomic<bool> done = false;
    std::jthread thread;
  };

  // A subscriber's log, and where it stands.
  struct Reader {
    size_t index = 0;
    checkers::ReaderLog& log;
    std::string cursor;
    Order order = Order::kTotal;
  };

  using Stop = const std::stop_token&;
  using Clients = std::deque<Client>;

  void Launch(const std::vector<Nodes>& clients, Duration timeout, std::function<void(Stop, Clients&)> role);
  checkers::PublisherLog& AddPublisher(const std::string& name);
  Reader& AddReader(checkers::ReaderLog log);

  void Pipeline(Stop stop, Client& client, checkers::PublisherLog& log);
  void PublishWithKeys(Stop stop, Clients& clients, checkers::PublisherLog& log);
  void LaunchClientsOfTheOrder(const std::vector<Nodes>& each_first);
  // Returns false if the message is fenced out, or fails.
  bool Place(Client& client, checkers::PublisherLog& log, const BroadcastOptions& options, uint64_t token = 0);
  void HoldATerm(Stop stop, Client& client, checkers::PublisherLog& log);
  void ReadUnderName(Stop stop, Client& client, Client& lister, Reader& reader);
  void RoundLoadsDownToMessages(const checkers::ReaderLog& all);
  std::map<std::string, size_t> CountOrderRecords() const;
  void Send(Client& client, checkers::PublisherLog& log, checkers::Published message);
  void Read(Client& client, Reader& reader, const std::function<bool()>& go_on,
            const std::function<void(const Message&)>& then = {});

  Cluster& cluster_;
  WorkloadOptions options_;
  mutable std::mutex mutex_;
  checkers::BroadcastHistory history_;
  std::deque<Reader> readers_;
  std::deque<Actor> actors_;
};

}  // namespace epochcast::process
