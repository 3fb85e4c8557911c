#pragma once

#include <cstdint>
#include <map>

#include "epochcast/v1/broadcast.pb.h"

namespace epochcast::client {

// What a client's next message must follow: all that it has read or had acknowledged. That is one index, and a position
// for each origin that no index is known to cover. A stream is told each part once.
class CausalPast {
 public:
  // `index` is 0 for a message that came without one.
  void NoteRead(uint64_t origin, uint64_t seq, uint64_t index);
  // A stream keeps its own order, so only the next one has to name what it acknowledged or folded.
  void OnResponse(const v1::BroadcastStreamResponse& response);
  void OnStreamOpened();
  // Adds what this stream has not been told.
  void Name(v1::Publication& publication);
  void Forget() { *this = {}; }

 private:
  struct Seen {
    uint64_t seq = 0;
    bool unnamed = false;
  };

  uint64_t index_ = 0;
  uint64_t named_index_ = 0;
  bool index_unnamed_ = false;
  std::map<uint64_t, Seen> origins_;
  bool origins_unnamed_ = false;
};

}  // namespace epochcast::client
