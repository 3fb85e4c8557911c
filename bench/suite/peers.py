"""etcd and NATS JetStream, each with its defaults but for what makes it faster."""

import contextlib
import http.client
import json
import os
import socket
import uuid
from abc import abstractmethod
from typing import Any

from .child import Child, Word, wait_until
from .cluster import Cluster
from .plan import GIB, ROOT, Run

ETCD = ROOT / "build/bench/peers/usr/bin/etcd"
ETCDCTL = ROOT / "build/bench/peers/usr/bin/etcdctl"
NATS_SERVER = ROOT / "build/bench/peers/usr/sbin/nats-server"


class Peer(Cluster):
    def __init__(self, run: Run, share_cores: bool) -> None:
        """With `share_cores`, each node's Go runtime takes a third of the cores, which spares them contention."""
        cores = len(os.sched_getaffinity(0))
        super().__init__(run, environment={"GOMAXPROCS": str(max(1, cores // 3) if share_cores else cores)})

    @abstractmethod
    def ask_for_leader(self, node: int) -> int | None: ...

    def leader(self) -> int:
        answers: list[int] = []

        def known() -> bool:
            self.require_running()
            for node in self.nodes:
                with contextlib.suppress(OSError, http.client.HTTPException):
                    if (leader := self.ask_for_leader(node)) is not None:
                        answers.append(leader)
                        return True
            return False

        wait_until(known, f"{self.system} to have a leader")
        return answers[0]


class Etcd(Peer):
    system = "etcd"

    def __init__(self, run: Run, share_cores: bool = True) -> None:
        super().__init__(run, share_cores)

    def command(self, node: int) -> list[Word]:
        client, link = f"http://{self.endpoints[node]}", f"http://{self.links[node]}"
        members = ",".join(f"n{member}=http://{address}" for member, address in enumerate(self.links))
        return [
            *(ETCD, f"--name=n{node}", f"--data-dir={self.store(node)}", f"--initial-cluster={members}"),
            *(f"--listen-client-urls={client}", f"--advertise-client-urls={client}"),
            *(f"--listen-peer-urls={link}", f"--initial-advertise-peer-urls={link}"),
            *(f"--quota-backend-bytes={8 * GIB}", "--log-level=error"),
        ]

    def ask_for_leader(self, node: int) -> int | None:
        with contextlib.closing(http.client.HTTPConnection(self.endpoints[node], timeout=0.25)) as web:
            web.request("GET", "/metrics")
            return node if b"\netcd_server_is_leader 1" in web.getresponse().read() else None

    def campaign(self, node: int) -> Child:
        # etcd raises any shorter ttl to this.
        return self.spawn([ETCDCTL, "lock", "bench", "--ttl=2", f"--endpoints={self.endpoints[node]}"])


class JetStream(Peer):
    """By default it acknowledges before it syncs."""

    system = "jetstream"

    def __init__(self, run: Run, share_cores: bool = True, sync: bool = False) -> None:
        super().__init__(run, share_cores)
        self._sync = {"sync_interval": "always"} if sync else {}

    def command(self, node: int) -> list[Word]:
        routes = [f"nats://{link}" for link in self.links if link != self.links[node]]
        settings = {
            "server_name": f"n{node}",
            "listen": self.endpoints[node],
            "jetstream": {"store_dir": str(self.store(node)), **self._sync},
            "cluster": {"name": "bench", "listen": self.links[node], "routes": routes},
        }
        path = self.store(node).with_suffix(".conf")
        path.write_text(json.dumps(settings, indent=1))
        return [NATS_SERVER, "--config", path]

    def ask_for_leader(self, node: int) -> int | None:
        """The leader of the stream, which this creates once the cluster can."""
        info = self._request(node, "$JS.API.STREAM.INFO.bench", "", timeout=0.1)
        if info.get("error", {}).get("code") == http.HTTPStatus.NOT_FOUND:
            stream = {"name": "bench", "subjects": ["m"], "storage": "file", "num_replicas": 3}
            info = self._request(node, "$JS.API.STREAM.CREATE.bench", json.dumps(stream), timeout=10)
        leader = info.get("cluster", {}).get("leader")
        return int(leader[1:]) if leader else None

    def _request(self, node: int, subject: str, body: str, timeout: float) -> dict[str, Any]:
        host, port = self.endpoints[node].split(":")
        inbox = uuid.uuid4().hex
        lines = ['CONNECT {"verbose":false}', f"SUB {inbox} 1", f"PUB {subject} {inbox} {len(body)}", body, ""]
        with socket.create_connection((host, int(port)), timeout) as connection, connection.makefile("rb") as replies:
            connection.sendall("\r\n".join(lines).encode())
            return next((json.loads(replies.readline()) for line in replies if line.startswith(b"MSG")), {})
