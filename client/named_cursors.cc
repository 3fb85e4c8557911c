#include "client/named_cursors.h"

#include "client/ask.h"
#include "client/logic/request_limits.h"
#include "epochcast/v1/broadcast.pb.h"

namespace epochcast::client {

absl::StatusOr<std::vector<NamedCursor>> ListCursors(const std::shared_ptr<Transport>& transport) {
  const auto list = AskForList<v1::ListCursorsResponse>(transport, "/epochcast.v1.BroadcastService/ListCursors",
                                                        v1::ListCursorsRequest());
  if (!list.ok()) return list.status();
  std::vector<NamedCursor> cursors;
  for (const v1::NamedCursor& named : list->cursors()) {
    cursors.push_back({.name = named.name(),
                       .cursor = named.cursor(),
                       .index = named.index(),
                       .lag = named.lag(),
                       .behind = absl::Microseconds(named.behind_micros()),
                       .margin = named.margin()});
  }
  return cursors;
}

absl::Status SetCursor(const std::shared_ptr<Transport>& transport, const std::string& name, const std::string& to) {
  v1::SetCursorRequest request;
  request.set_name(name);
  request.set_to(to);
  absl::Status checked = CheckName("the cursor's name", name);
  // A node would take that for "start", and the name's readers would get everything again.
  if (to.empty()) checked.Update(absl::InvalidArgumentError("the cursor is empty"));
  checked.Update(CheckCursor(to));
  return Ask<v1::SetCursorResponse>(transport, "/epochcast.v1.BroadcastService/SetCursor", request, checked).status();
}

absl::Status DeleteCursor(const std::shared_ptr<Transport>& transport, const std::string& name, bool* existed) {
  v1::DeleteCursorRequest request;
  request.set_name(name);
  const auto response = Ask<v1::DeleteCursorResponse>(transport, "/epochcast.v1.BroadcastService/DeleteCursor", request,
                                                      CheckName("the cursor's name", name));
  if (existed != nullptr) *existed = response.ok() && !response->missing();
  return response.status();
}

}  // namespace epochcast::client
