"""One channel to an endpoint. New calls use it until one of its calls fails, and it lasts as long as they do."""

import _thread
import contextlib
import weakref
from typing import Any

import grpc

from . import _process
from ._clock import now
from ._locks import new_lock
from ._marked_socket import MarkedSocket
from ._pulse import TICK, Pulse

_DAY_MS = 24 * 3600 * 1000
_ALARMS = (0.02, 0.06, 0.15)


class Connection:
    def __init__(self, endpoint: str, target: str, pems: tuple[bytes, ...]) -> None:
        self.socket = MarkedSocket()
        self.pulse = Pulse(self.socket.measure)
        options = [
            # The target has only addresses, and the node's certificate has the name.
            ("grpc.default_authority", endpoint),
            # Pulse stands in for gRPC's pings, which take a slow link for a dead one. They are not quite off, because
            # gRPC would then not mark the socket.
            ("grpc.keepalive_time_ms", _DAY_MS),
            ("grpc.keepalive_timeout_ms", self.socket.mark),
            # Despite its name, this is the time limit on connecting.
            ("grpc.min_reconnect_backoff_ms", 2000),
            ("grpc.enable_retries", 0),
            ("grpc.enable_http_proxy", 0),
            ("grpc.use_local_subchannel_pool", 1),
        ]
        if pems:
            self.channel = grpc.secure_channel(target, grpc.ssl_channel_credentials(*pems), options)
        else:
            self.channel = grpc.insecure_channel(target, options)
        _process.current.connections[id(self)] = self
        _process.hold_threads_at_forks()
        self._dropped = weakref.finalize(self, _close_soon, self.channel, _process.current)
        self._dropped.atexit = False
        self._lock = new_lock()
        self._probe: Any = None
        self._alarms: list[Any] = []
        self._next_tick = now() + TICK

    def watch(self) -> float:
        """Keeps the pulse going, for whoever has a call here. Returns when to be called next."""
        with self._lock:
            if now() >= self._next_tick and not self.pulse.dead:
                self._next_tick = now() + TICK
                if self.pulse.on_tick(probe_unanswered=bool(self._probe and not self._probe.done())):
                    # Any answer will do, an error too.
                    check: Any = self.channel.unary_unary("/grpc.health.v1.Health/Check")
                    self._probe = check.future(b"")
                if self.pulse.dead:
                    self.socket.shutdown()
            return self._next_tick

    def wake_soon(self) -> None:
        """A fork waits for gRPC's thread, which sleeps for a second unless a call ends. A lease is shorter."""
        with contextlib.suppress(ValueError):  # The channel is closed.
            watch: Any = self.channel.unary_stream("/grpc.health.v1.Health/Watch")
            self._alarms = [watch(b"", timeout=seconds) for seconds in _ALARMS]

    def close(self) -> None:
        self._dropped.detach()
        if self._probe and not self._probe.done():
            self.socket.shutdown()
        self.channel.close()


def _close_soon(channel: grpc.Channel, owner: _process.Process) -> None:
    """A finalizer may run under any lock, or on the thread of gRPC's that `close` waits for."""
    if not owner.left:
        _thread.start_new_thread(channel.close, ())
