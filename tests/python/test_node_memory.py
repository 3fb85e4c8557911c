"""Whatever its clients do, a node stays within its memory budget, and serves those that behave."""

import asyncio
import re
import sys
from pathlib import Path

import grpc
import pytest

import crowds
from cluster import run_cli
from crowds import LARGEST, MIB, PoliteClient
from processes import PATIENCE, eventually

BUDGET = 512 * MIB
# Long, because the crowds also starve the polite client's own process.
TTL = 20
# gRPC goes on reporting to a loop after its channels have closed, so there is one for all tests.
LOOP = asyncio.new_event_loop()


def memory(node, field):
    status = Path(f"/proc/{node.nodes['n1'].pid}/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+) kB", status)[1]) << 10


@pytest.fixture
def node(new_cluster):
    alone = new_cluster(1)
    # A node takes a sync that outlasts its lease for a stalled disk, and the crowds keep the whole machine busy.
    alone.lease = "5s"
    return alone.start()


@pytest.fixture
def crowded(node):
    """A cluster of one, which must keep to its budget and serve a polite client throughout the test."""
    with PoliteClient(node.endpoints[0], TTL):
        yield node
    print(f"the peak was {memory(node, 'VmHWM') >> 20} MiB")
    assert memory(node, "VmHWM") < BUDGET


def with_connections(node, count, story):
    async def run():
        async with crowds.connections(node.endpoints[0], count) as channels:
            return await story(channels)

    return LOOP.run_until_complete(run())


async def until_evicted(node, count):
    def evicted():
        assert memory(node, "VmHWM") < BUDGET
        return node.metric("n1", "epochcast_evictions_total") >= count

    await asyncio.to_thread(eventually, evicted, f"{count} evictions")


async def first_ending(streams):
    """Reads them all, until one ends."""

    async def read(stream):
        while await stream.read() is not grpc.aio.EOF:
            pass

    readers = [asyncio.create_task(read(stream)) for stream in streams]
    ended, going = await asyncio.wait(readers, timeout=PATIENCE, return_when=asyncio.FIRST_EXCEPTION)
    for reader in going:
        reader.cancel()
    return next(error for error in [reader.exception() for reader in ended] if error)


@pytest.mark.parametrize("live", [False, True], ids=["replaying", "live"])
def test_subscribers_that_stop_reading_end_with_a_status_to_resume_on(crowded, client, live):
    def publish():
        for _ in range(12):
            client.broadcast(LARGEST, topic="large")

    async def story(channels):
        if not live:
            publish()
        streams = crowds.subscribe(channels, 300, "large")
        if live:
            await asyncio.gather(*(stream.read() for stream in streams))
            await asyncio.to_thread(publish)
        await until_evicted(crowded, 200)
        error = await first_ending(streams)
        assert error.code() == grpc.StatusCode.UNAVAILABLE
        assert "memory budget" in error.details()

    with_connections(crowded, 30, story)


def test_thousands_of_subscribers_stop_reading_small_messages(crowded, client):
    for _ in range(10_000):
        client.submit(b"x" * 256, topic="small")
    client.flush()

    async def story(channels):
        streams = crowds.subscribe(channels, 3000, "small")
        await until_evicted(crowded, 1500)
        assert len(streams) == 3000

    with_connections(crowded, 30, story)


def test_subscribers_that_are_frozen_lose_their_connections(crowded, client, spawn):
    program = """if True:
        import asyncio, crowds, sys
        async def main():
            async with crowds.connections(sys.argv[1], 60, window=64 << 20) as channels:
                streams = crowds.subscribe(channels, 60, "large")
                await asyncio.gather(*(stream.read() for stream in streams))
                print("subscribed", flush=True)
                await asyncio.sleep(600)
        asyncio.run(main())"""
    frozen = spawn(sys.executable, "-c", program, crowded.endpoints[0], cwd=Path(__file__).parent)
    assert frozen.line() == "subscribed"
    frozen.freeze()

    for _ in range(4):
        client.broadcast(LARGEST, topic="large")
    eventually(lambda: crowded.metric("n1", "epochcast_evictions_total") > 0, "an eviction")
    assert [message.payload for message in client.subscribe(topics="large", follow=False)] == [LARGEST] * 4
    eventually(lambda: crowded.metric("n1", "epochcast_connections") < 40, "their connections to be closed")


def test_backups_that_stall_take_turns(crowded, client):
    for _ in range(4):
        client.broadcast(LARGEST)

    async def story(channels):
        streams = crowds.back_up(channels, 200)
        await until_evicted(crowded, 3)
        assert (await first_ending(streams)).code() == grpc.StatusCode.UNAVAILABLE

    with_connections(crowded, 20, story)


@pytest.mark.parametrize("connections", [1, 100])
def test_hundreds_of_large_unary_calls_wait_their_turn(crowded, connections):
    assert with_connections(crowded, connections, lambda channels: crowds.send_unary(channels, 250)) == {"OK": 250}


@pytest.mark.parametrize("connections", [1, 300])
def test_idle_streams_that_all_send_at_once_are_served_or_told_to_resume(crowded, connections):
    outcomes = with_connections(crowded, connections, lambda channels: crowds.send_on_idle_streams(channels, 300))
    print(outcomes)
    assert "OK" in outcomes
    assert set(outcomes) <= {"OK", "UNAVAILABLE"}


def test_library_clients_are_slowed_down_and_memory_comes_back(crowded):
    before = memory(crowded, "VmRSS")
    crowds.send_through_libraries(crowded.endpoints[0], 150, PATIENCE)
    # The store and the cache of batches keep their share.
    eventually(lambda: memory(crowded, "VmRSS") < before + 100 * MIB, "the memory to come back")


def test_a_budget_that_cannot_be_kept_is_refused(tmp_path):
    assert b"384MiB" in run_cli("serve", "--data-dir", tmp_path, "--memory", "100MiB", status=2).stderr
