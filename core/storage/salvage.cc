#include "core/storage/salvage.h"

#include <algorithm>
#include <optional>
#include <string>

#include "core/broadcast/logs/origins.h"
#include "core/broadcast/logs/replay.h"
#include "core/membership/member_list.h"
#include "core/order/order_log.h"

namespace epochcast::core {
namespace {

// Among several members, others may have overruled what this one accepted.
void DecideIfAlone(const KeyValueReader& store, OrderLog& order, Write& out) {
  const std::optional<Configuration> members = StoredMembers(store, Lane::kReplicate);
  if (!members || members->size() != 1) return;
  for (NodeEffects unheard; !order.tail().empty();) order.Decide(EntryPtr(order.tail().front()), unheard);
  order.Record(/*decisions_wanted=*/true, out);
}

// The old cluster may have refused a fenced message that has no place here, so a log is kept only up to that. Commands
// need no such care: none is accepted from before a restore.
Frontier Keepable(const Logs& logs, Frontier ordered) {
  Frontier held;
  ordered.Advance(logs.floor());
  for (const auto& [origin, log] : logs.all()) {
    held.Advance(Position{origin, log.tip.seq});
    if (IsOfFormat1(origin)) ordered.Advance(Position{origin, log.settled.seq});
  }
  const auto unfenced = [](const internal::BatchHeader& header) {
    return std::ranges::all_of(header.runs(), [](const internal::Run& run) { return run.fence() == 0; });
  };
  Replay replay(logs, std::move(ordered));
  replay.Aim(held);
  while (const BatchPtr batch = replay.Next(unfenced)) {
    replay.Pass({OriginId(batch->header().origin()), EndOf(*batch).seq});
  }
  return replay.at();
}

}  // namespace

Salvage SalvageFrom(const KeyValueReader& store) {
  const Config config;
  const WriteSequence writes;
  Salvage salvage;
  OrderLog order(config, store, writes);
  DecideIfAlone(store, order, salvage.write);

  Logs logs(config, store, writes);
  logs.SetLosses(order.decided().prefix().losses);
  const Frontier kept = Keepable(logs, order.decided().prefix().frontier);
  for (const auto& [origin, log] : logs.all()) {
    const LogMark end = kept[origin] <= log.base.seq ? log.base : EndOf(*logs.batches().Peek({origin, kept[origin]}));
    const std::string key = keys::Of(keys::Kind::kLog, origin.value());
    auto record = Load<internal::LogRecord>(store, key);
    end.ToRecord(*record.mutable_settled());
    salvage.write.Put(key, record.SerializeAsString());
    salvage.left_out += log.tip.seq - end.seq;
  }
  salvage.write.Put(std::string(kSalvagedKey), std::string());
  return salvage;
}

}  // namespace epochcast::core
