// Mutual TLS on both ports, with certificates from scripts/make-certs.

#include "core/membership/handshake.h"
#include "epochcast/internal/peer_service.grpc.pb.h"
#include "epochcast/v1/admin.grpc.pb.h"
#include "gmock/gmock.h"
#include "tests/process/harness/stock_channel.h"
#include "tests/process/harness/workload.h"

namespace epochcast::process {
namespace {

using testing::Each;
using testing::HasSubstr;

// A CA, and the certificates that it has signed.
class Authority {
 public:
  explicit Authority(const Words& holders = {"n1", "n2", "n3", "--client", "app", "--client", "admin"}) {
    Issue(holders);
  }

  // Takes the arguments of make-certs. Certificates last a year from `date`, which is as libfaketime writes it.
  void Issue(Words holders, const std::string& date = "") {
    Child script(directory_ / "make-certs.log");
    if (!date.empty()) script.ShiftWallClock(date);
    holders.insert(holders.begin(), {MAKE_CERTS, directory_.path()});
    script.Start(holders);
    if (script.AwaitExit() != 0) Abandon("make-certs failed");
  }

  TlsFiles FilesOf(const std::string& name) const {
    return {.cert = directory_ / (name + ".crt"), .key = directory_ / (name + ".key"), .ca = directory_ / "ca.crt"};
  }

 private:
  TemporaryDirectory directory_;
};

grpc::StatusCode AskStatus(const Node& node, const TlsFiles& files, const std::string& expected_name = "localhost") {
  grpc::ChannelArguments arguments;
  arguments.SetSslTargetNameOverride(expected_name);
  const auto stub = v1::AdminService::NewStub(StockChannel(node.endpoint(), files, arguments));
  grpc::ClientContext context;
  v1::StatusResponse response;
  return stub->Status(&context, {}, &response).error_code();
}

// Opens a link to n3 in the name of n1. Empty if n3 greets it, and otherwise why not.
std::string RefusalOfN1(const Node& n3, const TlsFiles& files) {
  internal::ControlFrame frame;
  internal::Hello& hello = *frame.mutable_hello();
  hello.set_wire_version(core::kWireVersion);
  for (const char* member : {"n1", "n2", "n3"}) hello.add_members(member);
  hello.set_from("n1");
  hello.set_to("n3");

  const auto stub = internal::PeerService::NewStub(StockChannel(n3.peer_port().address(), files));
  grpc::ClientContext context;
  const auto link = stub->Control(&context);
  const bool greeted = link->Write(frame) && link->Read(&frame);
  if (greeted) context.TryCancel();
  const grpc::Status status = link->Finish();
  if (greeted) return "";
  return (status.error_code() == grpc::StatusCode::UNAVAILABLE ? "no connection: " : "refused: ") +
         status.error_message();
}

// Tells n3 that the sender has become the only member. Empty if n3 has read that, and otherwise why not.
template <class Frame, class Open>
std::string ClaimToBeTheOnlyMember(Node& n3, const std::string& name, const TlsFiles& files, Open open) {
  const uint64_t cluster_id = std::stoull(Must(n3.NewClient().Status()).cluster_id, nullptr, 16);
  Frame greeting;
  internal::Hello& hello = *greeting.mutable_hello();
  hello.set_wire_version(core::kWireVersion);
  hello.set_cluster_id(cluster_id);
  hello.set_from(name);
  hello.set_to("n3");

  Frame news;
  internal::Envelope& envelope = *news.mutable_message()->mutable_envelope();
  envelope.set_cluster_id(cluster_id);
  envelope.set_members_version(100);
  envelope.mutable_members()->set_version(100);
  internal::ConfigurationRecord::Member& member = *envelope.mutable_members()->add_members();
  member.set_name(name);
  member.set_role(internal::ROLE_VOTER);
  member.set_since(1);

  const auto stub = internal::PeerService::NewStub(StockChannel(n3.peer_port().address(), files));
  grpc::Status status;
  Await("n3 has let go of its last link to " + name, [&] {
    grpc::ClientContext context;
    const auto link = std::invoke(open, *stub, &context);
    if (Frame reply; link->Write(greeting) && link->Read(&reply) && link->Write(news)) link->WritesDone();
    for (Frame rest; link->Read(&rest);) continue;
    status = link->Finish();
    return status.ok() || status.error_code() == grpc::StatusCode::FAILED_PRECONDITION;
  });
  return status.error_message();
}

class Tls : public testing::Test {
 protected:
  void Secure(Node& node) {
    node.SetTls(authority_.FilesOf(node.name()));
    node.SetFlag("--admin", "admin");
  }

