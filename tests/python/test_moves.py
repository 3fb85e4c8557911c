"""A holder keeps its token while its nodes fail in turn. EPOCHCAST_ROUNDS=100 runs that often, at the default ttl."""

import contextlib
import itertools
import os
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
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


@pytest.mark.parametrize("library", ["cpp", "blocking"])
def test_a_move_behind_one_address_is_not_wasted_on_the_old_connection(cluster, spawn, library):
    hosts = itertools.chain([cluster.endpoint("n1")], itertools.repeat(cluster.endpoint("n2")))
    with contextlib.closing(Relay(lambda: next(hosts))) as balancer:
        runner = spawn(*RUNNERS[library], PATIENCE, balancer.endpoint)
        tell(runner, "campaign jobs ttl=3")
        tell(runner, "elected")
        cluster.nodes["n1"].freeze()
        eventually(lambda: any(b"jobs" in sent for sent in balancer.sent[1:]), "a join on another connection")
        assert balancer.sent[0].count(b"jobs") == 1


def test_a_ttl_of_ten_seconds_outlasts_a_restart_of_a_cluster_of_one(node, client):
    lease = client.campaign("jobs", ttl=10).wait_until_elected(PATIENCE)
    for fault in ("stop", "kill"):
        getattr(node.nodes["n1"], fault)()
        node.start()
        await_renewal(lease)
        assert client.get_epoch("jobs").ts == lease.token


def await_renewal(lease):
    ends = time.monotonic() + lease.time_left() + 0.01
    eventually(lambda: not lease.valid() or time.monotonic() + lease.time_left() > ends, "a renewal")
    assert lease.valid()


def test_a_holder_outlasts_its_own_timeout(node):
    with epochcast.Client(node.endpoints) as client:
        lease = client.campaign("jobs", ttl=20, timeout=1).wait_until_elected(PATIENCE)
        node.kill()
        time.sleep(1.5)
        node.start()
        await_renewal(lease)


def test_a_holder_with_one_address_goes_past_a_node_that_is_full(node):
    def refuse(requests, context):
        routes.append(node.endpoint("n1"))
        context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "too many streams")

    handlers = {"Campaigns": grpc.stream_stream_rpc_method_handler(refuse)}
    full = grpc.server(
        ThreadPoolExecutor(), [grpc.method_handlers_generic_handler("epochcast.v1.EpochService", handlers)]
    )
    port = full.add_insecure_port("127.0.0.1:0")
    full.start()
    routes = [node.endpoint("n1")]
    balancer = Relay(lambda: routes[-1])
    try:
        with epochcast.Client(balancer.endpoint) as client:
            lease = client.campaign("jobs", ttl=20).wait_until_elected(PATIENCE)
            routes.append(f"127.0.0.1:{port}")
            balancer.reset()
            eventually(lambda: len(routes) > 2, "the move to be refused")
            await_renewal(lease)
    finally:
        balancer.close()
        full.stop(None).wait()
