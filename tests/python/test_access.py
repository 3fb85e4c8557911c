"""`serve --access`: each right, the file and its reloading."""

import contextlib
import json
import queue
from importlib import resources

import grpc
import pytest
from google.protobuf import descriptor_pb2

import epochcast
from certificates import issue_certificate
from cluster import payloads, run_cli
from epochcast import PermissionDeniedError
from epochcast._proto import broadcast_pb2, epoch_pb2
from processes import PATIENCE, ROOT, eventually

EVERYTHING = 'grant { to: "all" publish: "*" read: "*" cursor: "*" campaign: "*" }\n'


class Shared:
    """A node at which "all" has every right, "root" is an admin, and "app" has what a test grants."""

    def __init__(self, node, folder, stack):
        self.node, self.file, self._folder, self._stack = node, folder / "access.txtpb", folder, stack
        issue_certificate(folder, "ca")
        node.tls = issue_certificate(folder, "n1", f"DNS:n1,IP:{node.host}")
        node.flags["n1"] = [*self.flags("n1"), "--admin", "root", "--access", self.file]

    def start(self, rights):
        self.file.write_text(f'{EVERYTHING}grant {{ to: "app" {rights} }}')
        self.node.start()
        return self.client("app"), self.client("all")

    def regrant(self, rights):
        self.rewrite(f'{EVERYTHING}grant {{ to: "app" {rights} }}', "is in force")

    def rewrite(self, text, logged):
        before = self.log().count(logged)
        self.file.write_bytes(text.encode())
        eventually(lambda: self.log().count(logged) > before, f"the node to log {logged!r}")

    def log(self):
        return self.node.nodes["n1"].errors()

    def tls(self, name, names=None):
        if not (self._folder / f"{name}.pem").exists():
            issue_certificate(self._folder, name, names or f"DNS:{name}")
        return epochcast.TlsFiles(*(self._folder / file for file in (f"{name}.pem", f"{name}.key", "ca.pem")))

    def flags(self, name):
        tls = self.tls(name)
        return ["--tls-cert", tls.cert, "--tls-key", tls.key, "--tls-ca", tls.ca]

    def client(self, name, names=None):
        client = epochcast.Client(self.node.endpoints, tls=self.tls(name, names), timeout=PATIENCE)
        self._stack.callback(client.close)
        return client

    def channel(self, name):
        tls = self.tls(name)
        credentials = grpc.ssl_channel_credentials(*(file.read_bytes() for file in (tls.ca, tls.key, tls.cert)))
        channel = grpc.secure_channel(self.node.endpoints[0], credentials, [("grpc.enable_http_proxy", 0)])
        self._stack.callback(channel.close)
        return channel

    def call(self, name, method, requests, response=None):
        """A stock call of any shape."""
        stub = self.channel(name).stream_stream(
            method, lambda r: r and r.SerializeToString(), response and response.FromString
        )
        return stub(iter(requests), timeout=PATIENCE)

    def open(self, name, method, first, response=None):
        """One whose client keeps its side open."""
        requests = queue.SimpleQueue()
        requests.put(first)
        self._stack.callback(requests.put, None)
        return self.call(name, method, iter(requests.get, None), response)


@pytest.fixture
def shared(new_cluster, tmp_path):
    with contextlib.ExitStack() as stack:
        yield Shared(new_cluster(1), tmp_path, stack)


def denied(text=None):
    return pytest.raises(PermissionDeniedError, match=text)


def ending(call):
    """Reads a stock call to its end."""
    responses = []
    with contextlib.suppress(grpc.RpcError):
        responses.extend(call)
    return responses, call.code()


def every_method():
    api = resources.files("epochcast._proto").joinpath("api.binpb").read_bytes()
    for file in descriptor_pb2.FileDescriptorSet.FromString(api).file:
        for service in file.service:
            yield from (f"/{file.package}.{service.name}/{method.name}" for method in service.method)
    yield from ("/grpc.health.v1.Health/Check", "/grpc.health.v1.Health/Watch")


