#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "core/ids.h"
#include "core/membership/membership.h"
#include "service/dialler.h"
#include "service/node_context.h"
#include "service/pieces.h"
#include "service/stream.h"

namespace epochcast::service {

// Keeps one link to each peer for one lane. A link is a stream on a connection of its own. Whichever side has none
// dials, since only one of them may know the other's new address, or that the other is a member. Peers go by name.
class PeerLinks {
 public:
  class User {
   public:
    virtual ~User() = default;
    virtual const core::Membership& membership() const = 0;
    virtual void OnLinkUp(const std::string& peer) = 0;
    virtual void OnLinkDown(const std::string& peer) = 0;
    // A piece of a large frame has come.
    virtual void OnPeerProgress(const std::string& from) = 0;
    // False if the frame is malformed.
    virtual bool OnPeerFrame(const std::string& from, grpc::ByteBuffer& frame) = 0;
  };

  // `method` is one of PeerService's.
  PeerLinks(NodeContext& node, EventLoop& loop, std::string method, User& user);

  void Start();
  // Call it after each poll of the core. It dials new members, and no longer those that have gone.
  void FollowMembers();
  // Drops the frame if there is no link, or too much waits for it.
  void Send(const std::string& to, const grpc::ByteBuffer& frame, bool replaceable);
  // Ends each link after what is queued for it, and makes no more.
  void Finish();
  // Drops whatever Finish has left.
  void Cancel();

  internal::Hello HelloTo(const std::string& peer) const;
  // False if a former member's certificate brings a later configuration.
  bool Believes(const std::string& sender, const internal::Envelope& envelope) const;
  // The version of epochcast that a member ran when it was last connected, if ever.
  std::string ReleaseOf(const std::string& member) const;

 private:
  // What is known of one stream.
  struct End {
    Stream& stream;
    std::string dialled;  // Whom this node meant to reach, if it dialled.
    std::string peer;     // Set by the handshake.
    core::Instant opened_at = core::kLongAgo;
    core::BootId boot;
    // The other boots that want this link's place, each with the first serial that this node sent after it had asked.
    std::map<core::BootId, uint64_t> rivals;
    bool refused = false;
    int silent_checks = 0;
    PieceJoiner pieces;
  };
  // A member, or another node of the cluster while it has a link.
  struct Peer {
    End* link = nullptr;
    End* dial = nullptr;             // May also be the link.
    std::optional<Address> address;  // Only a member has one.
    Dialler dialler;
    bool will_dial = false;
    std::string release;
  };
  template <class Base>
  class Link;

  const core::Config& config() const { return user_.membership().config(); }
  Peer* Find(const std::string& name);

  void DialAfter(core::Duration delay, const std::string& to);
  void Dial(const std::string& to, Peer& peer);
  void DropSilentLinks();
  void OnOpen(End& end);
  void OnFrame(End& end, grpc::ByteBuffer& frame);
  void OnClosed(End& end, const absl::Status& status);

  void Greet(End& end, const std::string& to);
  void OnHello(End& end, grpc::ByteBuffer& frame);
  absl::Status CheckKnown(const std::string& name, const internal::Hello& hello);
  bool OwnDialWins(const std::string& name);
  bool TurnAwayRival(End& end, const std::string& name);
  void Adopt(End& end, const internal::Hello& hello);
  void Refuse(End& end, const std::string& who, const absl::Status& cause);
  void GiveUpIfSecond(const End& dial, const absl::Status& status);
  void ReportFailedDial(const std::string& to, const Address& address, const absl::Status& status);

  NodeContext& node_;
  EventLoop& loop_;
  const std::string method_;
  User& user_;
  std::map<std::string, Peer> peers_;
  std::set<End*> ends_;
  std::optional<uint64_t> members_revision_;
  bool finished_ = false;
};

}  // namespace epochcast::service
