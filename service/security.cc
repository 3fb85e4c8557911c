#include "service/security.h"

#include <openssl/pem.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/tls_files.h"
#include "core/text.h"
#include "grpc/grpc_security_constants.h"
#include "grpcpp/security/auth_context.h"
#include "grpcpp/security/credentials.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/security/tls_credentials_options.h"
#include <openssl/x509v3.h>

namespace epochcast::service {
namespace {

namespace grpc_tls = grpc::experimental;

constexpr unsigned kReloadSeconds = 1;

bool Has(const CertificateNames& names, const std::string& name) {
  return std::ranges::find(names, name) != names.end();
}

void Add(std::string name, CertificateNames& names) {
  if (!Has(names, name)) names.push_back(std::move(name));
}

std::string TextOf(const ASN1_STRING* text) {
  return {reinterpret_cast<const char*>(ASN1_STRING_get0_data(text)), static_cast<size_t>(ASN1_STRING_length(text))};
}

// Those of the first certificate in `pem`, which this frees.
CertificateNames NamesIn(BIO* pem) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> source(pem, BIO_free);
  const std::unique_ptr<X509, decltype(&X509_free)> certificate(
      pem != nullptr ? PEM_read_bio_X509(pem, nullptr, nullptr, nullptr) : nullptr, X509_free);
  CertificateNames names;
  if (!certificate) return names;

  const X509_NAME* subject = X509_get_subject_name(certificate.get());
  if (const int at = X509_NAME_get_index_by_NID(subject, NID_commonName, -1); at >= 0) {
    Add(TextOf(X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, at))), names);
  }
  const std::unique_ptr<GENERAL_NAMES, decltype(&GENERAL_NAMES_free)> others(
      static_cast<GENERAL_NAMES*>(X509_get_ext_d2i(certificate.get(), NID_subject_alt_name, nullptr, nullptr)),
      GENERAL_NAMES_free);
  for (int i = 0; i < sk_GENERAL_NAME_num(others.get()); ++i) {
    const GENERAL_NAME* name = sk_GENERAL_NAME_value(others.get(), i);
    if (name->type == GEN_DNS) Add(TextOf(name->d.dNSName), names);
  }
  return names;
}

}  // namespace

absl::Status CheckOwnCertificate(const NodeOptions& options) {
  if (options.tls.empty()) return absl::OkStatus();
  if (absl::Status sound = CheckTlsFiles(options.tls); !sound.ok() || !options.peer_listen) return sound;
  const CertificateNames names = NamesIn(BIO_new_file(options.tls.cert.c_str(), "r"));
  if (Has(names, options.name())) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat("the TLS certificate ", options.tls.cert, " names ", Listed(names),
                                                    ", not ", options.name(),
                                                    ", so the other members would refuse it"));
}

Security::Security(const NodeOptions& options, const TlsWatcher* tls) : options_(options) {
  if (tls == nullptr) {
    listening_ = grpc::InsecureServerCredentials();
    dialling_ = grpc::InsecureChannelCredentials();
    return;
  }
  const TlsFiles copies = tls->copies();
  const auto files =
      std::make_shared<grpc_tls::FileWatcherCertificateProvider>(copies.key, copies.cert, copies.ca, kReloadSeconds);
  grpc_tls::TlsServerCredentialsOptions server(files);
  server.watch_root_certs();
  server.watch_identity_key_cert_pairs();
  server.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  listening_ = grpc_tls::TlsServerCredentials(server);

  grpc_tls::TlsChannelCredentialsOptions channel;
  channel.set_certificate_provider(files);
  channel.watch_root_certs();
  channel.watch_identity_key_cert_pairs();
  channel.set_verify_server_certs(true);
  channel.set_certificate_verifier(std::make_shared<grpc_tls::NoOpCertificateVerifier>());
  channel.set_check_call_host(false);
  dialling_ = grpc_tls::TlsCredentials(channel);
}

// gRPC has taken these from the certificate during the handshake. Parsing that again would cost more than a broadcast.
CertificateNames Security::NamesOf(const grpc::AuthContext* auth) const {
  CertificateNames names;
  if (options_.tls.empty() || auth == nullptr) return names;
  for (const char* property : {GRPC_X509_CN_PROPERTY_NAME, GRPC_PEER_DNS_PROPERTY_NAME}) {
    for (const grpc::string_ref& name : auth->FindPropertyValues(property)) Add({name.data(), name.size()}, names);
  }
  return names;
}

absl::Status Security::CheckMember(const grpc::AuthContext* auth, const std::string& member) const {
  if (options_.tls.empty()) return absl::OkStatus();
  const CertificateNames names = NamesOf(auth);
  if (Has(names, member)) return absl::OkStatus();
  return absl::PermissionDeniedError(absl::StrCat(options_.name(), " refuses ", core::Quote(member),
                                                  ": its certificate names ", Listed(names), ", not that member"));
}

bool Security::IsAdmin(const CertificateNames& names) const {
  return options_.tls.empty() || std::ranges::find_first_of(names, options_.admins) != names.end();
}

absl::Status Security::CheckAdmin(const CertificateNames& names) const {
  if (IsAdmin(names)) return absl::OkStatus();
  return absl::PermissionDeniedError(absl::StrCat("the client's certificate names ", Listed(names), ", which ",
                                                  options_.name(), " does not list under --admin"));
}

}  // namespace epochcast::service
