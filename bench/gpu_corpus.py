#!/usr/bin/env python3
"""Run corpus cases on the GPU, plain and under compute-sanitizer, many at a time.

    gpu_corpus.py 'matmul_*' --target 90 --target 80
    gpu_corpus.py --check plain

A run passes if its result is right and the sanitizer's summary shows no error and no hazard. Needs numpy and ml_dtypes.
"""

import argparse
import os
import re
import shlex
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # there is a process for each core already

from common import CORPUS, argument_parser, case_names, draw_case

# isort: split
import check

CHECKS = ("plain", "memcheck", "racecheck")
CLEAN = re.compile(r"ERROR SUMMARY: 0 errors|RACECHECK SUMMARY: 0 hazards")
TIMED_OUT = "exit status 124"


class Run(NamedTuple):
    check: str
    target: int
    name: str


def write_wrapper(run: Run, options: argparse.Namespace, path: Path, log: Path) -> None:
    """A script that stands in for the tool, adds a time limit and the sanitizer, and keeps all that they print."""
    sanitizer = [] if run.check == "plain" else [options.sanitizer, "--tool", run.check, "--print-limit", "5"]
    command = ["timeout", "--kill-after=5", str(options.timeout), *sanitizer, str(options.tool)]
    path.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@" >{shlex.quote(str(log))} 2>&1\n')
    path.chmod(0o755)


def judge(options: argparse.Namespace, run: Run) -> tuple[bool, str]:
    case = draw_case(run.name, options.seed)
    with tempfile.TemporaryDirectory() as folder:
        wrapper, log = Path(folder, "warploom"), Path(folder, "log")
        write_wrapper(run, options, wrapper, log)
        settings = argparse.Namespace(**{**vars(options), "tool": wrapper, "target": run.target})
        try:
            error = check.worst_error(case, check.run_tool(run.name, case, settings))
            ok, detail = bool(error <= case.tolerance), f"error {error:.1e}, allowed {case.tolerance:.0e}"
        except Exception as problem:
            ok, detail = False, str(problem).replace(TIMED_OUT, f"no result after {options.timeout} s")
        printed = log.read_text(errors="replace") if log.exists() else ""
    if ok and (run.check == "plain" or CLEAN.search(printed)):
        return True, detail
    lines = [line for line in printed.splitlines() if "Host Frame" not in line]
    return False, "\n    ".join([detail, *(line[:200] for line in lines[:options.log_lines])])


def main() -> bool:
    parser = argument_parser(__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="CASE", help="names, with * for any text")
    parser.add_argument("--target", type=int, action="append", help="may be repeated (default: 90)")
    parser.add_argument("--check", choices=CHECKS, action="append", help="may be repeated (default: all)")
    parser.add_argument("--device", default="gpu", choices=["gpu", "sim", "interp"], help="the CPU needs --check plain")
    parser.add_argument("--num-ctas", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--ir", type=Path, default=CORPUS / "ttir", help="a folder that export.py wrote")
    parser.add_argument("--suffix", default="ttir", choices=["ttir", "ttgir", "ptx"])
    parser.add_argument("--sanitizer", default="compute-sanitizer")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--timeout", type=int, default=90, help="seconds for one run")
    parser.add_argument("--log-lines", type=int, default=8, help="lines to show of what a failed run printed")
    options = parser.parse_intermixed_args()

    runs = [Run(kind, target, name) for kind in options.check or CHECKS for target in options.target or [90]
            for name in case_names(options.patterns, target)]
    passed = 0
    with ProcessPoolExecutor(options.jobs) as pool:
        for run, (ok, detail) in zip(runs, pool.map(partial(judge, options), runs)):
            print(f"{'ok  ' if ok else 'FAIL'} {run.check:9} sm_{run.target:<3} {run.name:22} {detail}", flush=True)
            passed += ok
    print(f"{passed} passed, {len(runs) - passed} failed")
    return not runs or passed < len(runs)


if __name__ == "__main__":
    sys.exit(main())
