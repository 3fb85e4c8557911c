"""A worker with no storage of its own, which makes exactly one invoice for each order.

Start `python examples/worker.py NAME` twice, and add orders with `epochcast broadcast --topic orders TEXT`. One works
at a time. Kill it, and the other resumes from the named cursor. `epochcast cursors` shows how far behind they are.
"""

import contextlib
import os
import sys

import epochcast


def work(client: epochcast.Client, fence: str) -> None:
    # Once a successor has raised the fence, the next broadcast or save raises AbortedError.
    with client.subscribe(name="billing", topics="orders", fence=fence) as orders:
        for order in orders:
            # A successor repeats the orders that were done since the last save. The key makes that harmless.
            key = f"invoice-{order.index}"
            client.broadcast(b"invoice for " + order.payload, topic="invoices", key=key, fence=fence)
            order.done()


def main(name: str) -> None:
    with epochcast.Client(os.environ.get("EPOCHCAST_ENDPOINTS", "127.0.0.1:7401")) as client:
        while True:
            with (
                contextlib.suppress(epochcast.AbortedError, epochcast.UnavailableError),
                client.campaign("billing", value=name) as campaign,
            ):
                work(client, campaign.wait_until_elected().fence())


if __name__ == "__main__":
    main(*sys.argv[1:])
