"""The socket under one gRPC channel, on Linux.

gRPC does not hand it out, but it copies the channel's keep-alive timeout into the socket's TCP_USER_TIMEOUT. So each
channel gets a timeout of its own, the mark, by which its socket is found.
"""

import contextlib
import ctypes
import itertools
import os
import secrets
import socket
import struct
import sys

from ._pulse import Traffic

_MARKS = 1 << 20
_count = itertools.count(secrets.randbelow(_MARKS))
# Of struct tcp_info: tcpi_bytes_acked, tcpi_bytes_received and tcpi_notsent_bytes.
_TCP_INFO = struct.Struct("=120xQQ8xI")
# Python's own sockets change or close the descriptor that they are given.
_libc = ctypes.CDLL(None) if sys.platform == "linux" else None


class MarkedSocket:
    def __init__(self) -> None:
        # In milliseconds, and too long to matter as a timeout.
        self.mark = _MARKS + next(_count) % _MARKS
        self._descriptor = -1

    def measure(self) -> Traffic:
        """Zeros while there is no such socket."""
        if not _libc or not self._find():
            return Traffic()
        acknowledged, received, unsent = _TCP_INFO.unpack(_option(self._descriptor, socket.TCP_INFO, _TCP_INFO.size))
        return Traffic(received, acknowledged, unsent > 0)

    def shutdown(self) -> None:
        """Fails a write that waits for a frozen node, which cancelling its call does not."""
        if _libc and self._find():
            with contextlib.suppress(OSError):
                # gRPC may close its descriptor at any moment, and the number then goes to another file.
                own = os.dup(self._descriptor)
                if self._is(own):
                    _libc.shutdown(own, socket.SHUT_RDWR)
                os.close(own)

    def _is(self, descriptor: int) -> bool:
        return int.from_bytes(_option(descriptor, socket.TCP_USER_TIMEOUT, 4), sys.byteorder) == self.mark

    def _find(self) -> bool:
        if not self._is(self._descriptor):
            with contextlib.suppress(OSError):
                self._descriptor = next(filter(self._is, map(int, os.listdir("/proc/self/fd"))), -1)
        return self._is(self._descriptor)


def _option(descriptor: int, name: int, size: int) -> bytes:
    """Zeros if the descriptor is no TCP socket."""
    assert _libc
    value = ctypes.create_string_buffer(size)
    _libc.getsockopt(descriptor, socket.IPPROTO_TCP, name, value, ctypes.byref(ctypes.c_uint(size)))
    return value.raw
