#include "service/node.h"

#include <pthread.h>

#include <algorithm>
#include <future>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/storage/identity.h"
#include "service/api_call.h"
#include "service/chores.h"
#include "service/random_id.h"
#include "spdlog/spdlog.h"

namespace epochcast::service {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kDiskCheckPeriod(100);
constexpr milliseconds kMetricsPeriod(250);
constexpr milliseconds kChoresPeriod(1000);

void RunOn(EventLoop& loop, const EventLoop::Task& task) {
  const auto done = std::make_shared<std::promise<void>>();
  const std::future<void> wait = done->get_future();
  loop.Post([&task, done] {
    task();
    done->set_value();
  });
  wait.wait();
}

// Both lanes, from one start to one stop.
class Boot {
 public:
  Boot(NodeContext& node, Ports& ports)
      : node_(node),
        ports_(ports),
        control_(node, ports.control_queue()),
        replicate_(node, ports.replicate_queue()),
        control_thread_([this] { RunControl(); }),
        replicate_thread_([this] { RunReplicate(); }) {}

  ~Boot() {
    for (const std::future<void>& stopped : {replicate_.Stop(), control_.Stop()}) stopped.wait();
    FinishLinks(control_);
    FinishLinks(replicate_);
    ports_.Close();
    Join(control_, control_thread_);
    Join(replicate_, replicate_thread_);
    // Writes that are under way still report to the lanes.
    node_.store.Apply({});
  }

 private:
  void RunControl() {
    pthread_setname_np(pthread_self(), "control");
    control_.loop().LeaveSocketsTo(replicate_.loop());
    ServeEpochs(control_);
    if (node_.options.metrics_listen) {
      control_.loop().Every(kMetricsPeriod, [this] { node_.metrics.Record(control_.Current().status()); });
    }
    control_.Run(replicate_);
  }

  void RunReplicate() {
    pthread_setname_np(pthread_self(), "replicate");
    ServeBroadcasts(replicate_);
    ServeTable(replicate_, control_);
    ServeAdmin(replicate_, control_);
    ServeMembers(replicate_);
    ServeHealth(replicate_, control_);
    replicate_.memory().Guard();
    const auto check_disk = [this] {
      replicate_.input().core().OnDiskSpace(node_.store.free_bytes(), node_.options.disk_reserve);
    };
    check_disk();
    replicate_.loop().Every(kDiskCheckPeriod, check_disk);
    if (node_.options.metrics_listen) {
      replicate_.loop().Every(kMetricsPeriod, [this] {
        node_.metrics.Record(replicate_.Current().status(), node_.open_streams, replicate_.memory().waiting());
      });
    }
    replicate_.Run(control_);
  }

  template <class Core>
  static void FinishLinks(Lane<Core>& lane) {
    RunOn(lane.loop(), [&] {
      lane.Current();
      lane.links().Finish();
    });
  }

  template <class Core>
  static void Join(Lane<Core>& lane, std::thread& thread) {
    lane.loop().Post([&lane] {
      lane.links().Cancel();
      lane.loop().Quit();
    });
    thread.join();
  }

  NodeContext& node_;
  Ports& ports_;
  ControlLane control_;
  ReplicateLane replicate_;
  std::thread control_thread_;
  std::thread replicate_thread_;
};

absl::Status CheckPorts(const NodeOptions& options) {
  absl::Status status;
  for (const auto& address : {std::optional(options.listen), options.peer_listen, options.metrics_listen}) {
    if (address) status.Update(CheckCanListen(*address, /*loopback_only=*/options.tls.empty() && !options.insecure));
  }
  return status;
}

// The flags name the members only until the store has them.
core::Configuration MembersOf(const NodeOptions& options, const persistence::Store& store) {
  return core::StoredMembers(store.records(), core::Lane::kReplicate).value_or(options.config.members);
}

absl::Status CheckHasPeerPort(const NodeOptions& options, const core::Configuration& members) {
  if (options.peer_listen || members.size() == 1) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat("the data directory ", options.data_dir.string(),
                                                    " belongs to a cluster of ", absl::StrJoin(members.names(), ", "),
                                                    ". Give their addresses in --members"));
}

