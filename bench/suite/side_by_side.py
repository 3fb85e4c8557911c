"""The measurements that set epochcast beside etcd and JetStream, with its targets."""

from functools import partial
from signal import SIGKILL, SIGSTOP

from .cluster import Epochcast, System
from .failover import holder_struck, leader_struck
from .machine import disk_shared
from .peers import Etcd, JetStream
from .plan import KIB, Measurement, Target, Trial
from .traffic import broadcast_lines, idle, load, replay, replay_as_json

RATE = "messages_per_second"
PEAK_RSS_MIB = 256  # For any node of epochcast, in every trial here.

SYSTEMS: dict[str, System] = {
    "epochcast": Epochcast,
    "etcd": Etcd,
    "JetStream": JetStream,
    "JetStream, synced": partial(JetStream, share_cores=False, sync=True),
}


def _loads(size: int, in_flight: int) -> dict[str, Trial]:
    return {name: load(system, size=size, in_flight=in_flight) for name, system in SYSTEMS.items()}


# Where it is not clear which setting of the Go runtime suits a peer, it runs with both.
_ETCD_ON_ALL_CORES = partial(Etcd, share_cores=False)
_WIDE, _NARROW = _loads(256, 2048), _loads(256, 64)
_FAILOVER_TARGETS = [
    Target("epochcast", "pause_ms", at_most=0.05, of="etcd"),
    Target("epochcast", "new_epoch_ms", at_most=0.5, of="etcd", of_figure="pause_ms"),
]

MEASUREMENTS = [
    Measurement(
        "in-flight-2048",
        "256 B, 2,048 in flight",
        _WIDE,
        [Target("epochcast", RATE, at_least=20, of="etcd"), Target("epochcast", RATE, at_least=3, of="JetStream")],
    ),
    Measurement(
        "in-flight-64",
        "256 B, 64 in flight",
        _NARROW,
        [Target("epochcast", RATE, at_least=8, of="etcd"), Target("epochcast", RATE, at_least=2, of="JetStream")],
    ),
    Measurement(
        "unary",
        "256 B, 64 in flight, unary calls from stock stubs",
        {"epochcast": load(Epochcast, system="unary", in_flight=64), "etcd": _NARROW["etcd"]},
        [Target("epochcast", RATE, at_least=2, of="etcd")],
    ),
    Measurement(
        "in-flight-1",
        "256 B, one in flight",
        {**_loads(256, 1), "etcd (all cores)": load(_ETCD_ON_ALL_CORES)},
        [Target("epochcast", "p50_us", at_most=0.8, of="etcd"), Target("epochcast", "p99_us", at_most=1, of="etcd")],
    ),
    Measurement(
        "large",
        "64 KiB, 16 in flight",
        {
            **_loads(64 * KIB, 16),
            "etcd (all cores)": load(_ETCD_ON_ALL_CORES, size=64 * KIB, in_flight=16),
            "the disk": disk_shared,
        },
        [
            Target(
                "epochcast",
                "mb_per_second",
                at_least=2,
                of="etcd",
                or_else=Target("epochcast", "mb_per_second", at_least=0.8, of="the disk"),
            )
        ],
    ),
    Measurement(
        "replay",
        "replay of 256 B messages from the start",
        {
            "epochcast": replay(Epochcast),
            "epochcast subscribe --json": replay_as_json,
            "JetStream": replay(JetStream),
            "JetStream (all cores)": replay(partial(JetStream, share_cores=False)),
        },
        [
            Target("epochcast", RATE, at_least=3, of="JetStream"),
            Target("epochcast subscribe --json", RATE, at_least=1, of="JetStream"),
        ],
    ),
    Measurement(
        "lines",
        "broadcast --lines of 256 B, beside 2,048 in flight",
        {"epochcast": broadcast_lines, "JetStream": _WIDE["JetStream"]},
        [Target("epochcast", RATE, at_least=2, of="JetStream")],
    ),
    Measurement(
        "live",
        "100 live subscribers",
        {name: load(SYSTEMS[name], subscribers=100, in_flight=1024) for name in ("epochcast", "JetStream")},
        [Target("epochcast", "deliveries_per_second", at_least=2, of="JetStream")],
    ),
    Measurement(
        "leader-killed",
        "the leader killed",
        {name: leader_struck(SYSTEMS[name], SIGKILL) for name in ("epochcast", "etcd", "JetStream")},
        _FAILOVER_TARGETS,
    ),
    Measurement(
        "leader-frozen",
        "the leader frozen",
        {name: leader_struck(SYSTEMS[name], SIGSTOP) for name in ("epochcast", "etcd")},
        _FAILOVER_TARGETS,
    ),
    Measurement(
        "holder-killed",
        "a holder killed, at the shortest ttl",
        {name: holder_struck(SYSTEMS[name], SIGKILL) for name in ("epochcast", "etcd")},
        [Target("epochcast", "successor_ms", at_most=1 / 2.5, of="etcd")],
    ),
    Measurement(
        "idle",
        "an idle node",
        {name: idle(SYSTEMS[name]) for name in ("epochcast", "etcd", "JetStream")},
        [Target("epochcast", "rss_mib", at_most=1, of="etcd"), Target("epochcast", "core_percent", at_most=2)],
    ),
]
