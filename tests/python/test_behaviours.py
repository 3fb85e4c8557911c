"""Runs each behaviour of tests/behaviours/table.txt, which explains its own format, against each client library."""

import re
import sys

import pytest

from processes import BIN, PATIENCE, ROOT

FOLDER = ROOT / "tests/behaviours"
RUNNERS = {
    "cpp": [BIN / "behaviour_runner"],
    "blocking": [sys.executable, FOLDER / "runner.py", "blocking"],
    "asyncio": [sys.executable, FOLDER / "runner.py", "asyncio"],
}


def read_table():
    for block in (FOLDER / "table.txt").read_text().split("\n== ")[1:]:
        title, *steps = block.strip().splitlines()
        yield pytest.param(steps, id=re.sub(r"\W+", "_", title.lower()))


def expand_ranges(text):
    def expand(match):
        return " ".join(f"m{number}" for number in range(int(match[1]), int(match[2]) + 1))

    return re.sub(r"m(\d+)\.\.m(\d+)", expand, text)


class Stage:
    def __init__(self, cluster, spawn, runner):
        self.cluster, self.spawn, self.runner = cluster, spawn, runner
        self.clients = {}
        self.variables = {}

    def play(self, step):
        print(step)
        match step.split():
            case [name, "=", "client", *words]:
                timeout = words.pop().removeprefix("timeout=") if "=" in words[-1] else PATIENCE / 2
                self.clients[name] = self.spawn(*self.runner, timeout, *map(self.cluster.endpoint, words))
            case ["start", *names]:
                self.cluster.start(*names)
            case ["kill" | "stop" | "freeze" | "wake" as action, *names]:
                for name in names:
                    getattr((self.clients | self.cluster.nodes)[name], action)()
            case _:
                name, command, expected = re.fullmatch(r"(\w+): (.*?)(?: -> (.*))?", step).groups("OK")
                command = re.sub(r"\$\w+", lambda match: self.variables[match[0]], command)
                self.clients[name].write(f"{command}\n".encode())
                self.check(self.clients[name].line(), expand_ranges(expected).split())

    def check(self, answer, expected):
        words = answer.split()
        if expected[-1] == "...":
            expected.pop()
            del words[len(expected) :]
        for index, (word, pattern) in enumerate(zip(words, expected, strict=False)):
            assert self.matches(word, pattern), (
                f"word {index} is {word}, not {pattern}: {answer[:500]} {self.variables}"
            )
        assert len(words) == len(expected), answer[-500:]

    def matches(self, word, pattern):
        if pattern.startswith(">"):
            return int(word) > int(self.variables[pattern[1:]])
        if pattern.startswith("$"):
            return word == self.variables.setdefault(pattern, word)
        return pattern in ("_", word)


@pytest.mark.parametrize("library", RUNNERS)
@pytest.mark.parametrize("steps", list(read_table()))
def test_behaviour(cluster, spawn, library, steps):
    stage = Stage(cluster, spawn, RUNNERS[library])
    for step in steps:
        stage.play(step)
