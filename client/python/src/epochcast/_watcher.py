"""Follows an election's epochs across nodes."""

from collections import deque

from ._connections import Connections
from ._proto import epoch_pb2
from ._session import Session
from ._values import Epoch
from ._waiting import Wait

_EPOCHS_AHEAD = 1024


def epoch_of(start: "epoch_pb2.StartEpoch") -> Epoch:
    return Epoch(start.ts, start.leader, start.holder)


class Watcher(Session["epoch_pb2.WatchEpochsResponse"]):
    def __init__(self, connections: Connections, request: "epoch_pb2.WatchEpochsRequest", timeout: float) -> None:
        super().__init__(connections, "EpochService/WatchEpochs", epoch_pb2.WatchEpochsResponse, timeout)
        self._request = request
        self._ahead: deque[Epoch] = deque()
        self._latest: Epoch | None = None
        self._highest_ts = 0
        # Yields the next state, or False at the end.
        self.next: Wait[Epoch | bool] = Wait(self._for_caller, self._take)

    def _take(self) -> Epoch | bool | None:
        if self._cancelled or not self._ahead:
            self._raise_if_failed()
            return False if self._ended else None
        self._for_call.notify()
        return self._ahead.popleft()

    def _opening_request(self) -> "epoch_pb2.WatchEpochsRequest":
        return self._request

    def _on_response(self, response: "epoch_pb2.WatchEpochsResponse") -> None:
        epoch = epoch_of(response.start_epoch)
        if epoch.has_leader:
            self._failover.on_serving()
        else:
            self._failover.on_answer()
        # Each node opens with its current state, which may be old news, or behind the last node's.
        if not epoch.has_leader or epoch.ts >= self._highest_ts:
            self._hand_out(epoch)
        while len(self._ahead) >= _EPOCHS_AHEAD and not self._ended:
            self._for_call.sleep()

    def _hand_out(self, epoch: Epoch) -> None:
        if epoch != self._latest:
            self._latest = epoch
            self._highest_ts = max(self._highest_ts, epoch.ts)
            self._ahead.append(epoch)
            self._for_caller.notify()
