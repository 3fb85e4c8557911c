#pragma once

#include "bench/load/options.h"

// What the generator can do. Each mode prints lines of JSON, and ends the process.
namespace epochcast::load {

// Keeps `in_flight` messages under way on each publisher. A message completes when it is acknowledged or, with
// subscribers, when the last of them has it. With a `count` it sends that many. Otherwise it prints a line once every
// publisher is going, then a lap for each line of input, until the input closes. From epochcast it then reads back.
[[noreturn]] void Publish(const Options& options);

// Times reading the first `count` messages, which one publisher must have sent.
[[noreturn]] void Replay(const Options& options);

// Times subscribing from indexes, and from times, that are spread over `count` messages which one node took.
[[noreturn]] void Seek(const Options& options);

// Prints a line once it has `subscribers` that never read, and keeps them until the input closes.
[[noreturn]] void Stall(const Options& options);

// Stands in `count` elections, and prints a line once it has won each. When the input closes it counts its losses.
[[noreturn]] void Hold(const Options& options);

// Wins `count` elections and resigns each, `in_flight` at a time.
[[noreturn]] void UseNames(const Options& options);

}  // namespace epochcast::load
