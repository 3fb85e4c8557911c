"""The first release writes stores for this one, or is its client. scripts/test-upgrade runs these tests.

FIRST_RELEASE names that release's source, with its binary in build/bin. Without it they are deselected.
"""

import itertools
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import grpc
import pytest

import epochcast
from cluster import payloads, run_cli
from epochcast._proto import broadcast_pb2 as api
from processes import EPOCHCAST, PATIENCE, eventually

FIRST_SOURCE = Path(os.environ.get("FIRST_RELEASE", ""))
FIRST_BINARY = FIRST_SOURCE / "build/bin/epochcast"
ORDERS = ("total", "causal")
KIB = 1024

pytestmark = pytest.mark.timeout(10 * PATIENCE)


def first_cli(endpoints, verb, *arguments):
    command = [FIRST_BINARY, verb, "--json", "--timeout", f"{PATIENCE}s", "--endpoints", ",".join(endpoints)]
    result = subprocess.run([*command, *arguments], capture_output=True, timeout=2 * PATIENCE)
    assert result.returncode == 0, result.stderr.decode()
    return [json.loads(line) for line in result.stdout.splitlines()]


def connect(endpoints):
    return epochcast.Client(endpoints, timeout=PATIENCE)


def label(payload):
    """A payload without its padding."""
    return payload.decode().rstrip(".")


def labels(client, *arguments, **options):
    return [label(payload) for payload in payloads(client, *arguments, **options)]


def kept_under(client, size):
    """The node's messages, once retention has brought their payloads below `size`."""

    def attempt():
        try:
            kept = list(client.subscribe(follow=False))
        except epochcast.OutOfRangeError:  # Retention overtook the reader.
            return None
        return kept if sum(len(message.payload) for message in kept) < size else None

    return eventually(attempt, "retention to drop old messages")


def send_numbered(endpoint, number):
    """Returns whether the node knew the message."""
    request = api.BroadcastRequest(payload=b"numbered %d" % number, publisher=b"a publisher", number=number)
    with grpc.insecure_channel(endpoint, [("grpc.enable_http_proxy", 0)]) as channel:
        call = channel.unary_unary("/epochcast.v1.BroadcastService/Broadcast")
        return api.BroadcastResponse.FromString(call(request.SerializeToString(), timeout=PATIENCE)).duplicate


class Load:
    """The first release's CLI, which publishes numbered lines until it is told to finish, or killed."""

    def __init__(self, spawn, name, endpoints):
        self._name = name
        self._sent = 0
        self._acknowledged = 0
        self._finishing = threading.Event()
        flags = ("--lines", "--json", "--timeout", f"{PATIENCE}s", "--endpoints", ",".join(endpoints))
        self._process = spawn(FIRST_BINARY, "broadcast", *flags)
        self._writer = threading.Thread(target=self._write, daemon=True)
        self._writer.start()

    def _write(self):
        while not self._finishing.wait(0.005):
            self._process.write(f"{self._name} {self._sent}\n".encode())
            self._sent += 1

    def progress(self):
        """Waits for a line that is yet to be sent, and returns all that are acknowledged by then."""
        goal = self._sent + 20
        while self._acknowledged < goal:
            self._process.line()
            self._acknowledged += 1
        return self._lines()

    def end(self, *, in_doubt):
        """Returns the acknowledged lines. With `in_doubt` it does not wait for the others."""
        self._finishing.set()
        self._writer.join()
        if in_doubt:
            self._process.kill()
        else:
            self._process.close_input()
            assert self._process.wait() == 0, self._process.errors()
        self._acknowledged += self._process.rest().count(b"\n")
        return self._lines()

    def _lines(self):
        return [f"{self._name} {number}" for number in range(self._acknowledged)]


