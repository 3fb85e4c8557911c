// Broadcasts a payload, and prints the last message that the cluster has.

#include <iostream>
#include <string>

#include "epochcast/client.h"

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: echo ENDPOINT PAYLOAD\n";
    return 2;
  }
  epochcast::Client client({argv[1]});
  if (const auto receipt = client.Broadcast(argv[2]); !receipt.ok()) {
    std::cerr << receipt.status() << '\n';
    return 1;
  }
  std::string last;
  for (const epochcast::Message& message : client.Subscribe({.follow = false})) last = message.payload;
  std::cout << last << '\n';
}
