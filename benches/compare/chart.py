"""Draws each ratio that has a target as a bar on a logarithmic scale, with a mark at the target."""

import math
from collections.abc import Iterator
from xml.sax.saxutils import escape

from compare.figures import number, ratios, wanted_ratios
from compare.table import Figures

WIDTH, LINE, TOP = 900, 18, 52
# Where a ratio of 1 is, and the pixels for a factor of ten.
ORIGIN, DECADE = 480, 120
LEAST, MOST = 0.4, 1000
MET, MISSED = "#2a7ab0", "#d9822b"
MEASURES = {"times": "", "cpu_times": ": server CPU", "p50_times": ": p50"}


def render(ours: Figures, theirs: Figures) -> str:
    lines = list(_lines(ours, theirs))
    height = TOP + LINE * len(lines) + 8
    legend = "Times better than Apache HDFS. The black mark is the target; an orange bar falls short."
    shapes = [f'<rect width="{WIDTH}" height="{height}" fill="white"/>', _text(8, 18, legend)]
    for ratio in (1, 10, 100, 1000):
        x = _position(ratio)
        shapes.append(f'<path d="M{x} {TOP - 8}V{height}" stroke="#ccc"/>')
        shapes.append(_text(x, TOP - 12, f"{ratio}x", 'text-anchor="middle"'))
    shapes += [f'<g transform="translate(0 {TOP + LINE * row})">{line}</g>' for row, line in enumerate(lines)]
    frame = f'xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"'
    return "\n".join([f'<svg {frame} font-family="sans-serif" font-size="12">', *shapes, "</svg>\n"])


def _lines(ours: Figures, theirs: Figures) -> Iterator[str]:
    tables: dict[str, list[str]] = {}
    for key, figure in ours.items():
        found = ratios(figure, theirs.get(key))
        for name, target in wanted_ratios(figure.target).items():
            if name in found:
                tables.setdefault(figure.table, []).append(
                    _bar(figure.work + MEASURES[name], found[name], target)
                )
    for title, bars in tables.items():
        yield _text(8, 12, title, 'font-weight="bold"')
        yield from bars


def _bar(label: str, ratio: float, target: float) -> str:
    end, mark = _position(ratio), _position(target)
    colour = MET if ratio >= target else MISSED
    return (
        _text(24, 12, label)
        + f'<rect x="{min(ORIGIN, end)}" y="2" width="{abs(end - ORIGIN)}" height="12" fill="{colour}"/>'
        + f'<path d="M{mark} 0v16" stroke="black" stroke-width="2"/>'
        + _text(max(end, mark) + 6, 12, f"{number(ratio)}x")
    )


def _position(ratio: float) -> int:
    return round(ORIGIN + DECADE * math.log10(min(max(ratio, LEAST), MOST)))


def _text(x: int, y: int, words: str, style: str = "") -> str:
    return f'<text x="{x}" y="{y}" {style}>{escape(words)}</text>'