void LogStart(const NodeOptions& options, const core::Configuration& members) {
  spdlog::info("epochcast {} is {} of {}, with clients on {}, peers on {}, data in {}, and {}", EPOCHCAST_VERSION,
               options.name(), absl::StrJoin(members.names(), ", "), options.listen.ToString(),
               options.peer_listen ? options.peer_listen->ToString() : "no port", options.data_dir.string(),
               options.tls.empty() ? "no TLS" : "mutual TLS");
  if (!std::ranges::is_permutation(members.names(), options.config.members.names())) {
    spdlog::warn("--members names other members than the cluster has. Bring it up to date before the disk is replaced");
  }
}

core::Config ForNewBoot(core::Config config) {
  config.boot_id = core::BootId(RandomId());
  return config;
}

}  // namespace

void LogNotice(const core::Notice& notice) {
  using Level = core::Notice::Level;
  const auto level = notice.level == Level::kDebug  ? spdlog::level::debug
                     : notice.level == Level::kInfo ? spdlog::level::info
                                                    : spdlog::level::warn;
  spdlog::log(level, "{}", notice.text);
}

absl::Status Node::Run() {
  if (absl::Status sound = CheckOwnCertificate(options_); !sound.ok()) return sound;
  const auto tls = options_.tls.empty() ? std::unique_ptr<TlsWatcher>() : TlsWatcher::Start(options_.tls);
  if (!tls.ok()) return tls.status();
  const auto access = AccessFile::Open(options_.access_file);
  if (!access.ok()) return access.status();
  // A second copy of a running node is best told about the lock, and a node that must not listen makes no store.
  absl::Status can_listen = CheckPorts(options_);
  if (absl::IsFailedPrecondition(can_listen)) return can_listen;
  Metrics metrics(options_.config);
  const auto store = persistence::Store::Open({options_.data_dir, options_.name(), options_.config.members.names(),
                                               [&](std::chrono::nanoseconds took) { metrics.ObserveSync(took); }});
  if (!store.ok()) return store.status();
  can_listen.Update(CheckHasPeerPort(options_, MembersOf(options_, **store)));
  if (!can_listen.ok()) return can_listen;
  if (options_.metrics_listen) {
    if (absl::Status exposed = metrics.Expose(*options_.metrics_listen); !exposed.ok()) return exposed;
  }

  const Security security(options_, tls->get());
  MemoryBudget memory(options_.memory);
  while (true) {
    const auto ports = Ports::Open(options_, security, memory);
    if (!ports.ok()) return ports.status();
    LogStart(options_, MembersOf(options_, **store));
    NodeContext node{options_,
                     ForNewBoot(options_.config),
                     security,
                     access->get(),
                     **ports,
                     **store,
                     memory,
                     metrics,
                     [this] { Interrupt(store_is_stale_); },
                     [this](const absl::Status& cause) { GiveUp(cause); }};
    {
      const Boot boot(node, **ports);
      Chores chores(node, tls->get());
      AwaitInterruption([&] {
        chores.Run();
        if (*access) (*access)->Reload();
      });
    }
    const std::lock_guard lock(mutex_);
    if (std::exchange(store_is_stale_, false)) (*store)->Apply(core::ForgetIdentity((*store)->records()));
    if (stopping_) return outcome_;
  }
}

void Node::Interrupt(bool& reason) {
  const std::lock_guard lock(mutex_);
  reason = true;
  interrupted_.notify_one();
}

void Node::GiveUp(const absl::Status& cause) {
  {
    const std::lock_guard lock(mutex_);
    outcome_.Update(cause);
  }
  Stop();
}

void Node::AwaitInterruption(const std::function<void()>& chores) {
  std::unique_lock lock(mutex_, std::defer_lock);
  while (true) {
    // Without the lock, for which a lane may ask.
    chores();
    lock.lock();
    if (interrupted_.wait_for(lock, kChoresPeriod, [this] { return stopping_ || store_is_stale_; })) break;
    lock.unlock();
  }
  spdlog::info(stopping_ ? "stopping" : "restarting as a learner");
}

}  // namespace epochcast::service
