#include "service/peer_links.h"

#include <algorithm>
#include <functional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "core/membership/handshake.h"
#include "core/text.h"
#include "epochcast/internal/peer_service.pb.h"
#include "service/clock.h"
#include "service/codec.h"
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

// What the other end or gRPC said, as one printable line. gRPC wraps the cause in a preamble and its source files.
std::string Summary(const absl::Status& status) {
  constexpr size_t kLongest = 500;
  std::string text(status.message().substr(0, std::min(status.message().find(" {"), kLongest)));
  if (text.starts_with("failed to connect")) text.erase(0, text.rfind(": ") + 2);
  std::ranges::replace_if(text, std::not_fn(absl::ascii_isprint), '?');
  return text;
}

}  // namespace

template <class Base>
class PeerLinks::Link final : public Base {
 public:
  Link(PeerLinks& links, Slot dialled) : Base(links.loop_), links_(links), end_{*this, dialled} {}

  End& Track() {
    links_.ends_.insert(&end_);
    this->loop_.After(kHandshakeTimeout, this->WhileOpen([this] {
      if (!end_.peer) this->Cancel();
    }));
    return end_;
  }

 private:
  void OnOpen() override { links_.OnOpen(end_.dialled ? end_ : Track()); }
  void OnFrame(grpc::ByteBuffer& frame) override { links_.OnFrame(end_, frame); }
  void OnReadsEnd() override { end_.dialled ? Base::OnReadsEnd() : this->Finish(absl::OkStatus()); }
  void OnClosed(const absl::Status& status) override { links_.OnClosed(end_, status); }

  PeerLinks& links_;
  End end_;
};

PeerLinks::PeerLinks(NodeContext& node, EventLoop& loop, std::string method, User& user)
    : node_(node), loop_(loop), method_(std::move(method)), user_(user) {}

void PeerLinks::Start() {
  AcceptedStream::Listen(node_.ports.Find(kPeerService, method_), /*backlog=*/2,
                         [this] { return std::make_shared<Link<AcceptedStream>>(*this, Slot()); });
  for (const Slot peer : node_.config.peers()) DialAfter({}, peer);
  loop_.Every(kSilenceCheckPeriod, [this] { DropSilentLinks(); });
}

void PeerLinks::Send(Slot to, const grpc::ByteBuffer& frame, bool replaceable) {
  End* link = peers_[to].link;
  if (link == nullptr || link->stream.queued_bytes() >= kMaxQueuedBytes) return;
  if (replaceable || frame.Length() <= kPieceBytes) return link->stream.Write(frame, replaceable);
  for (const grpc::ByteBuffer& piece : CutIntoPieces(frame)) link->stream.Write(piece);
}

void PeerLinks::Finish() {
  finished_ = true;
  for (End* end : ends_) end->peer ? end->stream.Finish(absl::OkStatus()) : end->stream.Cancel();
}

void PeerLinks::Cancel() {
  for (End* end : ends_) end->stream.Cancel();
}

void PeerLinks::DialAfter(core::Duration delay, Slot to) {
  if (std::exchange(peers_[to].will_dial, true)) return;
  loop_.After(delay, [this, to] {
    peers_[to].will_dial = false;
    if (!finished_ && peers_[to].link == nullptr && peers_[to].dial == nullptr) Dial(to);
  });
}

void PeerLinks::Dial(Slot to) {
  Peer& peer = peers_[to];
  const Address& address = node_.options.peer_addresses[to];
  const auto resolved = peer.resolver.Latest(address);
  if (!resolved) return DialAfter(kLookUpPollPeriod, to);
  if (!resolved->ok()) {
    ReportFailedDial(to, resolved->status());
    return DialAfter(kRedialDelay, to);
  }
  const std::vector<Address>& choices = **resolved;
  const auto link = std::make_shared<Link<DialledStream>>(*this, to);
  peer.dial = &link->Track();
  link->Dial(NewPeerChannel(address, choices[peer.failed_dials % choices.size()], node_.security),
             absl::StrCat("/", kPeerService, "/", method_));
}

