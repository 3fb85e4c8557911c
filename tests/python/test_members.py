"""Members are added to and removed from clusters of real nodes."""

import asyncio
import contextlib
import itertools
import shutil
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import epochcast
from certificates import issue_certificate
from cluster import payloads
from processes import PATIENCE, ROOT, eventually
from relay import Relay

# Outlasts the pauses of a busy machine. Each change waits for it to run out once.
TTL = 3

both_ways = pytest.mark.parametrize("tls", [False, True], ids=["plain", "tls"])


class Operator:
    """Runs a cluster, and knows who its members should be. With TLS it has an admin's certificate."""

    def __init__(self, cluster, certificates):
        self.cluster, self.members, self.certificates = cluster, list(cluster.names), certificates
        self.endpoints = [cluster.endpoint(f"n{number}") for number in range(1, len(cluster.names) + 6)]
        self.sent = []
        cluster.listed["n1"] = cluster.names
        cluster.environment["EPOCHCAST_ENDPOINTS"] = ",".join(self.endpoints)
        if certificates:
            issue_certificate(certificates, "ca")
            cluster.tls = issue_certificate(certificates, "root", "DNS:root")
            for kind in ("cert", "key", "ca"):
                cluster.environment[f"EPOCHCAST_TLS_{kind.upper()}"] = str(getattr(cluster.tls, kind))
            for name in cluster.names:
                self.certify(name, certificates)

    def certify(self, name, folder):
        tls = issue_certificate(folder, name, f"DNS:{name},IP:{self.cluster.host}")
        self.cluster.flags[name] = ["--tls-cert", tls.cert, "--tls-key", tls.key, "--tls-ca", tls.ca, "--admin", "root"]
        return tls

    def client(self, *names, timeout=PATIENCE):
        endpoints = list(map(self.cluster.endpoint, names)) or self.endpoints
        return epochcast.Client(endpoints, tls=self.cluster.tls, timeout=timeout)

    def entry(self, name):
        return f"{name}={self.cluster.routes.get(name) or self.cluster.peer_address(name)}"

    def launch_newcomer(self, name):
        self.cluster.listed[name] = [*self.members, name]
        if self.certificates and name not in self.cluster.flags:
            self.certify(name, self.certificates)
        self.cluster.launch(name)
        self.await_log(name, "with clients on")

    def await_log(self, name, text):
        eventually(lambda: text in self.cluster.nodes[name].errors(), f"{name} to log {text!r}")

    def begin(self, *words, until):
        """Returns the command once it has said that it waits for this."""
        command = self.cluster.spawn("members", *words)
        eventually(lambda: until in command.errors() or not command.running(), f"the command to say {until!r}")
        assert until in command.errors()
        return command

    def add(self, name, change=None):
        self.launch_newcomer(name)
        assert (change or by_cli)(self, name, self.cluster.peer_address(name))
        self.members.append(name)

    def remove(self, name, change=None):
        assert (change or by_cli)(self, name)
        self.members.remove(name)

    def running(self):
        return [name for name in self.members if self.cluster.nodes[name].running()]

    def list_at(self, name):
        with self.client(name) as client:
            return client.members()

    def status_at(self, name):
        with self.client(name) as client:
            return client.status()

    def send(self):
        self.sent.append(b"message %d" % len(self.sent))
        with self.client(*self.running()) as client:
            client.broadcast(self.sent[-1], ordered=True)

    def check(self):
        """Each running member takes the members for the voters, and has every message and a new one."""

        def agrees(name):
            found = self.list_at(name)
            return not found.changing and {each.name: each.standing for each in found} == voters

        voters = dict.fromkeys(self.members, epochcast.MemberStanding.VOTER)
        self.send()
        for name in self.running():
            eventually(lambda name=name: agrees(name) and self.cluster.is_ready(name), f"{name} to vote with {voters}")
            with self.client(name) as client:
                assert payloads(client) == self.sent

    def expect_refusal(self, *words, saying):
        """The command fails, and has changed nothing."""
        self.check()
        before = [self.list_at(name) for name in self.running()]
        assert saying in self.cluster.run("members", *words, status=1).stderr.decode().splitlines()[-1]
        self.send()
        assert [self.list_at(name) for name in self.running()] == before