def methods_open_to(shared, name):
    methods = list(every_method())
    assert "/epochcast.v1.BroadcastService/Subscribe" in methods
    answered = set()
    for method in methods:
        call = shared.call(name, method, [b""])
        try:
            next(call, None)
        except grpc.RpcError:
            if call.code() == grpc.StatusCode.PERMISSION_DENIED:
                continue
        call.cancel()
        answered.add(method.rpartition("/")[2])
    return answered


STATUS_CALLS = {"Status", "ListClients", "ListMembers", "GetEpoch", "WatchEpochs", "Check", "Watch"}


def test_a_certificate_with_no_rights_gets_nothing_from_any_call(shared):
    shared.start("")

    assert methods_open_to(shared, "app") == set()
    assert methods_open_to(shared, "stranger") == set()


def test_a_new_call_is_not_open_to_those_who_may_only_see_the_status(shared):
    shared.start("status: true")

    assert methods_open_to(shared, "app") == STATUS_CALLS
    assert methods_open_to(shared, "n1") == STATUS_CALLS
    assert methods_open_to(shared, "root") == STATUS_CALLS | {"Trim", "Backup", "AddMember", "RemoveMember"}


def test_publish(shared):
    app, everyone = shared.start('publish: ["orders.*", "audit"]')

    topics = ["orders.new", "orders", "audit", "audit.log", "", "orders.paid"]
    pending = {topic: app.submit(topic, topic=topic) for topic in topics}

    for topic in ("orders", "audit.log", ""):
        with denied(f'let "app" publish to the topic "{topic}"'):
            pending[topic].result()
    app.flush()
    assert payloads(everyone) == [b"orders.new", b"audit", b"orders.paid"]
    with denied("read any topic"):
        payloads(app)


def test_a_refusal_in_a_batch_is_about_the_first_unacknowledged_message(shared):
    _, everyone = shared.start('publish: "mine"')
    batch = [{"topic": topic, "payloads": [topic.encode()]} for topic in ("mine", "theirs", "mine")]
    method, response = "/epochcast.v1.BroadcastService/Broadcast", broadcast_pb2.BroadcastStreamResponse

    call = shared.open("app", f"{method}Stream", broadcast_pb2.BroadcastStreamRequest(publications=batch), response)

    responses, code = ending(call)
    assert [ack.count for each in responses for ack in each.acknowledgements] == [1]
    assert code == grpc.StatusCode.PERMISSION_DENIED
    for topic, code in (("mine", grpc.StatusCode.OK), ("theirs", grpc.StatusCode.PERMISSION_DENIED)):
        request = broadcast_pb2.BroadcastRequest(topic=topic, payload=b"unary")
        assert ending(shared.call("app", method, [request]))[1] == code
    assert payloads(everyone) == [b"mine", b"unary"]


@pytest.mark.parametrize("order", ["total", "causal"])
def test_read(shared, order):
    app, everyone = shared.start('read: ["orders.eu.*", "audit"]')
    for topic in ("orders.eu.new", "orders.us.new", "audit", "audit.log", ""):
        everyone.broadcast(topic, topic=topic)

    for topics in ((), "*", ["audit", "*"], ["orders.eu.*", "audit"]):
        assert payloads(app, topics=topics, order=order) == [b"orders.eu.new", b"audit"]
    assert payloads(app, topics="orders.eu.n*", order=order) == [b"orders.eu.new"]
    for topics in ("orders.*", "audit*", "orders.us.new", ["audit", "audit.log"], ""):
        with denied('does not let "app" read'):
            payloads(app, topics=topics, order=order)
    with denied("publish to any topic"):
        app.broadcast("x", topic="audit")


