"""What is particular to the Python library. The behaviours that it shares with the C++ one are in the table."""

import asyncio
import queue
import threading
import time
from contextlib import closing
from datetime import timedelta

import grpc
import pytest

import epochcast
from cluster import payloads
from processes import PATIENCE, eventually


def test_each_status_code_has_its_own_exception():
    exported = [getattr(epochcast, name) for name in epochcast.__all__ if name.endswith("Error") and name != "Error"]
    assert sorted(kind.code.name for kind in exported) == sorted(set(grpc.StatusCode.__members__) - {"OK"})


def test_endpoints_are_taken_as_people_type_them(node):
    with epochcast.Client(f" {node.endpoints[0]} , {node.endpoints[0]},") as client:
        assert client.status().endpoint == node.endpoints[0]


@pytest.mark.parametrize("endpoints", [[], "", "7401", "n1:", "n1:0", "n1:65536", "http://n1/v1", "::1:7401"])
def test_a_malformed_endpoint_is_refused(endpoints):
    with pytest.raises(epochcast.InvalidArgumentError, match="endpoint"):
        epochcast.Client(endpoints)


@pytest.mark.parametrize(
    ("call", "kind", "text"),
    [
        (lambda client: client.submit(5), TypeError, "bytes-like"),
        (lambda client: client.submit("\ud800"), ValueError, "payload is not valid UTF-8"),
        (lambda client: client.submit(b"", topic=b"orders"), TypeError, "topic must be str"),
        (lambda client: client.submit(b"", topic="é" * 128), ValueError, "256 bytes, over the limit of 255"),
        (lambda client: client.submit(b"", key="k" * 256), ValueError, "limit of 255"),
        (lambda client: client.subscribe(None), TypeError, "cursor must be str"),
        (lambda client: client.campaign(""), ValueError, "empty"),
        (lambda client: client.campaign("jobs", value="v" * 4097), ValueError, "limit of 4096"),
        (lambda client: client.campaign("jobs", ttl=61), ValueError, "60s"),
        (lambda client: client.watch_epochs(timeout=0), ValueError, "above zero"),
        (lambda client: client.submit(b"", key=0), TypeError, "key must be str, not int"),
        (lambda client: client.submit({}), TypeError, "payload must be str or bytes-like, not dict"),
        (lambda client: client.submit(b"", after=b"cursor"), TypeError, "cursor must be str, not bytes"),
        (lambda client: client.submit(b"", after=["c" * 60] * 8193), ValueError, "`after` is .* limit of 524288"),
        (lambda client: client.subscribe(topics=None), TypeError, "topic must be str, not NoneType"),
        (lambda client: client.campaign("jobs", ttl=timedelta(seconds=2)), TypeError, "ttl must be a number"),
        (lambda client: client.campaign("jobs", on_lost="stop"), TypeError, "on_lost must be a function"),
        (lambda client: client.campaign("jobs", on_lost=asyncio.sleep), TypeError, "epochcast.aio"),
        (lambda _: epochcast.Client(None), TypeError, "endpoint must be str, not NoneType"),
        (lambda _: epochcast.Client(timeout="5"), TypeError, "timeout must be a number, not str"),
        (lambda _: epochcast.Client(tls=True), TypeError, "tls must be TlsFiles, not bool"),
    ],
)
def test_a_bad_argument_is_raised_at_the_call(silent_endpoint, call, kind, text):
    with closing(epochcast.Client(silent_endpoint)) as client, pytest.raises(kind, match=text):
        call(client)


def test_a_timeout_names_each_endpoint(silent_endpoint):
    with epochcast.Client(silent_endpoint, timeout=0.1) as client:
        for call in (client.status, lambda: client.broadcast(b""), lambda: payloads(client)):
            with pytest.raises(epochcast.UnavailableError, match=f"no working node for 0.1s: {silent_endpoint}: no"):
                call()


def test_a_payload_may_be_text_or_any_buffer_and_is_copied(client):
    buffer = bytearray(b"\xff\x00")
    client.submit("né", topic="one")
    client.submit(buffer, topic="one")
    buffer[0] = 1
    receipt = client.broadcast(memoryview(buffer), topic="one")
    client.broadcast(b"filtered", topic="o", after=receipt)
    assert payloads(client, topics="one") == ["né".encode(), b"\xff\x00", b"\x01\x00"]


def test_leaving_with_flushes_and_raises_only_what_has_not_been_raised(node, client):
    with epochcast.Client(node.endpoints) as publisher:
        with pytest.raises(epochcast.InvalidArgumentError):
            publisher.broadcast(b"refused", after="nonsense")
        pending = publisher.submit(b"kept")
    assert pending.done()
    assert payloads(client) == [b"kept"]
    with pytest.raises(epochcast.InvalidArgumentError), epochcast.Client(node.endpoints) as publisher:
        publisher.submit(b"refused", after="nonsense")


def test_threads_share_a_client_with_a_small_window(node):
    with epochcast.Client(node.endpoints, window_messages=16, timeout=PATIENCE) as client:

        def publish(topic):
            for number in range(200):
                client.submit(str(number), topic=topic)

        threads = [threading.Thread(target=publish, args=[topic]) for topic in "abcd"]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        client.flush()
        for topic in "abcd":
            assert payloads(client, topics=topic) == [b"%d" % number for number in range(200)]


def test_a_publisher_takes_a_new_id_after_an_idle_hour(client, monkeypatch):
    first, second = client.submit(b"1"), client.submit(b"2")
    client.flush()
    monkeypatch.setattr("epochcast._publisher.now", lambda: epochcast._clock.now() + 3600)
    third = client.submit(b"3")
    client.flush()
    assert first._message.publisher == second._message.publisher != third._message.publisher
    assert payloads(client) == [b"1", b"2", b"3"]


