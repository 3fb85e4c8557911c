// Preloaded into a client, this is the system's resolver for names that end in .test. NAME_n1="3 127.0.0.1 127.0.0.2"
// gives n1.test two addresses, after 3 seconds.
#include <dlfcn.h>
#include <netdb.h>
#include <unistd.h>

#include <cstdlib>
#include <sstream>
#include <string>

extern "C" int getaddrinfo(const char* name, const char* service, const addrinfo* hints, addrinfo** found) {
  static const auto real = reinterpret_cast<decltype(&getaddrinfo)>(dlsym(RTLD_NEXT, "getaddrinfo"));
  const std::string host = name == nullptr ? "" : name;
  const bool numeric = hints != nullptr && (hints->ai_flags & AI_NUMERICHOST) != 0;
  if (numeric || !host.ends_with(".test")) return real(name, service, hints, found);
  const char* entry = std::getenv(("NAME_" + host.substr(0, host.find('.'))).c_str());
  if (entry == nullptr) return EAI_NONAME;

  std::istringstream words(entry);
  unsigned seconds = 0;
  words >> seconds;
  sleep(seconds);
  // glibc frees a list one entry at a time, so lists can be joined.
  for (std::string address; words >> address; found = &(*found)->ai_next) {
    if (const int error = real(address.c_str(), service, hints, found)) return error;
  }
  return 0;
}
