#include "tests/process/harness/epoch_recorder.h"

#include "epochcast/v1/epoch.grpc.pb.h"
#include "tests/process/harness/stock_channel.h"

namespace epochcast::process {

EpochRecorder::EpochRecorder(const Node& node, Options options)
    : node_(node), options_(std::move(options)), thread_([this](const std::stop_token& stop) { Watch(stop); }) {}

Epoch EpochRecorder::current() const {
  const std::lock_guard lock(mutex_);
  return current_;
}

std::deque<checkers::WatchLog> EpochRecorder::logs() const {
  const std::lock_guard lock(mutex_);
  return logs_;
}

void EpochRecorder::Watch(const std::stop_token& stop) {
  grpc::ChannelArguments arguments;
  if (options_.ping_every) {
    arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, static_cast<int>(options_.ping_every->count()));
    arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  }
  v1::WatchEpochsRequest request;
  request.set_election(options_.election);
  request.set_eventual(options_.eventual);

  for (; !stop.stop_requested(); std::this_thread::sleep_for(50ms)) {
    // A new channel has no backoff to wait out.
    const auto stub = v1::EpochService::NewStub(StockChannel(node_.endpoint(), {}, arguments));
    grpc::ClientContext context;
    const std::stop_callback cancel(stop, [&] { context.TryCancel(); });
    const auto stream = stub->WatchEpochs(&context, request);
    bool first = true;
    for (v1::WatchEpochsResponse response; stream->Read(&response); first = false) {
      const v1::StartEpoch& epoch = response.start_epoch();
      Record({.ts = epoch.ts(), .leader = epoch.leader(), .holder = epoch.holder(), .opens_stream = first});
    }
    static_cast<void>(stream->Finish());
    const std::lock_guard lock(mutex_);
    current_ = {};
  }
}

void EpochRecorder::Record(const checkers::Shown& shown) {
  const std::lock_guard lock(mutex_);
  if (shown.opens_stream) {
    ++streams_opened_;
    if (const int wipes = node_.wipes(); std::exchange(wipes_, wipes) != wipes) {
      logs_.push_back({.node = node_.name(), .election = options_.election, .eventual = options_.eventual});
    }
  }
  logs_.back().shown.push_back(shown);
  current_ = {.ts = shown.ts, .leader = shown.leader, .holder = shown.holder};
}

}  // namespace epochcast::process
