"""A holder keeps its token while its nodes fail in turn. EPOCHCAST_ROUNDS=100 runs that often, at the default ttl."""

import itertools
import os
import time

import pytest

import epochcast
from processes import PATIENCE, eventually
from relay import Relay
from test_behaviours import RUNNERS

ROUNDS = int(os.environ.get("EPOCHCAST_ROUNDS", "0"))
# The default is too short for a machine that is busy with other tests.
LEASE = 0.5 if ROUNDS else 2.0


class Faults:
    """Three nodes whose links to each other go through relays."""

    def __init__(self, cluster):
        self.cluster = cluster
        cluster.lease = f"{LEASE}s"
        self.relays = {
            (source, to): Relay(lambda to=to: cluster.peer_address(to))
            for source, to in itertools.permutations(cluster.names, 2)
        }
        cluster.routes = {link: relay.endpoint for link, relay in self.relays.items()}
        turns = itertools.cycle(cluster.endpoints)
        self.balancer = Relay(lambda: next(turns))
        cluster.start()

    def strike(self, name, fault):
        """It lasts until a lease that stayed on that node would have run out."""
        links = [relay for link, relay in self.relays.items() if name in link and fault == "cut off"]
        for relay in links:
            relay.freeze()
        if not links:
            getattr(self.cluster.nodes[name], fault)()
        time.sleep(1.1 * LEASE)
        for relay in links:
            relay.reset()
        if fault == "freeze":
            self.cluster.nodes[name].wake()
        elif not links:
            self.cluster.start(name)
        eventually(self.all_reach_each_other, "every link to be up")

    def all_reach_each_other(self):
        statuses = [self.ask(name, lambda client: client.status()) for name in self.cluster.names]
        return all(status.ready and all(len(member.reaches) >= 2 for member in status.members) for status in statuses)

    def ask(self, name, question):
        with epochcast.Client(self.cluster.endpoint(name), timeout=PATIENCE) as client:
            return question(client)

    def strike_each_host(self, token, still_holds):
        for _, fault in itertools.product(range(ROUNDS * 3 or 1), ["stop", "kill", "freeze", "cut off"]):
            eventually(lambda: self.ask("n1", lambda client: client.get_epoch("jobs")).has_leader, "a holder")
            epoch = self.ask("n1", lambda client: client.get_epoch("jobs"))
            assert epoch.ts == token
            self.strike(epoch.leader, fault)
            assert still_holds(), f"lost at '{fault}' of {epoch.leader}"


@pytest.fixture
def faults(new_cluster):
    faults = Faults(new_cluster())
    yield faults
    for relay in [faults.balancer, *faults.relays.values()]:
        relay.close()


def test_a_command_keeps_running(faults):
    holder = faults.cluster.spawn("campaign", "jobs", "--", "sh", "-c", 'echo "job $EPOCHCAST_TOKEN"; read -r _')
    token = int(holder.line_starting("job ").split()[1])
    faults.strike_each_host(token, holder.running)
    holder.write(b"\n")
    assert holder.wait() == 0


def tell(runner, command):
    runner.write(f"{command}\n".encode())
    code, *words = runner.line().split()
    assert code == "OK", words
    return words


@pytest.mark.parametrize("library", ["cpp", "blocking"])
@pytest.mark.parametrize("addresses", ["each node's", "one"] if ROUNDS else ["one"])
def test_a_library_keeps_its_lease(faults, spawn, library, addresses):
    endpoints = [faults.balancer.endpoint] if addresses == "one" else faults.cluster.endpoints
    runner = spawn(*RUNNERS[library], PATIENCE, *endpoints)
    tell(runner, "campaign jobs")
    (token,) = tell(runner, "elected")
    faults.strike_each_host(int(token), lambda: tell(runner, "valid") == ["yes"])


def test_a_ttl_of_ten_seconds_outlasts_a_restart_of_a_cluster_of_one(node, client):
    lease = client.campaign("jobs", ttl=10).wait_until_elected(PATIENCE)
    for fault in ("stop", "kill"):
        getattr(node.nodes["n1"], fault)()
        ends = time.monotonic() + lease.time_left() + 0.01
        node.start()
        eventually(lambda ends=ends: time.monotonic() + lease.time_left() > ends, "a renewal")
        assert lease.valid()
        assert client.get_epoch("jobs").ts == lease.token