@pytest.fixture
def operate(new_cluster, tmp_path):
    def start(size=3, tls=False):
        operator = Operator(new_cluster(size), tmp_path / "certificates" if tls else None)
        operator.cluster.start()
        operator.send()
        return operator

    return start


def by_cli(operator, name, address=None):
    """Adds a member at an address, or else removes it. Returns whether anything changed."""
    (result,) = operator.cluster.json("members", *(["add", f"{name}={address}"] if address else ["remove", name]))
    expected = {*operator.members, name} if address else set(operator.members) - {name}
    assert result["members"] == ",".join(map(operator.entry, sorted(expected)))
    return result["changed"]


def by_python(operator, *member):
    with operator.client() as client:
        return not (client.add_member if len(member) == 2 else client.remove_member)(*member).unchanged


def by_asyncio(operator, *member):
    async def main():
        async with epochcast.aio.Client(operator.endpoints, tls=operator.cluster.tls, timeout=PATIENCE) as client:
            return not (await (client.add_member if len(member) == 2 else client.remove_member)(*member)).unchanged

    return asyncio.run(main())


@contextlib.contextmanager
def traffic(operator):
    """A holder that publishes under its fence, and a subscriber. Yields a wait for both to have got further."""
    received, stop = [], threading.Event()

    def publish(fence):
        while not stop.wait(0.01):
            operator.sent.append(b"fenced %d" % len(operator.sent))
            client.submit(operator.sent[-1], fence=fence)
        client.flush()

    def subscribe():
        for message in subscription:
            received.append(message.payload)

    def await_delivery():
        wanted = len(operator.sent) + (not stop.is_set())
        eventually(lambda: reader.result() if reader.done() else len(received) >= wanted, "the subscriber")
        assert lease.valid(), f"the holder lost its token on the way to {operator.members}"

    with ThreadPoolExecutor() as threads, operator.client() as client:
        lease = client.campaign("jobs", ttl=TTL).wait_until_elected(PATIENCE)
        subscription = client.subscribe()
        writer, reader = threads.submit(publish, lease.fence()), threads.submit(subscribe)
        try:
            yield await_delivery
        finally:
            stop.set()
        writer.result()
        await_delivery()
        assert received == operator.sent
        eventually(lambda: client.get_epoch("jobs").ts == lease.token, "the first token to be shown")


@both_ways
def test_from_one_to_three_to_five_to_three_others_to_one_under_load(operate, tls):
    operator = operate(1, tls)
    changes = itertools.cycle([by_cli, by_python, by_asyncio])

    with traffic(operator) as await_delivery:
        for name in ["n2", "n3", "n4", "n5", "n1", "n2", "n6", "n3", "n4", "n5"]:
            if name in operator.members:
                operator.remove(name, next(changes))
                operator.cluster.nodes[name].stop()
            else:
                operator.add(name, next(changes))
            await_delivery()

    assert operator.members == ["n6"]
    operator.check()


def test_the_command_may_come_before_the_newcomer_and_again_after_it(operate):
    operator = operate()
    address = operator.cluster.peer_address("n4")
    operator.expect_refusal("add", f"n4={address}", "--timeout", "2s", saying=f"waiting for n4 to answer at {address}")

    command = operator.begin("add", f"n4={address}", until="n4 to answer")
    operator.launch_newcomer("n4")
    assert command.wait() == 0
    operator.members.append("n4")

    assert operator.cluster.is_ready("n4")
    assert not by_cli(operator, "n4", address)
    operator.expect_refusal("remove", "n9", saying="the members are n1, n2, n3, n4")
    operator.check()