def test_cursor(shared):
    app, everyone = shared.start('read: "*" cursor: "app.*"')
    everyone.broadcast("one")
    everyone.set_cursor("theirs", "start")

    with app.subscribe(name="app.1") as messages:
        (message := next(messages)).done()
    app.set_cursor("app.2", "now")
    assert [(each.name, each.lag) for each in app.cursors()] == [("app.1", 0), ("app.2", 0)]
    app.delete_cursor("app.2")

    for attempt in (
        lambda: payloads(app, name="theirs"),
        lambda: payloads(app, name="new"),
        lambda: app.set_cursor("theirs", "now"),
        lambda: app.delete_cursor("theirs"),
    ):
        with denied("use the cursor"):
            attempt()
    save = broadcast_pb2.SaveCursorRequest(name="theirs", cursor=message.cursor, name_generation=1 << 40)
    call = shared.call("app", "/epochcast.v1.BroadcastService/SaveCursor", [save])
    assert ending(call)[1] == grpc.StatusCode.PERMISSION_DENIED
    assert [(each.name, each.lag) for each in everyone.cursors()] == [("app.1", 0), ("theirs", 1)]


def test_campaign(shared):
    app, everyone = shared.start('campaign: "app.*" watch: "theirs"')
    theirs = everyone.campaign("theirs", ttl=30).wait_until_elected()
    theirs.fence()

    lease = app.campaign("app.jobs", ttl=30).wait_until_elected()
    with denied('campaign in the election "theirs"'):
        app.campaign("theirs").wait_until_elected()

    assert app.get_epoch("app.jobs").ts == lease.token
    lease.fence()
    app.delete_fence("app.jobs")
    with denied():
        app.delete_fence("theirs")
    for method, request in (
        ("BroadcastService/RaiseFence", broadcast_pb2.RaiseFenceRequest(election="theirs", token=theirs.token)),
        ("EpochService/Campaign", epoch_pb2.CampaignRequest(join={"election": "theirs"})),
    ):
        assert ending(shared.call("app", f"/epochcast.v1.{method}", [request])) == (
            [],
            grpc.StatusCode.PERMISSION_DENIED,
        )
    assert [fence.election for fence in everyone.fences()] == ["theirs"]


def test_two_joins_cannot_share_an_id_although_the_first_is_refused(shared):
    shared.start('campaign: "*"')
    joins = [{"id": 1, "join": {"election": "jobs", "ttl": {"seconds": seconds}}} for seconds in (61, 60)]

    call = shared.call("app", "/epochcast.v1.EpochService/Campaigns", [epoch_pb2.CampaignsRequest(joins=joins)])

    assert ending(call) == ([], grpc.StatusCode.INVALID_ARGUMENT)


def test_withdrawing_a_right_from_thousands_of_streams_costs_no_lease(shared):
    others = "".join(f'}} grant {{ to: "team{number}-*" read: "t{number}" ' for number in range(20_000))
    shared.start(f'watch: "jobs" {others}')
    holder = shared.node.spawn("campaign", "jobs", *shared.flags("all"))
    holder.line()
    request = epoch_pb2.WatchEpochsRequest(election="jobs").SerializeToString()
    watch = shared.channel("app").unary_stream("/epochcast.v1.EpochService/WatchEpochs")
    calls = []
    for _ in range(5000):
        next(call := watch(request))
        calls.append(call)

    shared.regrant(f"status: true {others}")

    assert {ending(call)[1] for call in calls} == {grpc.StatusCode.PERMISSION_DENIED}
    assert not holder.has_output()


def test_watch(shared):
    app, everyone = shared.start('watch: "open" publish: "*" read: "*" cursor: "*"')
    leases = {name: everyone.campaign(name, ttl=30).wait_until_elected() for name in ("open", "secret")}
    fences = {name: lease.fence() for name, lease in leases.items()}

    assert app.get_epoch("open").ts == next(app.watch_epochs("open")).ts == leases["open"].token
    assert [each.name for each in app.elections()] == [each.election for each in app.fences()] == ["open"]
    app.broadcast("x", fence=fences["open"])

    def save_under_the_fence():
        with app.subscribe(name="n", fence=fences["secret"]) as messages:
            next(messages).done()

    for attempt in (
        lambda: app.get_epoch("secret"),
        lambda: next(app.watch_epochs("secret")),
        lambda: app.broadcast("y", fence=fences["secret"]),
        save_under_the_fence,
    ):
        with denied('watch the election "secret"'):
            attempt()
    with denied("campaign in any election"):
        app.campaign("open").wait_until_elected()
    assert payloads(everyone) == [b"x"]


