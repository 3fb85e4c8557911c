"""An active scheduler and its standbys, whose only state is the log. No job is ever assigned twice.

Start `python examples/scheduler.py NAME` twice, and add jobs with `epochcast broadcast --topic jobs.new TEXT`. Both
print the same assignments. Kill or freeze the active one, and the other goes on where it stopped.
"""

import contextlib
import os
import sys

import epochcast

TOPICS = "jobs.*"
WORKERS = ["ash", "birch", "cedar"]


class Jobs:
    """It changes only by messages, and all replicas get those in one order, so they all end in one state."""

    def __init__(self) -> None:
        self.cursor = "start"
        self.waiting: dict[int, bytes] = {}  # By the index of the message that added the job.

    def apply(self, message: epochcast.Message) -> None:
        if message.topic == "jobs.new":
            self.waiting[message.index] = message.payload
        elif message.topic == "jobs.assigned":
            job = int(message.headers["job"])
            self.waiting.pop(job, None)
            print(f"job {job} goes to {message.headers['worker']}", flush=True)
        self.cursor = message.cursor

    def apply_next(self, log: epochcast.Subscription) -> None:
        with contextlib.suppress(epochcast.DeadlineExceededError):
            if message := log.next(timeout=0.05):
                self.apply(message)


def stand_by(client: epochcast.Client, campaign: epochcast.Campaign, jobs: Jobs) -> epochcast.Lease:
    with client.subscribe(jobs.cursor, topics=TOPICS) as log:
        while not (lease := campaign.lease):
            jobs.apply_next(log)
    return lease


def lead(client: epochcast.Client, lease: epochcast.Lease, jobs: Jobs) -> None:
    fence = lease.fence()  # From here on no predecessor can assign, so what is read next is all that they did.
    for message in client.subscribe(jobs.cursor, topics=TOPICS, follow=False):
        jobs.apply(message)

    newest = turn = 0  # This term has assigned every job through `newest`.
    with client.subscribe(jobs.cursor, topics=TOPICS) as log:
        while lease.valid():
            for job in [job for job in jobs.waiting if job > newest]:
                headers = {"job": str(job), "worker": WORKERS[turn % len(WORKERS)]}
                client.broadcast(jobs.waiting[job], topic="jobs.assigned", headers=headers, fence=fence)
                newest, turn = job, turn + 1
            jobs.apply_next(log)


def main(name: str) -> None:
    jobs = Jobs()
    with epochcast.Client(os.environ.get("EPOCHCAST_ENDPOINTS", "127.0.0.1:7401")) as client:
        while True:
            # A timeout leaves an assignment in doubt. Ending the term settles it, since the next one has a new fence.
            with (
                contextlib.suppress(epochcast.AbortedError, epochcast.UnavailableError),
                client.campaign("scheduler", value=name) as campaign,
            ):
                lead(client, stand_by(client, campaign, jobs), jobs)


if __name__ == "__main__":
    main(*sys.argv[1:])
