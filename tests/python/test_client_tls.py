"""The Python client with mutual TLS."""

import socket
from pathlib import Path

import pytest

import epochcast
from certificates import issue_certificate
from cluster import payloads
from processes import eventually

ESTABLISHED = "01"


@pytest.fixture
def folder(tmp_path):
    issue_certificate(tmp_path / "ours", "ca")
    return tmp_path / "ours"


@pytest.fixture
def node(new_cluster, folder):
    node = new_cluster(1)
    server = issue_certificate(folder, "n1", f"DNS:n1,IP:{node.host}")
    node.flags["n1"] = ["--tls-cert", server.cert, "--tls-key", server.key, "--tls-ca", server.ca, "--admin", "root"]
    node.tls = issue_certificate(folder, "app", "DNS:app")
    return node.start()


def test_mutual_tls_and_replaced_certificates(node, tmp_path):
    theirs = tmp_path / "theirs"
    issue_certificate(theirs, "ca")
    stranger = issue_certificate(theirs, "app", "DNS:app")

    with pytest.raises(epochcast.InvalidArgumentError, match=r"missing\.key"):
        epochcast.Client(node.endpoints, tls=epochcast.TlsFiles(stranger.cert, "missing.key", node.tls.ca))
    with epochcast.Client(node.endpoints, tls=epochcast.TlsFiles(stranger.cert, stranger.key, node.tls.ca)) as client:
        with pytest.raises(epochcast.UnavailableError):
            client.get_epoch(timeout=0.3)
        stranger.cert.write_bytes(node.tls.cert.read_bytes())
        stranger.key.write_bytes(node.tls.key.read_bytes())
        client.broadcast(b"secret")
        assert payloads(client) == [b"secret"]
        assert isinstance(
            client.trim(client.subscribe("now").cursor)[node.endpoints[0]], epochcast.PermissionDeniedError
        )


def test_the_cpp_library_keeps_its_last_sound_files_while_they_are_emptied(node, folder):
    reader = issue_certificate(folder, "reader", "DNS:reader")
    reading = node.spawn("subscribe", "--tls-cert", reader.cert, "--tls-key", reader.key, "--tls-ca", reader.ca)
    for emptied in (None, reader.cert, reader.key):
        if emptied:
            emptied.write_bytes(b"")
            node.kill()
            node.start()
        with epochcast.Client(node.endpoints, tls=node.tls) as client:
            client.broadcast(b"still read")
        assert reading.line() == "still read"


def test_the_cpp_library_names_an_emptied_certificate_and_does_not_abort(node):
    files = ("--tls-cert", node.tls.cert, "--tls-key", node.tls.key, "--tls-ca", node.tls.ca)
    watching = node.spawn("epochs", "--watch", "--timeout", "5s", *files)
    watching.line()
    node.tls.cert.write_bytes(b"")
    node.kill()
    assert watching.wait() == 1
    assert "app.pem holds no certificate" in watching.errors()


def connections_to(endpoint):
    host, port = endpoint.split(":")
    remote = f"{socket.inet_aton(host)[::-1].hex()}:{int(port):04x}".upper()
    rows = [line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()]
    return sum(row[2].endswith(remote) and row[3] == ESTABLISHED for row in rows)


def test_a_replaced_certificates_connection_lasts_only_as_long_as_its_calls(node, folder):
    with epochcast.Client(node.endpoints, tls=node.tls) as client:
        subscription = client.subscribe("now")
        for _ in range(5):
            issue_certificate(folder, "app", "DNS:app")
            client.status()
        client.broadcast(b"later")
        assert next(subscription).payload == b"later"
        eventually(lambda: connections_to(node.endpoints[0]) == 2, "the unused connections to close")
    eventually(lambda: connections_to(node.endpoints[0]) == 0, "every connection to close")
