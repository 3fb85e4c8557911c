"""`clients`, what `status` says of each member, and listings at the limits."""

import asyncio
import contextlib
import queue
import resource
import socket

import grpc
import pytest

import epochcast
from epochcast._proto import epoch_pb2
from processes import PATIENCE, eventually

# The preface of HTTP/2, and its empty settings.
GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])


def connect(endpoint):
    host, port = endpoint.rsplit(":", 1)
    connection = socket.create_connection((host.strip("[]"), int(port)), PATIENCE)
    connection.sendall(GREETING)
    connection.recv(1024)
    return connection


def test_clients_shows_each_connection_with_its_open_calls(node, client):
    streams = [client.subscribe("now"), client.subscribe("now"), client.watch_epochs()]
    next(streams[2])

    def calls_of_the_library():
        (mine,) = [each.calls for each in client.clients()[node.endpoints[0]] if "WatchEpochs" in each.calls]
        return mine.get("Subscribe")

    with connect(node.endpoints[0]) as idle:
        address = "{}:{}".format(*idle.getsockname())
        rows = {row["address"]: row for row in node.json("clients")}
        assert rows[address].items() >= {"endpoint": node.endpoints[0], "name": None, "calls": {}}.items()
        assert sum(row["calls"].get("Subscribe", 0) for row in rows.values()) == 2
        assert b"Subscribe=2,WatchEpochs=1" in node.run("clients").stdout
        assert calls_of_the_library() == 2
    streams[0].cancel()

    eventually(lambda: calls_of_the_library() == 1, "the call to go")
    eventually(lambda: address not in [row["address"] for row in node.json("clients")], "the connection to go")


def test_clients_asks_each_endpoint_and_names_those_that_fail(cluster):
    cluster.kill("n2")

    result = cluster.run("clients", "--timeout", "3s", status=1)

    up, down = [cluster.endpoint("n1"), cluster.endpoint("n3")], cluster.endpoint("n2")
    assert {line.split()[0] for line in result.stdout.decode().splitlines()[1:]} == set(up)
    assert f"cannot list the clients of {down}" in result.stderr.decode()

    async def ask():
        async with epochcast.aio.Client(cluster.endpoints, timeout=3) as client:
            return await client.clients()

    answers = asyncio.run(ask())
    assert isinstance(answers.pop(down), epochcast.UnavailableError)
    assert [any("ListClients" in each.calls for each in answers[endpoint]) for endpoint in up] == [True, True]


def test_status_gives_scripts_all_that_it_shows(cluster):
    eventually(lambda: cluster.json("status")[0]["epoch_ts"], "a leader")
    first_line = cluster.run("status").stdout.decode().splitlines()[0]
    own, *others = cluster.json("status")

    assert first_line.startswith("{name} at {endpoint} (version {version}): cluster {cluster_id}, ".format(**own))
    assert (own["ready"], own["reason"], own["round_trip_seconds"]) == (True, None, None)
    assert [(each["cluster_id"], each["standing"]) for each in others] == [(own["cluster_id"], "voter")] * 2
    assert [each["address"] for each in (own, *others)] == [cluster.peer_address(name) for name in cluster.names]
    eventually(lambda: all(each["round_trip_seconds"] for each in cluster.json("status")[1:]), "round trips")
    assert {each["version"] for each in cluster.json("status")} == {own["version"]}
    cluster.kill("n3")
    eventually(lambda: cluster.json("status")[2]["round_trip_seconds"] is None, "a dead member to have no round trip")


@pytest.fixture
def many_files():
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    if before[1] < 11_000:
        pytest.skip("this machine allows too few open files")
    resource.setrlimit(resource.RLIMIT_NOFILE, (before[1], before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, before)


def stand_in_many(channel, count):
    """They stay live for a minute, or until the returned queue gets None."""
    requests = queue.SimpleQueue()
    campaigns = channel.stream_stream(
        "/epochcast.v1.EpochService/Campaigns", None, epoch_pb2.CampaignsResponse.FromString
    )
    call = campaigns(iter(requests.get, None))
    for first in range(1, count + 1, 100):
        numbers = range(first, min(first + 100, count + 1))
        joins = [{"id": number, "join": {"election": f"e{number}", "ttl": {"seconds": 60}}} for number in numbers]
        requests.put(epoch_pb2.CampaignsRequest(joins=joins).SerializeToString())
        while not next(call).HasField("answer"):
            pass
    return requests, call


@pytest.mark.usefixtures("many_files")
@pytest.mark.parametrize("verb", ["clients", "elections"])
def test_listing_ten_thousand_costs_no_lease(new_cluster, verb):
    node = new_cluster(1)
    node.flags["n1"] = ["--memory", "2GiB"]
    node.start()
    with contextlib.ExitStack() as stack:
        if verb == "clients":
            for _ in range(10_000):
                stack.enter_context(connect(node.endpoints[0]))
        else:
            channel = stack.enter_context(grpc.insecure_channel(node.endpoints[0], [("grpc.enable_http_proxy", 0)]))
            requests, _call = stand_in_many(channel, 9_999)
            stack.callback(requests.put, None)
        holder = node.spawn("campaign", "held", "--json")
        token = holder.json()["ts"]

        for _ in range(5):
            assert len(node.json(verb)) >= 10_000

        assert node.json("epochs", "--election", "held")[0]["ts"] == token
        assert not holder.has_output()
