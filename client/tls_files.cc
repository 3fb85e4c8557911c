#include "client/tls_files.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include <cerrno>
#include <cstring>
#include <ctime>
#include <memory>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include <openssl/x509.h>

namespace epochcast {
namespace {

template <typename T, void (*Free)(T*)>
using Owned = std::unique_ptr<T, decltype([](T* object) { Free(object); })>;

void FreeCertificates(STACK_OF(X509) * certificates) { sk_X509_pop_free(certificates, X509_free); }

using File = Owned<BIO, BIO_free_all>;
using Certificates = Owned<STACK_OF(X509), FreeCertificates>;

// A file, and what errors call it.
struct Named {
  const char* role;
  const std::string& path;

  absl::Status Error(const std::string& cause) const {
    return absl::FailedPreconditionError(absl::StrCat("the TLS ", role, " ", path, " ", cause));
  }
};

absl::StatusOr<File> Open(const Named& named) {
  File file(BIO_new_file(named.path.c_str(), "r"));
  if (!file) return named.Error(absl::StrCat("cannot be read: ", std::strerror(errno)));
  return file;
}

absl::StatusOr<Certificates> ReadCertificates(const Named& named) {
  const absl::StatusOr<File> file = Open(named);
  if (!file.ok()) return file.status();
  Certificates certificates(sk_X509_new_null());
  while (X509* next = PEM_read_bio_X509(file->get(), nullptr, nullptr, nullptr)) sk_X509_push(certificates.get(), next);
  if (sk_X509_num(certificates.get()) == 0) return named.Error("holds no certificate in PEM format");
  return certificates;
}

std::string Date(const ASN1_TIME* time) {
  std::tm parts{};
  ASN1_TIME_to_tm(time, &parts);
  return absl::FormatTime("%Y-%m-%d %H:%M:%S UTC", absl::FromTM(parts, absl::UTCTimeZone()), absl::UTCTimeZone());
}

absl::Status CheckKey(const Named& named, X509* certificate, const std::string& certificate_path) {
  const absl::StatusOr<File> file = Open(named);
  if (!file.ok()) return file.status();
  pem_password_cb* const no_passphrase = [](char*, int, int, void*) { return -1; };
  const Owned<EVP_PKEY, EVP_PKEY_free> key(PEM_read_bio_PrivateKey(file->get(), nullptr, no_passphrase, nullptr));
  if (!key) return named.Error("holds no private key in PEM format, or needs a passphrase");
  if (X509_check_private_key(certificate, key.get()) != 1) {
    return named.Error(absl::StrCat("does not match the certificate ", certificate_path));
  }
  return absl::OkStatus();
}

absl::Status CheckChain(const Named& cert, STACK_OF(X509) * chain, const Named& ca, STACK_OF(X509) * roots) {
  const Owned<X509_STORE_CTX, X509_STORE_CTX_free> context(X509_STORE_CTX_new());
  X509_STORE_CTX_init(context.get(), nullptr, sk_X509_value(chain, 0), chain);
  X509_STORE_CTX_set0_trusted_stack(context.get(), roots);
  if (X509_verify_cert(context.get()) == 1) return absl::OkStatus();

  const X509* culprit = X509_STORE_CTX_get_current_cert(context.get());
  bool in_chain = false;
  for (int i = 0; i < sk_X509_num(chain); ++i) in_chain |= sk_X509_value(chain, i) == culprit;
  const Named& named = in_chain ? cert : ca;
  switch (const int error = X509_STORE_CTX_get_error(context.get())) {
    case X509_V_ERR_CERT_HAS_EXPIRED:
      return named.Error(absl::StrCat("expired on ", Date(X509_get0_notAfter(culprit))));
    case X509_V_ERR_CERT_NOT_YET_VALID:
      return named.Error(absl::StrCat("is not valid until ", Date(X509_get0_notBefore(culprit))));
    default:
      return cert.Error(absl::StrCat("is not signed by the CA ", ca.path, ": ", X509_verify_cert_error_string(error)));
  }
}

}  // namespace

absl::Status CheckTlsFiles(const TlsFiles& files) {
  const Named cert{"certificate", files.cert};
  const Named key{"key", files.key};
  const Named ca{"CA", files.ca};
  for (const Named& named : {cert, key, ca}) {
    if (named.path.empty()) {
      return absl::InvalidArgumentError(
          absl::StrCat("TLS needs a certificate, a key and a CA, but the ", named.role, " is not given"));
    }
  }
  // Errors left in this thread's queue would be blamed on its next handshake.
  const absl::Cleanup clear_errors = [] { ERR_clear_error(); };

  const absl::StatusOr<Certificates> chain = ReadCertificates(cert);
  if (!chain.ok()) return chain.status();
  const absl::StatusOr<Certificates> roots = ReadCertificates(ca);
  if (!roots.ok()) return roots.status();
  if (absl::Status status = CheckKey(key, sk_X509_value(chain->get(), 0), files.cert); !status.ok()) return status;
  return CheckChain(cert, chain->get(), ca, roots->get());
}

}  // namespace epochcast
