#include "tests/process/harness/node.h"

#include "gtest/gtest.h"

namespace epochcast::process {

Client Connect(Words endpoints, const TlsFiles& tls, Duration timeout) {
  return Client(std::move(endpoints), {.timeout = absl::FromChrono(timeout), .tls = tls});
}

Node::Node(std::string name, const Path& directory, TlsFiles client_tls)
    : name_(std::move(name)),
      client_tls_(std::move(client_tls)),
      process_(directory / (name_ + ".log")),
      disk_(directory / name_, process_) {
  // glibc then overwrites freed memory, so a node that uses some is likely to crash.
  process_.SetVariable("MALLOC_PERTURB_", "165");
}

Node::~Node() { EXPECT_FALSE(process_.died()) << name_ << " died by itself"; }

void Node::SetTls(const TlsFiles& files) {
  SetFlag("--tls-cert", files.cert);
  SetFlag("--tls-key", files.key);
  SetFlag("--tls-ca", files.ca);
}

void Node::Start() {
  if (process_.died()) Abandon(name_ + " died by itself");
  SetFlag("--name", name_);
  SetFlag("--data-dir", disk_.directory());
  SetFlag("--listen", endpoint());
  SetFlag("--peer-listen", peer_port_.address());
  Words command = {TestedBinary(), "serve"};
  for (const auto& [flag, value] : flags_) command.insert(command.end(), {flag, value});
  inspector_.reset();
  ++runs_;
  process_.Start(std::move(command));
}

uint64_t Node::LosePower(const Disk::Luck& luck) {
  Kill();
  disk_.Heal();
  return disk_.DropUnsynced(luck);
}

void Node::Wipe(const Path& snapshot) {
  Kill();
  snapshot.empty() ? disk_.Wipe() : disk_.ReplaceWith(snapshot);
  ++wipes_;
}

std::optional<NodeStatus> Node::Status() {
  // A client that came too early would back off, and slow the test down.
  if (!process_.running() || (!inspector_ && !Dial(client_port_.number()))) return std::nullopt;
  if (!inspector_) inspector_ = NewClient(1s);
  absl::StatusOr<NodeStatus> status = inspector_->Status();
  return status.ok() ? std::optional(*std::move(status)) : std::nullopt;
}

bool Node::ready() { return Status().value_or(NodeStatus()).ready; }

void Node::AwaitReady(Where where, Duration patience) {
  Await(name_ + " is ready", [&] { return ready() || !process_.running(); }, where, patience);
  if (!process_.running()) Abandon(name_ + " exited before it was ready", where);
}

void Node::AwaitRefusal(const std::string& part_of_reason, Where where) {
  const auto refuses = [&] {
    const std::optional<NodeStatus> status = Status();
    return status && !status->ready && status->reason.find(part_of_reason) != std::string::npos;
  };
  Await(name_ + " says '" + part_of_reason + "'", refuses, where);
}

absl::StatusOr<Words> Node::Read(const std::string& cursor, Duration timeout) {
  Client client = NewClient(timeout);
  Subscription subscription = client.Subscribe({.from = cursor, .follow = false});
  Words payloads;
  for (const Message& message : subscription) payloads.push_back(message.payload);
  if (!subscription.status().ok()) return subscription.status();
  return payloads;
}

}  // namespace epochcast::process
