"""A node goes on among file limits, full pipes, signals, failing name servers and slow links."""

import contextlib
import fcntl
import http.client
import os
import signal
import socket
import subprocess
import sys
import threading
import time

import pytest

import epochcast
from cluster import payloads
from processes import EPOCHCAST, PATIENCE, ROOT, eventually


def free_port(host="127.0.0.1", family=socket.AF_INET):
    with socket.create_server((host, 0), family=family) as server:
        return server.getsockname()[1]


def get(address, path):
    """The status and the body, or None while nothing listens."""
    with contextlib.closing(http.client.HTTPConnection(address, timeout=PATIENCE)) as server:
        try:
            server.request("GET", path)
        except ConnectionRefusedError:
            return None
        response = server.getresponse()
        return response.status, response.read().decode()


def metric(address, name):
    _, text = eventually(lambda: get(address, "/metrics"), "the metrics")
    return next((float(line.split()[1]) for line in text.splitlines() if line.startswith(f"epochcast_{name} ")), 0)


@pytest.fixture
def alone(spawn, new_cluster):
    """Starts a cluster of one in some unusual way, and returns its process and its two addresses."""
    cluster = new_cluster(2)

    def start(*flags, wrapper=(), metrics=cluster.endpoints[1], **options):
        command = ("serve", "--data-dir", cluster.data_dir("n1"), "--listen", cluster.endpoints[0])
        return (
            spawn(*wrapper, EPOCHCAST, *command, "--metrics-listen", metrics, *flags, **options),
            cluster.endpoints[0],
            metrics,
        )

    return start


def test_clients_cannot_take_the_descriptors_that_the_node_needs(alone):
    node, endpoint, metrics = alone(wrapper=("prlimit", "--nofile=512"))
    host, port = endpoint.split(":")
    with epochcast.Client(endpoint, timeout=PATIENCE) as early:
        early.broadcast("before")
        with contextlib.ExitStack() as crowd:
            for _ in range(600):
                crowd.enter_context(socket.create_connection((host, port), PATIENCE))
            eventually(lambda: metric(metrics, "refused_connections_total") > 400, "the refusals to be counted")
            assert metric(metrics, "connections") <= metric(metrics, "connections_limit")
            assert metric(metrics, "open_files") < metric(metrics, "open_files_limit") == 512
            # This much makes the store open new files.
            for _ in range(12):
                early.broadcast(b"x" * (3 << 20), topic="large")

    with epochcast.Client(endpoint, timeout=PATIENCE) as late:
        assert payloads(late, topics="") == [b"before"]
    assert "ulimit -n" in node.errors()


def test_a_log_that_nobody_reads_stops_nothing(alone, tmp_path):
    unread, log = os.pipe()
    os.write(log, b"\n" * fcntl.fcntl(log, fcntl.F_SETPIPE_SZ, 4096))
    # gRPC's own tracing writes to standard error as well, from the threads that serve.
    chatty = os.environ | {"GRPC_VERBOSITY": "DEBUG", "GRPC_TRACE": "api"}
    node, endpoint, metrics = alone("--log-level", "debug", stderr=log, env=chatty)
    os.close(log)

    with epochcast.Client(endpoint, timeout=PATIENCE) as client, open(unread) as lines:
        lease = client.campaign("job", ttl=30).wait_until_elected(PATIENCE)
        eventually(lambda: client.broadcast("m") and metric(metrics, "dropped_log_lines_total"), "lines to be dropped")
        assert lease.valid()
        assert any("lines of this log" in line for line in lines)
        client.close()
        node.stop()


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2])
def test_a_node_outlives_signals_to_reload(node, client, number):
    node.nodes["n1"].signal(number)
    client.broadcast("still here")
    node.nodes["n1"].stop()


def test_metrics_are_served_over_ipv6(alone):
    try:
        address = f"[::1]:{free_port('::1', socket.AF_INET6)}"
    except OSError:
        pytest.skip("this machine has no IPv6")
    alone(metrics=address)
    eventually(lambda: metric(address, "ready") == 1, "the node to be ready")


def test_a_node_without_its_peers_is_alive_but_not_ready(cluster):
    address = cluster.metrics_address("n1")
    eventually(lambda: get(address, "/readyz") == (200, "ok\n"), "readiness")
    cluster.kill("n2", "n3")
    eventually(lambda: "no majority" in get(address, "/readyz")[1], "the cause")
    with socket.create_connection(address.split(":")):  # One that says nothing holds up no other.
        assert [get(address, path)[0] for path in ("/readyz", "/livez?verbose", "/other")] == [503, 200, 404]


