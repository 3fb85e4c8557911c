"""Keeps a replica's cache, a table in SQLite, free of entries that any replica has invalidated.

Run `python examples/cache.py cache.db` beside each replica. Whoever changes a key then announces it, as
`epochcast broadcast --topic cache.invalidate KEY` does. A replica that was down resumes from its cursor.
"""

import asyncio
import os
import sqlite3
import sys

import epochcast

TOPIC = "cache.invalidate"
SCHEMA = """
    CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB);
    CREATE TABLE IF NOT EXISTS progress (id INTEGER PRIMARY KEY, cursor TEXT NOT NULL);
"""
SAVE_CURSOR = "REPLACE INTO progress VALUES (1, ?)"


async def start_afresh(client: epochcast.aio.Client, cache: sqlite3.Connection) -> None:
    # Fix the starting point before emptying the cache, so that no invalidation falls in between.
    async with await client.subscribe("now", topics=TOPIC) as subscription:
        with cache:
            cache.execute("DELETE FROM entries")
            cache.execute(SAVE_CURSOR, [subscription.cursor])
    print("emptied the cache", flush=True)


async def follow(client: epochcast.aio.Client, cache: sqlite3.Connection, cursor: str) -> None:
    async for message in await client.subscribe(cursor, topics=TOPIC):
        key = message.payload.decode(errors="replace")
        with cache:  # One transaction, so a crash cannot part the effect from the cursor.
            cache.execute("DELETE FROM entries WHERE key = ?", [key])
            cache.execute(SAVE_CURSOR, [message.cursor])
        print(f"invalidated {key!r}", flush=True)


async def main(path: str) -> None:
    cache = sqlite3.connect(path)
    cache.executescript(SCHEMA)
    async with epochcast.aio.Client(os.environ.get("EPOCHCAST_ENDPOINTS", "127.0.0.1:7401")) as client:
        while True:
            try:
                for (cursor,) in cache.execute("SELECT cursor FROM progress").fetchall():
                    await follow(client, cache, cursor)
            except (epochcast.OutOfRangeError, epochcast.DataLossError, epochcast.FailedPreconditionError):
                print("missed some invalidations", flush=True)
            await start_afresh(client, cache)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
