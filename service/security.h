#pragma once

#include <memory>
#include <string>

#include "absl/status/status.h"
#include "client/tls_files.h"
#include "service/access/certificate_names.h"
#include "service/node_options.h"

namespace grpc {
class AuthContext;
class ChannelCredentials;
class ServerCredentials;
}  // namespace grpc

namespace epochcast::service {

// Checks the node's own TLS files, if it has any, and that its certificate will pass for it among its peers.
absl::Status CheckOwnCertificate(const NodeOptions& options);

// Who is at the other end of a call, and who is a member or an admin. Without TLS, anyone is.
class Security {
 public:
  // New connections use the latest sound files of `tls`, which is null without TLS. Both arguments outlive this.
  Security(const NodeOptions& options, const TlsWatcher* tls);

  const std::shared_ptr<grpc::ServerCredentials>& listening() const { return listening_; }
  // These check the chain alone. The name that counts is the member's, whatever its address, so call CheckMember.
  const std::shared_ptr<grpc::ChannelCredentials>& dialling() const { return dialling_; }

  // None without TLS.
  CertificateNames NamesOf(const grpc::AuthContext* auth) const;

  // Both return PERMISSION_DENIED, with the cause.
  absl::Status CheckMember(const grpc::AuthContext* auth, const std::string& member) const;
  absl::Status CheckAdmin(const CertificateNames& names) const;
  bool IsAdmin(const CertificateNames& names) const;

 private:
  const NodeOptions& options_;
  std::shared_ptr<grpc::ServerCredentials> listening_;
  std::shared_ptr<grpc::ChannelCredentials> dialling_;
};

}  // namespace epochcast::service
