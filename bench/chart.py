"""Draws pairs of figures, Paddock's and Apache ZooKeeper's, as bars in an SVG."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from html import escape
from typing import NamedTuple

from measuring import figure

WIDTH, MARGIN, BARS_AT, BARS_WIDTH = 860, 28, 290, 370
HEADER_HEIGHT, PANEL_GAP, ROW_HEIGHT, BAR_HEIGHT = 70, 46, 46, 14
STYLE = """
text { font: 13px system-ui, -apple-system, "Segoe UI", Helvetica, Arial, sans-serif; fill: #1f2328 }
.card { fill: #fff; stroke: #d1d9e0 } line { stroke: #e6eaef }
.title { font-size: 20px; font-weight: 600 } .panel { font-size: 14px; font-weight: 600 }
.ratio { font-size: 17px; font-weight: 600 } .value { font-size: 12px } .quiet { fill: #59636e }
.paddock { fill: #1a7f5a } .apache { fill: #a8b1bb } .end { text-anchor: end }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc } .card { fill: #0d1117; stroke: #3d444d } line { stroke: #262c36 }
  .quiet { fill: #9198a1 } .paddock { fill: #3fb98a } .apache { fill: #656c76 }
}
"""


class Pair(NamedTuple):
    label: str
    unit: str
    paddock: float
    apache: float
    ratio: float


class Panel(NamedTuple):
    title: str
    ratio_heading: str
    pairs: Sequence[Pair]


def text(x: float, y: float, style: str, words: str) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" class="{style}">{escape(words)}</text>'


def bar(x: float, y: float, length: float, style: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{length:.1f}" height="{BAR_HEIGHT}" rx="2" class="{style}"/>'


def draw_pair(pair: Pair, top: int) -> Iterator[str]:
    yield f'<line x1="{MARGIN}" x2="{WIDTH - MARGIN}" y1="{top}" y2="{top}"/>'
    yield text(MARGIN, top + 28, "label", pair.label)
    for y, value, style, ink in ((top + 8, pair.paddock, "paddock", ""), (top + 24, pair.apache, "apache", " quiet")):
        length = max(BARS_WIDTH * value / max(pair.paddock, pair.apache), 2)
        yield bar(BARS_AT, y, length, style)
        yield text(BARS_AT + length + 6, y + 11, "value" + ink, figure(value) + pair.unit)
    yield text(WIDTH - MARGIN, top + 29, "ratio end " + ("paddock" if pair.ratio >= 1 else "quiet"),
               f"{pair.ratio:.1f}×")


def draw(title: str, subtitle: str, panels: Sequence[Panel]) -> str:
    parts = [text(MARGIN, 42, "title", title), text(MARGIN, 64, "quiet", subtitle)]
    for x, style, name in ((WIDTH - 268, "paddock", "Paddock"), (WIDTH - 170, "apache", "Apache ZooKeeper")):
        parts += [bar(x, 29, BAR_HEIGHT, style), text(x + 20, 41, "label", name)]
    top = HEADER_HEIGHT
    for panel in panels:
        top += PANEL_GAP
        parts += [text(MARGIN, top - 10, "panel", panel.title),
                  text(WIDTH - MARGIN, top - 10, "quiet end", panel.ratio_heading)]
        for pair in panel.pairs:
            parts += draw_pair(pair, top)
            top += ROW_HEIGHT
    height = top + MARGIN // 2
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}"'
        f' role="img"><title>{escape(title)}</title><style>{STYLE}</style>',
        f'<rect x="0.5" y="0.5" width="{WIDTH - 1}" height="{height - 1}" rx="8" class="card"/>', *parts, "</svg>\n"])
