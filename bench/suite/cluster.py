"""A new cluster on loopback, of epochcast or of a peer."""

import contextlib
import http.client
import json
import random
import socket
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, TypeVar

from .child import Child, TrialError, Word, wait_until
from .plan import MIB, ROOT, Run

# Within a build directory.
EPOCHCAST, GENERATOR = "bin/epochcast", "bin/epochcast_load"
BASELINE = "baseline"  # Begins the name of each trial that needs `Run.baseline`.

C = TypeVar("C", bound="Cluster")


def free_ports(count: int) -> list[int]:
    """They lie below the ports of outgoing connections, so that none is taken while its node is down."""
    ports = []
    for port in random.sample(range(21000, 22000), 1000):
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            ports.append(port)
        if len(ports) == count:
            return ports
    raise TrialError("too few ports from 21000 to 21999 are free")


class Cluster(ABC):
    """Entering it starts the nodes and waits until they serve. Leaving it kills every process that it started."""

    system: str  # As the load generator names it.

    def __init__(self, run: Run, nodes: int = 3, environment: Mapping[str, str] | None = None) -> None:
        self.directory = run.directory
        self._generator = run.build / GENERATOR
        addresses = [f"127.0.0.1:{port}" for port in free_ports(3 * nodes)]
        self.endpoints, self.links, self.spare_addresses = addresses[0::3], addresses[1::3], addresses[2::3]
        self.members = list(range(nodes))
        self.nodes: dict[int, Child] = {}
        self._environment = environment
        self._children = contextlib.ExitStack()
        self._spawned = 0

    @abstractmethod
    def command(self, node: int) -> list[Word]: ...

    @abstractmethod
    def leader(self) -> int:
        """Waits until the cluster serves, and returns the node that leads."""

    def entry(self) -> int:
        """The node that is best to write through."""
        return self.leader()

    def campaign(self, node: int) -> Child:
        """Starts a candidate at the shortest ttl. It prints its first line once it is elected."""
        raise NotImplementedError

    def __enter__(self: C) -> C:
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            self.start(*self.members)
            self.leader()
            on_failure.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._children.close()

    def spawn(
        self,
        command: Sequence[Word],
        environment: Mapping[str, str] | None = None,
        stdin: IO[bytes] | int = subprocess.PIPE,
        stdout: IO[bytes] | int = subprocess.PIPE,
    ) -> Child:
        self._spawned += 1
        child = Child(command, self.directory / f"{self._spawned}.log", environment, stdin, stdout)
        self._children.callback(child.kill)
        return child

    def start(self, *nodes: int) -> None:
        for node in nodes:
            self.nodes[node] = self.spawn(self.command(node), self._environment, stdout=subprocess.DEVNULL)

    def kill(self, *nodes: int) -> None:
        for node in nodes:
            self.nodes.pop(node).kill()

    def require_running(self) -> None:
        for node in self.nodes.values():
            if not node.running():
                raise node.error("ended")

    def store(self, node: int) -> Path:
        return self.directory / f"n{node}"

    def generator(self, mode: str, via: Sequence[int] = (), read_via: Sequence[int] = (), **flags: Word) -> Child:
        """Starts the load generator. By default it writes through `entry`, and reads through every running node."""
        flags = {
            "system": self.system,
            "endpoints": ",".join(self.endpoints[node] for node in via or [self.entry()]),
            "read_endpoints": ",".join(self.endpoints[node] for node in read_via or sorted(self.nodes)),
            **flags,
        }
        return self.spawn([self._generator, mode, *(f"--{name}={value}" for name, value in flags.items())])

    def load(self, via: Sequence[int] = (), read_via: Sequence[int] = (), **flags: Word) -> Child:
        """Returns a generator whose every publisher is going."""
        generator = self.generator("publish", via, read_via, **flags)
        generator.line(timeout=180)
        generator.lap()
        return generator

    def fill(self, count: int, size: int = 256, keys: bool = False) -> dict[str, Any]:
        in_flight = min(2048, 4 * MIB // size)
        return self.generator("publish", (), (), count=count, size=size, in_flight=in_flight, keys=keys).finish()

    def cpu_seconds(self) -> list[float]:
        return [node.cpu_seconds() for node in self.nodes.values()]

    def rss_mib(self, *, peak: bool = False) -> float:
        """Of the largest node."""
        return max(node.rss_mib(peak=peak) for node in self.nodes.values())

    def store_mib(self) -> float:
        """Of the largest node, in blocks that are in use."""
        return max(sum(map(_allocated, self.store(node).rglob("*"))) for node in self.nodes) / MIB


def _allocated(path: Path) -> int:
    try:
        return path.stat().st_blocks * 512
    except FileNotFoundError:
        return 0


System = Callable[[Run], Cluster]


class Epochcast(Cluster):
    system = "library"

    def __init__(
        self,
        run: Run,
        nodes: int = 3,
        environment: Mapping[str, str] | None = None,
        flags: Sequence[Word] = (),
        binary: Path | None = None,
        metrics: bool = False,
    ) -> None:
        super().__init__(run, nodes, environment)
        self._binary = binary or run.build / EPOCHCAST
        self._metrics = metrics
        self._flags = flags
        self._client_flags: list[Word] = []

    def command(self, node: int) -> list[Word]:
        members = ",".join(f"n{member}={self.links[member]}" for member in self.members)
        return [
            *(self._binary, "serve", "--name", f"n{node}", "--data-dir", self.store(node), "--members", members),
            *("--listen", self.endpoints[node], "--peer-listen", self.links[node]),
            *(("--metrics-listen", self.spare_addresses[node]) if self._metrics else ()),
            *self._flags,
        ]

    def verb(self, node: int, *words: Word) -> list[Word]:
        return [self._binary, *words, "--endpoints", self.endpoints[node], *self._client_flags]

    def cli(self, node: int, *words: Word) -> Child:
        return self.spawn(self.verb(node, *words, "--json"))

    def view(self, node: int) -> list[dict[str, Any]]:
        """The members as a node sees them, or nothing if it cannot take a broadcast."""
        self.require_running()
        status = subprocess.run(list(map(str, self.verb(node, "status", "--json"))), capture_output=True, check=False)
        return [json.loads(line) for line in status.stdout.splitlines()] if status.returncode == 0 else []

    def await_level(self, node: int, timeout: float = 60, pause: float = 0.02) -> None:
        """Waits until a node is a voter that lags by no more than what may be in flight."""

        def level() -> bool:
            return any(m["self"] and m["state"] == "voter" and m["lag_bytes"] < MIB for m in self.view(node))

        wait_until(level, f"n{node} to be a voter and catch up", timeout, pause)

    def leader(self) -> int:
        for node in self.nodes:
            self.await_level(node)
        epoch = self.cli(min(self.nodes), "epochs").json()
        if "leader" not in epoch:
            raise TrialError("the cluster has no leader")
        return int(epoch["leader"][1:])

    def entry(self) -> int:
        return 0  # Broadcast has no leader.

    def campaign(self, node: int) -> Child:
        return self.cli(node, "campaign", "bench")

    def metric(self, node: int, name: str) -> float:
        """One that has no labels. The cluster must have `metrics`."""
        with contextlib.closing(http.client.HTTPConnection(self.spare_addresses[node], timeout=10)) as web:
            web.request("GET", "/metrics")
            lines = web.getresponse().read().decode().splitlines()
        for line in lines:
            if line.startswith(f"epochcast_{name} "):
                return float(line.split()[1])
        raise TrialError(f"n{node} has no metric {name}")


def baseline(run: Run, metrics: bool = False) -> Epochcast:
    """Nodes of the other binary, under this build's load generator."""
    assert run.baseline
    return Epochcast(run, binary=run.baseline, metrics=metrics)


class EpochcastWithTls(Epochcast):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._certificates = self.directory / "certificates"
        self._client_flags = self._tls_flags("client")
        self.spawn([ROOT / "scripts/make-certs", self._certificates, "n0", "n1", "n2", "--client", "client"]).succeed()

    def _tls_files(self, name: str) -> dict[str, Path]:
        files = {"cert": f"{name}.crt", "key": f"{name}.key", "ca": "ca.crt"}
        return {kind: self._certificates / file for kind, file in files.items()}

    def _tls_flags(self, name: str) -> list[Word]:
        return [f"--tls-{kind}={path}" for kind, path in self._tls_files(name).items()]

    def command(self, node: int) -> list[Word]:
        return super().command(node) + self._tls_flags(f"n{node}")

    def generator(self, mode: str, via: Sequence[int] = (), read_via: Sequence[int] = (), **flags: Word) -> Child:
        tls = {f"tls_{kind}": path for kind, path in self._tls_files("client").items()}
        return super().generator(mode, via, read_via, **flags, **tls)


class EpochcastWithAccess(EpochcastWithTls):
    def command(self, node: int) -> list[Word]:
        file = self.directory / f"access-{node}"
        grants = (f'grant {{ to: "client" publish: "team{number}.*" }}\n' for number in range(999))
        file.write_text("".join(grants) + 'grant { to: "client" publish: ["", "bench*"] read: "*" }\n')
        return [*super().command(node), "--access", file]
