// Calls that end by themselves, made on the caller's thread through whichever node works.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "client/response_reader.h"
#include "client/transport.h"

namespace epochcast::client {

// If `precondition` is an error, that is the answer.
template <typename Response, typename Request>
absl::StatusOr<Response> Ask(const std::shared_ptr<Transport>& transport, const char* method, const Request& request,
                             const absl::Status& precondition,
                             std::function<bool(const absl::Status&)> doubts = nullptr) {
  ResponseReader<Request, Response> reader(
      transport, transport->NewFailover(transport->options().timeout),
      {.method = method, .request = [&request] { return request; }, .doubts = std::move(doubts)}, precondition);
  if (Response response; reader.Next(response, absl::InfiniteFuture())) return response;
  return reader.status();
}

// All the pieces of one node's answer, merged. With `only_on`, no other endpoint is tried.
template <typename Response, typename Request>
absl::StatusOr<Response> AskForList(const std::shared_ptr<Transport>& transport, const char* method,
                                    const Request& request, std::optional<size_t> only_on = std::nullopt) {
  Response whole;
  const auto start_over = [&] {
    whole.Clear();
    return request;
  };
  const absl::Duration timeout = transport->options().timeout;
  ResponseReader<Request, Response> reader(
      transport,
      only_on ? Failover({transport->endpoints()[*only_on]}, 0, timeout, BootTime()) : transport->NewFailover(timeout),
      {.method = method, .request = start_over, .first_endpoint = only_on.value_or(0), .ends = true}, absl::OkStatus());
  for (Response piece; reader.Next(piece, absl::InfiniteFuture());) whole.MergeFrom(piece);
  if (absl::Status status = reader.status(); !status.ok()) return status;
  return whole;
}

}  // namespace epochcast::client
