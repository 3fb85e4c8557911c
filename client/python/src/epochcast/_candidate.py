"""Campaigns in one election, through whichever node works."""

import math
from collections import deque
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field

from google.protobuf.duration_pb2 import Duration

from . import errors
from ._clock import now
from ._connections import Connections
from ._failover import SILENCE
from ._lease import Lease
from ._proto import epoch_pb2
from ._session import Session, log
from ._waiting import Wait

_RESIGNATION_WAIT = 0.5

# Set inside a loss callback, which must wait neither for itself nor for another that may be waiting for it.
reporting_loss = ContextVar("reporting_loss", default=False)


@dataclass
class _Stream:
    requests: deque["epoch_pb2.CampaignRequest"] = field(default_factory=deque)
    last_sent: float = 0.0
    unanswered_since: float = math.inf
    ttl: float = math.inf
    renew_every: float = math.inf
    prompted: bool = False
    # The node takes this stream for the holder's, so resigning it lets a successor start.
    granted: bool = False
    leaving: bool = False
    node_stopping: bool = False
    resigned_at: float = math.inf


class Candidate(Session["epoch_pb2.CampaignResponse"]):
    def __init__(
        self,
        connections: Connections,
        join: "epoch_pb2.CampaignRequest",
        timeout: float,
        on_lost: Callable[[Lease], object] | None,
    ) -> None:
        super().__init__(connections, "EpochService/Campaign", epoch_pb2.CampaignResponse, timeout)
        self._join = join
        self._on_lost = on_lost
        self._stream = _Stream()
        self._lease: Lease | None = None
        self._ended_ts = 0
        # Meanwhile the client keeps quiet, so slow work neither overlaps a new term nor blocks other candidates.
        self._stopping_work = False
        self._resignation: errors.Error | None = None
        self.elected = Wait(self._for_caller, self._poll_elected)

    def lease(self) -> Lease | None:
        lease = self._lease
        return lease if lease and lease.valid() else None

    def cancel(self, error: errors.Error | None = None) -> None:
        """Resigns."""
        with self._lock:
            self._resignation = self._resignation or error or errors.CancelledError("the campaign was resigned")
            self._end_term()
            self._stream.leaving = True
            self._for_timer.notify()

    def ended(self) -> Wait[bool]:
        inside = reporting_loss.get()
        return Wait(self._for_caller, lambda: (inside if self._stopping_work else self._ended) or None)

    def _poll_elected(self) -> Lease | None:
        self._raise_if_failed()
        return self.lease()

    def _wants_call(self) -> bool:
        return not (self._stopping_work or self._resignation)

    def _opening_request(self) -> None:
        self._stream = _Stream()
        self._send(self._join)

    def _next_request(self) -> "epoch_pb2.CampaignRequest | None":
        return self._stream.requests.popleft() if self._stream.requests else None

    def _send(self, request: "epoch_pb2.CampaignRequest") -> None:
        stream = self._stream
        stream.last_sent, stream.prompted = now(), False
        stream.unanswered_since = min(stream.unanswered_since, stream.last_sent)
        stamped = epoch_pb2.CampaignRequest(sent_at=int(stream.last_sent * 1e9))
        stamped.MergeFrom(request)
        stream.requests.append(stamped)
        self._for_call.notify()

    def _on_response(self, response: "epoch_pb2.CampaignResponse") -> None:
        self._expire_if_due()
        self._for_timer.notify()
        stream, event = self._stream, response.WhichOneof("event")
        if not self._call or stream.leaving:
            return
        if event in ("waiting", "grant"):
            self._failover.on_answer()
            stream.unanswered_since = math.inf
            stream.ttl, stream.renew_every = _seconds(response.ttl), _seconds(response.renew_every)
        if event == "grant":
            self._on_grant(response.grant)
        elif event == "prompt":
            stream.prompted = True
        elif event == "lost" and self._lease and self._lease.token == response.lost.ts:
            self._lose()
            stream.granted = False
        elif event == "stopping":
            if stream.granted:
                self._lose()
            stream.leaving = stream.node_stopping = True

    def _on_grant(self, grant: "epoch_pb2.CampaignResponse.Grant") -> None:
        self._failover.on_serving()
        if self._lease and self._lease.token != grant.ts:
            self._lose()
        if self._stopping_work:
            return  # The first keep-alive after the work has stopped draws the grant again.
        expires = min(now(), grant.sent_at / 1e9) + _seconds(grant.valid_for)
        self._stream.granted = True
        if self._lease:
            self._lease._renew(expires)
        elif expires > now() and grant.ts != self._ended_ts:
            self._lease = Lease(grant.ts, self._stream.ttl, expires)
            self._for_caller.notify()
        else:
            # The node would go on renewing a timestamp that the client may not use.
            self._ended_ts, self._stream.leaving = grant.ts, True

    def _tick(self) -> float:
        self._expire_if_due()
        if self._stopping_work:
            return math.inf
        wake_at = self._tend_stream() if self._call else math.inf
        if self._resignation and not self._call:
            self._end(self._resignation)
        return min(wake_at, now() + self._lease.time_left()) if self._lease else wake_at

    def _tend_stream(self) -> float:
        stream = self._stream
        if stream.leaving and stream.resigned_at == math.inf:
            stream.resigned_at = now()
            self._send(epoch_pb2.CampaignRequest(resign={}))
        if now() >= self._stream_silent_at():
            self._call_failed(SILENCE)
            return math.inf
        if stream.leaving:
            return self._stream_silent_at()
        if stream.prompted or now() >= stream.last_sent + stream.renew_every:
            self._send(epoch_pb2.CampaignRequest(keep_alive={}))
        return min(stream.last_sent + stream.renew_every, self._stream_silent_at())

    def _stream_silent_at(self) -> float:
        stream = self._stream
        if stream.leaving:
            return stream.resigned_at + _RESIGNATION_WAIT
        # A holder stays until its lease runs out, since no other node can renew it.
        return math.inf if self._lease and stream.granted else stream.unanswered_since + stream.ttl

    def _expire_if_due(self) -> None:
        if not self._lease or self._lease.valid():
            return
        self._lose()
        stream = self._stream
        if self._call and stream.granted:
            stream.leaving = True
            # If no keep-alive is overdue, it was the client that paused, and the node is as good as any.
            if now() - stream.unanswered_since >= stream.renew_every:
                self._call_failed(SILENCE)

    def _on_ok(self) -> None:
        if self._stream.node_stopping or not self._stream.leaving:
            self._call_failed(errors.UnavailableError("the node is stopping"))
        else:
            self._hang_up()
            self._failover.on_progress()

    def _on_end(self) -> None:
        self._lose()

    def _end_term(self) -> Lease | None:
        lease, self._lease = self._lease, None
        if lease:
            lease._invalidate()
            self._ended_ts = lease.token
        return lease

    def _lose(self) -> None:
        if (lease := self._end_term()) and (on_lost := self._on_lost):
            self._connections.spawn("loss callback", lambda: self._stop_work(on_lost, lease))
            self._stopping_work = True  # Only that thread clears it, so it must exist.

    def _stop_work(self, on_lost: Callable[[Lease], object], lease: Lease) -> None:
        """Runs without the lock, on a thread of its own."""
        reporting_loss.set(True)
        try:
            on_lost(lease)
        except Exception:
            log.exception("on_lost failed")
        finally:
            with self._lock:
                self._stopping_work, self._stream.prompted = False, True
                if not self._call:
                    self._failover.on_progress()
                self._for_timer.notify()
                self._for_caller.notify()


def _seconds(duration: Duration) -> float:
    return duration.seconds + duration.nanos / 1e9
