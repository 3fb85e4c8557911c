"""Carries out the commands of table.txt with the Python library: runner.py blocking|asyncio TIMEOUT ENDPOINT..."""

import asyncio
import contextlib
import inspect
import queue
import sys
from datetime import timedelta

import epochcast


async def done(result):
    """Lets one piece of code drive either interface."""
    return await result if inspect.isawaitable(result) else result


def for_broadcast(headers=None, **options):
    return options | {"headers": headers and dict(header.split(":") for header in headers.split(","))}


class Runner:
    def __init__(self, client):
        self.client = client
        self.losses = queue.SimpleQueue()
        self.messages = {}

    async def broadcast(self, payload, repeat="1", **options):
        receipt = await done(self.client.broadcast(payload * int(repeat), **for_broadcast(**options)))
        return "duplicate" if receipt.duplicate else "new", receipt.text, receipt.index or ""

    async def submit(self, first, last, **options):
        for number in range(int(first), int(last) + 1):
            await done(self.client.submit(f"m{number}", **for_broadcast(**options)))

    async def flush(self):
        await done(self.client.flush())

    async def subscribe(self, topics=None, follow="yes", since=None, **options):
        start, topics = options.pop("from", "start"), topics.split(",") if topics else ()
        options |= {"follow": follow == "yes", "since": since and timedelta(seconds=float(since))}
        self.subscription = await done(self.client.subscribe(start, topics=topics, **options))

    async def read(self, count="inf"):
        payloads = []
        while len(payloads) < float(count) and (message := await done(self.subscription.next())):
            self.last_message = self.messages[message.payload.decode()] = message
            payloads.append(message.payload.decode())
        return payloads

    async def message(self):
        (payload,) = await self.read(1)
        return payload, self.last_message.index, *map(":".join, sorted(self.last_message.headers.items()))

    async def done(self, *payloads):
        for payload in payloads:
            self.messages[payload].done()

    async def save(self):
        await done(self.subscription.save())

    async def idle(self, name):
        while await self.cursors() != [f"{name} 0"]:
            with contextlib.suppress(epochcast.DeadlineExceededError):
                await done(self.subscription.next(0.05))
                raise epochcast.InternalError("not idle")

    async def cursors(self):
        return [f"{named.name} {named.lag}" for named in await done(self.client.cursors())]

    async def setcursor(self, name, to):
        await done(self.client.set_cursor(name, to))

    async def deletecursor(self, name):
        return [] if await done(self.client.delete_cursor(name)) else ["missing"]

    async def fence(self):
        return [await done(self.lease.fence())]

    async def fences(self):
        return [f"{fence.election} {fence.token}" for fence in await done(self.client.fences())]

    async def unfence(self, election):
        return [] if await done(self.client.delete_fence(election)) else ["missing"]

    async def cursor(self):
        return self.last_message.cursor, self.subscription.cursor

    async def epoch(self, election=""):
        epoch = await done(self.client.get_epoch(election))
        return epoch.ts, epoch.holder

    async def watch(self, election=""):
        self.epochs = self.client.watch_epochs(election)

    async def leader(self):
        while not (epoch := await done(self.epochs.next())).has_leader:
            pass
        return epoch.ts, epoch.holder

    async def campaign(self, election, value="", ttl=None):
        self.candidacy = self.client.campaign(election, value=value, ttl=ttl and float(ttl), on_lost=self.losses.put)

    async def campaigns(self, prefix, count, ttl=None):
        self.many = [self.client.campaign(f"{prefix}{number}", ttl=ttl and float(ttl)) for number in range(int(count))]

    async def tokens(self):
        return [sum([(await done(campaign.wait_until_elected())).token for campaign in self.many])]

    async def lasts(self, seconds):
        await asyncio.sleep(float(seconds))
        return await self.valid()

    async def elected(self, seconds=None):
        self.lease = await done(self.candidacy.wait_until_elected(seconds and float(seconds)))
        return [self.lease.token]

    async def valid(self):
        return ["yes" if self.lease.valid() else "no"]

    async def lost(self):
        return [(await asyncio.to_thread(self.losses.get)).token]

    async def resign(self):
        await done(self.candidacy.resign())

    async def status(self):
        return [(await done(self.client.status())).name]

    async def trim(self, cursor):
        for outcome in (await done(self.client.trim(cursor))).values():
            if isinstance(outcome, epochcast.Error):
                raise outcome

    async def close(self):
        await done(self.client.close())


async def main(interface, timeout, *endpoints):
    library = {"blocking": epochcast, "asyncio": epochcast.aio}[interface]
    runner = Runner(library.Client(endpoints, timeout=float(timeout)))
    while line := await asyncio.to_thread(sys.stdin.readline):
        command, *words = line.split()
        arguments = [word for word in words if "=" not in word]
        options = dict(word.split("=", 1) for word in words if "=" in word)
        try:
            print("OK", *await getattr(runner, command)(*arguments, **options) or (), flush=True)
        except epochcast.Error as error:
            print(error.code.name, repr(error), flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
