"""The scheduler and the worker of examples/, while their holders fail. EPOCHCAST_FAILOVERS=200 sets how often."""

import contextlib
import itertools
import os
import sys
import threading

import pytest

import epochcast
from processes import PATIENCE, ROOT, eventually
from relay import Relay

FAULTS = ["cut off with its node", "frozen", "killed", "frozen with its node", "killed with its node"]
FAILOVERS = int(os.environ.get("EPOCHCAST_FAILOVERS", len(FAULTS)))

pytestmark = pytest.mark.timeout(3 * PATIENCE + 20 * FAILOVERS)


class Machines:
    """Three, each with a node and a replica of the example. All that goes between machines goes through relays."""

    def __init__(self, cluster, spawn):
        self.cluster, self._spawn = cluster, spawn
        pairs = list(itertools.permutations(cluster.names, 2))
        self.peer_links = {(a, b): Relay(lambda b=b: cluster.peer_address(b)) for a, b in pairs}
        self.client_links = {(a, b): Relay(lambda b=b: cluster.endpoint(b)) for a, b in pairs}
        cluster.routes = {link: relay.endpoint for link, relay in self.peer_links.items()}
        cluster.start()
        self.replicas = {}

    def links(self, name=None):
        both = [*self.peer_links.items(), *self.client_links.items()]
        return [relay for ends, relay in both if name is None or name in ends]

    def client(self, without=None):
        endpoints = [self.cluster.endpoint(name) for name in self.cluster.names if name != without]
        return epochcast.Client(endpoints, timeout=PATIENCE)

    def run(self, example, election, topic):
        """Feeds the topic through all the failovers. Returns what was fed."""
        self._example, self._election = ROOT / "examples" / example, election
        for name in self.cluster.names:
            self._start_replica(name)
        with self._feeding(topic) as fed:
            for fault in itertools.islice(itertools.cycle(FAULTS), FAILOVERS):
                self._fail_over(fault)
        assert all(replica.running() for replica in self.replicas.values())
        return fed

    @contextlib.contextmanager
    def _feeding(self, topic):
        fed, enough = [], threading.Event()

        def feed():
            while not enough.wait(0.02):
                fed.append(b"%d" % len(fed))
                client.submit(fed[-1], topic=topic)

        with self.client() as client:
            feeder = threading.Thread(target=feed)
            feeder.start()
            try:
                yield fed
            finally:
                enough.set()
                feeder.join()

    def _start_replica(self, name):
        others = [relay.endpoint for (source, _), relay in self.client_links.items() if source == name]
        environment = os.environ | {"EPOCHCAST_ENDPOINTS": ",".join([self.cluster.endpoint(name), *others])}
        self.replicas[name] = self._spawn(sys.executable, self._example, name, env=environment)

    def _fenced_holder(self, client, above=0):
        epoch = client.get_epoch(self._election)
        return epoch.ts > above and epoch.ts in [fence.token for fence in client.fences()] and epoch

    def _fail_over(self, fault):
        with self.client() as client:
            deposed = eventually(lambda: self._fenced_holder(client), "a holder")
            # It is struck while it works.
            log = client.subscribe("now", topics=["jobs.assigned", "invoices"])
            log.next(PATIENCE)
        name = deposed.holder
        print(f"{name}, with token {deposed.ts}, is {fault}")
        assert self.replicas[name].running(), self.replicas[name].errors()
        struck = [self.cluster.nodes[name]] * fault.endswith("node") + [self.replicas[name]]
        for part in self.links(name) if fault.startswith("cut") else struck:
            part.kill() if fault.startswith("killed") else part.freeze()

        with self.client(without=name) as client:
            eventually(lambda: self._fenced_holder(client, above=deposed.ts), "a successor")

        if fault == "killed with its node":
            self.cluster.start(name)
        if fault.startswith("killed"):
            self._start_replica(name)
        else:
            for part in self.links(name) if fault.startswith("cut") else struck:
                part.reset() if fault.startswith("cut") else part.wake()
        eventually(lambda: self.cluster.is_ready(name), f"{name} to be ready")


@pytest.fixture
def machines(new_cluster, spawn):
    machines = Machines(new_cluster(), spawn)
    yield machines
    for relay in machines.links():
        relay.close()


def read_all(client, topic, at_least):
    """Waits for that many, and then also takes any that should not be there."""
    with client.subscribe(topics=topic) as log:
        for _ in range(at_least):
            log.next(PATIENCE)
    return list(client.subscribe(topics=topic, follow=False))


def test_the_scheduler_assigns_each_job_once_and_its_replicas_agree(machines):
    jobs = machines.run("scheduler.py", "scheduler", "jobs.new")
    with machines.client() as client:
        assignments = read_all(client, "jobs.assigned", len(jobs))
        causal = client.subscribe(topics="jobs.assigned", follow=False, order="causal")
        assert sorted(message.payload for message in causal) == sorted(jobs)
    assert [message.payload for message in assignments] == jobs
    expected = ["job {job} goes to {worker}".format(**message.headers) for message in assignments]
    for replica in machines.replicas.values():
        assert [replica.line() for _ in expected] == expected


def test_the_worker_makes_one_invoice_for_each_order_and_catches_up(machines):
    orders = machines.run("worker.py", "billing", "orders")
    with machines.client() as client:
        invoices = read_all(client, "invoices", len(orders))
        assert [message.payload for message in invoices] == [b"invoice for " + order for order in orders]
        eventually(lambda: [(named.name, named.lag) for named in client.cursors()] == [("billing", 0)], "no lag")
