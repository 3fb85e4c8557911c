"""Both libraries among balancers, slow links, proxies and name servers. The CLI stands for the C++ one."""

import itertools
import os
import subprocess
import sys

import pytest

from cluster import run_cli
from processes import EPOCHCAST, PATIENCE, ROOT, eventually
from relay import Relay

RESOLVER_SHIM = ROOT / "build/lib/libresolver_shim.so"
# The few verbs that these tests use.
PYTHON_CLI = """
import sys, epochcast
verb, _, endpoints, _, timeout, *rest = sys.argv[1:]
with epochcast.Client(endpoints, timeout=float(timeout[:-1])) as client:
    if verb == "broadcast":
        client.broadcast(sys.stdin.buffer.read())
    elif verb == "epochs":
        for epoch in client.watch_epochs():
            print(epoch, flush=True)
    else:
        start = rest[rest.index("--from") + 1] if "--from" in rest else "start"
        for message in client.subscribe(start, follow=False):
            sys.stdout.buffer.write(message.payload + b"\\n")
"""


class Library:
    def __init__(self, *program):
        self._program = program

    def command(self, verb, endpoints, *rest, timeout=PATIENCE / 2):
        return [*self._program, verb, "--endpoints", endpoints, "--timeout", f"{timeout}s", *rest]

    def run(self, *arguments, stdin=b"", env=None, fails=False, **options):
        command = self.command(*arguments, **options)
        result = subprocess.run(command, input=stdin, env=env, capture_output=True, timeout=PATIENCE)
        assert (result.returncode != 0) == fails, result.stderr.decode()
        return result.stderr.decode() if fails else result.stdout

    def broadcast(self, endpoints, payload=b"hello", **options):
        return self.run("broadcast", endpoints, "--file", "-", stdin=payload, **options)

    def read(self, endpoints, *rest, **options):
        return self.run("subscribe", endpoints, "--no-follow", "--raw", *rest, **options)


@pytest.fixture(params=["cpp", "python"])
def library(request):
    return Library(EPOCHCAST) if request.param == "cpp" else Library(sys.executable, "-c", PYTHON_CLI)


@pytest.fixture
def relay():
    relays = []

    def start(*endpoints, **options):
        """New connections go to the endpoints in turn, and then stay with the last."""
        relays.append(Relay(itertools.chain(endpoints, itertools.repeat(endpoints[-1])).__next__, **options))
        return relays[-1]

    yield start
    for each in relays:
        each.close()


@pytest.fixture
def cut_off(new_cluster):
    """The endpoint of a node that answers, but has no majority."""
    cluster = new_cluster().start()
    cluster.kill("n2", "n3")
    eventually(lambda: not cluster.is_ready("n1"), "n1 to miss its peers")
    return cluster.endpoint("n1")


def test_a_client_gets_past_a_cut_off_node_behind_a_balancer(library, relay, cut_off, node):
    library.broadcast(relay(cut_off, *node.endpoints).endpoint)
    assert library.read(*node.endpoints) == b"hello\n"


def test_a_watch_leaves_a_frozen_node_behind_a_balancer(library, relay, cluster, spawn):
    balancer = relay(*cluster.endpoints[:2])
    spawn(*library.command("epochs", balancer.endpoint, "--watch")).line()
    cluster.nodes["n1"].freeze()
    eventually(lambda: len(balancer.sent) > 1, "a new connection")


def test_a_client_whose_writes_wait_for_a_frozen_node_moves_on_and_exits(library, relay, node, spawn):
    with_a_full_socket = relay(*node.endpoints, bytes_per_second=1e6)
    endpoints = f"{with_a_full_socket.endpoint},{node.endpoints[0]}"
    client = spawn(*library.command("broadcast", endpoints, "--file", "-"))
    client.write(bytes(3_000_000))
    client.close_input()
    eventually(lambda: any(len(sent) > 10_000 for sent in with_a_full_socket.sent), "the message to be on its way")
    with_a_full_socket.freeze()
    assert client.wait() == 0, client.errors()


