"""Pipelines a client's broadcasts over one stream, and retries them so that each is delivered once."""

import copy
import math
import os
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from . import errors
from ._causality import CausalPast
from ._clock import now
from ._connections import Connections
from ._failover import NODE_FAILURES
from ._proto import broadcast_pb2
from ._session import Session
from ._values import Receipt
from ._waiting import Wait

# Nodes forget a publisher after a day. This stays well clear of that.
_IDLE_LIMIT = 3600.0
_BATCH_BYTES = 256 << 10
_FRAMING_BYTES = 64
_FENCED_OUT = errors.AbortedError("the fence is not its election's current one, so no subscriber gets the message")


class Extras(NamedTuple):
    """What most messages go without."""

    ordered: bool
    fence: str
    headers: dict[str, str]


@dataclass(slots=True, eq=False)
class Outgoing:
    payload: bytes
    topic: str
    key: str
    after: list[str]
    extras: Extras | None
    publisher: bytes = b""
    number: int = 0
    # It went to a node that then failed, and may have stored it.
    in_doubt: bool = False
    outcome: Receipt | errors.Error | None = None

    def continues(self, previous: "Outgoing") -> bool:
        """Whether it can join the publication of the message before it."""
        return (
            self.topic == previous.topic
            and self.extras == previous.extras
            and self.publisher is previous.publisher
            and not (self.key or self.after)
        )


