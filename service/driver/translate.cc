#include "service/driver/translate.h"

#include <span>

#include "core/broadcast/logs/payloads.h"
#include "core/broadcast/reading/cursor.h"
#include "core/check.h"

namespace epochcast::service {
namespace {

// The fields that BroadcastRequest and Publication share.
template <class Message, class Payloads>
core::Publication ToPublication(const Message& message, const Payloads& payloads, uint64_t first_number) {
  core::Publication publication{.topic = message.topic(),
                                .key = message.key(),
                                .after = {message.after().begin(), message.after().end()},
                                .publisher = message.publisher(),
                                .first_number = first_number,
                                .after_index = core::Index(message.after_index()),
                                .ordered = message.ordered(),
                                .fence = message.fence()};
  for (const v1::Header& header : message.headers()) publication.headers.emplace_back(header.name(), header.value());

  size_t bytes = 0;
  for (const std::string& payload : payloads) bytes += sizeof(core::PayloadLength) + payload.size();
  publication.body.reserve(bytes);
  for (const std::string& payload : payloads) core::AppendPayload(payload, publication.body);

  std::vector<core::Position> positions;
  positions.reserve(message.after_positions_size());
  for (const v1::Position& position : message.after_positions()) {
    positions.push_back({core::OriginId(position.origin()), core::Seq(position.seq())});
  }
  publication.after_positions = core::Frontier(std::move(positions));
  return publication;
}

}  // namespace

core::Publish ToCore(const v1::BroadcastRequest& request) {
  core::Publish publish{.first = true, .last = true};
  publish.publications.push_back(ToPublication(request, std::span(&request.payload(), 1), request.number()));
  return publish;
}

core::Publish ToCore(const v1::BroadcastStreamRequest& request, bool first) {
  core::Publish publish{.first = first};
  publish.publications.reserve(request.publications_size());
  for (const v1::Publication& publication : request.publications()) {
    publish.publications.push_back(ToPublication(publication, publication.payloads(), publication.first_number()));
  }
  return publish;
}

core::Subscribe ToCore(const v1::SubscribeRequest& request) {
  return {.from = request.from(),
          .topics = {request.topics().begin(), request.topics().end()},
          .no_follow = request.no_follow(),
          .compact_cursors = request.compact_cursors(),
          .causal = request.order() == v1::ORDER_CAUSAL,
          .since_micros = request.has_since_micros() ? std::optional(request.since_micros()) : std::nullopt,
          .name = request.name()};
}

core::Trim ToCore(const v1::TrimRequest& request) { return {.before = request.before(), .force = request.force()}; }

void Fill(const core::Acknowledged& acknowledged, v1::BroadcastResponse& response) {
  core::Check(acknowledged.runs.size() == 1, "one message draws one acknowledgement");
  const core::Acknowledgement& run = acknowledged.runs.front();
  response.set_origin(run.first.origin.value());
  response.set_seq(run.first.seq.value());
  response.set_duplicate(run.duplicate);
  response.set_index(run.first_index.value());
  response.set_receipt(core::CompleteStem(core::ReceiptStem(acknowledged.cluster, run.first.origin), run.first.seq));
}

void Fill(const core::Acknowledged& acknowledged, v1::BroadcastStreamResponse& response) {
  response.Clear();
  response.mutable_acknowledgements()->Reserve(static_cast<int>(acknowledged.runs.size()));
  const v1::Acknowledgement* previous = nullptr;
  for (const core::Acknowledgement& run : acknowledged.runs) {
    v1::Acknowledgement& out = *response.add_acknowledgements();
    out.set_origin(run.first.origin.value());
    out.set_first_seq(run.first.seq.value());
    out.set_count(run.count);
    out.set_duplicate(run.duplicate);
    out.set_first_index(run.first_index.value());
    out.set_fenced_out(run.fenced_out);
    if (previous != nullptr && previous->origin() == out.origin()) {
      out.set_receipt_stem(previous->receipt_stem());
    } else {
      out.set_receipt_stem(core::ReceiptStem(acknowledged.cluster, run.first.origin));
    }
    previous = &out;
  }
  for (const core::Position end : acknowledged.folded) {
    response.mutable_folded()->set_index(acknowledged.folded_index.value());
    v1::Position& position = *response.mutable_folded()->add_positions();
    position.set_origin(end.origin.value());
    position.set_seq(end.seq.value());
  }
}

void Fill(const core::Page& page, bool compact_cursors, v1::SubscribeResponse& response) {
  response.Clear();
  response.set_cursor(page.cursor);
  response.set_caught_up(page.caught_up);
  response.set_name_generation(page.name_generation.value());
  uint32_t messages = 0;
  for (const core::Slice& slice : page.slices) messages += slice.count;
  response.mutable_delivers()->Reserve(static_cast<int>(messages));

  std::string_view stem;
  for (const core::Slice& slice : page.slices) {
    if (!slice.cursor_stem.empty()) stem = slice.cursor_stem;
    std::string_view body = slice.body;
    for (uint32_t i = 0; i < slice.count; ++i) {
      const core::Seq seq = slice.first.seq + i;
      v1::Deliver& deliver = *response.add_delivers();
      deliver.set_origin(slice.first.origin.value());
      deliver.set_seq(seq.value());
      if (slice.first_index) deliver.set_index(slice.first_index.value() + i);
      deliver.set_time_micros(slice.batch->header().wall_micros());
      for (std::string_view headers = slice.headers; !headers.empty();) {
        v1::Header& header = *deliver.add_headers();
        header.mutable_name()->assign(core::TakePayload(headers));
        header.mutable_value()->assign(core::TakePayload(headers));
      }
      if (!slice.topic.empty()) deliver.mutable_topic()->assign(slice.topic);
      deliver.mutable_payload()->assign(core::TakePayload(body));
      if (!compact_cursors) {
        // The ending alone is short enough to need no allocation.
        deliver.mutable_cursor()->assign(stem).append(core::CompleteStem({}, seq));
      } else if (i == 0 && !slice.cursor_stem.empty()) {
        deliver.set_cursor_stem(slice.cursor_stem);
      }
    }
  }
}

void Fill(const core::Page& page, v1::TrimResponse& response) { response.set_oldest_cursor(page.cursor); }

v1::MemberStanding ToApi(core::Configuration::Role role) {
  using Role = core::Configuration::Role;
  return role == Role::kNewcomer  ? v1::MEMBER_STANDING_NEWCOMER
         : role == Role::kLeaving ? v1::MEMBER_STANDING_LEAVING
                                  : v1::MEMBER_STANDING_VOTER;
}

}  // namespace epochcast::service
