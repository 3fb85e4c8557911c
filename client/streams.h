#pragma once

#include <memory>

#include "client/cursor_saver.h"
#include "client/publisher.h"
#include "client/transport.h"
#include "epochcast/epochs.h"
#include "epochcast/subscription.h"
#include "epochcast/v1/epoch.pb.h"

namespace epochcast::client {

// `publisher` hears of all that the subscription reads.
Subscription OpenSubscription(const std::shared_ptr<Transport>& transport, std::shared_ptr<Publisher> publisher,
                              CursorSavers& savers, const SubscribeOptions& options);

EpochWatch OpenEpochWatch(const std::shared_ptr<Transport>& transport, const EpochOptions& options);

// GetEpoch and WatchEpochs have messages of the same shape.
template <typename Request>
Request ToEpochRequest(const EpochOptions& options) {
  Request request;
  request.set_election(options.election);
  request.set_eventual(options.eventual);
  return request;
}

inline Epoch ToEpoch(const v1::StartEpoch& start) {
  return {.ts = start.ts(), .leader = start.leader(), .holder = start.holder()};
}

}  // namespace epochcast::client