class Publisher(Session["broadcast_pb2.BroadcastStreamResponse"]):
    def __init__(
        self, connections: Connections, past: CausalPast, timeout: float, window_messages: int, window_bytes: int
    ) -> None:
        method = "BroadcastService/BroadcastStream"
        super().__init__(connections, method, broadcast_pb2.BroadcastStreamResponse, timeout)
        self._past = past
        self._window_messages = window_messages
        self._window_bytes = window_bytes
        self._sent: deque[Outgoing] = deque()
        self._unsent: deque[Outgoing] = deque()
        self._unsettled_bytes = 0
        self._settled = 0
        self._unreported: dict[Outgoing, None] = {}
        # After a refusal one message goes at a time, or else failing a full window would take quadratic time.
        self._probing = False
        self._abandoned = False
        self._lost_data = False
        # The refusal that last left a gap in the numbers.
        self._gap_cause: errors.Error | None = None
        self._take_new_id()
        # Waits until `try_submit` is worth another call.
        self.room: Wait[bool] = Wait(self._for_caller, lambda: self._has_room() or bool(self._error) or None)

    def try_submit(self, message: Outgoing) -> bool:
        """Queues the message, unless the window is full."""
        self._connections.process.refuse_if_left()
        with self._lock:
            self._raise_if_failed()
            if not self._has_room():
                return False
            if not self._unsent:
                if not self._sent:
                    self._leave_idleness()
                self._for_call.notify()
            # Ctrl-C can come after any call, and there is none between these two changes.
            self._unsettled_bytes += len(message.payload)
            self._unsent.append(message)
            return True

    def receipt(self, message: Outgoing) -> Wait[Receipt]:
        return Wait(self._for_caller, lambda: self._report(message))

    def flushed(self) -> Wait[bool]:
        """Waits for all that is submitted now, and raises the first failure that has not been raised yet."""
        self._connections.process.refuse_if_left()
        with self._lock:
            submitted = self._settled + self._unsettled()

        def poll() -> bool | None:
            if self._settled < submitted:
                return None
            failed, self._unreported = self._unreported, {}
            if failed:
                self._report(next(iter(failed)))
            return True

        return Wait(self._for_caller, poll)

    def _has_room(self) -> bool:
        return self._unsettled() < self._window_messages and self._unsettled_bytes < self._window_bytes

    def _unsettled(self) -> int:
        return len(self._sent) + len(self._unsent)

    def _leave_idleness(self) -> None:
        if now() - self._last_acknowledged_at >= _IDLE_LIMIT:
            self._take_new_id()
        self._failover.on_progress()
        if not self._call:
            self._for_timer.notify()

    def _report(self, message: Outgoing) -> Receipt | None:
        if isinstance(message.outcome, errors.Error):
            self._unreported.pop(message, None)
            raise copy.copy(message.outcome)
        return message.outcome

    def _take_new_id(self) -> None:
        self._id = os.urandom(16)
        self._last_number = 0
        self._last_acknowledged_at = math.inf

    def _wants_call(self) -> bool:
        return self._unsettled() > 0

    def _on_abandoned(self) -> None:
        self._abandoned = True
        self._for_timer.notify()

    def _tick(self) -> float:
        if self._abandoned and not self._unsettled():
            self._end(errors.CancelledError("the client is gone"))
        # This notices in time that an open call has fallen silent, without a wake-up for each message.
        return now() + self._failover.patience if self._call else math.inf

    def _opening_request(self) -> None:
        self._past.begin_call()

    def _next_request(self) -> "broadcast_pb2.BroadcastStreamRequest | None":
        if not self._unsent or (self._probing and self._sent):
            return None
        limit = 0 if self._probing else _BATCH_BYTES
        request = broadcast_pb2.BroadcastStreamRequest()
        size, previous = 0, None
        while self._unsent and (size == 0 or size + len(self._unsent[0].payload) <= limit):
            message = self._unsent.popleft()
            if not message.key and not message.number:
                self._last_number += 1
                message.publisher, message.number = self._id, self._last_number
            if previous is None or not message.continues(previous):
                publication = self._begin_publication(request, message)
                size += publication.ByteSize()
                add_payload = publication.payloads.append
            add_payload(message.payload)
            size += len(message.payload) + _FRAMING_BYTES
            self._sent.append(message)
            previous = message
        return request

    def _begin_publication(
        self, request: "broadcast_pb2.BroadcastStreamRequest", first: Outgoing
    ) -> "broadcast_pb2.Publication":
        publication = request.publications.add(
            topic=first.topic, key=first.key, after=first.after, publisher=first.publisher, first_number=first.number
        )
        if first.extras:
            publication.ordered, publication.fence, headers = first.extras
            for name, value in headers.items():
                publication.headers.add(name=name, value=value)
        self._past.name_in(publication)
        return publication

    def _on_response(self, response: "broadcast_pb2.BroadcastStreamResponse") -> None:
        self._past.add_response(response)
        if not response.acknowledgements:
            return
        for run in response.acknowledgements:
            self._acknowledge(run)
        if self._probing:
            self._probing = self._lost_data = False
            self._for_call.notify()
        if self._abandoned:
            self._for_timer.notify()
        self._failover.on_progress()
        self._for_caller.notify()

    def _acknowledge(self, run: "broadcast_pb2.Acknowledgement") -> None:
        if self._sent[0].publisher is self._id:
            self._last_acknowledged_at = now()
        if run.fenced_out:
            for _ in range(run.count):
                self._sent[0].in_doubt = False  # The verdict is that of every attempt.
                self._fail(self._sent.popleft(), _FENCED_OUT, "")
            return
        origin, duplicate, stem, index = run.origin, run.duplicate, run.receipt_stem, run.first_index
        for seq in range(run.first_seq, run.first_seq + run.count):
            self._settle(self._sent.popleft(), Receipt(origin, seq, duplicate, stem, index))
            if index:
                index += 1

    def _on_hang_up(self, cause: errors.Error | None) -> None:
        while self._sent:
            self._sent[-1].in_doubt |= isinstance(cause, NODE_FAILURES)
            self._unsent.appendleft(self._sent.pop())

    def _on_end(self) -> None:
        assert self._error
        self._give_up(self._error)

    def _give_up(self, error: errors.Error) -> None:
        if not self._unsent:
            return
        if isinstance(error, NODE_FAILURES):
            while self._unsent:
                self._fail(self._unsent.popleft(), error, "what was sent may still be delivered")
            self._take_new_id()  # Nobody knows how far the numbers got.
        else:
            self._refuse(self._unsent.popleft(), error)
        self._for_caller.notify()

    def _refuse(self, refused: Outgoing, refusal: errors.Error) -> None:
        self._fail(refused, self._cause_of(refused, refusal), "an earlier attempt may still be delivered")
        self._probing = True
        # A restored cluster will never have what the client remembers. The caller's own `after` is blamed first.
        lost_data = isinstance(refusal, errors.DataLossError)
        if lost_data and (not refused.after or self._lost_data):
            self._past.forget()
        self._lost_data = lost_data
        if refused.number or lost_data:
            self._take_new_id()
            for message in self._unsent:
                if not message.in_doubt:  # With a new identity, it could be delivered twice.
                    message.publisher, message.number = b"", 0

    def _cause_of(self, refused: Outgoing, refusal: errors.Error) -> errors.Error:
        """A message in doubt keeps its number behind a gap, and the node blames the publisher for that."""
        skipped = isinstance(refusal, errors.FailedPreconditionError) and "skipped a number" in str(refusal)
        if skipped and refused.publisher is not self._id and self._gap_cause:
            return _with_note(self._gap_cause, "an earlier message was refused")
        if refused.number:
            self._gap_cause = refusal
        return refusal

    def _fail(self, message: Outgoing, error: errors.Error, doubt: str) -> None:
        self._settle(message, _with_note(error, doubt) if message.in_doubt else error)
        if len(self._unreported) < self._window_messages:
            self._unreported[message] = None

    def _settle(self, message: Outgoing, outcome: Receipt | errors.Error) -> None:
        self._settled += 1
        self._unsettled_bytes -= len(message.payload)
        message.payload, message.outcome = b"", outcome


def _with_note(error: errors.Error, note: str) -> errors.Error:
    return type(error)(f"{error} ({note})")
