"""Trials of how long an operator waits for the longest listings, and whether a holder pays for them."""

import contextlib
import socket
import subprocess

from .child import Child, TrialError
from .cluster import Epochcast
from .plan import Figures, Run

# The preface of HTTP/2, and its empty settings.
GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])


def _list(cluster: Epochcast, verb: str, count: int, holder: Child) -> Figures:
    """Times the whole command, from its start to its exit."""
    output = cluster.directory / "listing"
    times = []
    for _ in range(9):
        with output.open("wb") as file:
            times.append(
                cluster.spawn(cluster.verb(0, verb, "--json"), stdin=subprocess.DEVNULL, stdout=file).succeed()
            )
        if (listed := output.read_bytes().count(b"\n")) < count:
            raise TrialError(f"`{verb}` listed {listed} of {count}")
    times.sort()
    lost = holder.finish()["leases_lost"]
    return {"median_ms": 1000 * times[len(times) // 2], "slowest_ms": 1000 * times[-1], "leases_lost": lost}


def list_elections(run: Run) -> Figures:
    with Epochcast(run) as cluster:
        holder = cluster.generator("hold", [0], count=run.scaled(10_000))
        holder.line()
        return _list(cluster, "elections", run.scaled(10_000), holder)


def list_clients(run: Run) -> Figures:
    with Epochcast(run, flags=["--memory", "2GiB"]) as cluster, contextlib.ExitStack() as connections:
        host, port = cluster.endpoints[0].split(":")
        for _ in range(run.scaled(10_000)):
            connection = connections.enter_context(socket.create_connection((host, int(port)), timeout=60))
            connection.sendall(GREETING)
            connection.recv(1024)
        holder = cluster.generator("hold", [0], count=100)
        holder.line()
        return _list(cluster, "clients", run.scaled(10_000), holder)
