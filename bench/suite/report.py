"""Turns the figures of every repeat into Markdown tables."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from . import side_by_side
from .plan import Figures, Measurement, Target

_UNITS = {"us": "µs", "mib": "MiB", "gib": "GiB", "mb": "MB", "rss": "RSS", "cpu": "CPU", "percent": "%"}
_NOT_MEASURED = "**not measured**"


@dataclass
class Result:
    measurement: Measurement
    repeats: dict[str, list[Figures]] = field(default_factory=dict)  # By trial.
    failures: list[str] = field(default_factory=list)

    def values(self, trial: str, figure: str) -> list[float]:
        found = (figures.get(figure) for figures in self.repeats.get(trial, []))
        return [value for value in found if isinstance(value, int | float)]

    def median(self, trial: str, figure: str) -> float | None:
        values = self.values(trial, figure)
        return statistics.median(values) if values else None


def label(figure: str) -> str:
    return " ".join(_UNITS.get(word, word) for word in figure.split("_")).replace(" per second", "/s")


def number(value: float | None) -> str:
    """At least three significant digits."""
    if value is None:
        return ""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _best_rival(result: Result, target: Target) -> tuple[float | None, str]:
    rivals = [
        (value, trial)
        for trial in result.repeats
        if trial.split(" (")[0] == target.of
        and (value := result.median(trial, target.of_figure or target.figure)) is not None
    ]
    if not rivals:
        return None, ""
    return min(rivals) if target.at_least is None else max(rivals)


def _judge(result: Result, target: Target) -> tuple[list[str], str]:
    """The cells that show a target, and whether it was met."""
    ours = result.median(target.trial, target.figure)
    theirs, rival = _best_rival(result, target) if target.of else (1, "")
    times = "x" if target.of else ""
    bound = f"≥ {target.at_least:g}" if target.at_least is not None else f"≤ {target.at_most:g}"
    ratio = ours / theirs if ours is not None and theirs else None
    cells = [
        label(target.figure) + ("" if target.trial == "epochcast" else f" ({target.trial})"),
        number(ours),
        f"{rival}: {number(theirs)}" if rival else "",
        number(ratio) + times if target.of and ratio is not None else "",
        bound + times,
    ]
    if ours is None or theirs is None:
        return cells, _NOT_MEASURED
    least, most = (target.at_least or 0) * theirs, math.inf if target.at_most is None else target.at_most * theirs
    return cells, "met" if least <= ours <= most else "**missed**"


def news(result: Result, trial: str) -> Iterable[str]:
    """A line for each target that the trial bears on, by the repeats so far."""
    for target in result.measurement.targets:
        for each in filter(None, (target, target.or_else)):
            cells, verdict = _judge(result, each)
            if verdict != _NOT_MEASURED and (trial == each.trial or trial.split(" (")[0] == each.of):
                yield " | ".join(filter(None, [result.measurement.name, *cells, verdict]))


def _target_rows(result: Result) -> Iterable[list[str]]:
    for target in result.measurement.targets:
        cells, verdict = _judge(result, target)
        if target.or_else is None:
            yield [result.measurement.title, *cells, verdict]
            continue
        other_cells, other_verdict = _judge(result, target.or_else)
        yield [result.measurement.title, *cells, "or else:"]
        yield ["", *other_cells, verdict if verdict == "met" else other_verdict]


def _memory_rows(results: Sequence[Result]) -> Iterable[list[str]]:
    peaks = [
        (peak, result.measurement.name)
        for result in results
        if result.measurement in side_by_side.MEASUREMENTS
        for trial in result.repeats
        if trial.startswith("epochcast")
        for peak in result.values(trial, "peak_rss_mib")
    ]
    if peaks:
        (peak, name), limit = max(peaks), side_by_side.PEAK_RSS_MIB
        verdict = "met" if peak <= limit else "**missed**"
        yield ["the largest node in any run", f"peak RSS MiB ({name})", number(peak), "", "", f"≤ {limit}", verdict]


def _details(result: Result) -> Iterable[str]:
    repeats = max(map(len, result.repeats.values()), default=0)
    yield f"### {result.measurement.title}"
    yield f"`bench/run {result.measurement.name}`: " + (f"medians of {repeats}." if repeats > 1 else "one run.")
    names = dict.fromkeys(
        name for trial, runs in result.repeats.items() for name in runs[0] if result.values(trial, name)
    )
    if names:
        rows = ([trial, *(number(result.median(trial, name)) for name in names)] for trial in result.repeats)
        yield _table(["", *map(label, names)], rows)
    for runs in result.repeats.values():
        for figures in runs:
            if series := {name: values for name, values in figures.items() if isinstance(values, list)}:
                moments = zip(*series.values(), strict=True)
                yield _table(list(map(label, series)), (list(map(number, moment)) for moment in moments))
    for failure in result.failures:
        yield f"**Failed:**\n\n```\n{failure}\n```"


def markdown(results: Sequence[Result], facts: Mapping[str, str]) -> str:
    targets = [*(row for result in results for row in _target_rows(result)), *_memory_rows(results)]
    parts = ["# Benchmark results"]
    if targets:
        parts += ["## Targets", _table(["work", "figure", "epochcast", "beside", "ratio", "target", ""], targets)]
    parts += [
        "## Figures",
        "Server CPU is the sum over the nodes, for each message or delivery. Memory is that of the largest node. With "
        "subscribers, p50 and p99 run from a publish until the last of them has the message. JetStream acknowledges "
        "before it syncs, unless it is marked as synced. A peer's nodes each use a third of the cores, unless they "
        "are marked as synced or as on all cores.",
        *(part for result in results for part in _details(result)),
        "## Set-up",
        _table(["", ""], facts.items()),
    ]
    return "\n\n".join(parts) + "\n"
