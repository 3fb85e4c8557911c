"""Times the Python client against a running cluster, and prints one line of JSON. The messages stay in the cluster.

build/venv/bin/python bench/python_client.py 127.0.0.1:7401 127.0.0.1:7402 127.0.0.1:7403
"""

import argparse
import asyncio
import json
import math
import os
import time

import epochcast

TOPIC = "epochcast.bench"


def check_count(read: int, published: int) -> None:
    if read != published:
        raise SystemExit(f"read {read} messages of {published}")


def time_blocking(endpoints: list[str], payload: bytes, count: int) -> dict[str, int]:
    with epochcast.Client(endpoints) as client:
        cursor = client.subscribe("now").cursor
        started = time.perf_counter()
        for _ in range(count):
            client.submit(payload, topic=TOPIC)
        client.flush()
        published = time.perf_counter()
        check_count(sum(m.payload == payload for m in client.subscribe(cursor, topics=TOPIC, follow=False)), count)
        return rates("", count, started, published)


async def time_asyncio(endpoints: list[str], payload: bytes, count: int) -> dict[str, int]:
    async with epochcast.aio.Client(endpoints) as client:
        cursor = (await client.subscribe("now")).cursor
        started = time.perf_counter()
        for _ in range(count):
            await client.submit(payload, topic=TOPIC)
        await client.flush()
        published = time.perf_counter()
        read = 0
        async for message in await client.subscribe(cursor, topics=TOPIC, follow=False):
            read += message.payload == payload
        check_count(read, count)
        return rates("asyncio_", count, started, published)


def rates(prefix: str, count: int, started: float, published: float) -> dict[str, int]:
    return {
        f"{prefix}published_per_second": round(count / (published - started)),
        f"{prefix}read_per_second": round(count / (time.perf_counter() - published)),
    }


def hold_while_computing(endpoints: list[str], seconds: float) -> dict[str, int]:
    """Spins in Python, so that the library's threads must win the interpreter lock for each step of a renewal."""
    with epochcast.Client(endpoints) as client:
        lease = client.campaign("epochcast.bench").wait_until_elected(timeout=10)
        least, until = math.inf, time.monotonic() + seconds
        while time.monotonic() < until:
            sum(number * number for number in range(1000))
            least = min(least, lease.time_left())
        return {"kept_lease_while_computing": lease.valid(), "least_lease_left_ms": round(least * 1000)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("endpoints", nargs="+", metavar="HOST:PORT")
    parser.add_argument("--size", type=int, default=256, help="bytes in a message")
    parser.add_argument("--count", type=int, default=300_000, help="messages for each interface")
    parser.add_argument("--hold", type=float, default=3, help="seconds to hold a lease for")
    options = parser.parse_args()
    payload = os.urandom(options.size)
    result = {"size": options.size, "count": options.count}
    result |= time_blocking(options.endpoints, payload, options.count)
    result |= asyncio.run(time_asyncio(options.endpoints, payload, options.count))
    result |= hold_while_computing(options.endpoints, options.hold)
    print(json.dumps(result))


if __name__ == "__main__":
    main()
