#pragma once

#include "absl/status/status.h"
#include "epochcast/client_options.h"

namespace epochcast {

// Checks that all three files are given and readable, that the certificate is in date and is signed by the CA, and
// that the key is its own. An error names the file and the cause, which a failed handshake would not.
absl::Status CheckTlsFiles(const TlsFiles& files);

}  // namespace epochcast
