#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "cli/client_verb.h"
#include "cli/client_verbs.h"
#include "cli/output.h"
#include "cli/table.h"
#include "cli/text.h"

namespace epochcast::cli {
namespace {

std::string Json(const std::string& endpoint, const ConnectedClient& client) {
  const std::vector<std::string>& names = client.certificate_names;
  const std::string calls = absl::StrJoin(client.calls, ",", [](std::string* out, const auto& call) {
    absl::StrAppend(out, JsonString(call.first), ":", call.second);
  });
  return absl::StrFormat(R"({"endpoint":%s,"address":%s,"name":%s,"names":%s,"calls":{%s},"connected_seconds":%.3f})"
                         "\n",
                         JsonString(endpoint), JsonString(client.address),
                         names.empty() ? "null" : JsonString(names.front()), JsonStrings(names), calls,
                         absl::ToDoubleSeconds(client.connected_for));
}

std::vector<std::string> Row(const std::string& endpoint, const ConnectedClient& client) {
  return {endpoint, Escaped(client.address),
          client.certificate_names.empty() ? "-" : Escaped(client.certificate_names.front()),
          absl::FormatDuration(absl::Floor(client.connected_for, absl::Seconds(1))),
          client.calls.empty() ? "none" : Escaped(absl::StrJoin(client.calls, ",", absl::PairFormatter("=")))};
}

class Clients final : public ClientVerb {
  Help help() const override {
    return {"clients", "List who is connected to each endpoint, with their open calls", R"(
A node knows only its own connections, so list every member in --endpoints. The exit status is 1 if any failed.
If the nodes have --access, only an --admin certificate sees the connections of other certificates.

Examples:
  epochcast clients --endpoints n1:7401,n2:7401,n3:7401
  epochcast clients --json
)"};
  }

  void DeclareOwn(Flags& /*flags*/) override {}

  Exit RunWith(Client& client) override {
    std::string json;
    std::vector<std::vector<std::string>> rows = {{"ENDPOINT", "ADDRESS", "CERTIFICATE", "CONNECTED", "CALLS"}};
    bool failed = false;
    for (const auto& [endpoint, clients] : client.Clients()) {
      if (!clients.ok()) {
        failed = true;
        PrintNotice(absl::StrCat("cannot list the clients of ", endpoint, ": ", clients.status().message()));
        continue;
      }
      for (const ConnectedClient& each : *clients) {
        if (json_) json += Json(endpoint, each);
        if (!json_) rows.push_back(Row(endpoint, each));
      }
    }
    const absl::Status printed = Print(rows.size() > 1 ? FormatTable(rows) : json);
    return failed ? Exit(1) : printed;
  }
};

}  // namespace

std::unique_ptr<Verb> ClientsVerb() { return std::make_unique<Clients>(); }

}  // namespace epochcast::cli
