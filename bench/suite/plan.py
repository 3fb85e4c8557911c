"""The terms in which measurements are described."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30


@dataclass(frozen=True)
class Run:
    """What one trial is given."""

    directory: Path  # Empty, and removed afterwards.
    duration: float
    scale: float
    build: Path  # The build directory.
    baseline: Path | None  # Another epochcast binary to compare with.

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))


# The name of a figure ends in its unit. A list is a figure over time.
Figures = Mapping[str, float | list[float]]
Trial = Callable[[Run], Figures]


@dataclass(frozen=True)
class Target:
    """A bound on a figure of one trial or, with `of`, on its ratio to a figure of another.

    Where the other also ran with different settings, as "NAME (HOW)", the best of them counts.
    """

    trial: str
    figure: str
    at_least: float | None = None
    at_most: float | None = None
    of: str | None = None
    of_figure: str | None = None  # If it is not the same figure.
    or_else: "Target | None" = None


@dataclass(frozen=True)
class Measurement:
    name: str
    title: str
    trials: Mapping[str, Trial]  # One that stands in two measurements runs once for both.
    targets: Sequence[Target] = ()
    duration: float = 2
    repeats: int = 3
    needs: Sequence[Sequence[str]] = ()  # Commands to run first.
