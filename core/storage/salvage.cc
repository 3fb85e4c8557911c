#include "core/storage/salvage.h"

#include <string>

#include "absl/container/btree_set.h"
#include "core/broadcast/logs/logs.h"
#include "core/broadcast/logs/origins.h"
#include "core/order/order_log.h"

namespace epochcast::core {
namespace {

// The old cluster may have refused a fenced message that has no place here, behind a marker that this node lacks. A
// fence without its index lets nothing through. Commands need no such care: none is accepted from before a restore.
void ShutOutUnordered(const Logs& logs, const OrderLog& order, Salvage& salvage) {
  absl::btree_set<uint64_t> fences;
  for (const auto& [origin, log] : logs.all()) {
    Seq at = std::max(order.decided().prefix().frontier[origin], log.base.seq);
    while (at < log.settled.seq && !IsOfFormat1(origin)) {
      const BatchPtr batch = logs.batches().Peek({origin, at + 1});
      for (const internal::Run& run : batch->header().runs()) {
        if (run.fence() == 0) continue;
        fences.insert(run.fence());
        salvage.without_verdict += run.count();
      }
      at = EndOf(*batch).seq;
    }
  }
  order.table().ForEach<internal::FenceRow>(RowKind::kFence, [&](const std::string& name, internal::FenceRow row) {
    if (!fences.contains(row.index())) return;
    row.clear_index();
    salvage.write.Put(keys::Of(keys::Kind::kRow, RowKey(RowKind::kFence, name)), row.SerializeAsString());
  });
}

}  // namespace

Salvage SalvageFrom(const KeyValueReader& store) {
  const Config config;
  const WriteSequence writes;
  Salvage salvage;

  OrderLog order(config, store, writes);
  for (NodeEffects unheard; !order.tail().empty();) order.Decide(EntryPtr(order.tail().front()), unheard);
  order.Record(/*decisions_wanted=*/true, salvage.write);

  Logs logs(config, store, writes);
  logs.SetLosses(order.decided().prefix().losses);
  for (const auto& [origin, log] : logs.all()) logs.Commit(origin, log.tip.seq);
  while (logs.Settle()) {
  }
  if (!logs.settled().Covers(order.decided().prefix().frontier)) store.Damaged("the order is ahead of the logs");
  logs.Record(/*deliveries_wanted=*/true, salvage.write);
  for (const auto& [origin, log] : logs.all()) salvage.without_dependencies += log.tip.seq - log.settled.seq;

  ShutOutUnordered(logs, order, salvage);
  salvage.write.Put(std::string(kSalvagedKey), std::string());
  return salvage;
}

}  // namespace epochcast::core