  // A member has one link at a time, so the real one has to go first.
  void AwaitALinkWithTheCertificateOfN1() {
    if (cluster_["n1"].process().running()) cluster_["n1"].Kill();
    Await("n3 greets n1", [&] { return RefusalOfN1(cluster_["n3"], authority_.FilesOf("n1")).empty(); });
  }

  // Both ports of n3 take n1's real certificate, and neither takes this one.
  void ExpectNoHandshake(const TlsFiles& files) {
    const Node& node = cluster_["n3"];
    EXPECT_EQ(AskStatus(node, files), grpc::StatusCode::UNAVAILABLE);
    EXPECT_THAT(RefusalOfN1(node, files), HasSubstr("no connection"));
    EXPECT_EQ(AskStatus(node, authority_.FilesOf("n1")), grpc::StatusCode::OK);
    AwaitALinkWithTheCertificateOfN1();
  }

  void ExpectNoStart(const TlsFiles& files, const std::string& cause) {
    Node& node = cluster_["n1"];
    if (node.process().running()) node.Kill();
    node.SetTls(files);
    node.Start();
    EXPECT_EQ(node.process().AwaitExit(), 1);
    EXPECT_THAT(node.process().output(), AllOf(HasSubstr(files.cert), HasSubstr(cause)));
  }

