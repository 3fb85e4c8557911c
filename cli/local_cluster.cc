#include "cli/local_cluster.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "epochcast/client.h"
#include "service/address.h"

namespace epochcast::cli {
namespace {

constexpr char kHost[] = "127.0.0.1";
constexpr int kPeerPortOffset = 100;
constexpr std::chrono::seconds kStartTimeout(60);

// Ports that were free a moment ago, and all differ.
absl::StatusOr<std::vector<uint16_t>> FreePorts(int count) {
  std::vector<int> sockets;
  std::vector<uint16_t> ports;
  absl::Status status;
  while (status.ok() && std::ssize(ports) < count) {
    const int probe = sockets.emplace_back(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    if (bind(probe, generic, size) != 0 || getsockname(probe, generic, &size) != 0) {
      status = absl::ErrnoToStatus(errno, "cannot find a free port");
    }
    ports.push_back(ntohs(address.sin_port));
  }
  for (const int probe : sockets) close(probe);
  if (!status.ok()) return status;
  return ports;
}

// A client port and then a peer port for each node.
absl::StatusOr<std::vector<uint16_t>> ChoosePorts(const LocalCluster::Options& options) {
  if (options.base_port == 0) return FreePorts(2 * options.nodes);
  std::vector<uint16_t> ports;
  for (int port = options.base_port; port < options.base_port + options.nodes; ++port) {
    ports.insert(ports.end(), {static_cast<uint16_t>(port), static_cast<uint16_t>(port + kPeerPortOffset)});
  }
  // Otherwise another cluster on these ports would pass for this one.
  for (const uint16_t port : ports) {
    const absl::Status free = service::CheckCanListen({kHost, port}, /*loopback_only=*/true);
    if (!free.ok())
      return absl::UnavailableError(absl::StrCat(free.message(), ". Choose other ports with --base-port"));
  }
  return ports;
}

// Runs this program again. `log` takes its standard error, unless it is empty.
pid_t Spawn(std::vector<std::string> arguments, const std::string& log) {
  std::error_code ignored;
  const std::string program = std::filesystem::read_symlink("/proc/self/exe", ignored);
  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);
  // Settings that are meant for a real node or client, such as its certificates, stay behind.
  std::vector<char*> environment;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (!std::string_view(*variable).starts_with("EPOCHCAST_")) environment.push_back(*variable);
  }
  environment.push_back(nullptr);

  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child != 0) return child;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  if (!log.empty()) dup2(open(log.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600), STDERR_FILENO);
  execve(program.c_str(), argv.data(), environment.data());
  _exit(127);
}

std::string Contents(const std::filesystem::path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return std::string(absl::StripAsciiWhitespace(text.str()));
}

}  // namespace

absl::StatusOr<std::unique_ptr<LocalCluster>> LocalCluster::Start(Options options) {
  std::unique_ptr<LocalCluster> cluster(new LocalCluster(std::move(options)));
  std::filesystem::path& data_dir = cluster->options_.data_dir;
  std::error_code error;
  if (data_dir.empty()) {
    const char* chosen = std::getenv("TMPDIR");
    const std::filesystem::path parent = chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";
    std::string name = parent / "epochcast-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) {
      return absl::ErrnoToStatus(errno, "cannot create a directory in " + parent.string() + " (see $TMPDIR)");
    }
    data_dir = name;
    cluster->temporary_ = true;
  } else if (std::filesystem::create_directories(data_dir, error); error) {
    return absl::ErrnoToStatus(error.value(), "cannot create " + data_dir.string());
  }
  absl::Status status = cluster->Launch();
  if (status.ok()) status = cluster->AwaitReady();
  if (!status.ok()) return status;
  return cluster;
}

LocalCluster::~LocalCluster() {
  std::erase_if(members_, [](const Member& member) { return member.pid == 0; });
  for (const Member& member : members_) {
    kill(member.pid, temporary_ ? SIGKILL : SIGTERM);
    kill(member.pid, SIGCONT);
  }
  for (const Member& member : members_) waitpid(member.pid, nullptr, 0);
  if (std::error_code ignored; temporary_) std::filesystem::remove_all(options_.data_dir, ignored);
}

std::vector<std::string> LocalCluster::endpoints() const {
  std::vector<std::string> endpoints;
  endpoints.reserve(members_.size());
  for (const Member& member : members_) endpoints.push_back(member.endpoint);
  return endpoints;
}

std::vector<std::string> LocalCluster::Reap() {
  std::vector<std::string> exited;
  for (Member& member : members_) {
    if (member.pid == 0 || waitpid(member.pid, nullptr, WNOHANG) == 0) continue;
    member.pid = 0;
    exited.push_back(member.name);
  }
  return exited;
}

absl::Status LocalCluster::Launch() {
  const auto ports = ChoosePorts(options_);
  if (!ports.ok()) return ports.status();
  std::vector<std::string> peers;
  for (int i = 0; i < options_.nodes; ++i) {
    members_.push_back({absl::StrCat("n", i + 1), absl::StrCat(kHost, ":", (*ports)[2 * i])});
    peers.push_back(absl::StrCat(members_.back().name, "=", kHost, ":", (*ports)[2 * i + 1]));
  }
  for (Member& member : members_) {
    std::vector<std::string> arguments = {"epochcast",  "serve",
                                          "--name",     member.name,
                                          "--data-dir", options_.data_dir / member.name,
                                          "--listen",   member.endpoint,
                                          "--members",  absl::StrJoin(peers, ",")};
    arguments.insert(arguments.end(), options_.serve_flags.begin(), options_.serve_flags.end());
    const pid_t pid = Spawn(std::move(arguments), options_.show_logs ? "" : LogOf(member.name).string());
    if (pid < 0) return absl::ErrnoToStatus(errno, "cannot start " + member.name);
    member.pid = pid;
  }
  return absl::OkStatus();
}

absl::Status LocalCluster::AwaitReady() {
  const auto deadline = std::chrono::steady_clock::now() + kStartTimeout;
  for (const Member& member : members_) {
    Client client({member.endpoint}, {.timeout = absl::Milliseconds(500)});
    for (auto status = client.Status(); !status.ok() || !status->ready; status = client.Status()) {
      if (const std::vector<std::string> exited = Reap(); !exited.empty()) {
        const std::string log = options_.show_logs ? "see its log above" : Contents(LogOf(exited[0]));
        return absl::UnavailableError(absl::StrCat(exited[0], " did not start: ", log));
      }
      if (std::chrono::steady_clock::now() > deadline) {
        return absl::UnavailableError(absl::StrCat(
            member.name, " did not become ready: ", status.ok() ? status->reason : status.status().message()));
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
  }
  return absl::OkStatus();
}

std::filesystem::path LocalCluster::LogOf(const std::string& name) const { return options_.data_dir / (name + ".log"); }

}  // namespace epochcast::cli
