"""Crowds of clients that ask much of a node, and one polite client that must not suffer for it."""

import asyncio
import collections
import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc

import epochcast
from epochcast._proto import broadcast_pb2, epoch_pb2
from processes import PATIENCE

MIB = 1 << 20
LARGEST = b"x" * (3 * MIB)
BROADCASTS = "/epochcast.v1.BroadcastService"


@contextlib.asynccontextmanager
async def connections(endpoint, count, window=64 << 10):
    """Stock channels with a connection each. A small window keeps what they leave unread on the node's side."""
    options = [
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.enable_http_proxy", 0),
        ("grpc.enable_retries", 0),
        ("grpc.http2.bdp_probe", 0),
        ("grpc.http2.lookahead_bytes", window),
    ]
    channels = [grpc.aio.insecure_channel(endpoint, options) for _ in range(count)]
    try:
        await asyncio.wait_for(asyncio.gather(*(channel.channel_ready() for channel in channels)), PATIENCE)
        yield channels
    finally:
        await asyncio.gather(*(channel.close() for channel in channels))


def spread(channels, count):
    return [channels[number % len(channels)] for number in range(count)]


def subscribe(channels, count, topic):
    """Streams that nobody reads until asked to."""
    request = broadcast_pb2.SubscribeRequest(topics=[topic]).SerializeToString()
    return [channel.unary_stream(f"{BROADCASTS}/Subscribe")(request) for channel in spread(channels, count)]


def back_up(channels, count):
    return [channel.unary_stream("/epochcast.v1.AdminService/Backup")(b"") for channel in spread(channels, count)]


async def _outcomes(calls):
    """Counts "OK", "UNAVAILABLE" and every other status."""

    async def outcome(call):
        try:
            await call
        except grpc.aio.AioRpcError as error:
            # If a stream ends during a write, grpc.aio reports that write in place of the node's status.
            unavailable = error.code() == grpc.StatusCode.UNAVAILABLE or error.details() == "Internal error from Core"
            return "UNAVAILABLE" if unavailable else f"{error.code().name}: {error.details()}"
        return "OK"

    return collections.Counter(await asyncio.gather(*map(outcome, calls)))


async def send_unary(channels, count):
    request = broadcast_pb2.BroadcastRequest(payload=LARGEST, topic="crowd").SerializeToString()
    return await _outcomes(
        channel.unary_unary(f"{BROADCASTS}/Broadcast")(request) for channel in spread(channels, count)
    )


async def send_on_idle_streams(channels, count):
    """Each stream has a small message acknowledged. Then all send the largest at once."""

    async def send(stream, request):
        # How the stream ended is for the read to say.
        with contextlib.suppress(asyncio.InvalidStateError, grpc.aio.AioRpcError):
            await stream.write(request)
        assert await stream.read() is not grpc.aio.EOF

    small, large = (
        broadcast_pb2.BroadcastStreamRequest(
            publications=[{"payloads": [payload], "topic": "crowd"}]
        ).SerializeToString()
        for payload in (b"", LARGEST)
    )
    streams = [channel.stream_stream(f"{BROADCASTS}/BroadcastStream")() for channel in spread(channels, count)]
    await _outcomes(send(stream, small) for stream in streams)
    outcomes = await _outcomes(send(stream, large) for stream in streams)
    for stream in streams:
        stream.cancel()
    return outcomes


def send_through_libraries(endpoint, count, timeout):
    """Raises the first failure."""
    together = threading.Barrier(count)

    def send(_):
        with epochcast.Client(endpoint, timeout=timeout) as client:
            together.wait()
            client.broadcast(LARGEST, topic="crowd")

    with ThreadPoolExecutor(count) as threads:
        list(threads.map(send, range(count)))


async def hold_election(channel, name, ttl, elected):
    """Holds it with the largest value, and adds its name to `elected`. Returns, with the cause, only if it is lost."""
    stream = channel.stream_stream(
        "/epochcast.v1.EpochService/Campaign",
        epoch_pb2.CampaignRequest.SerializeToString,
        epoch_pb2.CampaignResponse.FromString,
    )()
    writing, gaps = asyncio.Lock(), collections.deque(maxlen=4)

    async def say(**request):
        async with writing:
            await stream.write(epoch_pb2.CampaignRequest(sent_at=time.monotonic_ns(), **request))

    async def keep_alive():
        while True:
            began = time.monotonic()
            await asyncio.sleep(ttl / 4)
            await say(keep_alive={})
            gaps.append(time.monotonic() - began)

    await say(join={"election": name, "value": "v" * 4096, "ttl": {"seconds": ttl}})
    renewing = asyncio.create_task(keep_alive())
    token, valid_until = None, float("inf")
    try:
        async for response in stream:
            if response.HasField("prompt"):
                await say(keep_alive={})
            elif response.HasField("lost") or time.monotonic_ns() > valid_until:
                # Which tells a starved client from a node that does not answer.
                longest = max(gaps, default=0)
                return f"{name} lapsed at {time.strftime('%X')}, with up to {longest:.1f} s between its renewals"
            elif response.HasField("grant"):
                if token not in (None, response.grant.ts):
                    return f"{name} has a new token"
                granted_until = response.grant.sent_at + response.grant.valid_for.ToNanoseconds()
                valid_until = granted_until if token is None else max(valid_until, granted_until)
                token = response.grant.ts
                elected.add(name)
    except grpc.aio.AioRpcError as error:
        return f"{name} ended: {error.details()}"
    finally:
        renewing.cancel()
    return f"{name} ended"


class PoliteClient:
    """Holds a lease, and reads back one small message after another, until its `with` ends."""

    def __init__(self, endpoint, ttl):
        self._client = epochcast.Client(endpoint, timeout=PATIENCE)
        self._lease = self._client.campaign("polite", ttl=ttl).wait_until_elected(PATIENCE)
        self._subscription = self._client.subscribe("now", topics="polite")
        self._ending = threading.Event()
        self.waits = []
        self._thread = ThreadPoolExecutor(1)
        self._done = self._thread.submit(self._run)

    def _run(self):
        while not self._ending.wait(0.05):
            began, payload = time.monotonic(), b"%d" % len(self.waits)
            self._client.broadcast(payload, topic="polite")
            assert self._subscription.next(PATIENCE).payload == payload
            self.waits.append(time.monotonic() - began)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._ending.set()
        with self._thread, self._client:
            self._done.result()
            assert self._lease.valid(), "the polite client lost its lease"
            assert self.waits, "the polite client was never served"