class Past:
    """A cluster of the first release, with what its users were told. `check` holds the upgraded one to that."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.runs = []  # Each is one publisher's messages that the first release acknowledged.
        self.later = []  # Acknowledged since.
        self.trimmed = dict.fromkeys(cluster.names, 0)
        cluster.binaries = dict.fromkeys(cluster.names, FIRST_BINARY)
        # Never reached, but it makes the steps of retention small.
        cluster.flags = {name: ["--retain-bytes", "4MiB"] for name in cluster.names}
        cluster.start()
        for endpoint in cluster.endpoints:
            self.publish(endpoint, 20, padding=32 * KIB)
        first = cluster.endpoints[:1]
        (keyed,) = first_cli(first, "broadcast", "--key", "k", "keyed")
        self.receipt = keyed["receipt"]
        assert [send_numbered(first[0], number) for number in (1, 2)] == [False, False]
        self.runs += [["keyed"], ["numbered 1", "numbered 2"]]
        read = first_cli(first, "subscribe", "--no-follow")
        self.read = [label(message["payload"].encode()) for message in read]
        self.cursors = {count: message["cursor"] for count, message in enumerate(read, 1)}
        self.token = [self._elect(FIRST_BINARY) for _ in range(2)][-1]
        self.epochs = self._epochs(cluster.endpoints)

    def publish(self, endpoint, count, padding=0):
        self.runs.append([f"run {len(self.runs)} message {number}" for number in range(count)])
        with connect(endpoint) as client:
            for text in self.runs[-1]:
                client.broadcast(text.ljust(padding, "."))

    def trim(self, name, count):
        first_cli([self.cluster.endpoint(name)], "trim", "--before", self.cursors[count])
        self.trimmed[name] = count

    def stop(self, *names):
        for name in names or self.cluster.names:
            self.cluster.nodes[name].stop()

    def upgrade(self, *names):
        self.cluster.binaries |= dict.fromkeys(names or self.cluster.names, EPOCHCAST)
        return self.cluster

    def _elect(self, binary):
        command = [binary, "campaign", "jobs", "--", "printenv", "EPOCHCAST_TOKEN"]
        return int(subprocess.check_output(command, env=self.cluster.environment, timeout=2 * PATIENCE))

    def _epochs(self, endpoints):
        return [first_cli(endpoints, "epochs", *flags)[0]["ts"] for flags in ([], ["--eventual"])]

    def check(self):
        self.check_publishing(self.cluster.names)
        self.check_reading(self.cluster.names)
        self.check_tokens()
        self.check_dropping()

    def check_publishing(self, names):
        for name in names:
            endpoint = self.cluster.endpoint(name)
            with connect(endpoint) as client:
                self.later.append(f"new {len(self.later)}")
                assert client.broadcast(self.later[-1], after=[self.receipt, self.cursors[30]], ordered=True).index > 0
                assert client.broadcast("keyed", key="k").duplicate
                with pytest.raises(epochcast.AlreadyExistsError):
                    client.broadcast("another payload", key="k")
            assert send_numbered(endpoint, 2)
            send_numbered(endpoint, 3)

    def check_reading(self, names):
        orders = []
        for name in names:
            with connect(self.cluster.endpoint(name)) as client:
                messages = [(message.index, label(message.payload)) for message in client.subscribe(follow=False)]
                self._check_order(messages, gone=self.read[: self.trimmed[name]])
                orders.append([(index, text) for index, text in messages if index])
                kept = [text for _, text in messages]
                assert sorted(labels(client, order="causal")) == sorted(kept)
                self._check_cursors(client, kept, self.trimmed[name])
        assert all(order == orders[0] for order in orders)

    def _check_order(self, messages, gone):
        indexes = {text: index for index, text in messages}
        assert len(indexes) == len(messages), "a message came twice"
        assert list(indexes.values()) == sorted(indexes.values())
        assert indexes.keys().isdisjoint(gone)
        for run in map(dict.fromkeys, self.runs):
            assert [message for message in messages if message[1] in run] == [(0, t) for t in run if t not in gone]
        assert indexes.keys() >= {*self.later, "numbered 3"}
        assert all(index > 0 for index, text in messages if text.startswith("new ") or text == "numbered 3")

    def _check_cursors(self, client, kept, trimmed):
        for order, count in itertools.product(ORDERS, (1, 30, 50, len(self.read))):
            if count < trimmed:
                with pytest.raises(epochcast.OutOfRangeError):
                    labels(client, self.cursors[count], order=order)
            else:
                rest = labels(client, self.cursors[count], order=order)
                assert sorted(rest) == sorted(set(kept) - set(self.read[:count])), (order, count)
        # A cursor that this release gives out among the old messages.
        for before, after in itertools.product(ORDERS, ORDERS):
            with client.subscribe(order=before) as subscription:
                start = list(itertools.islice(subscription, 5))
            rest = labels(client, start[-1].cursor, order=after)
            assert sorted([label(message.payload) for message in start] + rest) == sorted(kept), (before, after)

    def check_tokens(self):
        assert self._elect(EPOCHCAST) > self.token
        assert all(new > old for new, old in zip(self._epochs(self.cluster.endpoints), self.epochs, strict=True))

    def check_dropping(self):
        """Trims the second member, and gives the third a limit that falls among the old messages."""
        self.cluster.run("trim", "--before", self.cursors[45], "--endpoints", self.cluster.endpoint("n2"))
        self.trimmed["n2"] = max(self.trimmed["n2"], 45)
        self.stop("n2", "n3")
        self.cluster.flags["n3"] = ["--retain-bytes", "512KiB"]
        self.cluster.start("n2", "n3")
        with connect(self.cluster.endpoint("n3")) as client:
            assert sum(len(message.payload) for message in kept_under(client, 1024 * KIB)) >= 480 * KIB
            for order in ORDERS:
                assert {"keyed", *self.later} <= {*labels(client, self.cursors[55], order=order), *self.read[:55]}
        self.check_reading(["n1", "n2"])


@pytest.fixture
def past(new_cluster):
    return Past(new_cluster())


def test_a_cluster_that_was_stopped_cleanly(past):
    past.stop()
    past.upgrade().start()
    past.check()


def test_a_cluster_that_was_killed_under_load(past, spawn):
    loads = [Load(spawn, f"through {endpoint}", [endpoint]) for endpoint in past.cluster.endpoints]
    for load in loads:
        load.progress()
    past.cluster.kill()
    past.runs += [load.end(in_doubt=True) for load in loads]
    past.upgrade().start()
    past.check()


def test_members_with_different_floors(past):
    past.trim("n1", 35)
    past.trim("n2", 10)
    past.stop()
    past.upgrade().start()
    past.check()


def test_a_member_that_is_down_and_behind_during_the_upgrade(past):
    past.cluster.kill("n3")
    past.publish(past.cluster.endpoint("n1"), 10)
    past.stop("n1", "n2")
    past.upgrade().start("n1", "n2")
    past.check_publishing(["n1", "n2"])
    past.check_reading(["n1", "n2"])
    past.cluster.start("n3")
    past.check()


def test_a_member_that_was_down_while_the_others_trimmed_past_it(past):
    past.cluster.kill("n3")
    past.publish(past.cluster.endpoint("n1"), 10)
    floor = first_cli(past.cluster.endpoints[:1], "subscribe", "--no-follow")[-4]["cursor"]
    first_cli(past.cluster.endpoints[:2], "trim", "--before", floor)
    past.stop("n1", "n2")
    cluster = past.upgrade().start()
    for name in cluster.names:
        with connect(cluster.endpoint(name)) as client:
            past.later.append(f"through {name}")
            client.broadcast(past.later[-1], after=past.receipt, ordered=True)
            assert client.broadcast("keyed", key="k").duplicate
            for order in ORDERS:
                assert labels(client, floor, order=order) == past.runs[-1][-3:] + past.later
        assert send_numbered(cluster.endpoint(name), 2)


def test_a_member_that_is_wiped_after_the_upgrade_copies_the_old_messages(past):
    for name in past.cluster.names:
        past.trim(name, 10)
    past.stop()
    cluster = past.upgrade().start()
    past.check_publishing(cluster.names)
    cluster.kill("n3")
    cluster.wipe("n3")
    cluster.start("n3")
    past.check_publishing(cluster.names)
    past.check_reading(cluster.names)
    past.check_dropping()


def test_members_upgraded_one_at_a_time_under_a_publisher(past, spawn):
    load = Load(spawn, "line", past.cluster.endpoints)
    load.progress()
    past.stop("n1")
    past.upgrade("n1").launch("n1")
    past.runs.append(load.progress())
    for name in ("n2", "n3"):
        past.stop(name)
        past.upgrade(name).start(name)
        load.progress()
    lines = load.end(in_doubt=False)
    past.later += lines
    past.check()
    with connect(past.cluster.endpoint("n1")) as client:
        for order in ORDERS:
            assert [text for text in labels(client, order=order) if text.startswith("line ")] == lines


def test_members_that_are_killed_again_and_again_during_their_first_start(past):
    past.cluster.kill()
    cluster = past.upgrade()
    # Each try gets a little further: from before the store is open, to after the order has begun.
    for attempt in range(25):
        cluster.launch()
        time.sleep(0.01 * 1.25**attempt)
        cluster.kill()
    cluster.start()
    past.check()


@pytest.mark.parametrize("taken", ["by the first release", "after the upgrade", "from a killed member"])
def test_a_backup_of_the_old_messages(past, tmp_path, taken):
    if taken == "after the upgrade":
        past.stop()
        past.upgrade().start().run("backup", tmp_path / "backup")
    elif taken == "from a killed member":
        past.cluster.kill()
        run_cli("backup", tmp_path / "backup", "--data-dir", past.cluster.data_dir("n1"))
    else:
        first_cli(past.cluster.endpoints, "backup", tmp_path / "backup")
    past.cluster.kill()
    for name in past.cluster.names:
        past.cluster.wipe(name)
        run_cli("restore", tmp_path / "backup", "--data-dir", past.cluster.data_dir(name))
    past.upgrade().start()
    past.check()


def test_the_first_release_refuses_an_upgraded_store_and_its_backup(past, tmp_path):
    past.stop()
    cluster = past.upgrade().start()
    cluster.run("backup", tmp_path / "backup")
    restore = [FIRST_BINARY, "restore", tmp_path / "backup", "--data-dir", tmp_path / "restored"]
    result = subprocess.run(restore, capture_output=True, timeout=PATIENCE)
    assert result.returncode == 1
    assert b"format" in result.stderr

    past.stop("n1")
    cluster.binaries["n1"] = FIRST_BINARY
    cluster.launch("n1")
    refused = cluster.nodes.pop("n1")
    assert refused.wait() == 1
    assert "format" in refused.errors()
    past.upgrade().start("n1")
    past.check_publishing(cluster.names)
    past.check_reading(cluster.names)


def test_one_upgraded_member_goes_back_with_an_empty_directory(past):
    past.stop("n1")
    cluster = past.upgrade("n1")
    cluster.launch("n1")
    eventually(lambda: "wire version" in cluster.nodes["n1"].errors(), "n1 to say why it has no peers")
    assert not cluster.is_ready("n1")
    past.stop("n1")
    cluster.wipe("n1")
    cluster.binaries["n1"] = FIRST_BINARY
    with connect(cluster.start("n1").endpoint("n1")) as client:
        assert sorted(labels(client)) == sorted(past.read)


@pytest.mark.parametrize("tests", ["test_examples.py", "test_client.py"])
def test_the_first_releases_clients_and_examples_pass_their_own_tests_against_these_nodes(tests, tmp_path):
    for part in ("bench", "client/python", "examples", "proto", "tests/python"):
        shutil.copytree(FIRST_SOURCE / part, tmp_path / part)
    shutil.copy(FIRST_SOURCE / "pyproject.toml", tmp_path)
    (tmp_path / "build/bin").mkdir(parents=True)
    (tmp_path / "build/bin/epochcast").symlink_to(EPOCHCAST)
    (tmp_path / "build/bin/follow_epochs").symlink_to(FIRST_BINARY.with_name("follow_epochs"))
    library = tmp_path / "client/python/src"
    outputs = [f"--descriptor_set_out={library}/epochcast/_proto/api.binpb", "--include_imports"]
    protos = tmp_path.glob("proto/epochcast/v1/*.proto")
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", f"-I{tmp_path}/proto", *outputs, *protos], check=True)

    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(library)}}
    imported = subprocess.check_output([sys.executable, "-c", "import epochcast; print(epochcast.__file__)"], **options)
    assert Path(imported.decode()).is_relative_to(library)
    subprocess.run([sys.executable, "-m", "pytest", "--quiet", f"tests/python/{tests}"], check=True, **options)