def test_a_wrong_address_changes_nothing(operate):
    operator = operate()
    cluster = operator.cluster
    operator.launch_newcomer("n4")
    operator.launch_newcomer("n5")

    operator.expect_refusal("add", f"n4={cluster.peer_address('n2')}", saying="is the address of n2")
    operator.expect_refusal("add", f"n2={cluster.peer_address('n4')}", saying="n2 is a member already")
    operator.expect_refusal("add", f"n4={cluster.endpoint('n4')}", saying="not a peer port")
    operator.expect_refusal("add", f"n4={cluster.peer_address('n5')}", saying='is "n5", not n4')


def test_a_member_of_another_cluster_is_refused_and_keeps_its_own(operate):
    operator = operate()
    operator.cluster.listed["n4"] = ["n4"]
    operator.cluster.start("n4")

    with operator.client("n4") as other:
        other.broadcast(b"of the other cluster")
        operator.expect_refusal("add", operator.entry("n4"), saying="belongs to another cluster")
        assert payloads(other) == [b"of the other cluster"]


def test_a_removed_member_returns_only_with_an_empty_store(operate):
    operator = operate()
    operator.remove("n3")
    operator.await_log("n3", "n3 was removed")

    operator.expect_refusal("add", operator.entry("n3"), saying="the store of a member that was removed")

    operator.cluster.kill("n3")
    operator.cluster.wipe("n3")
    operator.add("n3")
    operator.cluster.kill("n1")
    operator.check()


def name_shown_at(address, tls):
    context = ssl.create_default_context(cafile=tls.ca)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.load_cert_chain(tls.cert, tls.key)
    context.set_alpn_protocols(["h2"])
    host, port = address.split(":")
    with socket.create_connection((host, int(port))) as plain, context.wrap_socket(plain, server_hostname=host) as link:
        return dict(link.getpeercert()["subjectAltName"])["DNS"]


def test_a_newcomer_with_a_wrong_certificate_changes_nothing(operate, tmp_path):
    operator = operate(1, tls=True)
    issue_certificate(tmp_path / "theirs", "ca")
    operator.certify("n4", tmp_path / "theirs")
    operator.cluster.flags["n5"] = []
    for name in ("n4", "n5"):
        operator.launch_newcomer(name)
        operator.expect_refusal("add", operator.entry(name), "--timeout", "2s", saying="use TLS with one CA")

    # A node does not start with another's certificate, but it may be given one later.
    own, other = (operator.certify(name, operator.certificates) for name in ("n6", "n7"))
    operator.launch_newcomer("n6")
    shutil.copy(other.key, own.key)
    shutil.copy(other.cert, own.cert)
    eventually(lambda: name_shown_at(operator.cluster.peer_address("n6"), other) == "n7", "n6 to read its files")
    operator.expect_refusal("add", operator.entry("n6"), saying="its certificate names")


def test_only_an_admin_changes_the_members(operate):
    operator = operate(tls=True)
    operator.launch_newcomer("n4")
    app = issue_certificate(operator.certificates, "app", "DNS:app")

    for name in ("app", "n1"):
        flags = [f"--tls-cert={operator.certificates}/{name}.pem", f"--tls-key={operator.certificates}/{name}.key"]
        operator.expect_refusal("add", operator.entry("n4"), *flags, saying="does not list under --admin")
        operator.expect_refusal("remove", "n3", *flags, saying="does not list under --admin")
    with epochcast.Client(operator.endpoints, tls=app, timeout=PATIENCE) as client:
        with pytest.raises(epochcast.PermissionDeniedError):
            client.remove_member("n3")
        assert [each.name for each in client.members()] == operator.members


def test_with_one_of_three_dead_only_that_one_is_removed_and_then_replaced(operate):
    operator = operate()
    operator.cluster.kill("n2")

    operator.expect_refusal("remove", "n3", saying="no majority, since n2 cannot be counted on")

    with traffic(operator) as await_delivery:
        operator.remove("n2")
        operator.add("n4")
        await_delivery()
    operator.cluster.kill("n1")
    operator.check()


