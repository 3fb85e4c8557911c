"""For scripts/test-memory: all_crowds.py ENDPOINT SECONDS COMMAND...

It takes 9,000 elections, runs the command, and then has every other crowd come again and again. Each has a process of
its own, so that none holds up another's renewals.
"""

import asyncio
import collections
import multiprocessing
import os
import statistics
import subprocess
import sys
from concurrent.futures import FIRST_COMPLETED, ProcessPoolExecutor, wait

import crowds
import epochcast

ELECTIONS = 9000
TTL = 30
# Several crowds of large messages share one disk, and each client waits behind all the others.
LIBRARY_TIMEOUT = 120
LONGEST_POLITE_WAIT = 10


async def hold_elections(endpoint, all_held, over):
    elected, holders = set(), []
    async with crowds.connections(endpoint, 10, window=1 << 20) as channels:
        for number, channel in enumerate(crowds.spread(channels, ELECTIONS)):
            holders.append(asyncio.create_task(crowds.hold_election(channel, f"e{number}", TTL, elected)))
            while len(holders) - len(elected) > 200:
                assert not any(holder.done() for holder in holders), [h.result() for h in holders if h.done()][:5]
                await asyncio.sleep(0.05)
        while not over.is_set() and not any(holder.done() for holder in holders):
            if len(elected) == ELECTIONS:
                all_held.set()
            await asyncio.sleep(0.5)
        lost = [holder.result() for holder in holders if holder.done()]
        assert not lost, f"{len(lost)} leases were lost, such as {lost[:5]}"
        for holder in holders:
            holder.cancel()
    return f"{len(elected)} leases held"


async def stall_subscribers(endpoint, over):
    rounds = 0
    while not over.is_set():
        async with crowds.connections(endpoint, 30) as channels:
            streams = crowds.subscribe(channels, 300, "crowd")
            await asyncio.to_thread(over.wait, 30)
            rounds += len(streams)
    return f"{rounds} subscribers stalled"


async def send_again_and_again(endpoint, over, send, count):
    outcomes = collections.Counter()
    async with crowds.connections(endpoint, 30) as channels:
        while not over.is_set():
            outcomes += await send(channels, count)
    assert "OK" in outcomes, outcomes
    assert set(outcomes) <= {"OK", "UNAVAILABLE"}, outcomes
    return f"{send.__name__}: {dict(outcomes)}"


async def send_through_libraries(endpoint, over):
    sent = 0
    while not over.is_set():
        crowds.send_through_libraries(endpoint, 150, LIBRARY_TIMEOUT)
        sent += 150
    return f"{sent} sent through the library"


def run(crowd, *arguments, niceness=19):
    """The crowds stand for other machines, so they take only the processor time that the nodes leave."""
    os.nice(niceness)
    try:
        return asyncio.run(crowd(*arguments))
    except epochcast.Error as error:
        raise AssertionError(f"{crowd.__name__}: {error!r}") from None


def main(endpoint, seconds, *command):
    context = multiprocessing.get_context("spawn")
    with context.Manager() as shared, ProcessPoolExecutor(5, context) as processes:
        all_held, over = shared.Event(), shared.Event()
        try:
            running = [processes.submit(run, hold_elections, endpoint, all_held, over, niceness=0)]
            while not all_held.wait(1):
                assert not running[0].done(), running[0].result()
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            with crowds.PoliteClient(endpoint, ttl=5) as polite:
                running += [
                    processes.submit(run, stall_subscribers, endpoint, over),
                    processes.submit(run, send_again_and_again, endpoint, over, crowds.send_on_idle_streams, 300),
                    processes.submit(run, send_again_and_again, endpoint, over, crowds.send_unary, 400),
                    processes.submit(run, send_through_libraries, endpoint, over),
                ]
                wait(running, float(seconds), FIRST_COMPLETED)
        finally:
            over.set()
        waits = polite.waits
        print(f"polite: {len(waits)} messages, median {statistics.median(waits):.3f} s, most {max(waits):.1f} s")
        for crowd in running:
            print(crowd.exception() or crowd.result(), flush=True)
        assert not any(crowd.exception() for crowd in running)
        assert max(waits) < LONGEST_POLITE_WAIT


if __name__ == "__main__":
    main(*sys.argv[1:])
