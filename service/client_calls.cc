#include <algorithm>
#include <chrono>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/logic/utf8.h"
#include "epochcast/v1/admin.pb.h"
#include "service/api_call.h"

namespace epochcast::service {
namespace {

// Publishers get a look in between.
constexpr size_t kConnectionsPerPiece = 256;

std::string WithBrackets(const std::string& address) {
  const size_t port = address.rfind(':');
  return address.find(':') == port ? address : absl::StrCat("[", address.substr(0, port), "]", address.substr(port));
}

// A certificate may have any bytes for a name, and a response only UTF-8.
std::string AsText(const std::string& name) { return client::IsUtf8(name) ? name : core::Quote(name); }

class ListClients final : public ApiCall {
 public:
  explicit ListClients(ReplicateLane& lane) : ApiCall(lane.node(), lane.loop(), lane.memory()) {}

 private:
  using Entry = std::pair<std::string, service::Listener::Connection>;

  void OnOpen() override {
    if (v1::ListClientsRequest request; !TakeRequest(request) || !TakeStreamSlot() || !RequireMemory()) return;
    left_ = node_.ports.client_port().List();
    std::ranges::sort(left_, std::greater(), &Entry::first);
    OnDrained();
  }

  void OnDrained() override {
    const bool sees_all = !permit_.restricted() || node_.security.IsAdmin(names_);
    v1::ListClientsResponse piece;
    for (size_t i = 0; i < kConnectionsPerPiece && !left_.empty(); ++i, left_.pop_back()) {
      const auto& [address, connection] = left_.back();
      const Visitor::State state = connection.visitor->state();
      if (!connection.open() || (!sees_all && state.names != names_)) continue;
      v1::ConnectedClient& out = *piece.add_clients();
      out.set_address(WithBrackets(address));
      out.set_connected_micros(
          std::chrono::duration_cast<std::chrono::microseconds>(connection.visitor->age()).count());
      for (const std::string& name : state.names) out.add_certificate_names(AsText(name));
      for (const auto& [method, open] : state.calls) {
        if (open > 0) (*out.mutable_calls())[std::string(method)] = open;
      }
    }
    Write(Encode(piece));
    if (left_.empty()) End(absl::OkStatus());
  }

  std::vector<Entry> left_;  // The next is last.
};

}  // namespace

void ServeClients(ReplicateLane& lane) { Serve<ListClients>(kAdminService, "ListClients", lane); }

}  // namespace epochcast::service
