"""Measures epochcast, etcd and NATS JetStream in turn, each trial on a new cluster on this machine.

It installs and builds what it needs, prints a report, and writes results.md, results.json and chart.svg. Each target
is printed, and the results are saved, as the trials end. For a short run, give --repeats 1 --duration 2. The exit
status is 1 if a trial failed, as when epochcast reads back other than it acknowledged, but not for a missed target.
Figures drift between runs, so compare only within one, and keep the machine otherwise idle.
"""

import argparse
import json
import resource
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from . import alone, chart, machine, members, order, report, side_by_side
from .child import TrialError
from .cluster import BASELINE, EPOCHCAST, GENERATOR
from .peers import ETCD, NATS_SERVER
from .plan import ROOT, Figures, Measurement, Run, Trial
from .report import Result

GROUPS = {
    "side-by-side": side_by_side.MEASUREMENTS,
    "order": order.MEASUREMENTS,
    "wide": alone.WIDE,
    "recovery": alone.RECOVERY,
    "growth": alone.GROWTH,
    "members": members.MEASUREMENTS,
}
BY_NAME = {measurement.name: measurement for group in GROUPS.values() for measurement in group}


def positive(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise ValueError(text)
    return float(text)


def parse_arguments() -> argparse.Namespace:
    listing = "\n\n".join(
        "\n".join([f"{group}:", *(f"  {each.name:16} {each.title}" for each in measurements)])
        for group, measurements in GROUPS.items()
    )
    parser = argparse.ArgumentParser(
        prog="bench/run", description=__doc__, epilog=listing, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="measurements or groups from below (default: side-by-side)")
    add("--only", metavar="TEXT", default="", help="run only the trials whose name has this in it, such as epochcast")
    add("--repeats", type=int, metavar="N", help="of each trial (default: 3, and 1 for the long ones)")
    add("--duration", type=positive, metavar="SECONDS", help="of each timed part (default: mostly 2; soak 600)")
    add("--scale", type=positive, default=1, metavar="FACTOR", help="of stores and counts, for a quick look")
    add("--output", type=Path, default=ROOT / "build/bench/results", metavar="DIR", help="(default: %(default)s)")
    add("--stores", type=Path, default=ROOT / "build/bench", metavar="DIR", help="on a disk (default: %(default)s)")
    add("--no-build", action="store_true", help="use what is already installed and built")
    add("--build-dir", type=Path, metavar="DIR", help="use the binaries in DIR/bin, and build nothing")
    add("--baseline", type=Path, metavar="FILE", help="another epochcast binary, for the trials named baseline")
    options = parser.parse_args()
    options.build = (options.build_dir or ROOT / "build").resolve()
    options.no_build |= options.build_dir is not None
    options.baseline = options.baseline and options.baseline.resolve()
    built = [options.build / EPOCHCAST, options.build / GENERATOR] if options.no_build else []
    for binary in filter(None, [*built, options.baseline]):
        if not shutil.which(binary):
            parser.error(f"{binary} is not a program")

    options.measurements = []
    for name in options.names or ["side-by-side"]:
        if name not in GROUPS and name not in BY_NAME:
            parser.error(f"no measurement is named {name!r}; --help lists them")
        options.measurements += [
            each for each in GROUPS.get(name) or [BY_NAME[name]] if each not in options.measurements
        ]
    options.measurements = [each for each in options.measurements if any(options.only in name for name in each.trials)]
    if not options.measurements:
        parser.error(f"no trial of these measurements has {options.only!r} in its name")
    if options.repeats is not None and options.repeats < 1:
        parser.error("--repeats must be at least 1")
    try:
        for directory in options.output, options.stores:
            directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(str(error))
    if machine.file_system(options.stores) in ("tmpfs", "ramfs"):
        parser.error(f"{options.stores} is in memory, where a sync costs nothing; give --stores a directory on a disk")
    return options


def prepare(measurements: Sequence[Measurement], with_peers: bool) -> None:
    commands = [
        ["scripts/install", "build", "bench"],
        ["scripts/build", "epochcast", "epochcast_load"],
        *([["bench/unpack-peers"]] if with_peers else []),
        *(command for measurement in measurements for command in measurement.needs),
    ]
    for command in commands:
        if subprocess.run(command, cwd=ROOT, stdout=sys.stderr, check=False).returncode != 0:
            sys.exit(f"bench/run: {shlex.join(command)} failed")


def attempt(
    title: str, trial: Trial, scratch: Path, duration: float, options: argparse.Namespace
) -> Figures | TrialError:
    print(f"{title}: ", end="", file=sys.stderr, flush=True)
    started = time.monotonic()
    try:
        with tempfile.TemporaryDirectory(dir=scratch) as directory:
            figures = trial(Run(Path(directory), duration, options.scale, options.build, options.baseline))
    except TrialError as error:
        print(f"FAILED: {error}", file=sys.stderr)
        return error
    name, value = next((name, value) for name, value in figures.items() if not isinstance(value, list))
    print(f"{report.number(value)} {report.label(name)} ({time.monotonic() - started:.0f} s)", file=sys.stderr)
    return figures


def measure(results: Sequence[Result], options: argparse.Namespace, scratch: Path, save: Callable[[], None]) -> None:
    """Goes round all the trials for each repeat, so that a slow spell of the machine falls on no one system."""
    repeats = [options.repeats or result.measurement.repeats for result in results]
    for repeat in range(max(repeats)):
        outcomes: dict[Trial, Figures | TrialError] = {}
        for result in (result for result, wanted in zip(results, repeats, strict=True) if repeat < wanted):
            measurement = result.measurement
            for name, trial in measurement.trials.items():
                if options.only not in name or (name.startswith(BASELINE) and not options.baseline):
                    continue
                if trial not in outcomes:
                    title, duration = f"[{repeat + 1}] {measurement.name}, {name}", options.duration
                    outcomes[trial] = attempt(title, trial, scratch, duration or measurement.duration, options)
                if isinstance(outcome := outcomes[trial], TrialError):
                    result.failures.append(f"{name}: {outcome}")
                else:
                    result.repeats.setdefault(name, []).append(outcome)
                    for line in report.news(result, name):
                        print(f"    {line}", file=sys.stderr)
                save()


def write(results: Sequence[Result], facts: dict[str, str], output: Path) -> None:
    raw = {each.measurement.name: {"trials": each.repeats, "failures": each.failures} for each in results}
    (output / "results.md").write_text(report.markdown(results, facts))
    (output / "results.json").write_text(json.dumps({"set_up": facts, "measurements": raw}, indent=1) + "\n")
    (output / "chart.svg").unlink(missing_ok=True)


def conclude(results: Sequence[Result], output: Path) -> None:
    if compared := [each for each in results if each.measurement in side_by_side.MEASUREMENTS]:
        (output / "chart.svg").write_text(chart.svg(compared))
    print((output / "results.md").read_text())
    print(f"Written to {output}", file=sys.stderr)


def exit_on_signals() -> None:
    """Exiting unwinds, which ends the clusters and removes their stores. A second signal must not cut that short."""
    stops = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

    def stop(number: int, _frame: object) -> None:
        for each in stops:
            signal.signal(each, signal.SIG_IGN)
        sys.exit(128 + number)

    for each in stops:
        signal.signal(each, stop)


def main() -> int:
    options = parse_arguments()
    exit_on_signals()
    with_peers = any(name.startswith(("etcd", "JetStream")) for each in options.measurements for name in each.trials)
    if not options.no_build:
        prepare(options.measurements, with_peers)
    if with_peers and not (ETCD.exists() and NATS_SERVER.exists()):
        sys.exit("bench/run: etcd or nats-server is missing; run bench/unpack-peers")
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    results = [Result(measurement) for measurement in options.measurements]
    with tempfile.TemporaryDirectory(prefix="stores-", dir=options.stores.resolve()) as scratch:
        facts = {
            "command": f"`{shlex.join(['bench/run', *sys.argv[1:]])}`",
            **machine.describe(Path(scratch), options.build, options.baseline, with_peers),
        }
        measure(results, options, Path(scratch), save=lambda: write(results, facts, options.output))
    conclude(results, options.output)
    return 1 if any(result.failures for result in results) else 0


if __name__ == "__main__":
    sys.exit(main())
