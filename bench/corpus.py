#!/usr/bin/env python3
"""Time every corpus kernel as Warploom and as Triton compile it, at the sizes of tests/corpus/launches.json.

    corpus.py
    corpus.py 'scaled_*' --prebuilt other/     # also time other/NAME.ptx

Both compilers get the same TTIR, warps and stages, and are timed as in dense.py. Needs a GPU, PyTorch and Triton 3.6.0.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import triton

from common import CORPUS, argument_parser, case_names, draw_case
from timing import microseconds, rotations

# isort: split
import check
import frontend
import kernels
from cases import Case

Row = dict[str, Any]  # a case of launches.json, or a row that `warploom bench --json` writes


def make_argument(arg: Row, small: object) -> object:
    """What an entry of launches.json stands for, in the type of the same argument of the small case."""
    [(kind, spec)] = arg.items()
    if not isinstance(small, np.ndarray):
        return spec
    match kind:
        case "values":
            values = torch.tensor(spec, device="cuda")
        case "normal":
            values = torch.randn(spec[0], device="cuda") * spec[1]
        case "uniform":
            values = torch.rand(spec[0], device="cuda") * (spec[2] - spec[1]) + spec[1]
        case _:
            values = torch.zeros(spec, device="cuda")
    return values.to(getattr(torch, small.dtype.name))


def time_triton(case: Case, launch: Row) -> float:
    run = frontend.compile_case(case, 90)[tuple(launch["grid"])]
    passed = list(check.runtime_args(case))

    def make_arguments() -> dict[str, object]:
        made = {name: make_argument(arg, case.args[name]) for name, arg in zip(passed, launch["args"], strict=True)}
        # Triton's launcher also takes, and ignores, what was folded into the kernel.
        return {name: made.get(name) for name in getattr(kernels, case.kernel).arg_names}

    first = make_arguments()
    inputs = [first[name] for name in passed if name not in case.expected]
    count = rotations(sum(value.nbytes for value in inputs if isinstance(value, torch.Tensor)))
    return microseconds(lambda args: run(*args.values()), [first, *(make_arguments() for _ in range(count - 1))])


def time_warploom(tool: Path, names: list[str], extra: list[str], timeout: float,
                  corpus: Path = CORPUS) -> dict[str, Row]:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        command = [str(tool), "bench", "corpus", f"--corpus={corpus}", f"--json={report}", *extra]
        done = subprocess.run([*command, *(f"--case={name}" for name in names)], capture_output=True, text=True,
                              timeout=timeout)
        if not report.exists():
            raise SystemExit(done.stdout + done.stderr)
        return {row["kernel"]: row for row in json.loads(report.read_text())["corpus"]["rows"]}


def main() -> bool:
    parser = argument_parser(__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="CASE", help="names, with * for any text")
    parser.add_argument("--prebuilt", type=Path, action="append", default=[], metavar="FOLDER",
                        help="time the PTX in this folder in place of compiling; may be repeated")
    parser.add_argument("--timeout", type=float, default=120, help="seconds for all kernels of ours")
    options = parser.parse_args()
    names = case_names(options.patterns, 90)
    print(torch.cuda.get_device_name(), "torch", torch.__version__, "triton", triton.__version__, flush=True)
    triton.set_allocator(lambda size, _align, _stream: torch.empty(size, dtype=torch.uint8, device="cuda"))
    launches = json.loads((CORPUS / "launches.json").read_text())
    theirs = {launch["name"]: time_triton(draw_case(launch["name"]), launch) for launch in launches
              if launch["name"] in names}

    failed = False
    for folder in options.prebuilt or [None]:
        chosen = [name for name in names if not folder or (folder / f"{name}.ptx").exists()]
        rows = time_warploom(options.tool, chosen, [f"--prebuilt={folder}"] if folder else [], options.timeout)
        print(f"{folder or 'microseconds'!s:24} {'Warploom':>9} {'Triton':>9} {'ratio':>6}")
        ratios = []
        for name, row in rows.items():
            if "failure" in row:
                print(f"{name:24} {row['failure']}")
                failed = True
                continue
            ratios.append(theirs[name] / row["microseconds"])
            print(f"{name:24} {row['microseconds']:9.1f} {theirs[name]:9.1f} {ratios[-1]:6.2f}  "
                  f"{row['registers']} registers, {row['local_bytes']} local bytes")
        if ratios:
            print(f"geometric mean {statistics.geometric_mean(ratios):.2f}, lowest {min(ratios):.2f}", flush=True)
    return failed


if __name__ == "__main__":
    sys.exit(main())