def test_a_listing_gets_past_pages_of_what_it_may_not_show(shared):
    app, everyone = shared.start('watch: ["a", "z"]')
    names = ["a", *(f"m{number}" for number in range(200)), "z"]
    for campaign in [everyone.campaign(name, value="v" * 4096, ttl=60) for name in names]:
        campaign.wait_until_elected()
    pages = shared.call("all", "/epochcast.v1.EpochService/ListElections", [b""], epoch_pb2.ListElectionsResponse)
    assert len(next(pages).elections) < len(names) / 2

    assert [each.name for each in app.elections()] == ["a", "z"]


def test_only_an_admin_sees_the_connections_of_others(shared):
    app, everyone = shared.start('read: "*"')
    everyone.broadcast("x")
    next(held := app.subscribe())

    def seen_by(name):
        return [
            json.loads(line) for line in shared.node.run("clients", "--json", *shared.flags(name)).stdout.splitlines()
        ]

    assert {each["name"] for each in seen_by("app")} == {"app"}
    assert {("app", "Subscribe"), ("all", "BroadcastStream")} <= {
        (each["name"], method) for each in seen_by("root") for method in each["calls"]
    }
    held.cancel()


def test_grants_add_up_over_all_names_and_prefixes(shared):
    shared.start('publish: "a" } grant { to: "team-*" publish: "b" } grant { to: "host.example" publish: "c"')
    client = shared.client("team-1", "DNS:other,DNS:host.example")

    client.broadcast("x", topic="b")
    client.broadcast("x", topic="c")
    with denied('"team-1, other, host.example"'):
        client.broadcast("x", topic="a")


def test_streams_end_with_the_rights_that_they_use_and_the_others_go_on(shared):
    kept = 'read: "kept" watch: "kept" cursor: "kept" campaign: "kept-job"'
    app, everyone = shared.start(f'{kept} read: "lost" watch: "lost" cursor: "lost" campaign: "lost*" publish: "*"')
    doomed = [
        app.subscribe("now"),
        app.subscribe("now", topics="lost"),
        app.subscribe("now", topics="kept", name="lost"),
    ]
    spared = app.subscribe("now", topics="kept", name="kept")
    watches = {name: app.watch_epochs(name) for name in ("kept", "lost")}
    for watch in watches.values():
        next(watch)
    campaigns = {name: app.campaign(name, ttl=8) for name in ("kept-job", "lost-job")}
    leases = {name: campaign.wait_until_elected() for name, campaign in campaigns.items()}
    join = epoch_pb2.CampaignRequest(join={"election": "lost-too", "ttl": {"seconds": 60}})
    batch = broadcast_pb2.BroadcastStreamRequest(publications=[{"topic": "other", "payloads": [b""]}])
    stock = [
        shared.open("app", "/epochcast.v1.EpochService/Campaign", join),
        shared.open("app", "/epochcast.v1.BroadcastService/BroadcastStream", batch),
    ]
    for call in stock:
        next(call)

    shared.regrant(kept)

    for stream in [*doomed, watches["lost"]]:
        with denied():
            stream.next(PATIENCE)
    assert [ending(call)[1] for call in stock] == [grpc.StatusCode.PERMISSION_DENIED] * 2
    everyone.campaign("lost-job").wait_until_elected(PATIENCE)
    assert not leases["lost-job"].valid()
    with denied():
        campaigns["lost-job"].wait_until_elected(PATIENCE)
    assert leases["kept-job"].valid()
    everyone.broadcast("still", topic="kept")
    assert spared.next(PATIENCE).payload == b"still"
    token = everyone.campaign("kept").wait_until_elected().token
    assert watches["kept"].next(PATIENCE).ts == token


def test_the_cli_and_a_health_watch_end_when_all_rights_go(shared):
    _, everyone = shared.start('read: "*" campaign: "jobs"')
    everyone.broadcast("x")
    verbs = [shared.node.spawn(*words, *shared.flags("app")) for words in (["subscribe"], ["campaign", "jobs"])]
    for verb in verbs:
        verb.line()
    next(health := shared.call("app", "/grpc.health.v1.Health/Watch", [b""]))

    shared.regrant("")

    assert ending(health)[1] == grpc.StatusCode.PERMISSION_DENIED
    for verb in verbs:
        assert verb.wait() == 1
        assert '--access file does not let "app"' in verb.errors()


