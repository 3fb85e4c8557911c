"""The addresses that one endpoint stands for."""

import contextlib
import math
import socket
import threading

from ._clock import now
from .errors import UnavailableError

_FIRST_WAIT = 0.5
_REST = 1.0


class AddressBook:
    """Asks the system's resolver, as other programs do and gRPC does not.

    It asks on a thread of its own, so a slow name server holds up no call to another endpoint.
    """

    def __init__(self, endpoint: str) -> None:
        host, _, port = endpoint.rpartition(":")
        self._host, self._port = host.strip("[]"), port
        self._addresses: list[str] = []
        self._turn = 0
        self._cause = "no name server has answered yet"
        self._answered = threading.Event()
        self._first_wait_ends = now() + _FIRST_WAIT
        self._rest_until = 0.0
        with contextlib.suppress(OSError, UnicodeError):
            self._addresses = self._look_up(socket.AI_NUMERICHOST)
            self._answered.set()
            self._rest_until = math.inf
        self._refresh()

    def await_first_look_up(self) -> None:
        """Gives it a moment, counted from its start, so that endpoints are tried in their order."""
        self._answered.wait(max(self._first_wait_ends - now(), 0))

    def next_target(self) -> str:
        """The gRPC target for a new connection: the addresses last found, each time starting at the next one."""
        self._refresh()
        if not (addresses := self._addresses):
            raise UnavailableError(f"cannot look up the name {self._host}: {self._cause}")
        first = self._turn % len(addresses)
        self._turn += 1
        return "ipv6:" + ",".join(addresses[first:] + addresses[:first])

    def _refresh(self) -> None:
        if now() >= self._rest_until:
            self._rest_until = math.inf
            # A look-up cannot be cancelled, so closing the client does not wait for this thread.
            threading.Thread(target=self._ask, name="epochcast look-up", daemon=True).start()

    def _ask(self) -> None:
        try:
            # Some name servers shuffle their answers.
            if set(found := self._look_up(0)) != set(self._addresses):
                self._addresses = found
        except (OSError, UnicodeError) as error:
            self._cause = getattr(error, "strerror", None) or str(error)
            # Name servers that are down say nothing about the name.
            if getattr(error, "errno", None) != socket.EAI_AGAIN:
                self._addresses = []
        self._rest_until = now() + _REST
        self._answered.set()

    def _look_up(self, flags: int) -> list[str]:
        """A gRPC target lists one family, so IPv4 addresses are in their IPv6 form."""
        addresses = []
        for family, _, _, _, address in socket.getaddrinfo(self._host, None, type=socket.SOCK_STREAM, flags=flags):
            host = socket.getnameinfo(address, socket.NI_NUMERICHOST)[0].replace("%", "%25")
            addresses.append(f"[{'::ffff:' if family == socket.AF_INET else ''}{host}]:{self._port}")
        return addresses
