"""Saves a named subscription's progress in the background, one save at a time."""

import copy
import math
from collections.abc import Callable

from . import errors
from ._clock import now
from ._connections import Connections
from ._failover import depends_on_the_node
from ._progress import Progress
from ._proto import broadcast_pb2
from ._session import Session, log
from ._waiting import Signal, Wait

_SAVE_INTERVAL = 0.1
_MOST_HOLES = 100_000


class Saver(Session["broadcast_pb2.SaveCursorResponse"]):
    """It shares its subscriber's lock, and outlives it for as long as messages may yet be done."""

    def __init__(
        self,
        connections: Connections,
        request: "broadcast_pb2.SaveCursorRequest",
        timeout: float,
        for_caller: Signal,
        on_refusal: Callable[[errors.Error], None],
    ) -> None:
        method, response = "BroadcastService/SaveCursor", broadcast_pb2.SaveCursorResponse
        super().__init__(connections, method, response, timeout, for_caller.lock)
        self._for_caller = for_caller
        self._request = request
        self._on_refusal = on_refusal
        self._progress = Progress()
        self._opened = self._saving = self._unsaved = self._finishing = False
        self._saved = ""
        self._next_at = 0.0
        # Saves that have begun, and that have ended, with how the last one did.
        self._begun = self._settled = 0
        self._failure: errors.Error | None = None
        self._hurry = False
        self.told = False
        """The caller has been given the failure that ended it."""

    @property
    def error(self) -> errors.Error | None:
        return self._error

    def on_stream_response(self, response: "broadcast_pb2.SubscribeResponse") -> None:
        if not self._opened:
            self._opened, self._request.name_generation = True, response.name_generation

    def on_passed(self, handed_out: int, cursor: str) -> None:
        self._progress.on_response(handed_out, cursor)
        self._note_change()

    def on_done(self, ordinal: int, stem: str, seq: int) -> None:
        self._connections.process.refuse_if_left()
        with self._lock:
            if self._ended or self._finishing:
                return
            self._progress.on_done(ordinal, stem, seq)
            if not self._unsaved:
                self._note_change()
            if self._progress.holes > _MOST_HOLES:
                why = f"over {_MOST_HOLES} messages were passed over and are not done, so the cursor cannot move"
                self._end(errors.ResourceExhaustedError(why))

    def saved(self) -> Wait[bool]:
        """Waits until all that is done now is saved, and raises if an attempt fails."""
        self._connections.process.refuse_if_left()
        with self._lock:
            failures_from, target = self._settled + 1, self._begun + self._unsaved
            self._hurry = self._unsaved
            self._for_timer.notify()

        def poll() -> bool | None:
            if failure := self._error or (self._settled >= failures_from and self._failure):
                self.told = self._ended
                raise copy.copy(failure)
            return self._settled >= target or self._ended or None

        return Wait(self._for_caller, poll)

    def cancel(self, error: errors.Error | None = None) -> None:
        """Saves once more, and ends."""
        with self._lock:
            self._finishing = True
            self._for_timer.notify()

    def _note_change(self) -> None:
        self._unsaved = True
        self._for_timer.notify()

    def _wants_call(self) -> bool:
        return self._saving

    def _tick(self) -> float:
        if self._saving:
            return math.inf
        if self._unsaved:
            if now() < self._next_at and not (self._hurry or self._finishing):
                return self._next_at
            self._begin()
        if self._finishing and not self._saving:
            self._end(None)
        return math.inf

    def _begin(self) -> None:
        self._unsaved = self._hurry = False
        self._begun += 1
        self._request.cursor = self._progress.cursor()
        if self._request.cursor in ("", self._saved):
            self._settle(None)
        else:
            self._saving = True
            self._failover.on_progress()

    def _settle(self, failure: errors.Error | None) -> None:
        self._saving, self._settled, self._failure = False, self._begun, failure
        self._next_at = now() + _SAVE_INTERVAL
        self._for_caller.notify()

    def _opening_request(self) -> "broadcast_pb2.SaveCursorRequest":
        return self._request

    def _on_response(self, response: "broadcast_pb2.SaveCursorResponse") -> None:
        self._saved = self._request.cursor
        self._settle(None)
        self._hang_up()

    def _give_up(self, error: errors.Error) -> None:
        if self._finishing or not depends_on_the_node(error):
            self._end(error)
        else:
            self._settle(error)
            self._note_change()

    def _on_end(self) -> None:
        if self._error:
            log.warning("the cursor %r was not saved: %s", self._request.name, self._error)
            self._on_refusal(self._error)
