// A service that follows epoch changes, here to know where to send its requests.
//
//   build/bin/follow_epochs ELECTION ENDPOINT...

#include <iostream>

#include "epochcast/client.h"

int main(int argc, char** argv) {
  if (argc < 3) {
    std::cerr << "usage: follow_epochs ELECTION ENDPOINT...\n";
    return 2;
  }
  epochcast::Client client({argv + 2, argv + argc});

  // The watch moves to another node by itself, and its timestamps never go down.
  epochcast::EpochWatch watch = client.WatchEpochs({.election = argv[1]});
  std::cout << std::unitbuf;
  for (const epochcast::Epoch& epoch : watch) {
    if (epoch.has_leader()) {
      std::cout << "epoch " << epoch.ts << ": send requests to " << epoch.holder << '\n';
    } else {
      std::cout << "no leader: hold requests back\n";
    }
  }
  std::cerr << watch.status() << '\n';
  return 1;
}
