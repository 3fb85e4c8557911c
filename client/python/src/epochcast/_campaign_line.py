"""One Campaigns stream, to one endpoint. A seat is a campaign's id on the stream."""

import math
import threading
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from google.protobuf.duration_pb2 import Duration

from . import errors
from ._clock import now
from ._connections import Connections
from ._failover import Failover
from ._proto import epoch_pb2
from ._session import Session

_MOST_PER_LIST = 500
_JOIN_BYTES_PER_REQUEST = 128 << 10
# Joins wait while this many requests are unanswered, and renewals while twice as many are.
_WINDOW = 4
_SHORTEST_RENEWAL = 0.001


class _Unanswered(NamedTuple):
    sent_at: float
    joins: bool
    resigned: list[int]


class CampaignLine(Session["epoch_pb2.CampaignsResponse"]):
    """It packs changes into requests of bounded size, and lets only a few go unanswered, so that a renewal never
    queues behind thousands of joins. It runs under its owner's lock, and tries nothing twice.
    """

    def __init__(
        self,
        connections: Connections,
        endpoint: str,
        lock: "threading.RLock",
        on_response: Callable[["CampaignLine", "epoch_pb2.CampaignsResponse"], None],
        on_failure: Callable[["CampaignLine", errors.Error], None],
    ) -> None:
        super().__init__(connections, "EpochService/Campaigns", epoch_pb2.CampaignsResponse, math.inf, lock)
        self.endpoint = endpoint
        self._failover = Failover([endpoint], endpoint, math.inf)
        self._report_response, self._report_failure = on_response, on_failure
        self.joins: dict[int, epoch_pb2.CampaignRequest.Join] = {}
        self.taken: list[int] = []
        self.renew: list[int] = []
        self.resigning: set[int] = set()
        self._withdraw: list[int] = []
        self._resign: list[int] = []
        self._requests: deque[epoch_pb2.CampaignsRequest] = deque()
        self._unanswered: deque[_Unanswered] = deque()
        self.answered = False
        # When it opened, or last took joins or gave a first grant.
        self.progress_at = self._renewed_at = now()
        self._ttl = self._renew_every = math.inf

    def withdraw(self, seat: int) -> None:
        if self.joins.pop(seat, None) is None:
            self._withdraw.append(seat)

    def resign(self, seat: int) -> None:
        if self.joins.pop(seat, None) is None:
            self._resign.append(seat)
            self.resigning.add(seat)

    def next_renewal(self) -> float:
        return self._renewed_at + self._renew_every if len(self._unanswered) < 2 * _WINDOW else math.inf

    def silent_at(self) -> float:
        """For a line that has answered: when a request will have waited for a ttl."""
        return self._unanswered[0].sent_at + self._ttl if self._unanswered else math.inf

    def flush(self) -> bool:
        """Sends the requests that are due. Returns whether one renews every campaign."""
        renews = renew_all = now() >= self.next_renewal()
        if renews:
            self._renewed_at = now()
        while True:
            request = epoch_pb2.CampaignsRequest(
                withdraw=_take(self._withdraw),
                resign=_take(self._resign),
                taken=_take(self.taken),
                renew=_take(self.renew),
                renew_all=renew_all,
            )
            if len(self._unanswered) < _WINDOW:
                self._take_joins(request)
            if not request.ListFields():
                return renews
            request.sent_at, renew_all = int(now() * 1e9), False
            self._unanswered.append(_Unanswered(now(), bool(request.joins), list(request.resign)))
            self._requests.append(request)
            self._for_call.notify()

    def retire(self) -> None:
        """The endpoint's next call gets a new connection, and so perhaps another node."""
        if self._call:
            self._connections.retire(self.endpoint, self._call.connection)

    def _take_joins(self, request: "epoch_pb2.CampaignsRequest") -> None:
        size = 0
        for seat in list(self.joins)[:_MOST_PER_LIST]:
            join = self.joins.pop(seat)
            request.joins.add(id=seat, join=join)
            if (size := size + join.ByteSize()) >= _JOIN_BYTES_PER_REQUEST:
                return

    def _opening_request(self) -> None:
        return None

    def _next_request(self) -> "epoch_pb2.CampaignsRequest | None":
        return self._requests.popleft() if self._requests else None

    def _on_response(self, response: "epoch_pb2.CampaignsResponse") -> None:
        if response.grants:
            self.progress_at = now()
        if response.HasField("answer") and self._unanswered:
            self.answered, self._ttl = True, seconds(response.answer.ttl)
            self._renew_every = max(seconds(response.answer.renew_every), _SHORTEST_RENEWAL)
            request = self._unanswered.popleft()
            self.resigning.difference_update(request.resigned)
            if request.joins:
                self.progress_at = now()
        self._report_response(self, response)

    def _call_failed(self, error: errors.Error) -> None:
        self.retire()
        self._end(error)

    def _on_end(self) -> None:
        if self._error:
            self._report_failure(self, self._error)


def seconds(duration: Duration) -> float:
    return duration.seconds + duration.nanos / 1e9


def _take(seats: list[int]) -> list[int]:
    taken = seats[:_MOST_PER_LIST]
    del seats[:_MOST_PER_LIST]
    return taken
