#!/usr/bin/env python3
"""Time the corpus kernels that decode weights, as Warploom and as Triton compile them, at the sizes of real layers.

    low_bit.py [--shape MxNxK ...]
    low_bit.py --write FOLDER        # only write the launches, for `warploom bench corpus --corpus FOLDER`

Each side takes its best of four tilings, with three stages. Needs Triton 3.6.0, and for timing a GPU and PyTorch.
"""

import dataclasses
import itertools
import json
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from common import Shape, argument_parser

# isort: split
import cases
import frontend

SHAPES = [Shape(m, n, 8192) for n in (8192, 28672) for m in (1, 16, 128, 4096)]
TILES = [(64, 4), (128, 4), (128, 8), (256, 8)]  # rows of weights, and warps
STAGES = 3

Row = dict[str, Any]


class Launch(NamedTuple):
    problem: str
    case: cases.Case
    entry: Row  # of launches.json


def launch_of(kernel: str, shape: Shape, rows: int, warps: int) -> Launch:
    m, n, k = shape
    rng, tokens = np.random.default_rng(0), min(max(m, 16), 128)
    if kernel == "int4":
        # A small case is specialised as the large one is, if its M is 1 or a multiple of 16 as well.
        case = cases.int4(rng, m if m % 16 else 16, tokens)
        scales = [{"uniform": [n * k // 128, 0.01, 0.1]}, {"uniform": [n * k // 128, 0, 16]}]
    else:
        case = cases.scaled(rng, "bf16", "e2m1")
        scales = [{"uniform": [n * k // 32, 123, 131]}]
    args = case.args | {"c": case.args["c"].astype(case.args["a"].dtype)}
    case = dataclasses.replace(case, args=args, constants=case.constants | {"BM": tokens, "BN": rows}, num_warps=warps,
                               num_stages=STAGES)
    sizes = [{"scalar": size} for size in shape if size != 1]
    problem = f"{kernel}_{shape}"
    return Launch(problem, case, {
        "name": f"{problem}_{rows}w{warps}", "warps": warps, "stages": STAGES, "tolerance": 3e-3,
        "grid": [-(-m // tokens) * (n // rows), 1, 1],
        "args": [{"normal": [m * k, 1]}, {"uniform": [n * k // 2, 0, 256]}, *scales, {"output": m * n}, *sizes]})


def write(folder: Path, launches: list[Launch]) -> None:
    def write_ttir(launch: Launch) -> None:
        text = frontend.compile_case(launch.case, 90).asm["ttir"]
        (folder / "ttir" / f"{launch.entry['name']}.ttir").write_text(text)

    (folder / "ttir").mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor() as pool:
        list(pool.map(write_ttir, launches))
    (folder / "launches.json").write_text(json.dumps([launch.entry for launch in launches]))


def compare(tool: Path, folder: Path, launches: list[Launch], timeout: float) -> bool:
    """Says whether a kernel of ours failed."""
    import corpus  # needs PyTorch

    ours = corpus.time_warploom(tool, [], [], timeout, folder)
    print(f"{'microseconds':26} {'Warploom':>9} {'Triton':>9} {'ratio':>6}  Warploom's tilings")
    for problem, group in itertools.groupby(launches, lambda launch: launch.problem):
        tilings = list(group)
        times = [ours[launch.entry["name"]].get("microseconds", float("inf")) for launch in tilings]
        theirs = min(corpus.time_triton(launch.case, launch.entry) for launch in tilings)
        each = " ".join(f"{time:.1f}" for time in times)
        print(f"{problem:26} {min(times):9.1f} {theirs:9.1f} {theirs / min(times):6.2f}  {each}", flush=True)
    failures = [f"{name}: {row['failure']}" for name, row in ours.items() if "failure" in row]
    print(*failures, sep="\n")
    return bool(failures)


def main() -> bool:
    parser = argument_parser(__doc__)
    parser.add_argument("--shape", type=Shape.parse, action="append", metavar="MxNxK", help="may be repeated")
    parser.add_argument("--write", type=Path, metavar="FOLDER")
    parser.add_argument("--timeout", type=float, default=180, help="seconds for all kernels of ours")
    options = parser.parse_args()
    # The scaled kernel has no masks.
    launches = [launch_of(kernel, shape, *tile) for kernel in ("int4", "mxfp4") for shape in options.shape or SHAPES
                for tile in TILES if kernel == "int4" or shape.m % 16 == 0]
    with tempfile.TemporaryDirectory() as scratch:
        write(options.write or Path(scratch), launches)
        return not options.write and compare(options.tool, Path(scratch), launches, options.timeout)


if __name__ == "__main__":
    sys.exit(main())
