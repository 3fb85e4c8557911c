#pragma once

namespace epochcast {

// OpenSSL frees its state at exit, under any thread of gRPC's that still uses it. Called before OpenSSL's first use,
// this turns that off. It can go once no supported OpenSSL cleans up at exit.
void KeepOpenSslThroughExit();

}  // namespace epochcast
