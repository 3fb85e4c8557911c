"""The measurements of the order, fences and named cursors, and of this build beside another, with their targets."""

from functools import partial
from signal import SIGKILL, SIGSTOP, Signals

from .cluster import BASELINE, Epochcast, baseline
from .failover import any_struck
from .growth import cursor_after_restarts, seeks
from .peers import Etcd, JetStream
from .plan import Measurement, Target
from .traffic import idle_syncs, load, replay

RATE, DELIVERIES = "messages_per_second", "deliveries_per_second"
REPLAYED = 1_000_000

_VICTIMS = {"the leader": 0, "a follower": 1, "the other follower": 2}
# From the node that is written through to the one that is read. Whichever leads, it is first, last and neither in one.
_PATHS = [(0, 0), (0, 1), (1, 2), (2, 0)]
_PUBLISHING = load(Epochcast, in_flight=2048)
_ORDERED_REPLAY = replay(Epochcast, REPLAYED)


def _pauses(word: str, how: Signals, delivery_at_most: float) -> Measurement:
    deliveries = {f"delivery, {who}": any_struck(Epochcast, how, at, subscribers=1) for who, at in _VICTIMS.items()}
    acknowledgements = {f"acknowledgement, {who}": any_struck(Epochcast, how, at) for who, at in _VICTIMS.items()}
    return Measurement(
        f"order-{word}",
        f"each node in turn {word}",
        {"etcd": any_struck(Etcd, how, 0), **deliveries, **acknowledgements},
        [
            *(Target(trial, "pause_ms", at_most=delivery_at_most, of="etcd") for trial in deliveries),
            *(Target(trial, "pause_ms", at_most=0.05, of="etcd") for trial in acknowledgements),
        ],
    )


MEASUREMENTS = [
    Measurement(
        "publish",
        "256 B, 2,048 in flight, beside the baseline",
        {
            BASELINE: load(baseline, in_flight=2048),
            "epochcast": _PUBLISHING,
            f"{BASELINE}, a subscriber": load(baseline, read_via=[1], in_flight=2048, subscribers=1, unpaced=True),
            "epochcast, a subscriber": load(Epochcast, read_via=[1], in_flight=2048, subscribers=1, unpaced=True),
        },
        [
            Target("epochcast", RATE, at_least=0.9, of=BASELINE),
            Target("epochcast, a subscriber", RATE, at_least=0.9, of=f"{BASELINE}, a subscriber"),
        ],
    ),
    Measurement(
        "order-latency",
        "from publish to delivery, one in flight, by order",
        {
            f"{order}, n{writer} to n{reader}": load(Epochcast, [writer], [reader], subscribers=1, causal=causal)
            for writer, reader in _PATHS
            for order, causal in (("causal", True), ("ordered", False))
        },
        [
            Target(f"ordered, n{writer} to n{reader}", "p50_us", at_most=1.4, of=f"causal, n{writer} to n{reader}")
            for writer, reader in _PATHS
        ],
    ),
    _pauses("killed", SIGKILL, 0.05),
    _pauses("frozen", SIGSTOP, 0.25),
    Measurement(
        "order-replay",
        "replay of 256 B messages, by order",
        {"causal": replay(Epochcast, REPLAYED, causal=True), "ordered": _ORDERED_REPLAY},
        [Target("ordered", RATE, at_least=0.9, of="causal")],
    ),
    Measurement(
        "order-live",
        "100 live subscribers, by order",
        {
            order: load(Epochcast, subscribers=100, in_flight=1024, causal=causal)
            for order, causal in (("causal", True), ("ordered", False))
        },
        [Target("ordered", DELIVERIES, at_least=0.9, of="causal")],
    ),
    Measurement(
        "fenced",
        "256 B, 2,048 in flight, under a fence",
        {
            "unfenced": _PUBLISHING,
            "fenced": load(Epochcast, in_flight=2048, fenced=True),
            "etcd": load(Etcd, in_flight=2048, fenced=True),
        },
        [Target("fenced", RATE, at_least=0.8, of="unfenced"), Target("fenced", RATE, at_least=10, of="etcd")],
    ),
    Measurement(
        "named",
        "replay of 256 B messages under a name",
        {
            "unnamed": _ORDERED_REPLAY,
            "named": replay(Epochcast, REPLAYED, name="bench"),
            "JetStream": replay(JetStream, name="bench"),
            "JetStream (all cores)": replay(partial(JetStream, share_cores=False), name="bench"),
            "JetStream, one acknowledgement in 250": replay(JetStream, name="bench", ack_every=250),
        },
        [Target("named", RATE, at_least=0.9, of="unnamed"), Target("named", RATE, at_least=2, of="JetStream")],
    ),
    Measurement(
        "seek",
        "the first message from an index, and since a time, by what is stored",
        {"10,000 messages": seeks(10_000), "10 million messages": seeks(10_000_000)},
        [
            Target("10 million messages", figure, at_most=1.1, of="10,000 messages")
            for figure in ("index_p50_us", "since_p50_us")
        ],
        repeats=1,
    ),
    Measurement(
        "idle-syncs",
        "an idle node's syncs, beside the baseline",
        {BASELINE: idle_syncs(baseline), "epochcast": idle_syncs(Epochcast)},
        [Target("epochcast", "syncs", at_most=1, of=BASELINE)],
        duration=5,
        repeats=1,
    ),
    Measurement(
        "cursor",
        "the longest cursor after 500 restarts that each mint an origin",
        {"epochcast": cursor_after_restarts},
        [Target("epochcast", "cursor_characters", at_most=99)],
        repeats=1,
    ),
]
