"""A check that also runs on the oldest grpcio that the package allows."""

import os


def check_a_child_can_make_a_client(python, node, spawn):
    program = """
import grpc, os, sys, epochcast
with epochcast.Client(sys.argv[1]) as client:
    subscription = client.subscribe("now")
    for _ in range(3):
        client.broadcast(b"parent")
        if os.fork() == 0:
            with epochcast.Client(sys.argv[1]) as own:
                own.broadcast(b"child")
            os._exit(0)
        print(os.wait()[1], next(subscription).payload.decode(), next(subscription).payload.decode(), flush=True)
"""
    # Importing the package here has set the variable.
    environment = {name: value for name, value in os.environ.items() if name != "GRPC_ENABLE_FORK_SUPPORT"}
    process = spawn(python, "-c", program, *node.endpoints, env=environment)
    assert process.rest().decode().splitlines() == ["0 parent child"] * 3