def test_a_member_removes_itself_but_not_the_last_one(operate):
    operator = operate()

    for name in ("n1", "n2"):
        result = operator.cluster.run("members", "remove", name, "--endpoints", operator.cluster.endpoint(name))
        assert f"Removed {name}." in result.stdout.decode()
        assert f"{name} was removed" in operator.status_at(name).reason
        operator.members.remove(name)

    operator.expect_refusal("remove", "n3", saying="n3 is the only member")


@pytest.fixture
def stuck(operate):
    """n4 has answered the command and is a newcomer, but has no link until the event is set."""
    operator, listed, released = operate(), threading.Event(), threading.Event()
    cluster = operator.cluster
    nowhere = {name: cluster.peer_address(name.replace("n", "n1")) for name in [*cluster.names, "n4"]}

    def pick():
        if not listed.is_set() and any(len(operator.list_at(name)) == 4 for name in cluster.names):
            listed.set()
        return nowhere["n4"] if listed.is_set() and not released.is_set() else cluster.peer_address("n4")

    with contextlib.closing(Relay(pick)) as relay:
        cluster.routes = {"n4": relay.endpoint} | {("n4", name): nowhere[name] for name in cluster.names}
        operator.launch_newcomer("n4")
        command = operator.begin("add", operator.entry("n4"), until="n4 to connect")
        assert listed.wait(PATIENCE)
        yield operator, command, released


def crash(cluster, names):
    for name in names.split():
        cluster.kill(name)
    for name in names.split():
        cluster.launch(name)


@pytest.mark.parametrize("victims", ["", "n4", "n1 n2 n3 n4"], ids=["alone", "with the newcomer", "with every node"])
def test_an_addition_goes_on_by_itself_when_the_command_is_killed(stuck, victims):
    operator, command, released = stuck
    command.kill()
    crash(operator.cluster, victims)
    released.set()

    operator.members.append("n4")
    operator.check()
    assert not by_cli(operator, "n4", operator.cluster.routes["n4"])


def test_the_command_outlives_the_node_that_it_talks_to(stuck):
    operator, command, released = stuck
    operator.cluster.kill("n1")
    released.set()

    assert command.wait() == 0, command.errors()
    assert command.line() == "Added n4."
    operator.members.append("n4")
    operator.check()


def test_removing_a_newcomer_cancels_its_addition(stuck):
    operator, command, released = stuck
    operator.send()

    assert by_cli(operator, "n4")

    assert command.wait() == 1
    assert "the addition of n4 was cancelled" in command.errors()
    released.set()
    operator.check()


@pytest.mark.parametrize("subject", ["n4", "n2"], ids=["add", "remove"])
def test_a_change_is_run_again_after_all_died_in_its_last_step(operate, subject):
    operator = operate()
    adds = subject not in operator.members
    if adds:
        operator.launch_newcomer(subject)
    words = ["add", operator.entry(subject)] if adds else ["remove", subject]

    with operator.client() as client:
        client.campaign("jobs", ttl=TTL).wait_until_elected(PATIENCE)
        operator.begin(*words, until="to run out").kill()
        crash(operator.cluster, " ".join(operator.cluster.nodes))
    operator.cluster.run("members", *words)

    (operator.members.append if adds else operator.members.remove)(subject)
    operator.check()


def test_changes_at_once_take_turns(operate):
    operator = operate()
    cluster = operator.cluster
    operator.launch_newcomer("n4")
    operator.launch_newcomer("n5")
    asked = [
        ("n1", "add", operator.entry("n4")),
        ("n2", "add", operator.entry("n4")),
        ("n2", "add", operator.entry("n5")),
        ("n1", "remove", "n3"),
    ]

    commands = [cluster.spawn("members", *words, "--endpoints", cluster.endpoint(via)) for via, *words in asked]

    assert [command.wait() for command in commands] == [0] * len(asked)
    operator.members = ["n1", "n2", "n4", "n5"]
    operator.check()


