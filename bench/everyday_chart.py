#!/usr/bin/env python3
"""Draw what `everyday.py --json` wrote as an SVG chart: each workload's speed as a multiple of Triton's.

    everyday_chart.py everyday.json > docs/everyday.svg

Each compiler takes its best tiling. Needs no GPU and no packages.
"""

import argparse
import json
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

MARGIN, HEADER_HEIGHT, ROW_HEIGHT, BAR_HEIGHT = 14, 84, 20, 12
PANEL_WIDTH, LABEL_WIDTH = 490, 225
# The length of a bar for a kernel as fast as Triton's, and the ratio at which a bar is cut off.
UNIT_WIDTH, LARGEST_RATIO = 85, 2.5
BAR_COLOUR, PEER_COLOUR, INK = "#0969da", "#e16f24", "#1f2328"


@dataclass
class Row:
    """The speeds of Warploom and of the peer on one workload, as multiples of Triton's."""

    name: str
    warploom: float
    peer: float | None


def rows_of(microseconds: dict[str, Any]) -> Iterator[Row]:
    for name, times in microseconds.items():
        triton = min(times["triton"].values())
        yield Row(name, triton / min(times["warploom"].values()), triton / times["peer"] if times["peer"] else None)


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{style}>{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.0f}" width="{width:.1f}" height="{height:.0f}" fill="{colour}"/>'


def peer_mark(x: float, y: float, is_off_scale: bool = False) -> str:
    if is_off_scale:
        return f'<path d="M{x + 1:.1f} {y - 5:.0f}l8 5l-8 5z" fill="{PEER_COLOUR}"/>'
    return f'<circle cx="{x:.1f}" cy="{y:.0f}" r="4" fill="{PEER_COLOUR}" stroke="#fff"/>'


def panel(left: float, rows: list[Row]) -> Iterator[str]:
    zero = left + LABEL_WIDTH
    end = zero + LARGEST_RATIO * UNIT_WIDTH
    for index, row in enumerate(rows):
        top = HEADER_HEIGHT + index * ROW_HEIGHT
        baseline = top + BAR_HEIGHT - 2
        yield text(zero - 8, baseline, row.name, ' text-anchor="end"')
        yield box(zero, top, min(row.warploom, LARGEST_RATIO) * UNIT_WIDTH, BAR_HEIGHT, BAR_COLOUR)
        if row.warploom > LARGEST_RATIO:
            yield box(end - 14, top, 4, BAR_HEIGHT, "#fff")  # a gap shows that the bar is cut off
        if row.peer:
            x = zero + min(row.peer, LARGEST_RATIO) * UNIT_WIDTH
            yield peer_mark(x, top + BAR_HEIGHT / 2, is_off_scale=row.peer > LARGEST_RATIO)
        yield text(end + 14, baseline, f"{row.warploom:.2f}×", ' font-weight="bold"')
    yield box(zero + UNIT_WIDTH, HEADER_HEIGHT - 4, 1, len(rows) * ROW_HEIGHT, INK)
    yield text(zero + UNIT_WIDTH, HEADER_HEIGHT - 9, "Triton", ' text-anchor="middle"')


def draw(rows: list[Row], device: str, triton: str) -> str:
    rows_in_panel = (len(rows) + 1) // 2
    width, height = 2 * PANEL_WIDTH + MARGIN, HEADER_HEIGHT + rows_in_panel * ROW_HEIGHT + MARGIN
    mean = statistics.geometric_mean(row.warploom for row in rows)
    title = f"Unchanged kernels on the {device}: speed relative to Triton {triton}, geometric mean {mean:.2f}×"
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" height="{height}">',
        box(0, 0, width, height, "#fff"),
        f'<g font-family="Helvetica, Arial, sans-serif" font-size="12" fill="{INK}">',
        text(MARGIN, 24, title, ' font-size="15"'),
        box(MARGIN, 37, 16, BAR_HEIGHT, BAR_COLOUR),
        text(MARGIN + 21, 47, "Warploom"),
        peer_mark(MARGIN + 104, 43),
        text(MARGIN + 114, 47, "cuBLAS, cuDNN or PyTorch, or else the limit of memory bandwidth"),
        *panel(0, rows[:rows_in_panel]),
        *panel(PANEL_WIDTH, rows[rows_in_panel:]),
        "</g>\n</svg>",
    ])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("report", type=Path, help="what everyday.py --json wrote")
    path = parser.parse_args().report
    try:
        report = json.loads(path.read_text())
        print(draw(list(rows_of(report["microseconds"])), report["device"], report["triton"]))
    except (OSError, KeyError, TypeError, ValueError) as error:
        parser.error(f"{path} is not what everyday.py --json wrote: {error!r}")


if __name__ == "__main__":
    main()
