#include "client/tls_files.h"

#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <cstring>
#include <ctime>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include <openssl/x509.h>

namespace epochcast {
namespace {

constexpr std::chrono::milliseconds kReloadPeriod(500);
constexpr size_t kLargestFile = size_t{16} << 20;

template <typename T, void (*Free)(T*)>
using Owned = std::unique_ptr<T, decltype([](T* object) { Free(object); })>;

void FreeCertificates(STACK_OF(X509) * certificates) { sk_X509_pop_free(certificates, X509_free); }

using File = Owned<BIO, BIO_free_all>;
using Certificates = Owned<STACK_OF(X509), FreeCertificates>;

// A file as it was read, and what errors call it.
struct Named {
  const char* role;
  const std::string& path;
  const std::string& text;

  absl::Status Error(const std::string& cause) const {
    return absl::FailedPreconditionError(absl::StrCat("the TLS ", role, " ", path, " ", cause));
  }
  File Open() const { return File(BIO_new_mem_buf(text.data(), static_cast<int>(text.size()))); }
};

absl::Status Read(const char* role, const std::string& path, std::string& text) {
  if (path.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("TLS needs a certificate, a key and a CA, but the ", role, " is not given"));
  }
  const Named named{role, path, text};
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return named.Error(absl::StrCat("cannot be read: ", std::strerror(errno)));
  const absl::Cleanup close_file = [file] { close(file); };
  for (std::array<char, 8192> piece; text.size() <= kLargestFile;) {
    const ssize_t count = read(file, piece.data(), piece.size());
    if (count < 0) return named.Error(absl::StrCat("cannot be read: ", std::strerror(errno)));
    if (count == 0) return absl::OkStatus();
    text.append(piece.data(), count);
  }
  return named.Error("is too large for a file in PEM format");
}

absl::StatusOr<TlsFiles> ReadTexts(const TlsFiles& files) {
  TlsFiles texts;
  absl::Status status = Read("certificate", files.cert, texts.cert);
  for (const absl::Status& next : {Read("key", files.key, texts.key), Read("CA", files.ca, texts.ca)}) {
    if (status.ok() || (absl::IsInvalidArgument(next) && !absl::IsInvalidArgument(status))) status = next;
  }
  if (!status.ok()) return status;
  return texts;
}

absl::StatusOr<Certificates> ReadCertificates(const Named& named) {
  const File file = named.Open();
  Certificates certificates(sk_X509_new_null());
  while (X509* next = PEM_read_bio_X509(file.get(), nullptr, nullptr, nullptr)) sk_X509_push(certificates.get(), next);
  if (sk_X509_num(certificates.get()) == 0) return named.Error("holds no certificate in PEM format");
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) return named.Error("is cut short or damaged");
  return certificates;
}

absl::Time TimeOf(const ASN1_TIME* time) {
  std::tm parts{};
  ASN1_TIME_to_tm(time, &parts);
  return absl::FromTM(parts, absl::UTCTimeZone());
}

std::string Date(const ASN1_TIME* time) {
  return absl::FormatTime("%Y-%m-%d %H:%M:%S UTC", TimeOf(time), absl::UTCTimeZone());
}

absl::Status CheckKey(const Named& named, X509* certificate, const std::string& certificate_path) {
  pem_password_cb* const no_passphrase = [](char*, int, int, void*) { return -1; };
  const Owned<EVP_PKEY, EVP_PKEY_free> key(
      PEM_read_bio_PrivateKey(named.Open().get(), nullptr, no_passphrase, nullptr));
  if (!key) return named.Error("holds no private key in PEM format, or needs a passphrase");
  if (X509_check_private_key(certificate, key.get()) != 1) {
    return named.Error(absl::StrCat("does not match the certificate ", certificate_path));
  }
  return absl::OkStatus();
}

