#!/usr/bin/env python3
"""Time the library's untuned bf16 products beside `torch.mm`, on shapes that are drawn afresh.

    shapes.py [--count 100] [--seed N]

Needs a GPU, PyTorch and the warploom package. N and K are those of a layer in layers.txt. Half of the M are uniform
from 1 to 8,192, and half are uniform in their logarithm. The layouts take turns: those of a layer (nt), of its input's
gradient (nn), and of its weights' gradient (tn). Ratios above 1 are in Warploom's favour.
"""

import argparse
import random
import statistics
import sys
from pathlib import Path

import torch
from torch import Tensor

import warploom.torch
from timing import microseconds, rotations

MAX_ROWS = 8192
LAYOUTS = ["nt", "nn", "tn"]
TOLERANCE = 1e-2


def layers() -> list[tuple[int, int]]:
    lines = Path(__file__).with_name("layers.txt").read_text().splitlines()
    return [(int(n), int(k)) for n, k in (line.split() for line in lines if not line.startswith("#"))]


def matrix(rows: int, columns: int, order: str) -> Tensor:
    shape = (columns, rows) if order == "t" else (rows, columns)
    stored = torch.randn(shape, device="cuda", dtype=torch.bfloat16)
    return stored.t() if order == "t" else stored


def compare(m: int, n: int, k: int, layout: str) -> float:
    sets = [(matrix(m, k, layout[0]), matrix(k, n, layout[1])) for _ in range(rotations(2 * (m + n) * k))]
    ours, theirs = warploom.torch.matmul(*sets[0]).float(), torch.mm(*sets[0]).float()
    if not (ours - theirs).norm() <= TOLERANCE * theirs.norm():
        sys.exit(f"the result of {m}x{n}x{k} {layout} differs from PyTorch's")
    our_time = microseconds(lambda pair: warploom.torch.matmul(*pair), sets)
    their_time = microseconds(lambda pair: torch.mm(*pair), sets)
    print(f"{f'{m}x{n}x{k}':18} {layout} {our_time:9.1f} {their_time:9.1f} {their_time / our_time:6.3f}x", flush=True)
    return their_time / our_time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    options = parser.parse_args()
    draw, sizes = random.Random(options.seed), layers()
    print(f"seed {options.seed}, on the {torch.cuda.get_device_name()}; microseconds of Warploom and of PyTorch")
    ratios: dict[str, list[float]] = {layout: [] for layout in ["all", *LAYOUTS]}
    for index in range(options.count):
        m = draw.randint(1, MAX_ROWS) if index % 2 else int(MAX_ROWS**draw.random())
        layout = LAYOUTS[index % len(LAYOUTS)]
        ratios[layout].append(compare(m, *draw.choice(sizes), layout))
        ratios["all"].append(ratios[layout][-1])
    for name, some in ratios.items():
        if some:
            print(f"{name}: median of {len(some)} {statistics.median(some):.3f}x, least {min(some):.3f}x")


if __name__ == "__main__":
    main()
