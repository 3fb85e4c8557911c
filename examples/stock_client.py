"""A correct client on nothing but stock generated stubs, as a model for other languages. docs/other-languages.md has
its rules, and says how to run it.

It broadcasts each line of standard input as the holder of the election "stock", and then prints every message.
"""

import contextlib
import queue
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from typing import Any

import grpc
from epochcast.v1 import broadcast_pb2, broadcast_pb2_grpc, epoch_pb2, epoch_pb2_grpc

PATIENCE = 5
NODE_FAILURES = {"UNAVAILABLE", "DEADLINE_EXCEEDED", "CANCELLED", "INTERNAL", "UNKNOWN"}


def now() -> int:
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME)


def until_silent(stream: Any) -> Iterator[Any]:
    """A node that works always has something to say, so no pings are needed to notice one that is frozen."""
    while True:
        timer = threading.Timer(PATIENCE, stream.cancel)
        timer.start()
        try:
            response = next(stream, None)
        finally:
            timer.cancel()
        if response is None:
            return
        yield response


class Campaign:
    """One candidacy through one node, for at most one lease."""

    def __init__(self, channel: grpc.Channel, election: str) -> None:
        self.token = 0
        self._valid_until = 0
        self._lock = threading.Lock()
        self._renew_every = 1.0
        self._requests: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self._requests.put({"join": {"election": election, "ttl": {"seconds": 2}}})
        self._responses = until_silent(epoch_pb2_grpc.EpochServiceStub(channel).Campaign(self._speak()))
        self._listener = threading.Thread(target=self._listen, daemon=True)

    def wait_until_elected(self) -> None:
        try:
            while not self.token:
                self._hear(next(self._responses))
        except grpc.RpcError:
            self._requests.put({"resign": {}})  # Ends _speak.
            raise
        self._listener.start()

    def valid(self) -> bool:
        with self._lock:
            return now() < self._valid_until

    def resign(self) -> None:
        self._requests.put({"resign": {}})
        self._listener.join()

    def _speak(self) -> Iterator[Any]:
        request: dict[str, Any] = {}
        while "resign" not in request:
            try:
                request = self._requests.get(timeout=self._renew_every)
            except queue.Empty:
                request = {"keep_alive": {}}
            yield epoch_pb2.CampaignRequest(**request, sent_at=now())

    def _listen(self) -> None:
        with contextlib.suppress(grpc.RpcError):  # The last grant then runs out by itself.
            for response in self._responses:
                self._hear(response)

    def _hear(self, response: Any) -> None:
        event, grant = response.WhichOneof("event"), response.grant
        self._renew_every = response.renew_every.ToNanoseconds() / 1e9 or self._renew_every
        with self._lock:
            if event == "prompt":
                self._requests.put({"keep_alive": {}})
            elif event == "lost":
                self._valid_until = 0
            # A lease that has run out stays so, whatever comes later.
            elif event == "grant" and (not self.token or (grant.ts == self.token and now() < self._valid_until)):
                self.token, self._valid_until = grant.ts, grant.sent_at + grant.valid_for.ToNanoseconds()


class Client:
    def __init__(self, endpoints: list[str]) -> None:
        self._endpoints = endpoints
        self._connect()

    def _connect(self) -> None:
        # Without this option, a new channel could share the connection that has just failed.
        self._channel = grpc.insecure_channel(self._endpoints[0], [("grpc.use_local_subchannel_pool", 1)])
        self._node = broadcast_pb2_grpc.BroadcastServiceStub(self._channel)

    @contextlib.contextmanager
    def _attempt(self) -> Iterator[None]:
        """Swallows the failure of a node, and moves on to the next."""
        try:
            yield
        except grpc.RpcError as error:
            if error.code().name not in NODE_FAILURES:
                raise
            self._channel.close()
            self._endpoints = [*self._endpoints[1:], self._endpoints[0]]
            time.sleep(0.1)
            self._connect()

    def broadcast(self, payload: bytes, fence: str = "") -> None:
        # The key makes all attempts one message. With `ordered`, it follows all that this client has sent or read.
        request = broadcast_pb2.BroadcastRequest(payload=payload, key=uuid.uuid4().hex, ordered=True, fence=fence)
        while True:
            with self._attempt():
                self._node.Broadcast(request, timeout=PATIENCE)
                return

    def read(self, cursor: str = "start") -> Iterator[bytes]:
        while True:
            with self._attempt():
                request = broadcast_pb2.SubscribeRequest(**{"from": cursor}, no_follow=True)
                for response in until_silent(self._node.Subscribe(request)):
                    yield from (message.payload for message in response.delivers)
                    cursor = response.cursor  # It resumes on any node, with no gap and no repeat.
                return

    def campaign(self, election: str) -> Campaign:
        while True:
            with self._attempt():
                campaign = Campaign(self._channel, election)
                campaign.wait_until_elected()
                return campaign

    def raise_fence(self, election: str, token: int) -> str:
        request = broadcast_pb2.RaiseFenceRequest(election=election, token=token)
        while True:
            with self._attempt():
                return str(self._node.RaiseFence(request, timeout=PATIENCE).fence)


def main() -> None:
    client = Client(sys.argv[1:])
    line = sys.stdin.buffer.readline()
    while line:
        campaign = client.campaign("stock")
        try:
            fence = client.raise_fence("stock", campaign.token)
            while line and campaign.valid():
                client.broadcast(line.rstrip(b"\r\n"), fence)
                line = sys.stdin.buffer.readline()
        except grpc.RpcError as error:
            if error.code().name != "ABORTED":  # Deposed. Nobody got the line, so it waits for the next term.
                raise
        finally:
            campaign.resign()
    for payload in client.read():
        print(payload.decode(errors="backslashreplace"))


if __name__ == "__main__":
    main()
