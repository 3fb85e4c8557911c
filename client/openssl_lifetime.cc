#include "client/openssl_lifetime.h"

#include <openssl/crypto.h>

namespace epochcast {

void KeepOpenSslThroughExit() { OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr); }

}  // namespace epochcast
