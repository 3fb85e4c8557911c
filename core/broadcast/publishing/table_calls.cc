#include "core/broadcast/publishing/table_calls.h"

#include <iterator>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/broadcast/publishing/fence.h"
#include "core/broadcast/reading/cursor_lag.h"

namespace epochcast::core {
namespace {

using internal::Command;

constexpr size_t kRowsPerList = 256;
// Finding a cursor reads the order from a waypoint on.
constexpr size_t kCursorsPerTurn = 64;

std::optional<absl::Status> IfFailed(absl::Status status) {
  return status.ok() ? std::nullopt : std::optional(std::move(status));
}

}  // namespace

absl::Status TableCalls::Open(CallId call, const ChangeTable& request) {
  const bool of_fence = request.verb == Command::VERB_RAISE_FENCE || request.verb == Command::VERB_DELETE_FENCE;
  const char* what = of_fence ? "the election name" : "the cursor's name";
  if (request.name.empty()) return absl::InvalidArgumentError(std::string(what) + " is empty");
  if (absl::Status size = CheckSize(what, request.name.size(), kMaxNameBytes); !size.ok()) return size;

  Change change;
  if (request.must_exist) change.must_exist = of_fence ? RowKind::kFence : RowKind::kCursor;
  change.command.set_verb(request.verb);
  change.command.set_name(request.name);
  change.command.set_token(request.token);
  change.command.set_seen(request.generation.value());
  const bool saves = request.verb == Command::VERB_SAVE_CURSOR;
  if (saves || request.verb == Command::VERB_SET_CURSOR) {
    absl::StatusOr<Start> cursor =
        saves ? ResolveCursor(request.cursor, Receipts::kRefused, roster_.founding()) : locator_.Parse(request.cursor);
    if (!cursor.ok()) return cursor.status();
    change.cursor.emplace(std::move(*cursor));
  }
  if (!request.fence.empty()) {
    absl::StatusOr<internal::FenceText> fence = ParseFence(request.fence, roster_.cluster());
    if (!fence.ok()) return fence.status();
    change.fence = std::move(*fence);
  }
  // A save says for itself what its sender had seen. The others must first see all that came before the call.
  if (!saves) change.round = rounds_.Start();
  calls_[call] = std::move(change);
  fresh_ = true;
  return absl::OkStatus();
}

absl::Status TableCalls::Open(CallId call, RowKind listed) {
  calls_[call] = Listing{listed, rounds_.Start()};
  return absl::OkStatus();
}

void TableCalls::OnNextPage(CallId call) {
  const auto found = calls_.find(call);
  if (auto* listing = found == calls_.end() ? nullptr : std::get_if<Listing>(&found->second)) {
    listing->has_room = true;
    fresh_ = true;
  }
}

void TableCalls::EndAll(const absl::Status& status, BroadcastEffects& out) {
  for (const auto& [id, call] : std::exchange(calls_, {})) out.Indicate(id, Ended{status});
}

void TableCalls::Step(bool news, Moment moment, BroadcastEffects& out) {
  if (!std::exchange(fresh_, false) && !news) return;
  located_ = 0;
  for (auto call = calls_.begin(); call != calls_.end();) {
    std::optional<absl::Status> end =
        std::visit([&](auto& state) { return Advance(call->first, state, moment, out); }, call->second);
    if (end) out.Indicate(call->first, Ended{std::move(*end)});
    call = end ? calls_.erase(call) : std::next(call);
  }
  if (fresh_) out.WakeBy(moment.now);
}

std::optional<absl::Status> TableCalls::Advance(CallId call, Change& change, Moment /*moment*/, BroadcastEffects& out) {
  if (!change.sent) {
    fresh_ |= located_ >= kCursorsPerTurn;
    return located_ >= kCursorsPerTurn ? std::nullopt : IfFailed(Send(change));
  }
  std::optional<absl::Status> outcome = commands_.Outcome(*change.sent);
  const Command& command = change.sent->command;
  if (!outcome || !outcome->ok() || command.verb() != Command::VERB_RAISE_FENCE) return outcome;
  const auto row = order_.log().table().Find<internal::FenceRow>(RowKind::kFence, command.name());
  if (!row || row->token() != command.token()) return FencedOut();
  out.Indicate(call, Raised{FormatFence(roster_.cluster(), command.name(), *row)});
  return absl::OkStatus();
}

// Submits the command, unless it has to wait.
absl::Status TableCalls::Send(Change& change) {
  const bool saves = change.command.verb() == Command::VERB_SAVE_CURSOR;
  if (!saves) {
    if (!order_.Covers(*change.round)) return change.round->status();
    change.command.set_seen(order_.decided().end().index.value());
  }
  if (change.must_exist && !order_.log().table().rows().contains(RowKey(*change.must_exist, change.command.name()))) {
    return absl::NotFoundError("there is no such name");
  }
  if (change.fence) {
    const std::optional<uint64_t> fence = ResolveFence(*change.fence, order_, change.round);
    if (!fence && !change.round) change.round = rounds_.Start();
    if (!fence) return change.round->status();
    change.command.set_fence(*fence);
  }
  if (change.cursor) {
    const Locator::Found found = locator_.Locate(*change.cursor, change.round);
    if (!found.ok() || !*found) return found.status();
    ++located_;
    if ((*found)->missed && !saves) return locator_.BelowFloor(*change.cursor);
    if (const Index end = order_.decided().end().index; !saves && (*found)->cursor.first_index > end + 1) {
      return absl::InvalidArgumentError(
          absl::StrCat("index ", (*found)->cursor.first_index.value(), " is past the end, ", end.value()));
    }
    // A reader on another node may be below this one's floor.
    *change.command.mutable_cursor() = (saves ? std::get<Cursor>(*change.cursor) : (*found)->cursor).ToRecord();
  }
  change.round.reset();
  change.sent = commands_.Submit(std::move(change.command));
  return absl::OkStatus();
}

std::optional<absl::Status> TableCalls::Advance(CallId call, Listing& listing, Moment moment, BroadcastEffects& out) {
  if (!order_.Covers(*listing.round)) return IfFailed(listing.round->status());
  if (!std::exchange(listing.has_room, false)) return std::nullopt;

  const AgreedTable::Rows& rows = order_.log().table().rows();
  auto row = rows.lower_bound(RowKey(listing.kind, listing.from));
  const auto more = [&] { return row != rows.end() && row->first.starts_with(RowKey(listing.kind)); };
  std::vector<FenceInfo> fences;
  std::vector<CursorInfo> cursors;
  for (size_t bytes = 0; more() && fences.size() + cursors.size() < kRowsPerList && bytes < kMiB; ++row) {
    std::string name = row->first.substr(1);
    bytes += row->second.size();
    if (listing.kind == RowKind::kFence) {
      const auto fence = ParseRow<internal::FenceRow>(row->second).value_or(internal::FenceRow());
      fences.push_back({std::move(name), fence.token(), Index(fence.index())});
    } else {
      const auto cursor = ParseRow<internal::CursorRow>(row->second).value_or(internal::CursorRow());
      cursors.push_back(Describe(std::move(name), cursor, order_.decided(), floor_, moment.wall_micros));
    }
  }
  listing.kind == RowKind::kFence ? out.Indicate(call, std::move(fences)) : out.Indicate(call, std::move(cursors));
  if (!more()) return absl::OkStatus();
  listing.from = row->first.substr(1);
  return std::nullopt;
}

}  // namespace epochcast::core
