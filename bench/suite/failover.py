"""Trials of how soon work goes on after a failure."""

import random
import time
from signal import SIGCONT, SIGKILL, SIGSTOP, Signals

from .child import Child, Word, wait_until
from .cluster import Epochcast, System
from .plan import Figures, Run, Trial
from .traffic import busiest_core_percent


def _settle() -> None:
    """Lets a client connect, and then waits for a random moment between heartbeats and between keep-alives."""
    time.sleep(0.5 + random.uniform(0, 0.7))


def _watch_epochs(cluster: Epochcast, node: int) -> tuple[Child, int]:
    watcher = cluster.cli(node, "epochs", "--watch")
    return watcher, watcher.json().get("ts", 0)


def _await_epoch_above(watcher: Child, ts: int) -> float:
    while watcher.json().get("ts", 0) <= ts:
        pass
    return watcher.heard


def _pause_ms(writer: Child) -> float:
    """The longest gap between acknowledgements, from the last lap until they have come steadily for a second."""
    stalls: list[float] = []

    def steady() -> bool:
        stalls.append(writer.lap()["longest_stall_ms"])
        return len(stalls) >= 5 and max(stalls[-4:]) < 200

    wait_until(steady, "writes to resume", pause=0.25)
    return max(stalls)


def leader_struck(make: System, how: Signals) -> Trial:
    """One write at a time goes through a follower while the leader gets a signal."""

    def trial(run: Run) -> Figures:
        with make(run) as cluster:
            leader = cluster.leader()
            follower, other = (node for node in cluster.nodes if node != leader)
            watch = _watch_epochs(cluster, follower) if isinstance(cluster, Epochcast) else None
            writer = cluster.load([follower], [other], retry=True)
            _settle()
            writer.lap()
            struck = cluster.nodes[leader].strike(how)
            figures = {"pause_ms": _pause_ms(writer)}
            if watch:
                figures["new_epoch_ms"] = (_await_epoch_above(*watch) - struck) * 1e3
            writer.finish()
            cluster.kill(leader)
            return {**figures, "peak_rss_mib": cluster.rss_mib(peak=True)}

    return trial


def any_struck(make: System, how: Signals, past_leader: int, **flags: Word) -> Trial:
    """The node so many places past the leader gets a signal, while one message at a time passes between the others."""

    def trial(run: Run) -> Figures:
        with make(run) as cluster:
            victim = (cluster.leader() + past_leader) % 3
            writer = cluster.load([(victim + 1) % 3], [(victim + 2) % 3], retry=True, **flags)
            _settle()
            writer.lap()
            cluster.nodes[victim].strike(how)
            pause_ms = _pause_ms(writer)
            writer.finish()
            return {"pause_ms": pause_ms}

    return trial


def holder_struck(make: System, how: Signals, *, its_node: bool = False) -> Trial:
    """A successor waits on another node. SIGTERM makes a holder resign."""

    def trial(run: Run) -> Figures:
        with make(run) as cluster:
            node = cluster.leader()
            holder = cluster.campaign(node)
            holder.line()
            successor = cluster.campaign((node + 1) % 3)
            _settle()
            struck = (cluster.nodes[node] if its_node else holder).strike(how)
            successor.line()
            if successor.heard < struck:
                raise successor.error("was elected before the holder was struck")
            return {"successor_ms": (successor.heard - struck) * 1e3}

    return trial


def member_returns(how: Signals) -> Trial:
    """As the member returns another dies, so the next acknowledgement shows that it counts again."""

    def trial(run: Run) -> Figures:
        with Epochcast(run) as cluster:
            away = cluster.nodes.pop(2)
            away.strike(how)
            cluster.fill(run.scaled(10_000))
            time.sleep(run.duration)
            cluster.kill(1)
            returned = time.monotonic()
            if how == SIGSTOP:
                away.strike(SIGCONT)
            else:
                cluster.start(2)
            writer = cluster.cli(0, "broadcast", "--timeout", "60s", "back")
            writer.line()
            return {"in_majority_ms": (writer.heard - returned) * 1e3}

    return trial


def many_elections(run: Run) -> Figures:
    """Every holder campaigns through one node, and every successor through another."""
    count = run.scaled(1000)
    with Epochcast(run) as cluster:
        idle_mib = {node: child.rss_mib() for node, child in cluster.nodes.items()}
        cluster.generator("hold", [2], count=count, ttl="5s").line()
        successors = cluster.generator("hold", [0], count=count, ttl="5s")
        time.sleep(2)
        core_percent = busiest_core_percent(cluster, run.duration)
        added_mib = max(child.rss_mib() - idle_mib[node] for node, child in cluster.nodes.items())
        struck = cluster.nodes[2].strike(SIGKILL)
        successors.line()
        if successors.heard < struck:
            raise successors.error("won every election before the holders' node was killed")
        return {
            "core_percent": core_percent,
            "added_rss_mib": added_mib,
            "all_failed_over_ms": (successors.heard - struck) * 1e3,
        }


def many_moves(run: Run) -> Figures:
    with Epochcast(run) as cluster:
        holder = cluster.generator("hold", [0, 1, 2], count=run.scaled(10_000))
        holder.line()
        time.sleep(2)
        core_percent = busiest_core_percent(cluster, run.duration)
        host = cluster.cli(0, "epochs", "--election", "election-0").json()["leader"]
        cluster.kill(int(host.removeprefix("n")))
        time.sleep(2)
        return {"core_percent": core_percent, "leases_lost": holder.finish()["leases_lost"]}
