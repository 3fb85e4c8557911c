"""Trials of what one client's reading costs another, who publishes one message at a time through the same node."""

import subprocess
import time
from collections.abc import Sequence

from .child import Child, Word
from .cluster import Epochcast
from .plan import Figures, Run
from .traffic import WARM_UP_SECONDS


def _beside(cluster: Epochcast, seconds: float, readers: int, flags: Sequence[Word]) -> Figures:
    """The publisher's latency alone, and then beside readers that begin again whenever they reach the end."""
    # The readers stand for other machines, so they take only the processor time that is left.
    command: list[Word] = ["nice", "-n", 19, *cluster.verb(0, "subscribe", "--no-follow", "--raw", *flags)]

    def read() -> Child:
        return cluster.spawn(command, stdout=subprocess.DEVNULL)

    publisher = cluster.load([0], in_flight=1)
    time.sleep(seconds)
    alone = publisher.lap()
    running = [read() for _ in range(readers)]
    time.sleep(WARM_UP_SECONDS)
    publisher.lap()
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        time.sleep(0.02)
        for number, reader in enumerate(running):
            if not reader.running():
                reader.succeed()
                running[number] = read()
    beside = publisher.lap()
    for reader in running:
        reader.kill()
    publisher.finish()
    return {
        "beside_over_alone_p50": beside["p50_us"] / alone["p50_us"],
        "alone_p50_us": alone["p50_us"],
        "beside_p50_us": beside["p50_us"],
        "beside_p99_us": beside["p99_us"],
    }


def many_filters(run: Run) -> Figures:
    with Epochcast(run) as cluster:
        cluster.generator("publish", count=run.scaled(1_000_000), size=16, in_flight=2048, topics=True).finish()
        return _beside(cluster, run.duration, 1, [f"--topic=bench.{number}.none*" for number in range(1000)])


def cold_replays(run: Run) -> Figures:
    with Epochcast(run) as cluster:
        cluster.fill(run.scaled(2_000_000))
        return _beside(cluster, run.duration, 20, [])
