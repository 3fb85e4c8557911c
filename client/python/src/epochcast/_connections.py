"""What one client holds of the operating system: a channel to each endpoint, and threads."""

import contextlib
import threading
import weakref
from collections.abc import Callable

import grpc

from . import _process
from ._locks import new_lock, outside_locks
from ._tls import TlsFiles, read_pems
from .errors import InvalidArgumentError

_CHANNEL_OPTIONS = [
    # Pings find a node that is frozen, or gone without closing its socket.
    ("grpc.keepalive_time_ms", 1000),
    ("grpc.keepalive_timeout_ms", 2000),
    ("grpc.http2.ping_timeout_ms", 2000),
    ("grpc.http2.max_pings_without_data", 0),
    # Despite its name, this is the time limit on connecting.
    ("grpc.min_reconnect_backoff_ms", 2000),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
    ("grpc.enable_retries", 0),
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),
]


class Connections:
    def __init__(self, endpoints: list[str], tls: TlsFiles | None) -> None:
        self.endpoints = endpoints
        # Where new calls start. It moves on from an endpoint that fails.
        self.preferred = endpoints[0]
        self.process = _process.current
        self._tls = tls
        self._pems = read_pems(tls) if tls else ()
        self._lock = new_lock()
        self._channels: dict[str, grpc.Channel] = {}
        self._threads: weakref.WeakSet[threading.Thread] = weakref.WeakSet()

    def inherited(self) -> bool:
        """The client was made before a fork, and this is the child."""
        return self.process.left

    def stop(self, work: Callable[[], None]) -> None:
        """Closes, resigns or cancels, also from a signal handler. A forked child leaves that to its parent."""
        if not self.inherited():
            outside_locks(work)

    def channel(self, endpoint: str) -> grpc.Channel:
        with self._lock:
            if self._tls:
                with contextlib.suppress(InvalidArgumentError):  # Files that are half replaced do not fit together.
                    if (pems := read_pems(self._tls)) != self._pems:
                        # gRPC closes a channel that is dropped, once its last call has ended.
                        self._pems, self._channels = pems, {}
            if endpoint not in self._channels:
                self._channels[endpoint] = self._new_channel(f"dns:///{endpoint}")
            return self._channels[endpoint]

    def spawn(self, name: str, work: Callable[[], None]) -> None:
        thread = threading.Thread(target=work, name=f"epochcast {name}", daemon=True)
        with self._lock:
            thread.start()
            self._threads.add(thread)

    def adopt_this_thread(self) -> None:
        """Makes `close` wait for a thread that gRPC started."""
        with self._lock:
            self._threads.add(threading.current_thread())

    def close(self, join: bool) -> None:
        """For when every call has ended, so that the threads are on their way out."""
        with self._lock:
            channels, self._channels = self._channels, {}
        for channel in channels.values():
            channel.close()
        while join and (thread := self._take_thread()):
            thread.join()

    def _take_thread(self) -> threading.Thread | None:
        # A thread that ends leaves the set without the lock, so a look beforehand would prove nothing.
        with self._lock, contextlib.suppress(KeyError):
            return self._threads.pop()
        return None

    def _new_channel(self, target: str) -> grpc.Channel:
        if self._tls:
            return grpc.secure_channel(target, grpc.ssl_channel_credentials(*self._pems), _CHANNEL_OPTIONS)
        return grpc.insecure_channel(target, _CHANNEL_OPTIONS)