@pytest.mark.parametrize("way", ["up", "down"])
def test_a_large_message_crosses_a_slow_link_that_takes_longer_than_the_timeout(library, relay, node, way):
    payload = os.urandom(3_000_000)
    link = relay(*node.endpoints, bytes_per_second=400_000)
    library.broadcast(link.endpoint if way == "up" else node.endpoints[0], payload, timeout=6)
    assert library.read(link.endpoint if way == "down" else node.endpoints[0], timeout=6) == payload + b"\n"
    assert len(link.sent) == 1


def test_the_cpp_library_probes_with_calls_and_never_runs_the_ping_timer(relay, node, spawn):
    def frames():
        sent, at = bytes(link.sent[0]), len(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        while at + 9 <= len(sent):
            yield sent[at + 3], sent[at + 4]
            at += 9 + int.from_bytes(sent[at : at + 3], "big")

    headers, ping, acknowledgement = 1, 6, 1
    link = relay(*node.endpoints)
    spawn(*Library(EPOCHCAST).command("epochs", link.endpoint, "--watch")).line()
    eventually(lambda: sum(kind == headers for kind, _ in frames()) > 3, "three probes")
    assert not [flags for kind, flags in frames() if kind == ping and flags != acknowledgement]


def test_a_gap_is_reported_only_if_no_node_keeps_the_messages(library, cluster):
    for payload in ("one", "two"):
        cluster.run("broadcast", payload)
    first, second = (message["cursor"] for message in cluster.json("subscribe", "--no-follow"))
    everyone = ",".join(cluster.endpoints)
    for endpoint in cluster.endpoints:
        assert library.read(everyone, "--from", first) == b"two\n"
        run_cli("subscribe", "--no-follow", "--endpoints", endpoint)
        run_cli("trim", "--before", second, "--endpoints", endpoint)
    assert "no longer kept" in library.read(everyone, "--from", first, fails=True)


def test_proxy_settings_are_ignored_and_an_endpoint_may_be_a_url(library, node, silent_endpoint):
    proxies = dict.fromkeys(["http_proxy", "https_proxy", "grpc_proxy"], f"http://{silent_endpoint}")
    host, port = node.endpoints[0].split(":")
    # Loopback, in a form that no rule exempts.
    url = f"http://[::ffff:{host}]:{port}/"
    library.broadcast(url, env=os.environ | proxies | {"no_proxy": "", "no_grpc_proxy": ""})
    assert "asks for TLS" in library.broadcast(f"https://{host}", fails=True)


@pytest.fixture
def names():
    """The environment in which the system's resolver knows these names."""
    assert RESOLVER_SHIM.exists()
    return lambda **known: os.environ | {"LD_PRELOAD": str(RESOLVER_SHIM)} | {f"NAME_{k}": v for k, v in known.items()}


def test_a_name_that_is_slow_to_look_up_works_and_holds_up_no_other(library, node, names):
    host, port = node.endpoints[0].split(":")
    environment = names(slow=f"3 {host}", never=f"1000 {host}")
    library.broadcast(f"never.test:{port},slow.test:{port}", env=environment)
    error = library.broadcast("never.test,unknown.test", env=environment, timeout=2, fails=True)
    assert "never.test:7401: cannot look up the name never.test: no name server has answered yet" in error
    assert "unknown.test:7401: cannot look up the name unknown.test: Name or service not known" in error


def test_a_client_gets_past_a_cut_off_node_that_shares_a_name(library, relay, cut_off, node, names):
    port = relay(cut_off).endpoint.split(":")[1]
    relay(*node.endpoints, address=("127.0.0.2", int(port)))
    library.broadcast(f"all.test:{port}", env=names(all="0 127.0.0.1 127.0.0.2"))
    assert library.read(*node.endpoints) == b"hello\n"