void PeerLinks::DropSilentLinks() {
  for (const Slot slot : node_.config.peers()) {
    End* link = peers_[slot].link;
    if (link == nullptr || ++link->silent_checks <= kSilentChecksThatDrop) continue;
    // It may take long to close, if a write is stuck on it.
    link->stream.Cancel();
    if (peers_[slot].dial == link) peers_[slot].dial = nullptr;
    peers_[slot].link = nullptr;
    DialAfter({}, slot);
  }
}

void PeerLinks::OnOpen(End& end) {
  end.opened_at = BootTime();
  end.stream.Read();
  if (finished_) return end.stream.Cancel();
  if (end.dialled) Greet(end, end.dialled);
}

void PeerLinks::OnFrame(End& end, grpc::ByteBuffer& frame) {
  end.silent_checks = 0;
  if (!end.peer || peers_[end.peer].link != &end) {
    end.stream.ReadAfterTurn();
    if (!end.peer && !end.stream.ending() && !finished_) OnHello(end, frame);
    return;
  }
  const PieceJoiner::Result joined = end.pieces.Add(frame);
  if (joined == PieceJoiner::Result::kUnfinished) {
    end.stream.Read();
    return user_.OnPeerProgress(end.peer);
  }
  end.stream.ReadAfterTurn();
  if (joined == PieceJoiner::Result::kMalformed || !user_.OnPeerFrame(end.peer, frame)) {
    const std::string& name = node_.config.NameOf(end.peer);
    Refuse(end, name,
           absl::InvalidArgumentError(absl::StrCat(name, " sent a malformed message on its ", method_, " link")));
  }
  if (!node_.accepted && user_.membership().ReportOf(end.peer).serial_echo != 0) node_.accepted = true;
}

void PeerLinks::OnClosed(End& end, const absl::Status& status) {
  ends_.erase(&end);
  const Slot slot = end.dialled ? end.dialled : end.peer;
  if (!slot) return;
  Peer& peer = peers_[slot];
  if (peer.dial == &end) peer.dial = nullptr;
  if (peer.link == &end) {
    peer.link = nullptr;
    user_.OnLinkDown(slot);
  }
  if (peer.link != nullptr || finished_) return;

  if (!end.peer) ++peer.failed_dials;
  if (!end.peer && !end.refused) {
    ReportFailedDial(slot, status);
    GiveUpIfSecond(end, status);
  }
  const bool was_sound = end.peer && BootTime() - end.opened_at > kRedialDelay;
  DialAfter(kRedialStagger * node_.config.self.value() + (was_sound ? milliseconds(0) : kRedialDelay), slot);
}

void PeerLinks::Greet(End& end, Slot to) {
  HelloFrame frame;
  *frame.mutable_hello() = core::MakeHello(node_.config, user_.membership().roster().cluster(), to);
  end.stream.Write(Encode(frame));
}

void PeerLinks::OnHello(End& end, grpc::ByteBuffer& frame) {
  HelloFrame first;
  if (!Decode(frame, first) || !first.has_hello()) {
    return Refuse(end, "", absl::InvalidArgumentError("a peer link did not open with a Hello"));
  }
  const std::string claimed = end.dialled ? node_.config.NameOf(end.dialled) : first.hello().from();
  // The certificate comes first, since a refusal of the Hello tells about the cluster.
  absl::Status status = node_.security.CheckMember(end.stream.auth().get(), claimed);
  const absl::StatusOr<Slot> from =
      core::CheckHello(node_.config, user_.membership().roster().cluster(), first.hello());
  status.Update(from.status());
  if (status.ok() && first.hello().from() != claimed) {
    status = absl::FailedPreconditionError(
        absl::StrCat(first.hello().from(), " answered at the address of ", claimed, "; check --members"));
  }
  if (!status.ok()) return Refuse(end, core::Quote(claimed), status);

  end.boot = core::BootId(first.hello().boot_id());
  if (TurnAwayRival(end, *from)) return;
  if (end.dialled) {
    if (peers_[*from].dial == &end) Adopt(end, *from);
  } else if (OwnDialWins(*from)) {
    end.stream.Finish(absl::AlreadyExistsError("the dials crossed"));
  } else {
    Greet(end, *from);
    Adopt(end, *from);
  }
}