def test_what_is_left_of_the_certificate_is_a_metric(alone, tmp_path):
    subprocess.run([ROOT / "scripts/make-certs", tmp_path, "n1"], check=True, capture_output=True)
    *_, metrics = alone(
        "--tls-cert", tmp_path / "n1.crt", "--tls-key", tmp_path / "n1.key", "--tls-ca", tmp_path / "ca.crt"
    )
    eventually(lambda: 364 < metric(metrics, "certificate_remaining_seconds") / 86400 < 366, "a year to be left")


# Within a network of its own, the first of two name servers is silent. The second knows every name but "nobody".
NAME_SERVERS = r"""
import socket
silent, working = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(2))
silent.bind(("127.0.0.2", 53))
working.bind(("127.0.0.3", 53))
print("ready", flush=True)
while True:
    query, asker = working.recvfrom(512)
    question = query[12 : query.index(0, 12) + 5]
    found = b"nobody" not in question
    answer = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4\x7f\0\0\1" if found and question[-3] == 1 else b""
    header = query[:2] + bytes([0x81, 0x80 if found else 0x83, 0, 1, 0, bool(answer), 0, 0, 0, 0])
    working.sendto(header + question + answer, asker)
"""


@pytest.fixture
def pair_by_name(spawn, tmp_path):
    """Starts two nodes that know each other by these names, with these files in place of the system's."""
    apart = ("unshare", "--map-root-user", "--mount", "--net")
    if subprocess.run([*apart, "true"], capture_output=True, check=False).returncode != 0:
        pytest.skip("this machine does not allow namespaces")

    def start(host, name_servers, hosts=""):
        (tmp_path / "hosts").write_text(hosts)
        (tmp_path / "resolv.conf").write_text(
            "".join(f"nameserver {each}\n" for each in name_servers) + "options timeout:3\n"
        )
        script = """ip link set lo up && mount --bind hosts /etc/hosts && mount --bind resolv.conf /etc/resolv.conf &&
                    exec "$@" """
        network = spawn(*apart, "sh", "-c", script, "-", sys.executable, "-c", NAME_SERVERS, cwd=tmp_path)
        assert network.line() == "ready"
        return [
            spawn(
                *("nsenter", "--target", network.pid, "--user", "--mount", "--net", "--preserve-credentials"),
                *(EPOCHCAST, "serve", "--name", f"n{n}", "--data-dir", tmp_path / f"n{n}"),
                *("--listen", f"127.0.0.1:740{n}", "--peer-listen", f"127.0.0.1:750{n}"),
                *("--members", f"n1={host}:7501,n2={host}:7502"),
            )
            for n in (1, 2)
        ]

    return start


def says(node, text):
    eventually(lambda: text in node.errors() or not node.running(), f"the log to say {text}")
    return text in node.errors()


def test_peers_connect_although_the_first_name_server_is_silent(pair_by_name):
    assert all(says(node, "info: ready") for node in pair_by_name("peers.test", ["127.0.0.2", "127.0.0.3"]))


@pytest.mark.parametrize("addresses", [["127.0.0.1"], ["::1", "127.0.0.1"]], ids=["one", "one of two is dead"])
def test_peers_connect_by_the_hosts_file_while_dns_is_silent(pair_by_name, addresses):
    nodes = pair_by_name("peers.test", ["127.0.0.2"], hosts="".join(f"{each} peers.test\n" for each in addresses))
    assert all(says(node, "info: ready") for node in nodes)


def test_a_name_that_does_not_resolve_is_reported_as_that(pair_by_name):
    assert says(pair_by_name("nobody.test", ["127.0.0.3"])[0], "the look-up of nobody.test failed")


@contextlib.contextmanager
def slow_path(host, target, bytes_per_second):
    """An address that leads to `target`. Each direction of each connection has that speed."""
    server = socket.create_server((host, 0))

    def pump(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(16384):
                sink.sendall(data)
                time.sleep(len(data) / bytes_per_second)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def carry(caller):
        with caller, contextlib.suppress(OSError), socket.create_connection(target.split(":")) as callee:
            threading.Thread(target=pump, args=(callee, caller), daemon=True).start()
            pump(caller, callee)

    def accept():
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=carry, args=(server.accept()[0],), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    with server:
        yield f"{host}:{server.getsockname()[1]}"
        server.shutdown(socket.SHUT_RDWR)


def test_a_slow_link_between_peers_is_not_a_dead_one(new_cluster):
    pair = new_cluster(2)
    with contextlib.ExitStack() as paths:
        pair.routes = {
            name: paths.enter_context(slow_path(pair.host, pair.peer_address(name), 500_000)) for name in pair.names
        }
        pair.start()
        with epochcast.Client(pair.endpoints[0], timeout=PATIENCE) as client:
            client.broadcast(b"x" * 3_000_000)
        assert pair.metric("n1", 'epochcast_refusals_total{code="UNAVAILABLE"}') == 0
