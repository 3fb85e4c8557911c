"""A job that one of several replicas runs at a time, and whose writes SQLite fences by token.

Start `python examples/fenced_job.py jobs.db NAME` twice. Stop the holder with Ctrl-Z, wait for the other to take over,
and wake it with `fg`: the write that it was about to make is refused.
"""

import os
import sqlite3
import sys
import time

import epochcast

SCHEMA = """
    CREATE TABLE IF NOT EXISTS reports (id INTEGER PRIMARY KEY, token INTEGER NOT NULL, author TEXT NOT NULL);
    CREATE INDEX IF NOT EXISTS reports_by_token ON reports (token);
"""
# The check and the write are one statement, so no pause can come between them.
FENCED_WRITE = """
    INSERT INTO reports (token, author) SELECT :token, :author
    WHERE NOT EXISTS (SELECT 1 FROM reports WHERE token > :token)
"""


def run_job(database: sqlite3.Connection, lease: epochcast.Lease, name: str) -> None:
    while lease.valid():
        print(f"working with token {lease.token}", flush=True)
        time.sleep(0.2)  # The lease can run out during the work, however recently it was checked.
        if database.execute(FENCED_WRITE, {"token": lease.token, "author": name}).rowcount == 0:
            print(f"refused: token {lease.token} is stale", flush=True)
            return


def main(path: str, name: str) -> None:
    database = sqlite3.connect(path, isolation_level=None, timeout=60)
    database.executescript(SCHEMA)
    with epochcast.Client(os.environ.get("EPOCHCAST_ENDPOINTS", "127.0.0.1:7401")) as client:
        while True:
            with client.campaign("reports", value=name) as campaign:
                run_job(database, campaign.wait_until_elected(), name)


if __name__ == "__main__":
    main(*sys.argv[1:])
