"""A correct client on nothing but stock generated stubs, as a model for other languages.

It broadcasts each line of standard input, and then prints every message that the cluster has. Run it where the
`epochcast` package is not installed, since the stubs take that name:

    pip install grpcio-tools && mkdir stubs
    python -m grpc_tools.protoc -Iproto --python_out=stubs --grpc_python_out=stubs proto/epochcast/v1/*.proto
    echo hello | PYTHONPATH=stubs python examples/stock_client.py 127.0.0.1:7401 127.0.0.1:7402
"""

import os
import sys
import time
from collections.abc import Iterator

import grpc
from epochcast.v1 import broadcast_pb2, broadcast_pb2_grpc

# Without pings, a stream would wait for ever on a node that is frozen.
OPTIONS = [
    ("grpc.keepalive_time_ms", 1000),
    ("grpc.keepalive_timeout_ms", 2000),
    ("grpc.http2.ping_timeout_ms", 2000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.max_reconnect_backoff_ms", 500),
]
NODE_FAILURES = {"UNAVAILABLE", "DEADLINE_EXCEEDED", "CANCELLED", "INTERNAL", "UNKNOWN"}


class Client:
    def __init__(self, endpoints: list[str]) -> None:
        self.nodes = [broadcast_pb2_grpc.BroadcastServiceStub(grpc.insecure_channel(e, OPTIONS)) for e in endpoints]
        self.publisher = os.urandom(16)
        self.number = 0

    def broadcast(self, payload: bytes) -> None:
        # Every attempt has the same publisher and number, so subscribers get the message once.
        self.number += 1
        request = broadcast_pb2.BroadcastRequest(payload=payload, publisher=self.publisher, number=self.number)
        # In the total order, it then follows all that this client has sent or read, with no `after`.
        request.ordered = True
        while True:
            try:
                self.nodes[0].Broadcast(request, timeout=5)
                return
            except grpc.RpcError as error:
                if not self.move_on(error):
                    self.publisher, self.number = os.urandom(16), 0  # A refusal leaves a gap in the numbers.
                    raise

    def read(self, cursor: str = "start") -> Iterator[bytes]:
        while True:
            try:
                request = broadcast_pb2.SubscribeRequest(**{"from": cursor}, no_follow=True)
                for response in self.nodes[0].Subscribe(request):
                    yield from (message.payload for message in response.delivers)
                    cursor = response.cursor  # It resumes on any node, with no gap and no repeat.
                return
            except grpc.RpcError as error:
                if not self.move_on(error):
                    raise

    def move_on(self, error: grpc.RpcError) -> bool:
        if error.code().name not in NODE_FAILURES:
            return False
        self.nodes.append(self.nodes.pop(0))
        time.sleep(0.05)
        return True


if __name__ == "__main__":
    client = Client(sys.argv[1:])
    for line in sys.stdin.buffer:
        client.broadcast(line.rstrip(b"\r\n"))
    for payload in client.read():
        print(payload.decode(errors="backslashreplace"))