bool PeerLinks::OwnDialWins(Slot peer) const {
  const End* dial = peers_[peer].dial;
  return node_.config.self < peer && dial != nullptr && BootTime() - dial->opened_at < kCrossingTime;
}

// Two processes under one name would otherwise take the link from each other for ever. It belongs to the boot that the
// core knows, and not to whoever came first.
bool PeerLinks::TurnAwayRival(End& end, Slot from) {
  const core::Membership& membership = user_.membership();
  const core::BootId known = membership.roster().BootOf(from);
  End* link = peers_[from].link;
  if (link == nullptr || end.boot == link->boot || end.boot == known) return false;
  const bool listened_to = link->boot == known && membership.hears().contains(from);
  if (!listened_to && BootTime() >= link->opened_at + kIntroductionTime) return false;

  // A machine that has just died closes no sockets, and its last frames may come late. Only an answer to something that
  // was sent after the rival's Hello proves that both processes run.
  if (link->rivals.size() > kMostRivals) link->rivals.clear();
  const uint64_t question = link->rivals.try_emplace(end.boot, membership.next_serial()).first->second;
  if (listened_to && membership.ReportOf(from).serial_echo >= question) {
    const std::string name = core::Quote(node_.config.NameOf(from));
    Refuse(end, name,
           absl::FailedPreconditionError(absl::StrCat(node_.options.name(), " refuses ", name, kNameIsTaken)));
  } else {
    end.stream.Finish(absl::AlreadyExistsError("the last link is still open"));
  }
  return true;
}

// A second process that waited for a gap would, on a copy of the first one's data, pass for its next boot.
void PeerLinks::GiveUpIfSecond(const End& dial, const absl::Status& status) {
  if (node_.accepted || !absl::IsFailedPrecondition(status) || !absl::EndsWith(status.message(), kNameIsTaken)) return;
  if (!node_.security.CheckMember(dial.stream.auth().get(), node_.config.NameOf(dial.dialled)).ok()) return;
  node_.give_up(absl::FailedPreconditionError(Summary(status)));
}

void PeerLinks::Adopt(End& end, Slot from) {
  Peer& peer = peers_[from];
  if (peer.link != nullptr) peer.link->stream.Cancel();
  if (peer.dial != nullptr && peer.dial != &end) std::exchange(peer.dial, nullptr)->stream.Cancel();
  peer.link = &end;
  end.peer = from;
  const std::string& name = node_.config.NameOf(from);
  if (node_.complaints.Forget(core::Quote(name))) spdlog::info("connected to {}", name);
  user_.OnLinkUp(from);
}

void PeerLinks::Refuse(End& end, const std::string& who, const absl::Status& cause) {
  end.refused = true;
  node_.metrics.CountRefusedLink();
  const std::string text(cause.message());
  if (node_.complaints.IsNew(who, text)) spdlog::error("{}", text);
  end.stream.Finish(cause);
  if (end.dialled) end.stream.Cancel();
}

void PeerLinks::ReportFailedDial(Slot to, const absl::Status& status) {
  if (absl::IsAlreadyExists(status)) return;
  const std::string& name = node_.config.NameOf(to);
  const std::string address = node_.options.peer_addresses[to].ToString();
  if (absl::IsFailedPrecondition(status) || absl::IsPermissionDenied(status)) {
    if (node_.complaints.IsNew(core::Quote(name), Summary(status))) {
      spdlog::error("refused at {}, the address of {}: {}", address, name, Summary(status));
    }
    return;
  }
  const std::string cause = absl::IsCancelled(status)       ? "no member answers"
                            : absl::IsUnimplemented(status) ? "that is not a peer port; check --members"
                                                            : Summary(status);
  if (node_.complaints.IsNew(core::Quote(name), cause)) {
    // A closed socket is all that gRPC sees when the other end refuses the TLS handshake, or expects one.
    const bool maybe_tls = cause == "Socket closed" || absl::StrContains(cause, "SSL");
    spdlog::warn("cannot connect to {} at {}: {}{}", name, address, cause,
                 maybe_tls ? ". If it is running, check that both nodes use TLS with one CA, or neither does" : "");
  }
}

}  // namespace epochcast::service
