"""Reads a subscription a little ahead of its caller, and resumes it on another node."""

import math
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from . import errors
from ._causality import CausalPast
from ._clock import now
from ._connections import Connections
from ._failover import SILENCE
from ._proto import broadcast_pb2
from ._saver import Saver
from ._session import Session
from ._values import Message
from ._waiting import Wait

_RESPONSES_AHEAD = 2
# An idle stream has a response every second. A node that is stuck may still answer pings.
_LONGEST_QUIET = 5.0


@dataclass
class _EndOfResponse:
    cursor: str
    caught_up: bool


class Subscriber(Session["broadcast_pb2.SubscribeResponse"]):
    def __init__(
        self, connections: Connections, past: CausalPast, request: "broadcast_pb2.SubscribeRequest", timeout: float
    ) -> None:
        super().__init__(connections, "BroadcastService/Subscribe", broadcast_pb2.SubscribeResponse, timeout)
        self._past = past
        self._request = request
        self._ahead: deque[Message | _EndOfResponse] = deque()
        self._responses_ahead = 0
        self._received = _EndOfResponse("", caught_up=False)
        self._passed: Message | _EndOfResponse = self._received
        self._answered = False
        self._expected_by = math.inf
        self.caught_up = False
        self.saver: Saver | None = None
        self._handed_out = 0
        self._last_save: Wait[bool] | None = None
        # Yields the next message, or False at the end.
        self.next: Wait[Message | bool] = Wait(self._for_caller, self._take)

    @property
    def cursor(self) -> str:
        return self._passed.cursor

    def attach_saver(self, fence: str, timeout: float) -> Saver:
        """For a request with a name, before the start."""
        # Messages keep the subscriber, and the saver goes on until they are all gone.
        cancel = weakref.WeakMethod(self.cancel)

        def on_refusal(error: errors.Error) -> None:
            if method := cancel():
                method(error)

        request = broadcast_pb2.SaveCursorRequest(name=self._request.name, fence=fence)
        self.saver = Saver(self._connections, request, timeout, self._for_caller, on_refusal)
        weakref.finalize(self, self.saver.abandon).atexit = False
        return self.saver

    def stop_by(self, work: Callable[[], None]) -> None:
        """For callers, who may be in a signal handler or a forked child."""
        self._connections.stop(work)

    def started(self) -> Wait[bool]:
        """From "now", waits until a node has fixed the starting point."""

        def poll() -> bool | None:
            if self._received.cursor or getattr(self._request, "from") != "now":
                return True
            self._raise_if_failed()
            return None

        return Wait(self._for_caller, poll)

    def on_done(self, ordinal: int, stem: str, seq: int) -> None:
        assert self.saver
        self.saver.on_done(ordinal, stem, seq)

    def _take(self) -> Message | bool | None:
        self._pass_end_of_response()  # In case Ctrl-C cut the last call short.
        if self._cancelled or not self._ahead:
            return self._at_end() if self._ended else None
        message = self._passed = self._ahead.popleft()
        assert isinstance(message, Message)
        if not message.index:
            self._past.add_position(message.origin, message.seq)
        if self.saver:
            message._reader, message._ordinal = self, self._handed_out
            self._handed_out += 1
        self._pass_end_of_response()
        return message

    def _at_end(self) -> bool | None:
        if self.saver and self._error is self.saver.error:
            self.saver.told = bool(self._error)
        self._raise_if_failed()
        if self._cancelled or not self.saver:
            return False
        self._last_save = self._last_save or self.saver.saved()
        return False if self._last_save.poll() else None

    def _pass_end_of_response(self) -> None:
        if self._ahead and isinstance(end := self._ahead[0], _EndOfResponse):
            self._for_call.notify()
            self._passed, self.caught_up = end, end.caught_up
            if self.saver:
                self.saver.on_passed(self._handed_out, end.cursor)
            self._responses_ahead -= 1
            self._ahead.popleft()

    def _tick(self) -> float:
        if now() >= self._expected_by:
            self._call_failed(SILENCE)
        return min(self._expected_by, now() + _LONGEST_QUIET)

    def _postpone(self, delay: float) -> None:
        super()._postpone(delay)
        self._expected_by += delay

    def _on_hang_up(self, cause: object) -> None:
        self._answered, self._expected_by = False, math.inf

    def _opening_request(self) -> "broadcast_pb2.SubscribeRequest":
        if self._received.cursor:
            # "start", "now" and a name all move, so they hold only until a node has said where they are.
            setattr(self._request, "from", self._received.cursor)
            self._request.ClearField("since_micros")
            self._request.ClearField("name")
        return self._request

    def _on_response(self, response: "broadcast_pb2.SubscribeResponse") -> None:
        # A node without a majority answers too, so only progress counts.
        if response.caught_up or response.delivers or (self._answered and response.cursor != self._received.cursor):
            self._failover.on_serving()
        self._answered = True
        if self.saver:
            self.saver.on_stream_response(response)
        self._received = _EndOfResponse(response.cursor, response.caught_up or self._received.caught_up)
        if self._ahead and not response.delivers:
            self._ahead[-1] = self._received
        else:
            self._queue(response)
        if response.caught_up and self._request.no_follow:
            self._end(None)
            return
        self._expected_by = math.inf  # Time spent waiting for the caller is not the node's.
        while self._responses_ahead >= _RESPONSES_AHEAD and not self._ended:
            self._for_call.sleep()
        self._expected_by = now() + _LONGEST_QUIET

    def _queue(self, response: "broadcast_pb2.SubscribeResponse") -> None:
        stem = ""
        for deliver in response.delivers:
            stem = deliver.cursor_stem or stem
            headers = {header.name: header.value for header in deliver.headers} if deliver.headers else None
            self._ahead.append(
                Message(
                    deliver.origin,
                    deliver.seq,
                    deliver.topic,
                    deliver.payload,
                    stem,
                    deliver.index,
                    deliver.time_micros,
                    headers,
                )
            )
        if response.delivers:
            # Naming these a little before they are handed out is safe, and takes one lock for them all.
            self._past.add_index(response.delivers[-1].index)
        self._ahead.append(self._received)
        self._responses_ahead += 1
        self._pass_end_of_response()
        self._for_caller.notify()
