#include "client/fences.h"

#include "client/ask.h"
#include "client/logic/request_limits.h"
#include "epochcast/v1/broadcast.pb.h"

namespace epochcast::client {

absl::StatusOr<std::string> RaiseFence(const std::shared_ptr<Transport>& transport, const std::string& election,
                                       const Lease& lease) {
  v1::RaiseFenceRequest request;
  request.set_election(election);
  request.set_token(lease.token());
  // A node that denies a lease that still runs is behind, or cut off.
  const auto doubts = [&lease](const absl::Status& status) { return absl::IsAborted(status) && lease.Valid(); };
  const auto response = Ask<v1::RaiseFenceResponse>(transport, "/epochcast.v1.BroadcastService/RaiseFence", request,
                                                    absl::OkStatus(), doubts);
  if (!response.ok()) return response.status();
  return response->fence();
}

absl::StatusOr<std::vector<FenceStatus>> ListFences(const std::shared_ptr<Transport>& transport) {
  const auto list = AskForList<v1::ListFencesResponse>(transport, "/epochcast.v1.BroadcastService/ListFences",
                                                       v1::ListFencesRequest());
  if (!list.ok()) return list.status();
  std::vector<FenceStatus> fences;
  for (const v1::Fence& fence : list->fences()) {
    fences.push_back({.election = fence.election(), .token = fence.token(), .index = fence.index()});
  }
  return fences;
}

absl::Status DeleteFence(const std::shared_ptr<Transport>& transport, const std::string& election, bool* existed) {
  v1::DeleteFenceRequest request;
  request.set_election(election);
  const auto response = Ask<v1::DeleteFenceResponse>(transport, "/epochcast.v1.BroadcastService/DeleteFence", request,
                                                     CheckName("the election's name", election));
  if (existed != nullptr) *existed = response.ok() && !response->missing();
  return response.status();
}

}  // namespace epochcast::client
