"""Draws each measurement's leading figure as bars, in SVG."""

from collections.abc import Sequence
from html import escape

from .report import Result, label, number

PANEL_WIDTH, PANEL_HEIGHT, MARGIN = 460, 150, 16
NAME_WIDTH, LONGEST_BAR, ROW_HEIGHT = 170, 200, 19


def _text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(words)}</text>'


def _panel(result: Result) -> list[str]:
    target = result.measurement.targets[0]
    bars = {trial: value for trial in result.repeats if (value := result.median(trial, target.figure))}
    better = "lower" if target.at_least is None else "higher"
    shapes = [
        _text(0, 14, result.measurement.title, 'font-weight="bold" font-size="13"'),
        _text(0, 31, f"{label(target.figure)}; {better} is better", 'fill="#59636e"'),
    ]
    for row, (trial, value) in enumerate(bars.items()):
        top, width = 40 + row * ROW_HEIGHT, max(1, LONGEST_BAR * value / max(bars.values()))
        colour = "#0969da" if trial.startswith("epochcast") else "#afb8c1"
        shapes += [
            _text(NAME_WIDTH - 8, top + 11, trial, 'text-anchor="end"'),
            f'<rect x="{NAME_WIDTH}" y="{top}" width="{width:.1f}" height="14" fill="{colour}"/>',
            _text(NAME_WIDTH + width + 6, top + 11, number(value)),
        ]
    return shapes


def svg(results: Sequence[Result]) -> str:
    """Each result needs a target, whose figure it shows."""
    width, height = 2 * PANEL_WIDTH + MARGIN, (len(results) + 1) // 2 * PANEL_HEIGHT + MARGIN
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
        ' font-family="sans-serif" font-size="12" fill="#1f2328">',
        "<title>epochcast beside etcd and NATS JetStream</title>",
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for index, result in enumerate(results):
        row, column = divmod(index, 2)
        corner = f"{MARGIN + column * PANEL_WIDTH},{MARGIN + row * PANEL_HEIGHT}"
        lines += [f'<g transform="translate({corner})">', *_panel(result), "</g>"]
    return "\n".join([*lines, "</svg>\n"])
