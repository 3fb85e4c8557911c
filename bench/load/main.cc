#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "bench/load/dialogue.h"
#include "bench/load/modes.h"

ABSL_FLAG(std::string, system, "library", "etcd, jetstream, or epochcast through its library or unary calls");
ABSL_FLAG(std::vector<std::string>, endpoints, {}, "Where publishers connect, in turn, and where candidates do");
ABSL_FLAG(std::vector<std::string>, read_endpoints, {}, "Where subscribers connect, in turn. The last is read back");
ABSL_FLAG(std::string, tls_cert, "", "For the library");
ABSL_FLAG(std::string, tls_key, "", "For the library");
ABSL_FLAG(std::string, tls_ca, "", "For the library");
ABSL_FLAG(size_t, size, 256, "Bytes in a payload");
ABSL_FLAG(size_t, in_flight, 1, "For each publisher");
ABSL_FLAG(size_t, publishers, 1, "Each has a client of its own");
ABSL_FLAG(size_t, subscribers, 0, "Each has a client of its own");
ABSL_FLAG(uint64_t, count, 0, "Of messages or elections");
ABSL_FLAG(bool, keys, false, "Give each message a new idempotency key");
ABSL_FLAG(bool, topics, false, "Give each message a topic of its own, with the library");
ABSL_FLAG(bool, retry, false, "Try a slow or failed write again, as the library always does");
ABSL_FLAG(bool, roaming, false, "Give each client of the library all the endpoints, and not one");
ABSL_FLAG(bool, retention, false, "Older messages may be gone when they are read back");
ABSL_FLAG(bool, unpaced, false, "A message completes when it is acknowledged, even with subscribers");
ABSL_FLAG(bool, causal, false, "Subscribe to epochcast in causal order");
ABSL_FLAG(bool, fenced, false, "Publish under a fence with the library, or to etcd if a lease's key still stands");
ABSL_FLAG(std::string, name, "", "Replay under a named cursor, or as a durable consumer of JetStream");
ABSL_FLAG(uint64_t, ack_every, 1, "How many messages one acknowledgement of a durable consumer covers");
ABSL_FLAG(std::string, prefix, "election-", "Of election names");
ABSL_FLAG(absl::Duration, ttl, absl::ZeroDuration(), "Of leases, if not the default");

int main(int argc, char** argv) {
  namespace load = epochcast::load;
  const std::vector<char*> words = absl::ParseCommandLine(argc, argv);
  const load::Options options{
      .system = absl::GetFlag(FLAGS_system),
      .endpoints = absl::GetFlag(FLAGS_endpoints),
      .read_endpoints = absl::GetFlag(FLAGS_read_endpoints),
      .tls = {absl::GetFlag(FLAGS_tls_cert), absl::GetFlag(FLAGS_tls_key), absl::GetFlag(FLAGS_tls_ca)},
      .size = absl::GetFlag(FLAGS_size),
      .in_flight = absl::GetFlag(FLAGS_in_flight),
      .publishers = absl::GetFlag(FLAGS_publishers),
      .subscribers = absl::GetFlag(FLAGS_subscribers),
      .count = absl::GetFlag(FLAGS_count),
      .keys = absl::GetFlag(FLAGS_keys),
      .topics = absl::GetFlag(FLAGS_topics),
      .retry = absl::GetFlag(FLAGS_retry),
      .roaming = absl::GetFlag(FLAGS_roaming),
      .retention = absl::GetFlag(FLAGS_retention),
      .unpaced = absl::GetFlag(FLAGS_unpaced),
      .causal = absl::GetFlag(FLAGS_causal),
      .fenced = absl::GetFlag(FLAGS_fenced),
      .name = absl::GetFlag(FLAGS_name),
      .ack_every = absl::GetFlag(FLAGS_ack_every),
      .prefix = absl::GetFlag(FLAGS_prefix),
      .ttl = absl::GetFlag(FLAGS_ttl),
  };
  constexpr std::array<std::string_view, 4> kSystems = {"library", "unary", "etcd", "jetstream"};
  const std::map<std::string_view, void (*)(const load::Options&)> modes = {
      {"publish", load::Publish}, {"replay", load::Replay},  {"stall", load::Stall},
      {"hold", load::Hold},       {"names", load::UseNames}, {"seek", load::Seek},
  };
  if (words.size() != 2 || !modes.contains(words[1]) || std::ranges::count(kSystems, options.system) == 0 ||
      options.endpoints.empty() || options.read_endpoints.empty()) {
    load::Fail(
        "usage: epochcast_load publish|replay|seek|stall|hold|names --system=library|unary|etcd|jetstream "
        "--endpoints=HOST:PORT,... --read_endpoints=HOST:PORT,... (--helpfull lists the other flags)");
  }
  modes.at(words[1])(options);
}
