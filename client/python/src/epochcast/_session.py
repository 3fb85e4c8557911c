"""Keeps a call going on whichever node works. Every operation of the client is such a session."""

import copy
import logging
import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import grpc
from google.protobuf.message import Message

from . import errors
from ._clock import now
from ._connection import Connection
from ._connections import Connections
from ._failover import SILENCE, Failover, depends_on_the_node
from ._locks import new_lock
from ._waiting import Signal, Wait

Response = TypeVar("Response", bound=Message)

log = logging.getLogger("epochcast")


@dataclass
class _Call:
    endpoint: str
    connection: Connection
    # How much of the connection's time in transit is accounted for.
    time_in_transit: float
    rpc: Any = None
    writer_started: threading.Event = field(default_factory=threading.Event)


class Session(ABC, Generic[Response]):
    """One thread keeps time and opens calls, and each call has a thread that reads it.

    Subclasses hold the protocol. Their hooks, and every other method with an underscore, run under the lock.
    """

    def __init__(
        self,
        connections: Connections,
        method: str,
        response_type: type[Response],
        timeout: float,
        lock: "threading.RLock | None" = None,
    ) -> None:
        self._connections = connections
        self._method = method
        self._response_type = response_type
        self._failover = Failover(connections.endpoints, connections.preferred, timeout)
        self._lock = lock or new_lock()
        self._for_caller = Signal(self._lock, connections.process)
        self._for_timer = Signal(self._lock, connections.process)
        self._for_call = Signal(self._lock, connections.process)
        self._call: _Call | None = None
        self._ended = False
        self._cancelled = False
        self._error: errors.Error | None = None

    def start(self) -> None:
        self._connections.spawn(self._method, lambda: self._guarded(self._keep_time))

    def cancel(self, error: errors.Error | None = None) -> None:
        """Ends the session, and drops what its caller has not taken. That caller then gets `error`, if there is one."""
        with self._lock:
            if not self._cancelled:
                self._cancelled = True
                self._end(error)
                self._error = error

    def inherited(self) -> bool:
        return self._connections.inherited()

    def stop(self, wait: bool = False) -> None:
        """`cancel` for callers, who may be in a signal handler or a forked child."""

        def work() -> None:
            self.cancel()
            if wait:
                self.ended().block()

        self._connections.stop(work)

    def abandon(self) -> None:
        """For the garbage collector, which may run under any lock, and so must not wait for one for ever."""
        if not self.inherited() and self._lock.acquire(timeout=1):
            try:
                self._on_abandoned()
            finally:
                self._lock.release()

    def ended(self) -> Wait[bool]:
        return Wait(self._for_caller, lambda: self._ended or None)

    @abstractmethod
    def _opening_request(self) -> Message | None:
        """The whole request of a new call, or None if `_next_request` streams it."""

    def _next_request(self) -> Message | None:
        """What to send now, if anything. It is asked again after `_for_call` is notified."""
        return None

    @abstractmethod
    def _on_response(self, response: Response) -> None: ...

    def _on_ok(self) -> None:
        """The call has ended OK before the session had all that it wants."""
        self._call_failed(errors.UnavailableError("it ended the call"))

    def _on_hang_up(self, cause: errors.Error | None) -> None:
        """The call is over."""

    def _give_up(self, error: errors.Error) -> None:
        """A node has refused the request, or none has worked within the timeout."""
        self._end(error)

    def _on_abandoned(self) -> None:
        """Nobody can use the session any more."""
        self.cancel()

    def _on_end(self) -> None:
        """The session is over."""

    def _postpone(self, delay: float) -> None:
        """A slow link has spent this long on a queue of bytes, which is no silence."""
        self._failover.postpone(delay)

    def _wants_call(self) -> bool:
        return True

    def _tick(self) -> float:
        """Does what is due, and returns when to be called next. Notify `_for_timer` if that moves closer."""
        return math.inf

    def _call_failed(self, error: errors.Error) -> None:
        endpoint = self._failover.endpoint
        log.info("%s on %s: %r", self._method, endpoint, error)
        if self._call and depends_on_the_node(error):
            self._connections.retire(endpoint, self._call.connection)
        self._hang_up(error)
        verdict = self._failover.on_failure(error)
        if self._connections.preferred == endpoint:
            self._connections.preferred = self._failover.endpoint
        if verdict:
            self._give_up(verdict)

    def _hang_up(self, cause: errors.Error | None = None) -> None:
        call, self._call = self._call, None
        if call:
            call.rpc.cancel()
            call.writer_started.wait()
            self._on_hang_up(cause)
        self._for_call.notify()
        self._for_timer.notify()

    def _end(self, error: errors.Error | None) -> None:
        if not self._ended:
            self._ended, self._error = True, error
            self._hang_up(error)
            self._for_caller.notify()
            self._on_end()

    def _raise_if_failed(self) -> None:
        if self._error:
            raise copy.copy(self._error)  # A shared one would gather every caller's traceback.

    def _guarded(self, work: Callable[[], None]) -> None:
        """A bug on a thread of ours must reach the caller, who would otherwise wait for ever."""
        try:
            work()
        except Exception as error:
            log.exception("%s failed", self._method)
            with self._lock:
                self._end(errors.InternalError(repr(error)))

    def _keep_time(self) -> None:
        with self._lock:
            while not self._ended:
                self._connections.process.wait_out_fork()
                wake_at = self._step()
                if not self._ended:
                    self._for_timer.sleep(wake_at)

    def _step(self) -> float:
        if self._call:
            self._watch(self._call)
        if self._call and self._wants_call() and now() >= self._failover.silent_at():
            self._call_failed(SILENCE)
        wake_at = self._tick()
        if not self._ended and self._wants_call():
            if not self._call and now() >= self._failover.retry_at:
                self._open_call()
            wake_at = min(wake_at, self._failover.silent_at() if self._call else self._failover.retry_at)
        return min(wake_at, self._call.connection.watch()) if self._call else wake_at

    def _watch(self, call: _Call) -> None:
        call.connection.watch()
        pulse = call.connection.pulse
        delay = pulse.time_in_transit - call.time_in_transit
        call.time_in_transit += delay
        self._postpone(delay)
        if pulse.dead:
            self._call_failed(_stopped_answering())

    def _open_call(self) -> None:
        self._failover.on_attempt()
        try:
            connection = self._connections.connect(self._failover.endpoint)
        except errors.UnavailableError as error:
            self._call_failed(error)
            return
        channel = connection.channel
        method: Any = (f"/epochcast.v1.{self._method}", _serialize, self._response_type.FromString)
        call = _Call(self._failover.endpoint, connection, connection.pulse.time_in_transit)
        if (request := self._opening_request()) is None:
            call.rpc = channel.stream_stream(*method)(self._write(call))
        else:
            call.rpc = channel.unary_stream(*method)(request)  # A unary call is the same on the wire.
            call.writer_started.set()
        self._call = call
        self._connections.process.rpcs[id(call.rpc)] = call.rpc
        call.rpc.add_done_callback(lambda _: self._connections.adopt_this_thread())
        self._connections.spawn(f"{self._method} reader", lambda: self._guarded(lambda: self._read(call)))

    def _write(self, call: _Call) -> Iterator[Message]:
        self._connections.adopt_this_thread()
        call.writer_started.set()
        while True:
            with self._lock:
                while self._call is call and (request := self._next_request()) is None:
                    self._for_call.sleep()
                if self._call is not call:
                    return
            assert request is not None
            self._connections.process.wait_out_fork()
            yield request

    def _read(self, call: _Call) -> None:
        error = None
        try:
            for response in call.rpc:
                with self._lock:
                    if self._call is call:
                        self._on_response(response)
                self._connections.process.wait_out_fork()
        except grpc.RpcError as failure:
            error = _stopped_answering() if call.connection.pulse.dead else errors._from_rpc(failure, call.endpoint)
        with self._lock:
            if self._call is not call:
                return
            if error:
                self._call_failed(error)
            else:
                self._on_ok()


def _stopped_answering() -> errors.Error:
    return errors.UnavailableError("the node has stopped answering")


def _serialize(message: Message) -> bytes:
    return message.SerializeToString()