def test_an_idle_publisher_goes_on_once_its_right_is_back(shared):
    app, everyone = shared.start('publish: "*"')
    lines = shared.node.spawn("broadcast", "--lines", "--json", *shared.flags("app"))

    def publish(text):
        app.broadcast(text)
        lines.write(text + b"\n")
        lines.json()

    def publishers():
        (connections,) = shared.client("root").clients().values()
        return [each for each in connections if each.certificate_names == ("app",) and "BroadcastStream" in each.calls]

    publish(b"before")
    assert len(publishers()) == 2
    shared.regrant("status: true")
    eventually(lambda: not publishers(), "their streams to end")
    shared.regrant('publish: "*"')
    publish(b"after")

    shared.regrant('publish: "another"')
    lines.write(b"refused\n")
    assert lines.wait() == 1
    assert "publish to the topic" in lines.errors()
    assert payloads(everyone) == [b"before"] * 2 + [b"after"] * 2


def test_a_subscription_with_no_filter_gains_the_topics_that_are_granted_later(shared):
    app, everyone = shared.start('read: "old"')
    messages = app.subscribe("now")

    shared.regrant('read: ["old", "new"]')

    def gets_one():
        everyone.broadcast("x", topic="new")
        with contextlib.suppress(epochcast.DeadlineExceededError):
            return messages.next(0.1)

    assert eventually(gets_one, "a message of the new topic").topic == "new"


def test_a_bad_file_leaves_the_last_good_one_in_force(shared):
    app, _ = shared.start('publish: "old"')

    shared.rewrite('grant { to: "app" publish: "new" }\ngrant { too: "x" }', "line 2")
    shared.rewrite("", "it is empty")
    shared.file.unlink()
    eventually(lambda: "No such file" in shared.log(), "the node to miss the file")
    app.broadcast("x", topic="old")
    with denied():
        app.broadcast("x", topic="new")

    shared.rewrite('\ufeff# From Windows.\r\ngrant {\r\n  to: "app"\r\n  publish: "new"\r\n}\r\n', "is in force")
    app.broadcast("x", topic="new")
    with denied():
        app.broadcast("x", topic="old")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (
            'grant {\n  to: "a"\n  write: "b"\n}',
            'line 3: Message type "epochcast.access.Grant" has no field named "write"',
        ),
        ('grant { to: "a"', "line 1"),
        ('grant { to: "a" }\ngrant { to: "b" read: "orders.>" }', 'grant 2: the topic "orders.>"'),
        ('grant { to: "*.example" read: "a" }', "has a * before its end"),
        (" \n", "it is empty"),
        ("#" * (1 << 21), "over the limit of 1 MiB"),
        (None, "No such file"),
    ],
    ids=["unknown right", "cut short", "wildcard", "suffix", "blank", "huge", "missing"],
)
def test_no_node_starts_with_a_bad_file(shared, tmp_path, text, complaint):
    if text is not None:
        shared.file.write_text(text)
    flags = ["--data-dir", tmp_path / "data", "--listen", shared.node.endpoints[0], *shared.node.flags["n1"]]

    error = run_cli("serve", *flags, status=1).stderr.decode()

    assert f"cannot use the access file {shared.file}" in error
    assert complaint in error
    assert not (tmp_path / "data").exists()


def test_access_needs_tls(tmp_path):
    assert b"--access needs TLS" in run_cli("serve", "--data-dir", tmp_path, "--access", "rights", status=2).stderr


def test_the_manuals_file_works_as_it_says(shared):
    shared.file.write_text((ROOT / "docs/access.md").read_text().split("```text\n")[1].split("```")[0])
    shared.node.start()

    shared.client("shop-1").broadcast("paid", topic="orders.paid")
    billing = shared.client("billing")
    assert payloads(billing, name="billing") == [b"paid"]
    with denied():
        billing.broadcast("forged", topic="orders.paid")
    assert shared.client("monitor").status().ready
