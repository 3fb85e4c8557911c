"""Trials of what time, size and history do to a cluster."""

import statistics
import time
from collections import defaultdict

from .child import Child, TrialError, wait_until
from .cluster import Epochcast
from .plan import GIB, Figures, Run, Trial
from .traffic import steady_load

SOAK_LAPS = 20


def _late_over_early(series: list[float]) -> float:
    """The last quarter against the second. In the first, caches and stores still fill."""
    quarter = len(series) // 4
    early = statistics.median(series[quarter : 2 * quarter])
    if early == 0:
        raise TrialError("nothing happened in most of the second quarter; the run may be too short")
    return statistics.median(series[-quarter:]) / early


def _await_full_buffers(subscribers: Child) -> None:
    """Subscribers that never read still take messages, as live ones do, until their own buffers are full."""
    sizes: list[float] = []

    def full() -> bool:
        sizes.append(subscribers.rss_mib())
        return len(sizes) > 4 and sizes[-1] - sizes[-5] < 1

    wait_until(full, "the subscribers to stall", timeout=120, pause=0.5)


def soak(run: Run) -> Figures:
    series: dict[str, list[float]] = defaultdict(list)
    published = 0
    with Epochcast(run, flags=["--retain-bytes", "256MiB"]) as cluster:
        holder = cluster.generator("hold", [0], count=1)
        stalled = cluster.generator("stall", subscribers=100)
        holder.line()
        stalled.line()
        writer = cluster.load(in_flight=2048, retention=True)
        _await_full_buffers(stalled)
        ramp = writer.lap()
        started = time.monotonic()
        for number in range(1, SOAK_LAPS + 1):
            # The store swings between reclaims, so one look in a lap would miss its peak.
            sizes = [cluster.store_mib()]
            while (left := started + run.duration * number / SOAK_LAPS - time.monotonic()) > 0:
                time.sleep(min(left, 0.5))
                sizes.append(cluster.store_mib())
            lap = writer.lap()
            published += lap["messages"] * 256
            series["at_seconds"].append(time.monotonic() - started)
            series["messages_per_second"].append(lap["messages"] / lap["seconds"])
            series["stall_ms"].append(lap["longest_stall_ms"])
            series["rss_mib"].append(cluster.rss_mib())
            series["store_mib"].append(max(sizes))
        writer.finish()
        stalled.finish()
        return {
            **series,
            **holder.finish(),
            "filling_buffers_seconds": ramp["seconds"],
            "filling_buffers_stall_ms": ramp["longest_stall_ms"],
            "published_gib": published / GIB,
            "late_over_early_rate": _late_over_early(series["messages_per_second"]),
            "late_over_early_rss": _late_over_early(series["rss_mib"]),
            "longest_stall_ms": max(series["stall_ms"]),
            "peak_rss_mib": cluster.rss_mib(peak=True),
            "peak_store_mib": max(series["store_mib"]),
        }


def names_used_once(run: Run) -> Figures:
    series: dict[str, list[float]] = defaultdict(list)
    count = run.scaled(100_000 // 8)
    with Epochcast(run) as cluster:
        for number in range(8):
            lap = cluster.generator("names", count=count, in_flight=64, prefix=f"{number}-").finish()
            series["names"].append(count * (number + 1))
            series["names_per_second"].append(count / lap["seconds"])
            series["rss_mib"].append(cluster.rss_mib())
            series["store_mib"].append(cluster.store_mib())
    return {
        **series,
        "late_over_early_rss": _late_over_early(series["rss_mib"]),
        "late_over_early_store": _late_over_early(series["store_mib"]),
    }


def stored(count: int, *, keys: bool = False) -> Trial:
    """Every node is killed and started again on a store of `count` messages. The cursor lies in its middle."""

    def trial(run: Run) -> Figures:
        half = run.scaled(count // 2)
        with Epochcast(run) as cluster:
            cluster.fill(half, keys=keys)
            middle = cluster.fill(half, keys=keys)["from"]
            fill_mib = cluster.rss_mib(peak=True)
            cluster.kill(0, 1, 2)
            started = time.monotonic()
            cluster.start(0, 1, 2)
            cluster.leader()
            figures = {
                "start_up_ms": (time.monotonic() - started) * 1e3,
                "resume_ms": cluster.cli(1, "subscribe", "--from", middle, "--count", 1).succeed() * 1e3,
                "restarted_rss_mib": cluster.rss_mib(),
                "filling_rss_mib": fill_mib,
            }
            return figures | steady_load(cluster, run.duration, in_flight=64, keys=keys)

    return trial


def seeks(count: int) -> Trial:
    def trial(run: Run) -> Figures:
        with Epochcast(run) as cluster:
            cluster.fill(run.scaled(count))
            time.sleep(run.duration)  # For the store's flushes, which would share the cores.
            laps = cluster.generator("seek", read_via=[1], count=run.scaled(count)).finish()
            return {f"{way}_{name}": laps[way][name] for name in ("p50_us", "p99_us") for way in ("index", "since")}

    return trial


def _mint_origins(cluster: Epochcast, restarts: int) -> None:
    """A node that restarts while another is down cannot know its log's length, so it mints a new origin."""
    origins = set()
    cluster.kill(2)
    for _ in range(restarts):
        cluster.kill(0)
        cluster.start(0)
        origins.add(cluster.cli(0, "broadcast", "again").json()["origin"])
    if len(origins) != restarts:
        raise TrialError(f"{restarts} restarts minted only {len(origins)} origins")
    cluster.start(2)
    cluster.leader()


def after_restarts(run: Run) -> Figures:
    restarts = run.scaled(200)
    with Epochcast(run) as cluster:
        _mint_origins(cluster, restarts)
        return {"origins": restarts, **steady_load(cluster, run.duration, in_flight=64)}


def cursor_after_restarts(run: Run) -> Figures:
    restarts = run.scaled(500)
    with Epochcast(run) as cluster:
        _mint_origins(cluster, restarts)

        def longest(order: str) -> int:
            reader = cluster.cli(1, "subscribe", "--no-follow", "--order", order)
            return max(len(reader.json()["cursor"]) for _ in range(restarts))

        return {
            "cursor_characters": longest("total"),
            "causal_cursor_characters": longest("causal"),
            "origins": restarts,
        }
