"""What one client holds of the operating system: a connection to each endpoint, and threads."""

import contextlib
import threading
import weakref
from collections.abc import Callable

from . import _process
from ._addresses import AddressBook
from ._connection import Connection
from ._locks import new_lock, outside_locks
from ._tls import TlsFiles, read_pems
from .errors import InvalidArgumentError


class Connections:
    def __init__(self, endpoints: list[str], tls: TlsFiles | None) -> None:
        self.endpoints = endpoints
        # Where new calls start. It moves on from an endpoint that fails.
        self.preferred = endpoints[0]
        self.process = _process.current
        self._tls = tls
        self._pems = read_pems(tls) if tls else ()
        self._lock = new_lock()
        self._addresses = {endpoint: AddressBook(endpoint) for endpoint in endpoints}
        self._current: dict[str, Connection] = {}
        # A retired connection closes by itself, once its last call has let go of it.
        self._open: weakref.WeakSet[Connection] = weakref.WeakSet()
        self._threads: weakref.WeakSet[threading.Thread] = weakref.WeakSet()

    def inherited(self) -> bool:
        """The client was made before a fork, and this is the child."""
        return self.process.left

    def stop(self, work: Callable[[], None]) -> None:
        """Closes, resigns or cancels, also from a signal handler. A forked child leaves that to its parent."""
        if not self.inherited():
            outside_locks(work)

    def connect(self, endpoint: str) -> Connection:
        """Raises UnavailableError if the endpoint has no address."""
        addresses = self._addresses[endpoint]
        addresses.await_first_look_up()
        with self._lock:
            if self._tls:
                with contextlib.suppress(InvalidArgumentError):  # Files that are half replaced do not fit together.
                    if (pems := read_pems(self._tls)) != self._pems:
                        self._pems, self._current = pems, {}
            if endpoint not in self._current or self._current[endpoint].pulse.dead:
                self._current[endpoint] = Connection(endpoint, addresses.next_target(), self._pems)
                self._open.add(self._current[endpoint])
            return self._current[endpoint]

    def retire(self, endpoint: str, connection: Connection) -> None:
        """The endpoint's next call gets a new connection, to its next address, and so perhaps to another node."""
        with self._lock:
            if self._current.get(endpoint) is connection:
                del self._current[endpoint]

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
            connections, self._current = list(self._open), {}
            self._open.clear()
        for connection in connections:
            connection.close()
        while join and (thread := self._take_thread()):
            thread.join()

    def _take_thread(self) -> threading.Thread | None:
        # A thread that ends leaves the set without the lock, so a look beforehand would prove nothing.
        with self._lock, contextlib.suppress(KeyError):
            return self._threads.pop()
        return None