def test_two_members_cannot_both_be_removed_at_once(operate):
    operator = operate(2)

    commands = {name: operator.cluster.spawn("members", "remove", name) for name in operator.members}

    (survivor,) = operator.members = [name for name, command in commands.items() if command.wait() != 0]
    assert f"{survivor} is the only member" in commands[survivor].errors()
    operator.check()


@pytest.mark.parametrize("store", ["new", "format 1"])
def test_a_cluster_of_one_grows_once_it_has_a_peer_port(new_cluster, store):
    operator = Operator(new_cluster(1), None)
    cluster = operator.cluster
    if store == "format 1":
        shutil.copytree(ROOT / "tests/persistence/format_v1/data", cluster.data_dir("n1"))
        operator.sent = [b"hello", b"keyed", b"x" * 5000, b"", b"after a restart"]
    del cluster.listed["n1"]
    cluster.start()
    operator.expect_refusal("add", operator.entry("n2"), saying="n1 has no peer port. Restart it with --members")

    cluster.listed["n1"] = ["n1"]
    crash(cluster, "n1")
    operator.add("n2")
    operator.add("n3")
    cluster.kill("n1")
    operator.check()


@pytest.mark.parametrize("hears", ["one of them", "a member"])
def test_removed_members_that_return_together_acknowledge_nothing_and_elect_nobody(operate, hears):
    operator = operate()
    cluster = operator.cluster
    cluster.kill("n3")
    operator.remove("n3")
    operator.add("n4")
    if hears == "a member":
        cluster.kill("n2")
    operator.remove("n2")
    if hears == "one of them":
        operator.await_log("n2", "n2 was removed")
        cluster.kill()

    with contextlib.closing(operator.client("n2", "n3")) as eager:
        pending, campaign = eager.submit(b"through the removed"), eager.campaign("jobs")
        cluster.launch("n2", "n3")
        for name in ("n2", "n3"):
            eventually(lambda name=name: "was removed" in operator.status_at(name).reason, f"{name} to know")
        with pytest.raises(epochcast.DeadlineExceededError):
            campaign.wait_until_elected(TTL)
        with pytest.raises(epochcast.DeadlineExceededError):
            pending.result(0.1)

    if hears == "one of them":
        cluster.launch("n1", "n4")
    operator.check()


@both_ways
def test_a_member_sleeps_while_all_that_it_knew_are_replaced(operate, tls):
    operator = operate(tls=tls)
    cluster = operator.cluster
    cluster.kill("n3")
    operator.add("n4")
    operator.add("n5")
    for name in ("n1", "n2"):
        operator.remove(name)
        cluster.kill(name)
        operator.send()

    cluster.launch("n3")
    if tls:
        operator.await_log("n3", 'refuses "n4": it is not a member here')
        assert not cluster.is_ready("n3")
        cluster.listed["n3"] = operator.members
        crash(cluster, "n3")

    operator.check()
    cluster.kill("n4")
    operator.check()


@both_ways
def test_a_lone_founder_that_is_wiped_founds_no_second_cluster_with_its_old_flags(operate, tls):
    operator = operate(1, tls)
    operator.add("n2")
    operator.add("n3")

    operator.cluster.kill("n1")
    operator.cluster.wipe("n1")
    if tls:  # It cannot tell a member from a client, so it neither joins nor founds.
        operator.cluster.launch("n1")
        assert operator.cluster.nodes["n1"].wait() == 1
        assert "Name that cluster's members in --members" in operator.cluster.nodes.pop("n1").errors()
        operator.cluster.listed["n1"] = operator.members
    operator.cluster.start("n1")

    assert operator.status_at("n1").cluster_id == operator.status_at("n2").cluster_id
    operator.cluster.kill("n2")
    operator.check()


def test_one_of_nine_is_replaced(operate):
    operator = operate(9)

    operator.add("n10")
    operator.expect_refusal("add", operator.entry("n11"), saying="at most 9 members")
    operator.remove("n5")

    operator.cluster.kill("n1", "n2", "n3", "n4", "n5")
    operator.check()