// Returns when the first certificate on the way to the CA expires.
absl::StatusOr<absl::Time> CheckChain(const Named& cert, STACK_OF(X509) * chain, const Named& ca,
                                      STACK_OF(X509) * roots) {
  const Owned<X509_STORE_CTX, X509_STORE_CTX_free> context(X509_STORE_CTX_new());
  X509_STORE_CTX_init(context.get(), nullptr, sk_X509_value(chain, 0), chain);
  X509_STORE_CTX_set0_trusted_stack(context.get(), roots);
  // As in gRPC's handshakes, the CA need not be a root.
  X509_STORE_CTX_set_flags(context.get(), X509_V_FLAG_PARTIAL_CHAIN | X509_V_FLAG_TRUSTED_FIRST);
  if (X509_verify_cert(context.get()) == 1) {
    STACK_OF(X509)* verified = X509_STORE_CTX_get0_chain(context.get());
    absl::Time expiry = absl::InfiniteFuture();
    for (int i = 0; i < sk_X509_num(verified); ++i) {
      expiry = std::min(expiry, TimeOf(X509_get0_notAfter(sk_X509_value(verified, i))));
    }
    return expiry;
  }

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

absl::StatusOr<absl::Time> CheckTexts(const TlsFiles& files, const TlsFiles& texts) {
  const Named cert{"certificate", files.cert, texts.cert};
  const Named key{"key", files.key, texts.key};
  const Named ca{"CA", files.ca, texts.ca};
  // Errors left in this thread's queue would be blamed on its next handshake.
  const absl::Cleanup clear_errors = [] { ERR_clear_error(); };

  const absl::StatusOr<Certificates> chain = ReadCertificates(cert);
  if (!chain.ok()) return chain.status();
  const absl::StatusOr<Certificates> roots = ReadCertificates(ca);
  if (!roots.ok()) return roots.status();
  if (absl::Status status = CheckKey(key, sk_X509_value(chain->get(), 0), files.cert); !status.ok()) return status;
  return CheckChain(cert, chain->get(), ca, roots->get());
}

// gRPC's reader ends some time after its last channel, and must never find another kind of file under the same
// number. So the descriptors of a watcher that has gone are kept for the next.
struct Spares {
  std::mutex mutex;
  std::vector<std::array<int, 2>> pairs;
};

Spares& SpareCopies() {
  static auto* const spares = new Spares;
  return *spares;
}

// A key's file may also hold certificates, which are no part of the chain.
std::string KeyAlone(const std::string& text) {
  const size_t begin = text.rfind("-----BEGIN", text.find("PRIVATE KEY-----"));
  const size_t end = text.find("PRIVATE KEY-----", text.find("-----END", begin));
  return text.substr(begin, end - begin) + "PRIVATE KEY-----\n";
}

// Makes `copy` a file in memory with this text, in one step. `version` stands for its time, by which gRPC notices a
// change between its reads of the key and of the certificate.
absl::Status Replace(int& copy, const std::string& text, time_t version) {
  const int fresh = memfd_create("epochcast-tls", MFD_CLOEXEC);
  const std::array<timespec, 2> times{{{.tv_sec = version}, {.tv_sec = version}}};
  const bool whole = fresh >= 0 && write(fresh, text.data(), text.size()) == std::ssize(text) &&
                     futimens(fresh, times.data()) == 0 && (copy < 0 || dup3(fresh, copy, O_CLOEXEC) >= 0);
  const absl::Status status =
      whole ? absl::OkStatus()
            : absl::ResourceExhaustedError(absl::StrCat("cannot copy the TLS files: ", std::strerror(errno)));
  if (whole && copy < 0) {
    copy = fresh;
  } else if (fresh >= 0) {
    close(fresh);
  }
  return status;
}

}  // namespace

absl::Status CheckTlsFiles(const TlsFiles& files) {
  const absl::StatusOr<TlsFiles> texts = ReadTexts(files);
  return texts.ok() ? CheckTexts(files, *texts).status() : texts.status();
}

absl::StatusOr<std::unique_ptr<TlsWatcher>> TlsWatcher::Start(const TlsFiles& files) {
  std::unique_ptr<TlsWatcher> watcher(new TlsWatcher(files));
  if (absl::Status loaded = watcher->Reload(); !loaded.ok()) return loaded;
  watcher->thread_ = std::jthread([self = watcher.get()](const std::stop_token& stop) {
    std::mutex mutex;
    std::condition_variable_any never;
    for (std::unique_lock lock(mutex);
         !never.wait_for(lock, stop, kReloadPeriod, [&] { return stop.stop_requested(); });) {
      // Files that are not sound are tried again, and CheckTlsFiles says what is wrong with them.
      self->Reload().IgnoreError();
    }
  });
  return watcher;
}

TlsWatcher::TlsWatcher(TlsFiles files) : files_(std::move(files)) {
  Spares& spares = SpareCopies();
  const std::lock_guard lock(spares.mutex);
  if (spares.pairs.empty()) return;
  copies_ = spares.pairs.back();
  spares.pairs.pop_back();
}

TlsWatcher::~TlsWatcher() {
  thread_ = {};
  Spares& spares = SpareCopies();
  const std::lock_guard lock(spares.mutex);
  spares.pairs.push_back(copies_);
}

TlsFiles TlsWatcher::copies() const {
  const auto path = [](int copy) { return absl::StrCat("/proc/self/fd/", copy); };
  return {.cert = path(copies_[0]), .key = path(copies_[0]), .ca = path(copies_[1])};
}

TlsFiles TlsWatcher::texts() const {
  const std::lock_guard lock(mutex_);
  return in_use_;
}

absl::Status TlsWatcher::Reload() {
  absl::StatusOr<TlsFiles> texts = ReadTexts(files_);
  if (!texts.ok()) return texts.status();
  if (version_ > 0 && texts->cert == in_use_.cert && texts->key == in_use_.key && texts->ca == in_use_.ca) {
    return absl::OkStatus();
  }
  const absl::StatusOr<absl::Time> expiry = CheckTexts(files_, *texts);
  if (!expiry.ok()) return expiry.status();
  // The certificate and its key share a file, so that they change together. Each reader passes over the other.
  absl::Status status = Replace(copies_[0], absl::StrCat(texts->cert, "\n", KeyAlone(texts->key)), ++version_);
  if (status.ok()) status = Replace(copies_[1], texts->ca, version_);
  if (!status.ok()) return status;
  const std::lock_guard lock(mutex_);
  in_use_ = *std::move(texts);
  expiry_ = absl::ToUnixSeconds(*expiry);
  return absl::OkStatus();
}

}  // namespace epochcast