  Authority authority_;
  Cluster cluster_{{.client_tls = authority_.FilesOf("app"), .prepare = [this](Node& node) { Secure(node); }}};
};

TEST_F(Tls, RefusesACallerWithNoCertificate) {
  ExpectNoHandshake({});
  ExpectNoHandshake({.ca = authority_.FilesOf("n1").ca});
}

TEST_F(Tls, RefusesAnExpiredCertificate) {
  authority_.Issue({"old=n1"}, "-2y");
  const TlsFiles expired = authority_.FilesOf("old");

  ExpectNoHandshake(expired);
  EXPECT_THAT(Connect({cluster_["n3"].endpoint()}, expired).Status().status().ToString(),
              AllOf(HasSubstr(expired.cert), HasSubstr("expired")));
  ExpectNoStart(expired, "expired");
}

TEST_F(Tls, RefusesACertificateFromAnotherCa) {
  const Authority stranger({"n1"});
  TlsFiles foreign = stranger.FilesOf("n1");
  foreign.ca = authority_.FilesOf("n1").ca;

  ExpectNoHandshake(foreign);
  ExpectNoStart(foreign, "not signed");
}

TEST_F(Tls, RefusesAClientsOrAnotherMembersCertificateAsAPeers) {
  for (const char* impostor : {"app", "admin", "n2"}) {
    EXPECT_THAT(RefusalOfN1(cluster_["n3"], authority_.FilesOf(impostor)), HasSubstr("not that member"));
  }
  AwaitALinkWithTheCertificateOfN1();
  ExpectNoStart(authority_.FilesOf("n2"), "would refuse it");
}

TEST_F(Tls, TakesNewsOfTheMembersFromAMemberButNotFromAClientOrAFormerMember) {
  Node& n3 = cluster_["n3"];
  const auto claim_on_both_lanes = [&](const std::string& name) {
    using Stub = internal::PeerService::Stub;
    return Words{
        ClaimToBeTheOnlyMember<internal::ControlFrame>(n3, name, authority_.FilesOf(name), &Stub::Control),
        ClaimToBeTheOnlyMember<internal::ReplicateFrame>(n3, name, authority_.FilesOf(name), &Stub::Replicate)};
  };
  const uint64_t version = Must(Connect({n3.endpoint()}, authority_.FilesOf("admin")).RemoveMember("n2")).list.version;
  cluster_["n2"].Kill();

  EXPECT_THAT(claim_on_both_lanes("app"), Each(HasSubstr("not a member here")));
  EXPECT_THAT(claim_on_both_lanes("admin"), Each(HasSubstr("not a member here")));
  EXPECT_THAT(claim_on_both_lanes("n2"), Each(""));
  Client client = n3.NewClient();
  Must(client.Broadcast("still a member"));
  Await("n3 shows a leader", [&] { return Must(client.GetEpoch()).has_leader(); });
  EXPECT_EQ(Must(client.Members()).version, version);

  // The same words from a member are believed, so it was the name that counted.
  cluster_["n1"].Kill();
  EXPECT_THAT(claim_on_both_lanes("n1"), Each(""));
  n3.AwaitRefusal("was removed");
}

TEST_F(Tls, NeitherDialsNorAcceptsARunningMemberThatHasTakenAnothersCertificate) {
  Node& impostor = cluster_["n3"];
  WriteFile(authority_.FilesOf("n3").key, ReadFile(authority_.FilesOf("n2").key));
  WriteFile(authority_.FilesOf("n3").cert, ReadFile(authority_.FilesOf("n2").cert));

  // Its files are read again only once a second, and a link is judged when it opens.
  Await("it shows the certificate of n2",
        [&] { return AskStatus(impostor, authority_.FilesOf("app"), "n2") == grpc::StatusCode::OK; });
  for (const Node* peer : cluster_.Without(impostor)) cluster_.ResetConnections(impostor, *peer);

  impostor.AwaitRefusal("no majority");
  EXPECT_THAT(cluster_["n1"].process().output(), HasSubstr("not that member"));
}

TEST_F(Tls, OnlyAnAdminMayTrimAndBackUp) {
  const std::string cursor = cluster_["n1"].NewClient().Subscribe({.from = "now"}).Cursor();
  const auto discard = [](std::string_view, uint64_t) { return absl::OkStatus(); };

  for (const std::string name : {"app", "n2", "admin"}) {
    Client client = Connect({cluster_["n1"].endpoint()}, authority_.FilesOf(name));
    const absl::StatusCode code = name == "admin" ? absl::StatusCode::kOk : absl::StatusCode::kPermissionDenied;
    EXPECT_EQ(client.Trim(cursor).front().oldest_cursor.status().code(), code) << name;
    EXPECT_EQ(client.Backup(discard).code(), code) << name;
  }
}

TEST_F(Tls, CertificatesAndTheirCaAreReplacedUnderLoadWithNoRestart) {
  Workload workload(cluster_);
  const Authority successor;

  WriteFile(authority_.FilesOf("app").ca, ReadFile(successor.FilesOf("app").ca));
  for (const char* name : {"n1", "n2", "n3", "app"}) {
    WriteFile(authority_.FilesOf(name).key, ReadFile(successor.FilesOf(name).key));
    WriteFile(authority_.FilesOf(name).cert, ReadFile(successor.FilesOf(name).cert));
  }
  for (const Node* node : cluster_.nodes()) {
    Await("it has the new files", [&] { return AskStatus(*node, successor.FilesOf("app")) == grpc::StatusCode::OK; });
  }
  workload.AwaitProgress();

  // Only new connections prove that the peers' and the clients' new files are in use.
  for (Node* node : cluster_.nodes()) {
    node->client_link().Reset();
    for (const Node* peer : cluster_.Without(*node)) cluster_.PathBetween(*node, *peer).Reset();
  }
  workload.AwaitProgress();
  workload.Finish();
}

}  // namespace
}  // namespace epochcast::process
