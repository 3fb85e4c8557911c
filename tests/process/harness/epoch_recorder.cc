#include "tests/process/harness/epoch_recorder.h"

#include "epochcast/v1/epoch.grpc.pb.h"
#include "tests/process/harness/stock_channel.h"

namespace epochcast::process {

EpochRecorder::EpochRecorder(const Node& node, Options options)
    : node_(node), options_(std::move(options)), watcher_([this](const std::stop_token& stop) { Watch(stop); }) {
  if (!options_.election.empty() || options_.eventual) return;
  questioner_ = std::jthread([this](const std::stop_token& stop) { QuestionLeader(stop); });
}

Epoch EpochRecorder::current() const {
  const std::lock_guard lock(mutex_);
  return current_;
}

std::deque<checkers::WatchLog> EpochRecorder::logs() const {
  const std::lock_guard lock(mutex_);
  return logs_;
}

std::deque<checkers::Tenure> EpochRecorder::tenures() const {
  std::unique_lock lock(mutex_);
  std::deque<checkers::Tenure> spans = tenures_;
  lock.unlock();
  // A single answer names no instant for sure.
  std::erase_if(spans, [](const checkers::Tenure& tenure) { return tenure.until < tenure.from; });
  return spans;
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

  // A node that is no member refuses for as long as it runs.
  for (Duration pause = 50ms; !stop.stop_requested(); std::this_thread::sleep_for(pause)) {
    const int wipes = node_.wipes();
    // A new channel has no backoff to wait out.
    const auto stub = v1::EpochService::NewStub(StockChannel(node_.endpoint(), {}, arguments));
    grpc::ClientContext context;
    const std::stop_callback cancel(stop, [&] { context.TryCancel(); });
    const auto stream = stub->WatchEpochs(&context, request);
    bool first = true;
    for (v1::WatchEpochsResponse response; stream->Read(&response); first = false) {
      // The answer could be from either disk.
      if (first && node_.wipes() != wipes) break;
      const v1::StartEpoch& epoch = response.start_epoch();
      Record({.ts = epoch.ts(), .leader = epoch.leader(), .holder = epoch.holder(), .opens_stream = first}, wipes);
    }
    pause = first ? std::min<Duration>(pause * 5 / 4, 500ms) : 50ms;
    context.TryCancel();
    static_cast<void>(stream->Finish());
    const std::lock_guard lock(mutex_);
    current_ = {};
  }
}

void EpochRecorder::Record(const checkers::Shown& shown, int wipes) {
  const std::lock_guard lock(mutex_);
  if (shown.opens_stream) {
    ++streams_opened_;
    if (std::exchange(wipes_, wipes) != wipes) {
      logs_.push_back({.node = node_.name(), .election = options_.election, .eventual = options_.eventual});
    }
  }
  logs_.back().shown.push_back(shown);
  current_ = {.ts = shown.ts, .leader = shown.leader, .holder = shown.holder};
}

// A stream does not say until when an epoch held. Two answers do: from the first one's arrival to the second question.
void EpochRecorder::QuestionLeader(const std::stop_token& stop) {
  std::unique_ptr<v1::EpochService::Stub> stub;
  // A token that a later run holds again makes a second tenure, which the checker refuses.
  std::pair<int, uint64_t> run_and_token;
  for (; !stop.stop_requested(); std::this_thread::sleep_for(10ms)) {
    if (current().leader != node_.name()) continue;
    if (!stub) stub = v1::EpochService::NewStub(StockChannel(node_.endpoint(), {}));
    grpc::ClientContext context;
    const std::stop_callback cancel(stop, [&] { context.TryCancel(); });
    v1::GetEpochResponse response;
    const int run = node_.runs();
    const auto asked = Now();
    if (!stub->GetEpoch(&context, {}, &response).ok()) stub.reset();
    const auto answered = Now();
    const v1::StartEpoch& epoch = response.start_epoch();
    if (epoch.leader() != node_.name() || node_.runs() != run) continue;

    const std::lock_guard lock(mutex_);
    if (const std::pair held(run, epoch.ts()); std::exchange(run_and_token, held) == held) {
      tenures_.back().until = asked;
    } else {
      tenures_.push_back({.holder = epoch.holder(), .ts = epoch.ts(), .from = answered, .until = asked});
    }
  }
}

}  // namespace epochcast::process
