#include "tests/sim/clients/cursor_user.h"

#include <memory>
#include <vector>

#include "core/broadcast/reading/cursor.h"

namespace epochcast::sim {

void CursorUser::Act() {
  Load();
  const core::Subscribe request{.no_follow = true, .causal = world_.random().Chance(0.3), .name = name()};
  // It takes one page, and then goes.
  const auto call = std::make_shared<std::weak_ptr<Call<core::BroadcastCore>>>();
  *call = AnyNode().replicate().Open(request, [this, call](const core::BroadcastIndication& indication) {
    const auto* page = std::get_if<core::Page>(&indication);
    if (page == nullptr) return;
    if (!page->name_generation) return world_.Fail(name() + " got no generation");
    Save(page->cursor, page->name_generation);
    call->lock()->Abandon();
  });
}

void CursorUser::Save(const std::string& cursor, core::Index generation) {
  checkers::CursorUse& save = ledger_.broadcast.saves.emplace_back(
      checkers::CursorUse{name(), core::ParseCursor(cursor)->prefix.index.value(), world_.now()});
  world_.Trace(name(), "saves index ", save.index);
  const core::ChangeTable request{
      .verb = internal::Command::VERB_SAVE_CURSOR, .name = name(), .cursor = cursor, .generation = generation};
  AnyNode().replicate().Open(request, [this, &save](const core::BroadcastIndication& indication) {
    const absl::Status& status = std::get<core::Ended>(indication).status;
    if (!status.ok() && !absl::IsUnavailable(status))
      world_.Fail(name() + " was wrongly refused: " + status.ToString());
    if (!status.ok()) return;
    save.returned = world_.now();
    Load();
  });
}

void CursorUser::Load() {
  AnyNode().replicate().Open(core::ListCursors{},
                             [this, began = world_.now()](const core::BroadcastIndication& indication) {
                               const auto* cursors = std::get_if<std::vector<core::CursorInfo>>(&indication);
                               if (cursors == nullptr) return;
                               const uint64_t index = cursors->empty() ? 0 : cursors->front().index.value();
                               world_.Trace(name(), "loads index ", index);
                               ledger_.broadcast.loads.push_back({name(), index, began, world_.now()});
                             });
}

}  // namespace epochcast::sim
