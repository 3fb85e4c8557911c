#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "core/ids.h"
#include "core/membership/membership.h"
#include "service/node_context.h"
#include "service/pieces.h"
#include "service/resolver.h"
#include "service/stream.h"

namespace epochcast::service {

// Keeps one link to each peer for one lane. A link is a stream on a connection of its own. Whichever side has none
// dials, since only one of them may know the other's new address.
class PeerLinks {
 public:
  class User {
   public:
    virtual ~User() = default;
    virtual const core::Membership& membership() const = 0;
    virtual void OnLinkUp(core::Slot peer) = 0;
    virtual void OnLinkDown(core::Slot peer) = 0;
    // A piece of a large frame has come.
    virtual void OnPeerProgress(core::Slot from) = 0;
    // False if the frame is malformed.
    virtual bool OnPeerFrame(core::Slot from, grpc::ByteBuffer& frame) = 0;
  };

  // `method` is one of PeerService's.
  PeerLinks(NodeContext& node, EventLoop& loop, std::string method, User& user);

  void Start();
  // Drops the frame if there is no link, or too much waits for it.
  void Send(core::Slot to, const grpc::ByteBuffer& frame, bool replaceable);
  // Ends each link after what is queued for it, and makes no more.
  void Finish();
  // Drops whatever Finish has left.
  void Cancel();

 private:
  // What is known of one stream.
  struct End {
    Stream& stream;
    core::Slot dialled;  // Whom this node meant to reach, if it dialled.
    core::Slot peer;     // Set by the handshake.
    core::Instant opened_at = core::kLongAgo;
    core::BootId boot;
    // The other boots that want this link's place, each with the first serial that this node sent after it had asked.
    std::map<core::BootId, uint64_t> rivals;
    bool refused = false;
    int silent_checks = 0;
    PieceJoiner pieces;
  };
  struct Peer {
    End* link = nullptr;
    End* dial = nullptr;  // May also be the link.
    bool will_dial = false;
    Resolver resolver;
    size_t failed_dials = 0;  // Picks among the addresses of its name.
  };
  template <class Base>
  class Link;

  void DialAfter(core::Duration delay, core::Slot to);
  void Dial(core::Slot to);
  void DropSilentLinks();
  void OnOpen(End& end);
  void OnFrame(End& end, grpc::ByteBuffer& frame);
  void OnClosed(End& end, const absl::Status& status);

  void Greet(End& end, core::Slot to);
  void OnHello(End& end, grpc::ByteBuffer& frame);
  bool OwnDialWins(core::Slot peer) const;
  bool TurnAwayRival(End& end, core::Slot from);
  void Adopt(End& end, core::Slot from);
  void Refuse(End& end, const std::string& who, const absl::Status& cause);
  void GiveUpIfSecond(const End& dial, const absl::Status& status);
  void ReportFailedDial(core::Slot to, const absl::Status& status);

  NodeContext& node_;
  EventLoop& loop_;
  const std::string method_;
  User& user_;
  core::BySlot<Peer> peers_;
  std::set<End*> ends_;
  bool finished_ = false;
};

}  // namespace epochcast::service
