"""The Python library against scripted nodes, for what real ones cannot be made to do on cue."""

import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import epochcast
from epochcast._proto import broadcast_pb2 as api
from processes import PATIENCE


@pytest.fixture
def scripted_node():
    """Serves these generator functions, and returns the endpoint."""
    servers = []

    def serve(subscribe=None, publish=None):
        handlers = {
            "Subscribe": grpc.unary_stream_rpc_method_handler(
                subscribe, api.SubscribeRequest.FromString, api.SubscribeResponse.SerializeToString
            ),
            "BroadcastStream": grpc.stream_stream_rpc_method_handler(
                publish, api.BroadcastStreamRequest.FromString, api.BroadcastStreamResponse.SerializeToString
            ),
        }
        service = grpc.method_handlers_generic_handler("epochcast.v1.BroadcastService", handlers)
        servers.append(grpc.server(ThreadPoolExecutor(), [service], options=[("grpc.http2.max_ping_strikes", 0)]))
        port = servers[-1].add_insecure_port("127.0.0.1:0")
        servers[-1].start()
        return f"127.0.0.1:{port}"

    yield serve
    for server in servers:
        server.stop(None).wait()


def acknowledge(origin, seq):
    return api.BroadcastStreamResponse(acknowledgements=[{"origin": origin, "first_seq": seq, "count": 1}])


def test_a_retry_keeps_its_identity_and_names_all_that_was_read_or_acknowledged(scripted_node):
    seen = []

    def subscribe(request, context):
        yield api.SubscribeResponse(delivers=[{"origin": 7, "seq": 3}, {"origin": 7, "seq": 4}], cursor="c")

    def fail_after_one(requests, context):
        seen.extend(next(requests).publications)
        yield acknowledge(9, 1)
        seen.extend(next(requests).publications)
        context.abort(grpc.StatusCode.UNAVAILABLE, "stopping")

    def accept(requests, context):
        for request in requests:
            seen.extend(request.publications)
            yield acknowledge(5, 1)

    with epochcast.Client([scripted_node(subscribe, fail_after_one), scripted_node(publish=accept)]) as client:
        next(client.subscribe())
        client.broadcast(b"reply")
        assert client.broadcast(b"retried").origin == 5

    assert [publication.first_number for publication in seen] == [1, 2, 2]
    assert len({publication.publisher for publication in seen}) == 1
    named = [{position.origin: position.seq for position in publication.after_positions} for publication in seen]
    assert named == [{7: 3}, {}, {7: 3, 9: 1}]


def test_exhaustion_is_final_only_once_each_node_has_said_so(scripted_node):
    def refuse(requests, context):
        context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "the disk is full")

    def accept(requests, context):
        return (acknowledge(5, 1) for _ in requests)

    full = [scripted_node(publish=refuse) for _ in range(2)]
    with epochcast.Client([*full, scripted_node(publish=accept)]) as client:
        assert client.broadcast(b"hello").origin == 5
    with epochcast.Client(full) as client, pytest.raises(epochcast.ResourceExhaustedError, match="disk is full"):
        client.broadcast(b"hello")


def test_a_subscription_leaves_a_node_that_answers_only_pings(scripted_node, monkeypatch):
    def fall_silent(request, context):
        left = threading.Event()
        context.add_callback(left.set)
        yield api.SubscribeResponse(cursor="fixed", caught_up=True)
        left.wait()

    def echo_cursor(request, context):
        yield api.SubscribeResponse(delivers=[{"topic": getattr(request, "from")}], cursor="later")

    monkeypatch.setattr("epochcast._subscriber._LONGEST_QUIET", 0.2)
    with epochcast.Client([scripted_node(fall_silent), scripted_node(echo_cursor)]) as client:
        assert client.subscribe("now").next(PATIENCE).topic == "fixed"


def test_messages_in_doubt_behind_a_refusal_fail_with_its_cause(scripted_node, node, new_cluster):
    def take_four_and_fail(requests, context):
        taken = 0
        while taken < 4:
            taken += sum(len(publication.payloads) for publication in next(requests).publications)
        context.abort(grpc.StatusCode.UNAVAILABLE, "stopping")

    with epochcast.Client(new_cluster(1).start().endpoints, timeout=PATIENCE) as stranger:
        foreign = stranger.broadcast(b"")
    with epochcast.Client([scripted_node(publish=take_four_and_fail), *node.endpoints], timeout=PATIENCE) as client:
        refused, *behind, misdirected = (client.submit(b"", after=after) for after in ["nonsense", (), (), foreign])
        cause, doubt = '^"nonsense" is not a cursor or a receipt', r"\(an earlier attempt may still be delivered\)$"
        for pending in behind:
            with pytest.raises(
                epochcast.InvalidArgumentError, match=rf"{cause} \(an earlier message was refused\) {doubt}"
            ):
                pending.result()
        with pytest.raises(epochcast.InvalidArgumentError, match=f"{cause} {doubt}"):
            refused.result()
        with pytest.raises(epochcast.FailedPreconditionError, match="cluster"):
            misdirected.result()
        client.broadcast(b"goes on")


@pytest.mark.parametrize("follow", [True, False])
def test_only_catching_up_ends_a_subscription(scripted_node, follow):
    def end_early(request, context):
        if getattr(request, "from") != "start":
            refuse(request, context)
        yield api.SubscribeResponse(delivers=[{"payload": b"first"}], cursor="1")

    def catch_up_and_fail(request, context):
        if getattr(request, "from") == "1":
            yield api.SubscribeResponse(delivers=[{"payload": b"second"}], cursor="2", caught_up=True)
        context.abort(grpc.StatusCode.UNAVAILABLE, "stopping")

    def refuse(request, context):
        context.abort(grpc.StatusCode.OUT_OF_RANGE, "asked again")

    with epochcast.Client([scripted_node(script) for script in (end_early, catch_up_and_fail, refuse)]) as client:
        subscription = client.subscribe(follow=follow, timeout=PATIENCE)
        assert [next(subscription).payload for _ in range(2)] == [b"first", b"second"]
        with pytest.raises(epochcast.OutOfRangeError if follow else StopIteration):
            next(subscription)


def test_a_port_without_the_api_is_named(scripted_node):
    endpoint = scripted_node()
    with (
        epochcast.Client(endpoint) as client,
        pytest.raises(epochcast.UnimplementedError, match=f"is {endpoint} a node's client port"),
    ):
        client.status()


def test_what_a_message_follows_shrinks_to_one_index(scripted_node):
    seen = []

    def subscribe(request, context):
        ordered = [{"origin": origin, "seq": 1, "index": origin} for origin in range(100, 600)]
        yield api.SubscribeResponse(delivers=[{"origin": 7, "seq": 3}, *ordered], cursor="end", caught_up=True)

    def fold_and_fail(requests, context):
        seen.extend(next(requests).publications)
        response = acknowledge(9, 1)
        response.folded.MergeFrom(api.Folded(index=700, positions=[{"origin": 7, "seq": 3}, {"origin": 9, "seq": 1}]))
        yield response
        seen.extend(next(requests).publications)
        context.abort(grpc.StatusCode.UNAVAILABLE, "stopping")

    def accept(requests, context):
        seen.extend(next(requests).publications)
        yield acknowledge(5, 1)

    with epochcast.Client([scripted_node(subscribe, fold_and_fail), scripted_node(publish=accept)]) as client:
        list(client.subscribe(follow=False))
        client.broadcast(b"reply")
        client.broadcast(b"retried")
    assert [(sent.after_index, len(sent.after_positions)) for sent in seen] == [(599, 1), (0, 0), (700, 0)]
