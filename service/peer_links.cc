#include "service/peer_links.h"

#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "core/membership/handshake.h"
#include "core/text.h"
#include "epochcast/internal/peer_service.pb.h"
#include "service/clock.h"
#include "service/codec.h"
#include "service/members.h"
#include "spdlog/spdlog.h"

namespace epochcast::service {
namespace {

using core::Slot;
using std::chrono::milliseconds;

constexpr milliseconds kHandshakeTimeout(2000);
constexpr milliseconds kRedialDelay(200);
// Times the slot, so that two nodes that lose a link together do not dial together.
constexpr milliseconds kRedialStagger(5);
// Two dials that open this close together have crossed. A later one means that the peer has given the first up.
constexpr milliseconds kCrossingTime(500);
// A new link keeps its place this long, so that the core can find out who speaks on it.
constexpr milliseconds kIntroductionTime(500);
constexpr size_t kMostRivals = 16;
constexpr char kNameIsTaken[] = ": another process is connected under that name";
constexpr milliseconds kLookUpPollPeriod(10);
// Both cores speak to each peer many times a second. Checks are counted, not time, in case this lane itself has paused.
constexpr milliseconds kSilenceCheckPeriod(500);
constexpr int kSilentChecksThatDrop = 6;
// Twice what the core keeps in flight.
constexpr size_t kMaxQueuedBytes = 32 * core::kMiB;

// The frames of both lanes hold a Hello in the same way.
using HelloFrame = internal::ControlFrame;

}  // namespace

template <class Base>
class PeerLinks::Link final : public Base {
 public:
  Link(PeerLinks& links, std::string dialled) : Base(links.loop_), links_(links), end_{*this, std::move(dialled)} {}

  End& Track() {
    links_.ends_.insert(&end_);
    this->loop_.After(kHandshakeTimeout, this->WhileOpen([this] {
      if (end_.peer.empty()) this->Cancel();
    }));
    return end_;
  }

 private:
  void OnOpen() override { links_.OnOpen(end_.dialled.empty() ? Track() : end_); }
  void OnFrame(grpc::ByteBuffer& frame) override { links_.OnFrame(end_, frame); }
  void OnReadsEnd() override { end_.dialled.empty() ? this->Finish(absl::OkStatus()) : Base::OnReadsEnd(); }
  void OnClosed(const absl::Status& status) override { links_.OnClosed(end_, status); }

