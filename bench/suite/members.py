"""The measurements of adding and removing members, with their targets."""

import shutil
import time

from .child import Child, TrialError
from .cluster import Epochcast
from .plan import GIB, KIB, Figures, Measurement, Run, Target, Trial

# From one member to three, to five, to three others and to one. A member is removed, and any other node is added.
TOUR = [1, 2, 3, 4, 0, 1, 5, 2, 3, 4]
COPIED_SIZE = 64 * KIB


def _begin_addition(cluster: Epochcast, node: int) -> Child:
    via = cluster.members[-1]
    cluster.members.append(node)
    cluster.start(node)
    return cluster.cli(via, "members", "add", f"n{node}={cluster.links[node]}")


def _change(cluster: Epochcast, node: int) -> float:
    """Returns how many seconds the command ran. For an addition that includes the newcomer's start."""
    if node not in cluster.members:
        return _begin_addition(cluster, node).succeed()
    cluster.members.remove(node)
    seconds = cluster.cli(cluster.members[-1], "members", "remove", f"n{node}").succeed()
    cluster.kill(node)
    return seconds


def tour(in_flight: int) -> Trial:
    """The clients know all six nodes and take them in order, so each removal drives them off their node."""

    def trial(run: Run) -> Figures:
        cluster, everyone = Epochcast(run, nodes=6), range(6)
        cluster.members = [0]
        with cluster:
            holder = cluster.generator("hold", everyone, count=1)
            holder.line()
            writer = cluster.generator(
                "publish", everyone, everyone, in_flight=in_flight, subscribers=1, unpaced=True, roaming=True
            )
            writer.line()
            time.sleep(run.duration)
            before = writer.lap()
            seconds, sizes, laps = [], [], []
            for node in TOUR:
                seconds.append(_change(cluster, node))
                sizes.append(len(cluster.members))
                laps.append(writer.lap())
            time.sleep(run.duration)
            last = writer.finish()
            acknowledged, delivered = (
                sum(lap[kind] for lap in (before, *laps, last)) for kind in ("messages", "deliveries")
            )
            if delivered < acknowledged - last["messages"]:
                raise TrialError(f"the subscriber got {delivered} of {acknowledged} messages")
            cluster.generator("replay", cluster.members, count=acknowledged).finish()
            return {
                "longest_wait_ms": max(lap["longest_wait_ms"] for lap in (*laps, last)),
                "slowest_change_seconds": max(seconds),
                **holder.finish(),
                "messages_read_back_in_order": acknowledged,
                "members_afterwards": list(map(float, sizes)),
                "change_seconds": seconds,
                "wait_ms": [lap["longest_wait_ms"] for lap in laps],
                "messages_per_second": [lap["messages"] / lap["seconds"] for lap in laps],
            }

    return trial


def _time_copy(cluster: Epochcast, writer: Child, count: int) -> Figures:
    """Of n2, from its start until it votes."""
    cluster.await_level(2, timeout=600, pause=0.2)
    seconds = time.monotonic() - cluster.nodes[2].started
    served = writer.lap()
    figures = {
        "copy_seconds": seconds,
        "mb_per_second": count * COPIED_SIZE / seconds / 1e6,
        "new_member_peak_rss_mib": cluster.nodes[2].rss_mib(peak=True),
        "served_per_second": served["messages"] / served["seconds"],
        "served_p99_us": served["p99_us"],
        "longest_stall_ms": served["longest_stall_ms"],
    }
    writer.finish()
    cluster.generator("replay", read_via=[2], count=count, size=COPIED_SIZE).finish()
    return figures


def _fill(cluster: Epochcast, run: Run) -> int:
    count = run.scaled(2 * GIB // COPIED_SIZE)
    cluster.fill(count, COPIED_SIZE)
    return count


def new_member(run: Run) -> Figures:
    """A wiped member copies the two others' store while one write at a time goes on."""
    with Epochcast(run) as cluster:
        count = _fill(cluster, run)
        cluster.kill(2)
        shutil.rmtree(cluster.store(2))
        writer = cluster.load()
        cluster.start(2)
        return _time_copy(cluster, writer, count)


def newcomer(run: Run) -> Figures:
    """The same for a third member that is added to two."""
    cluster = Epochcast(run)
    cluster.members = [0, 1]
    with cluster:
        count = _fill(cluster, run)
        writer = cluster.load()
        addition = _begin_addition(cluster, 2)
        figures = _time_copy(cluster, writer, count)
        addition.succeed()
        return figures


TOURS = {"one at a time": tour(1), "64 in flight": tour(64)}
MEASUREMENTS = [
    Measurement(
        "member-changes",
        "from 1 member to 3, to 5, to 3 others and to 1, under a publisher, a subscriber and a holder",
        TOURS,
        [
            *(Target(trial, "longest_wait_ms", at_most=100) for trial in TOURS),
            *(Target(trial, "leases_lost", at_most=0) for trial in TOURS),
            Target("one at a time", "slowest_change_seconds", at_most=3),
        ],
        duration=1,
    ),
    Measurement(
        "newcomer",
        "a newcomer copies 2 GiB",
        {"epochcast": newcomer, "a wiped member": new_member},
        [Target("epochcast", "mb_per_second", at_least=0.9, of="a wiped member")],
    ),
]
