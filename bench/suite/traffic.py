"""Trials of how fast messages are written and read, and at what cost."""

import base64
import filecmp
import os
import subprocess
import time
from collections.abc import Callable, Sequence

from .child import TrialError, Word
from .cluster import Cluster, Epochcast, System
from .plan import ROOT, Figures, Run, Trial

WARM_UP_SECONDS = 0.5
REPLAYED = 500_000


def steady_load(
    cluster: Cluster, seconds: float, via: Sequence[int] = (), read_via: Sequence[int] = (), **flags: Word
) -> dict[str, float]:
    """Runs the generator, which reads back from epochcast. CPU is the sum over the nodes."""
    generator = cluster.load(via, read_via, **flags)
    time.sleep(WARM_UP_SECONDS)
    generator.lap()
    servers, client = sum(cluster.cpu_seconds()), generator.cpu_seconds()
    time.sleep(seconds)
    lap = generator.lap()
    servers, client = sum(cluster.cpu_seconds()) - servers, generator.cpu_seconds() - client
    generator.finish()
    unit = "deliveries" if "subscribers" in flags and "unpaced" not in flags else "messages"
    count = lap[unit]
    if count == 0:
        raise TrialError(f"no message completed in {seconds:g} s")
    return {
        f"{unit}_per_second": count / lap["seconds"],
        **({"deliveries_per_second": lap["deliveries"] / lap["seconds"]} if "unpaced" in flags else {}),
        "mb_per_second": count * int(str(flags.get("size", 256))) / lap["seconds"] / 1e6,
        "p50_us": lap["p50_us"],
        "p99_us": lap["p99_us"],
        "server_cpu_us_each": servers * 1e6 / count,
        "client_cpu_us_each": client * 1e6 / count,
        "peak_rss_mib": cluster.rss_mib(peak=True),
    }


def load(make: System, via: Sequence[int] = (), read_via: Sequence[int] = (), **flags: Word) -> Trial:
    def trial(run: Run) -> Figures:
        with make(run) as cluster:
            return steady_load(cluster, run.duration, via, read_via, **flags)

    return trial


def _batch_job(cluster: Cluster, count: int, seconds: float, cpu_before: float) -> Figures:
    return {
        "messages_per_second": count / seconds,
        "server_cpu_us_each": (sum(cluster.cpu_seconds()) - cpu_before) * 1e6 / count,
        "peak_rss_mib": cluster.rss_mib(peak=True),
    }


def _filled(cluster: Cluster, count: int) -> float:
    """Fills the cluster, lets its slowest node finish, and returns the CPU time so far."""
    cluster.fill(count)
    time.sleep(WARM_UP_SECONDS)
    return sum(cluster.cpu_seconds())


def replay(make: System, messages: int = REPLAYED, **flags: Word) -> Trial:
    def trial(run: Run) -> Figures:
        count = run.scaled(messages)
        with make(run) as cluster:
            cpu = _filled(cluster, count)
            seconds = cluster.generator("replay", (), [cluster.entry()], count=count, **flags).finish()["seconds"]
            return _batch_job(cluster, count, seconds, cpu)

    return trial


def replay_as_json(run: Run) -> Figures:
    count = run.scaled(REPLAYED)
    with Epochcast(run) as cluster:
        cpu = _filled(cluster, count)
        read_end, write_end = os.pipe()
        counter = cluster.spawn(["wc", "--lines"], stdin=read_end)
        reader = cluster.spawn(cluster.verb(0, "subscribe", "--no-follow", "--json"), stdout=write_end)
        os.close(read_end)
        os.close(write_end)
        seconds = reader.succeed()
        if (printed := int(counter.line())) != count:
            raise TrialError(f"subscribe printed {printed} messages of {count}")
        return _batch_job(cluster, count, seconds, cpu)


def broadcast_lines(run: Run) -> Figures:
    count, text, copy = run.scaled(500_000), run.directory / "text", run.directory / "copy"
    with text.open("wb") as file:
        file.writelines(base64.b64encode(os.urandom(192)) + b"\n" for _ in range(count))
        file.flush()
        os.fdatasync(file.fileno())  # Or the nodes' syncs would wait for it.
    with Epochcast(run) as cluster, text.open("rb") as source, copy.open("wb") as sink:
        cpu = sum(cluster.cpu_seconds())
        writer = cluster.spawn(cluster.verb(0, "broadcast", "--lines"), stdin=source, stdout=subprocess.DEVNULL)
        figures = _batch_job(cluster, count, writer.succeed(), cpu)
        cluster.spawn(cluster.verb(2, "subscribe", "--no-follow", "--raw"), stdout=sink).succeed()
        if not filecmp.cmp(text, copy, shallow=False):
            raise TrialError("the lines read back differ from those broadcast")
        return figures


def rare_topic(run: Run) -> Figures:
    rare, between = 5, run.scaled(1_000_000)
    with Epochcast(run) as cluster:
        for number in range(rare):
            cluster.fill(between)
            cluster.cli(0, "broadcast", "--topic", "rare", number).succeed()
        reader = cluster.cli(0, "subscribe", "--topic", "rare", "--no-follow")
        seconds = reader.succeed()
        if [reader.json()["payload"] for _ in range(rare)] != [str(number) for number in range(rare)]:
            raise TrialError("the rare messages read back differ from those broadcast")
        return {
            "read_ms": seconds * 1e3,
            "skipped_per_second": rare * between / seconds,
            "peak_rss_mib": cluster.rss_mib(peak=True),
        }


def python_client(run: Run) -> Figures:
    with Epochcast(run) as cluster:
        program = [ROOT / "build/venv/bin/python", ROOT / "bench/python_client.py"]
        figures = cluster.spawn([*program, *cluster.endpoints, "--count", run.scaled(300_000)]).finish()
        return {name: value for name, value in figures.items() if name not in ("size", "count")}


def busiest_core_percent(cluster: Cluster, seconds: float) -> float:
    """How much of a core the busiest node takes over the next seconds."""
    before, started = cluster.cpu_seconds(), time.monotonic()
    time.sleep(seconds)
    most = max(now - then for now, then in zip(cluster.cpu_seconds(), before, strict=True))
    return 100 * most / (time.monotonic() - started)


def idle(make: System) -> Trial:
    def trial(run: Run) -> Figures:
        with make(run) as cluster:
            _filled(cluster, 1)
            return {"core_percent": busiest_core_percent(cluster, run.duration), "rss_mib": cluster.rss_mib()}

    return trial


def idle_syncs(make: Callable[..., Epochcast]) -> Trial:
    """Of the node that syncs most, from a second after the last message."""

    def trial(run: Run) -> Figures:
        with make(run, metrics=True) as cluster:
            cluster.fill(1)
            time.sleep(1)
            counter = "sync_duration_seconds_count"
            before = {node: cluster.metric(node, counter) for node in cluster.nodes}
            time.sleep(run.duration)
            syncs = max(cluster.metric(node, counter) - count for node, count in before.items())
            return {"syncs": syncs, "seconds": run.duration, "syncs_before": max(before.values())}

    return trial