  PeerLinks& links_;
  End end_;
};

PeerLinks::PeerLinks(NodeContext& node, EventLoop& loop, std::string method, User& user)
    : node_(node), loop_(loop), method_(std::move(method)), user_(user) {}

void PeerLinks::Start() {
  AcceptedStream::Listen(node_.ports.Find(kPeerService, method_), /*backlog=*/2,
                         [this] { return std::make_shared<Link<AcceptedStream>>(*this, ""); });
  FollowMembers();
  loop_.Every(kSilenceCheckPeriod, [this] { DropSilentLinks(); });
}

// The link to a former member stays while that speaks on it, which is until it has heard of its removal.
void PeerLinks::FollowMembers() {
  const core::MemberList& members = user_.membership().members();
  if (std::exchange(members_revision_, members.revision()) == members.revision()) return;
  for (auto& [name, peer] : peers_) {
    if (!config().SlotOf(name)) peer.address.reset();
  }
  const core::Configuration dialled = members.AsDialled();
  for (const Slot slot : config().peers()) {
    const absl::StatusOr<Address> address = ParseAddress(dialled[slot].address);
    Peer& peer = peers_[dialled[slot].name];
    if (!address.ok() || std::exchange(peer.address, *address) == *address) continue;
    peer.dialler = {};
    DialAfter({}, dialled[slot].name);
  }
}

PeerLinks::Peer* PeerLinks::Find(const std::string& name) {
  const auto found = peers_.find(name);
  return found == peers_.end() ? nullptr : &found->second;
}

void PeerLinks::Send(const std::string& to, const grpc::ByteBuffer& frame, bool replaceable) {
  const Peer* peer = Find(to);
  End* link = peer == nullptr ? nullptr : peer->link;
  if (link == nullptr || link->stream.queued_bytes() >= kMaxQueuedBytes) return;
  if (replaceable || frame.Length() <= kPieceBytes) return link->stream.Write(frame, replaceable);
  for (const grpc::ByteBuffer& piece : CutIntoPieces(frame)) link->stream.Write(piece);
}

void PeerLinks::Finish() {
  finished_ = true;
  for (End* end : ends_) end->peer.empty() ? end->stream.Cancel() : end->stream.Finish(absl::OkStatus());
}

void PeerLinks::Cancel() {
  for (End* end : ends_) end->stream.Cancel();
}

// With TLS, clients have certificates of the same CA, so a link is only for a name that this node knows. A former
// member gets one to be told of its removal.
absl::Status PeerLinks::CheckKnown(const std::string& name, const internal::Hello& hello) {
  const core::Membership& membership = user_.membership();
  const core::MemberList& members = membership.members();
  if (node_.options.tls.empty() || members.latest().SlotOf(name) || members.latest().WasMember(name) ||
      members.given().SlotOf(name)) {
    return absl::OkStatus();
  }
  if (!membership.roster().cluster() && config().peers().empty() && hello.cluster_id() != 0 && !hello.asks_only()) {
    node_.give_up(absl::FailedPreconditionError(absl::StrCat(
        name, " says that ", config().name(), " is in a cluster with it. Name that cluster's members in --members")));
  }
  return core::NotAMember(config(), name);
}

bool PeerLinks::Believes(const std::string& sender, const internal::Envelope& envelope) const {
  const core::Configuration& latest = user_.membership().members().latest();
  return node_.options.tls.empty() || envelope.members().version() <= latest.version() || latest.SlotOf(sender) ||
         !latest.WasMember(sender);
}

std::string PeerLinks::ReleaseOf(const std::string& member) const {
  const auto found = peers_.find(member);
  return member == config().name() ? EPOCHCAST_VERSION : found == peers_.end() ? "" : found->second.release;
}

void PeerLinks::DialAfter(core::Duration delay, const std::string& to) {
  if (std::exchange(peers_[to].will_dial, true)) return;
  loop_.After(delay, [this, to] {
    Peer& peer = peers_[to];
    peer.will_dial = false;
    if (!finished_ && peer.address && peer.link == nullptr && peer.dial == nullptr) Dial(to, peer);
  });
}

void PeerLinks::Dial(const std::string& to, Peer& peer) {
  const Dialler::Channel channel = peer.dialler.NewChannel(*peer.address, node_.security);
  if (!channel) return DialAfter(kLookUpPollPeriod, to);
  if (!channel->ok()) {
    ReportFailedDial(to, *peer.address, channel->status());
    return DialAfter(kRedialDelay, to);
  }
  const auto link = std::make_shared<Link<DialledStream>>(*this, to);
  peer.dial = &link->Track();
  link->Dial(**channel, absl::StrCat("/", kPeerService, "/", method_));
}

void PeerLinks::DropSilentLinks() {
  for (auto& [name, peer] : peers_) {
    End* link = peer.link;
    if (link == nullptr || ++link->silent_checks <= kSilentChecksThatDrop) continue;
    // It may take long to close, if a write is stuck on it.
    link->stream.Cancel();
    if (peer.dial == link) peer.dial = nullptr;
    peer.link = nullptr;
    DialAfter({}, name);
  }
  std::erase_if(peers_, [](const auto& entry) {
    const Peer& peer = entry.second;
    return !peer.address && peer.link == nullptr && peer.dial == nullptr;
  });
}

void PeerLinks::OnOpen(End& end) {
  end.opened_at = BootTime();
  end.stream.Read();
  if (finished_) return end.stream.Cancel();
  if (!end.dialled.empty()) Greet(end, end.dialled);
}

void PeerLinks::OnFrame(End& end, grpc::ByteBuffer& frame) {
  end.silent_checks = 0;
  if (const Peer* peer = Find(end.peer); peer == nullptr || peer->link != &end) {
    end.stream.ReadAfterTurn();
    if (end.peer.empty() && !end.stream.ending() && !finished_) OnHello(end, frame);
    return;
  }
  const PieceJoiner::Result joined = end.pieces.Add(frame);
  if (joined == PieceJoiner::Result::kUnfinished) {
    end.stream.Read();
    return user_.OnPeerProgress(end.peer);
  }
  end.stream.ReadAfterTurn();
  if (joined == PieceJoiner::Result::kMalformed || !user_.OnPeerFrame(end.peer, frame)) {
    Refuse(end, end.peer,
           absl::InvalidArgumentError(absl::StrCat(end.peer, " sent a malformed message on its ", method_, " link")));
  }
  if (node_.accepted) return;
  const Slot slot = config().SlotOf(end.peer);
  if (slot && user_.membership().ReportOf(slot).serial_echo != 0) node_.accepted = true;
}

void PeerLinks::OnClosed(End& end, const absl::Status& status) {
  ends_.erase(&end);
  const std::string& name = end.dialled.empty() ? end.peer : end.dialled;
  Peer* peer = Find(name);
  if (peer == nullptr) return;
  if (peer->dial == &end) peer->dial = nullptr;
  if (peer->link == &end) {
    peer->link = nullptr;
    user_.OnLinkDown(name);
  }
  if (peer->link != nullptr || !peer->address || finished_) return;

  if (end.peer.empty()) peer->dialler.TryAnotherNext();
  if (end.peer.empty() && !end.refused) {
    ReportFailedDial(name, *peer->address, status);
    GiveUpIfSecond(end, status);
  }
  const bool was_sound = !end.peer.empty() && BootTime() - end.opened_at > kRedialDelay;
  DialAfter(kRedialStagger * config().self.value() + (was_sound ? milliseconds(0) : kRedialDelay), name);
}

internal::Hello PeerLinks::HelloTo(const std::string& peer) const {
  const core::Roster& roster = user_.membership().roster();
  internal::Hello hello = core::MakeHello(config(), roster.cluster(), peer);
  hello.set_release(EPOCHCAST_VERSION);
  hello.set_restricts_access(node_.access != nullptr);
  hello.set_restored(roster.founding().backup_id() != 0);
  return hello;
}

void PeerLinks::Greet(End& end, const std::string& to) {
  HelloFrame frame;
  *frame.mutable_hello() = HelloTo(to);
  end.stream.Write(Encode(frame));
}

void PeerLinks::OnHello(End& end, grpc::ByteBuffer& frame) {
  HelloFrame first;
  if (!Decode(frame, first) || !first.has_hello()) {
    return Refuse(end, "", absl::InvalidArgumentError("a peer link did not open with a Hello"));
  }
  const internal::Hello& hello = first.hello();
  const bool dialled = !end.dialled.empty();
  const std::string claimed = dialled ? end.dialled : hello.from();
  // The certificate comes first, since a refusal of the Hello tells about the cluster.
  absl::Status status = node_.security.CheckMember(end.stream.auth().get(), claimed);
  status.Update(CheckMemberName(claimed));
  if (status.ok()) status = CheckKnown(claimed, hello);
  if (status.ok() && !dialled && hello.asks_only()) {
    Greet(end, claimed);
    return end.stream.Finish(absl::OkStatus());
  }
  status.Update(core::CheckHello(config(), user_.membership().roster().cluster(), hello));
  if (status.ok() && hello.from() != claimed) {
    status = absl::FailedPreconditionError(
        absl::StrCat(core::Quote(hello.from()), " answered at the address of ", claimed, "; check --members"));
  }
  if (!status.ok()) return Refuse(end, core::Quote(claimed), status);

  end.boot = core::BootId(hello.boot_id());
  if (TurnAwayRival(end, claimed)) return;
  if (dialled) {
    if (peers_[claimed].dial == &end) Adopt(end, hello);
  } else if (OwnDialWins(claimed)) {
    end.stream.Finish(absl::AlreadyExistsError("the dials crossed"));
  } else {
    Greet(end, claimed);
    Adopt(end, hello);
  }
}

bool PeerLinks::OwnDialWins(const std::string& name) {
  const End* dial = peers_[name].dial;
  return config().name() < name && dial != nullptr && BootTime() - dial->opened_at < kCrossingTime;
}

// Two processes under one name would otherwise take the link from each other for ever. It belongs to the boot that the
// core knows, and not to whoever came first.
bool PeerLinks::TurnAwayRival(End& end, const std::string& name) {
  const core::Membership& membership = user_.membership();
  const Slot from = config().SlotOf(name);
  End* link = peers_[name].link;
  if (!from || link == nullptr) return false;
  const core::BootId known = membership.roster().BootOf(from);
  if (end.boot == link->boot || end.boot == known) return false;
  const bool listened_to = link->boot == known && membership.hears().contains(from);
  if (!listened_to && BootTime() >= link->opened_at + kIntroductionTime) return false;

  // A machine that has just died closes no sockets, and its last frames may come late. Only an answer to something that
  // was sent after the rival's Hello proves that both processes run.
  if (link->rivals.size() > kMostRivals) link->rivals.clear();
  const uint64_t question = link->rivals.try_emplace(end.boot, membership.next_serial()).first->second;
  if (listened_to && membership.ReportOf(from).serial_echo >= question) {
    Refuse(end, core::Quote(name),
           absl::FailedPreconditionError(absl::StrCat(config().name(), " refuses ", core::Quote(name), kNameIsTaken)));
  } else {
    end.stream.Finish(absl::AlreadyExistsError("the last link is still open"));
  }
  return true;
}

// A second process that waited for a gap would, on a copy of the first one's data, pass for its next boot.
void PeerLinks::GiveUpIfSecond(const End& dial, const absl::Status& status) {
  if (node_.accepted || !absl::IsFailedPrecondition(status) || !absl::EndsWith(status.message(), kNameIsTaken)) return;
  if (!node_.security.CheckMember(dial.stream.auth().get(), dial.dialled).ok()) return;
  node_.give_up(absl::FailedPreconditionError(Summary(status)));
}

void PeerLinks::Adopt(End& end, const internal::Hello& hello) {
  constexpr size_t kLongestRelease = 64;
  const std::string& name = end.peer = hello.from();
  Peer& peer = peers_[name];
  if (peer.link != nullptr) peer.link->stream.Cancel();
  if (peer.dial != nullptr && peer.dial != &end) std::exchange(peer.dial, nullptr)->stream.Cancel();
  peer.link = &end;
  peer.release = hello.release().size() <= kLongestRelease ? hello.release() : "";
  if (node_.complaints.Forget(core::Quote(name))) spdlog::info("connected to {}", name);
  const bool open_here = node_.access == nullptr;
  if (hello.restricts_access() == open_here && node_.complaints.IsNew("--access", name)) {
    spdlog::error("{} has no --access file, though {} has one: any client can do anything through it",
                  open_here ? config().name() : name, open_here ? name : config().name());
  }
  user_.OnLinkUp(name);
}

void PeerLinks::Refuse(End& end, const std::string& who, const absl::Status& cause) {
  end.refused = true;
  node_.metrics.CountRefusedLink();
  const std::string text(cause.message());
  if (node_.complaints.IsNew(who, text)) spdlog::error("{}", text);
  end.stream.Finish(cause);
  if (!end.dialled.empty()) end.stream.Cancel();
}

void PeerLinks::ReportFailedDial(const std::string& to, const Address& address, const absl::Status& status) {
  if (absl::IsAlreadyExists(status)) return;
  const std::string cause = ExplainFailedDial(status);
  if (!node_.complaints.IsNew(core::Quote(to), cause)) return;
  if (absl::IsFailedPrecondition(status) || absl::IsPermissionDenied(status)) {
    spdlog::error("refused at {}, the address of {}: {}", address.ToString(), to, cause);
  } else {
    spdlog::warn("cannot connect to {} at {}: {}", to, address.ToString(), cause);
  }
}

}  // namespace epochcast::service