def test_a_client_goes_on_after_its_cluster_was_restored_from_an_older_backup(node, client, tmp_path):
    client.broadcast(b"kept")
    node.run("backup", tmp_path / "backup")
    client.broadcast(b"lost")
    node.kill()
    node.wipe("n1")
    node.run("restore", tmp_path / "backup", "--data-dir", node.data_dir("n1"))
    node.start()
    with pytest.raises(epochcast.DataLossError):
        client.broadcast(b"follows what was lost")
    client.broadcast(b"new")
    assert payloads(client) == [b"kept", b"new"]


def test_out_of_range_carries_the_oldest_cursor(node, client):
    start = client.subscribe("now").cursor
    client.broadcast(b"dropped")
    oldest = client.trim(client.subscribe("now").cursor)[node.endpoints[0]]
    client.broadcast(b"kept")
    with pytest.raises(epochcast.OutOfRangeError) as raised:
        payloads(client, start)
    assert payloads(client, raised.value.oldest_cursor) == payloads(client, oldest) == [b"kept"]


def test_a_subscription_can_be_waited_on_and_cancelled(client):
    subscription = client.subscribe()
    with pytest.raises(TimeoutError):
        subscription.next(timeout=0.01)
    eventually(lambda: subscription.caught_up, "the subscription to catch up")
    threading.Timer(0.01, subscription.cancel).start()
    assert list(subscription) == []


def test_a_loop_that_is_left_gives_up_its_stream(client):
    client.broadcast(b"hello")
    for _ in client.subscribe():
        break
    eventually(lambda: not any("Subscribe" in thread.name for thread in threading.enumerate()), "its threads to end")


def test_a_holder_keeps_its_lease_while_another_thread_computes(client):
    lease = client.campaign("jobs").wait_until_elected(PATIENCE)
    two_terms_on = time.monotonic() + 2 * lease.ttl
    while time.monotonic() < two_terms_on:
        sum(number * number for number in range(10_000))
    assert lease.valid()


def test_a_holder_whose_only_node_stops_loses_and_may_resign_from_its_callback(cluster):
    events = queue.SimpleQueue()
    with epochcast.Client(cluster.endpoint("n1")) as holder, epochcast.Client(cluster.endpoint("n2")) as rival:

        def stop_work(lease):
            events.put(lease.valid())
            campaign.resign()  # It must not wait for the callback that calls it.
            events.put("resigned")

        campaign = holder.campaign("jobs", on_lost=stop_work)
        lease = campaign.wait_until_elected(PATIENCE)
        successor = rival.campaign("jobs")
        cluster.nodes["n1"].stop()
        assert [events.get(timeout=PATIENCE) for _ in range(2)] == [False, "resigned"]
        assert successor.wait_until_elected(PATIENCE).token > lease.token


def test_loss_callbacks_do_not_wait_for_each_other(node):
    client, both_lost, closed = epochcast.Client(node.endpoints), threading.Barrier(2), queue.SimpleQueue()

    def close(lease):
        both_lost.wait(PATIENCE)
        closed.put(client.close())

    for name in "ab":
        client.campaign(name, on_lost=close).wait_until_elected(PATIENCE)
    node.kill()
    for _ in range(2):
        closed.get(timeout=PATIENCE)


def test_asyncio_calls_run_together_and_survive_cancellation(node):
    async def main():
        async with epochcast.aio.Client(node.endpoints, timeout=PATIENCE) as client:
            subscription = await client.subscribe("now")
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(anext(subscription), 0.01)
            receipts = await asyncio.gather(*(client.broadcast(b"%d" % number) for number in range(100)))
            assert len({receipt.text for receipt in receipts}) == 100
            assert [int((await anext(subscription)).payload) for _ in range(100)] == list(range(100))

            lost = asyncio.Event()

            async def on_lost(lease):
                await campaign.resign()
                lost.set()

            campaign = client.campaign("jobs", on_lost=on_lost)
            await campaign.wait_until_elected(PATIENCE)
            node.kill()
            await asyncio.wait_for(lost.wait(), PATIENCE)

    before = set(threading.enumerate())
    asyncio.run(main())
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize("window", [8192, 16])
def test_asyncio_tasks_broadcast_in_the_order_of_their_calls(node, client, window):
    async def main():
        async with epochcast.aio.Client(node.endpoints, timeout=PATIENCE, window_messages=window) as publisher:
            await asyncio.gather(*(publisher.submit(str(number)) for number in range(600)))

    asyncio.run(main())
    assert list(map(int, payloads(client))) == list(range(600))


def test_a_task_that_waits_for_room_can_be_cancelled_and_is_told_of_a_close(node, client):
    async def main():
        publisher = epochcast.aio.Client(node.endpoints, timeout=PATIENCE, window_messages=1)
        node.nodes["n1"].freeze()
        await publisher.submit("first")
        cancelled, last = (asyncio.create_task(publisher.broadcast(payload)) for payload in ("cancelled", "last"))
        await asyncio.sleep(0)
        cancelled.cancel()
        node.nodes["n1"].wake()
        await last
        assert payloads(client) == [b"first", b"last"]

        node.kill()
        await publisher.submit("fills the window")
        waiting = asyncio.create_task(publisher.submit("waits"))
        await asyncio.sleep(0)
        await publisher.close()
        with pytest.raises(epochcast.CancelledError):
            await waiting

    asyncio.run(main())


def test_a_task_that_never_has_to_wait_lets_others_run(silent_endpoint):
    async def main():
        client = epochcast.aio.Client(silent_endpoint, timeout=3600)
        other = asyncio.create_task(asyncio.sleep(0))
        for _ in range(2000):
            await client.submit(b"")
        assert other.done()
        await client.close()

    asyncio.run(main())
