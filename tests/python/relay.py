"""A TCP relay on loopback, which plays a load balancer or a slow link."""

import contextlib
import socket
import threading
import time


class Relay:
    def __init__(self, pick, bytes_per_second=None, address=("127.0.0.1", 0)):
        """`pick` returns the endpoint for each new connection."""
        self._pick, self._rate = pick, bytes_per_second
        self._server = socket.create_server(address)
        self._sockets = []
        self.endpoint = "{}:{}".format(*self._server.getsockname())
        self._frozen = False
        # What the client has sent on each connection.
        self.sent = []
        threading.Thread(target=self._accept, daemon=True).start()

    def freeze(self):
        """Stops reading, and leaves the connections open."""
        self._frozen = True

    def reset(self):
        """Ends the connections, and a freeze."""
        connections, self._sockets = self._sockets, []
        self._frozen = False
        _close_all(connections)

    def close(self):
        _close_all([self._server, *self._sockets])

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                self._connect(self._server.accept()[0])

    def _connect(self, client):
        host, port = self._pick().split(":")
        try:
            node = socket.create_connection((host, int(port)))
        except ConnectionError:
            client.close()
            return
        self._sockets += [client, node]
        self.sent.append(bytearray())
        for way in ((client, node, self.sent[-1]), (node, client, bytearray())):
            threading.Thread(target=self._copy, args=way, daemon=True).start()

    def _copy(self, source, sink, record):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while piece := source.recv(16384):
                if self._frozen:
                    return
                record += piece
                sink.sendall(piece)
                if self._rate:
                    time.sleep(len(piece) / self._rate)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


def _close_all(sockets):
    for each in sockets:
        with contextlib.suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
        each.close()
