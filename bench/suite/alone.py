"""The measurements of epochcast alone, with its targets."""

from functools import partial
from signal import SIGKILL, SIGSTOP, SIGTERM

from .child import TrialError
from .cluster import Epochcast, EpochcastWithAccess, EpochcastWithTls, System
from .failover import holder_struck, leader_struck, many_elections, many_moves, member_returns
from .growth import after_restarts, names_used_once, soak, stored
from .listings import list_clients, list_elections
from .machine import disk_alone
from .members import new_member
from .neighbours import cold_replays, many_filters
from .plan import KIB, MIB, Measurement, Run, Target, Trial
from .traffic import load, python_client, rare_topic

RATE = "messages_per_second"

_PAYLOADS = {"0 B": 0, "16 B": 16, "256 B": 256, "4 KiB": 4 * KIB, "64 KiB": 64 * KIB, "1 MiB": MIB, "3 MiB": 3 * MIB}


def _with_slow_sync(run: Run) -> Epochcast:
    shim = run.build / "lib/libdisk_shim.so"
    if not shim.exists():  # The loader would only warn.
        raise TrialError(f"{shim} is not built")
    return Epochcast(run, environment={"LD_PRELOAD": str(shim), "EPOCHCAST_SHIM_SYNC_DELAY_US": "5000"})


def _windows(name: str, make: System) -> dict[str, Trial]:
    return {f"{name}, {window:,} in flight": load(make, in_flight=window) for window in (1, 64, 2048)}


_PLAIN = _windows("3 nodes", Epochcast)
_NEIGHBOURS = {"1,000 prefixes over a million topics": many_filters, "20 replays of a cold log": cold_replays}

WIDE = [
    Measurement(
        "payloads",
        "payloads of each size, with 2,048 or 12 MiB in flight",
        {
            name: load(Epochcast, size=size, in_flight=min(2048, 12 * MIB // max(size, 1)))
            for name, size in _PAYLOADS.items()
        },
    ),
    Measurement(
        "publishers",
        "publishers of 256 B, each with its own connection and one in flight",
        {
            f"{count:,} on {where}": load(Epochcast, via, publishers=count)
            for count in (1, 10, 100, 1000)
            for where, via in (("one node", [0]), ("all nodes", [0, 1, 2]))
            if count >= len(via)
        },
    ),
    Measurement(
        "subscribers",
        "live subscribers, each with its own connection",
        {
            f"{count:,} live, {window:,} in flight": load(Epochcast, subscribers=count, in_flight=window)
            for count, window in ((1, 1024), (10, 1024), (1000, 64), (1000, 1024))
        },
    ),
    Measurement(
        "delivery",
        "from publish to delivery, one in flight",
        {
            "on the same node": load(Epochcast, read_via=[0], subscribers=1),
            "on another node": load(Epochcast, read_via=[1], subscribers=1),
        },
    ),
    Measurement("rare-topic", "five messages of a topic among five million", {"epochcast": rare_topic}, repeats=1),
    Measurement(
        "neighbours",
        "one in flight, beside readers on the same node",
        _NEIGHBOURS,
        [Target(trial, "beside_over_alone_p50", at_most=5) for trial in _NEIGHBOURS],
        repeats=1,
    ),
    Measurement(
        "nodes",
        "larger clusters, 256 B",
        _PLAIN | _windows("5 nodes", partial(Epochcast, nodes=5)) | _windows("9 nodes", partial(Epochcast, nodes=9)),
    ),
    Measurement("tls", "mutual TLS, 256 B", _PLAIN | _windows("with TLS", EpochcastWithTls)),
    Measurement(
        "access",
        "mutual TLS and 1,000 grants, 256 B",
        _windows("TLS alone", EpochcastWithTls) | _windows("with grants", EpochcastWithAccess),
    ),
    Measurement(
        "python", "the Python client, 256 B", {"epochcast": python_client}, needs=[["scripts/install", "test"]]
    ),
    Measurement(
        "slow-sync",
        "every sync 5 ms slower, 256 B",
        _windows("slow", _with_slow_sync),
        needs=[["scripts/build", "disk_shim"]],
    ),
]

RECOVERY = [
    Measurement(
        "new-epoch",
        "a new epoch, and a publisher's pause on another node",
        {"leader killed": leader_struck(Epochcast, SIGKILL), "leader stopped": leader_struck(Epochcast, SIGTERM)},
        [Target("leader killed", "new_epoch_ms", at_most=650), Target("leader stopped", "new_epoch_ms", at_most=100)],
        repeats=5,
    ),
    Measurement(
        "successor",
        "a holder's successor",
        {
            "holder killed": holder_struck(Epochcast, SIGKILL),
            "its only node killed": holder_struck(Epochcast, SIGKILL, its_node=True),
            "holder resigns": holder_struck(Epochcast, SIGTERM),
        },
        [
            Target("holder killed", "successor_ms", at_most=650),
            Target("its only node killed", "successor_ms", at_most=650),
            Target("holder resigns", "successor_ms", at_most=20),
        ],
        repeats=5,
    ),
    Measurement(
        "elections",
        "1,000 held elections at a ttl of 5 s, each with a successor waiting",
        {"epochcast": many_elections},
        [
            Target("epochcast", "core_percent", at_most=15),
            Target("epochcast", "added_rss_mib", at_most=50),
            Target("epochcast", "all_failed_over_ms", at_most=10_000),
        ],
        duration=5,
        repeats=1,
    ),
    Measurement(
        "moves",
        "one client holds 10,000 elections at the default ttl, and its node is killed",
        {"epochcast": many_moves},
        [Target("epochcast", "core_percent", at_most=50), Target("epochcast", "leases_lost", at_most=0)],
        duration=5,
        repeats=1,
    ),
    Measurement(
        "listings",
        "the CLI lists 10,000 held elections, and 10,000 idle connections",
        {"elections": list_elections, "clients": list_clients},
        [
            *(Target(trial, "slowest_ms", at_most=1000) for trial in ("elections", "clients")),
            *(Target(trial, "leases_lost", at_most=0) for trial in ("elections", "clients")),
        ],
        repeats=1,
    ),
    Measurement(
        "return",
        "a member back after a minute",
        {"killed": member_returns(SIGKILL), "frozen": member_returns(SIGSTOP)},
        [Target(trial, "in_majority_ms", at_most=2000) for trial in ("killed", "frozen")],
        duration=60,
        repeats=1,
    ),
    Measurement(
        "new-member",
        "a new member copies 2 GiB",
        {"epochcast": new_member, "the disk": disk_alone},
        [
            Target(
                "epochcast",
                "mb_per_second",
                at_least=80,
                or_else=Target("epochcast", "mb_per_second", at_least=0.5, of="the disk"),
            )
        ],
        repeats=1,
    ),
]

GROWTH = [
    Measurement("names", "100,000 election names, each used once", {"epochcast": names_used_once}, repeats=1),
    Measurement(
        "large-store",
        "start-up, resuming and 64 in flight, by what is stored",
        {
            "10,000 messages": stored(10_000),
            "10 million messages": stored(10_000_000),
            "10,000 keys": stored(10_000, keys=True),
            "a million keys": stored(1_000_000, keys=True),
        },
        repeats=1,
    ),
    Measurement(
        "origins",
        "64 in flight after 200 restarts that each mint an origin",
        {"epochcast": after_restarts, "a new cluster": load(Epochcast, in_flight=64)},
        [Target("epochcast", RATE, at_least=0.9, of="a new cluster")],
        duration=5,
        repeats=1,
    ),
    Measurement(
        "soak",
        "full load with 256 MiB kept, 100 stalled subscribers and a holder",
        {"epochcast": soak},
        [
            Target("epochcast", "late_over_early_rate", at_least=0.9),
            Target("epochcast", "late_over_early_rss", at_most=1.1),
            Target("epochcast", "longest_stall_ms", at_most=250),
            Target("epochcast", "peak_rss_mib", at_most=384),
            Target("epochcast", "peak_store_mib", at_most=768),
            Target("epochcast", "published_gib", at_least=5),
            Target("epochcast", "leases_lost", at_most=0),
        ],
        duration=600,
        repeats=1,
    ),
]
