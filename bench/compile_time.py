#!/usr/bin/env python3
"""Compare the time and peak memory of compiling each corpus case with Warploom and with Triton. Needs no GPU.

    compile_time.py [--target 90] ['matmul_*' ...]

Warploom is timed as a whole `warploom compile` process, from its start to its exit. Triton is timed inside a process
that is already running, by its own clock: the ttgir, llir and ptx stages. The cubin columns add Triton's ptxas to both.
Times are medians. Triton's memory includes Python's. Needs Linux and Triton 3.6.0.
"""

import multiprocessing
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import triton

from common import CORPUS, argument_parser, case_names, draw_case

# isort: split
import frontend

# A child starts with its parent's peak memory on record, so the parent must be small.
PEAK_KILOBYTES = """
import os, sys
child = os.fork()
if child == 0:
    os.execv(sys.argv[1], sys.argv[1:])
print(os.wait4(child, 0)[2].ru_maxrss)
"""


class Cost(NamedTuple):
    ptx_ms: float
    cubin_ms: float
    megabytes: float


def process_ms(command: list[str], runs: int) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        os.waitpid(os.posix_spawn(command[0], command, {}), 0)
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times)


def warploom_cost(tool: Path, name: str, target: int, runs: int) -> Cost:
    case = draw_case(name)
    with tempfile.TemporaryDirectory() as folder:
        ptx = Path(folder, "kernel.ptx")
        to_ptx = [str(tool), "compile", f"{CORPUS}/ttir/{name}.ttir", f"--target=sm_{target}",
                  f"--num-warps={case.num_warps}", f"--num-stages={case.num_stages}", "-o", str(ptx)]
        subprocess.run(to_ptx, check=True, capture_output=True, text=True)
        ptxas = triton.knobs.nvidia.ptxas_blackwell if target >= 100 else triton.knobs.nvidia.ptxas
        architecture = re.findall(r"\.target\s+(\w+)", ptx.read_text())[0]
        to_cubin = [ptxas.path, f"--gpu-name={architecture}", str(ptx), "-o", f"{folder}/kernel.cubin"]
        subprocess.run(to_cubin, check=True, capture_output=True, text=True)
        ptx_ms = process_ms(to_ptx, 7 * runs)
        kilobytes = int(subprocess.check_output([sys.executable, "-IS", "-c", PEAK_KILOBYTES, *to_ptx]))
        return Cost(ptx_ms, ptx_ms + process_ms(to_cubin, runs), kilobytes / 1024)


def triton_cost(name: str, target: int, runs: int) -> Cost:
    """Run this in a process of its own, or the peak memory is that of all cases so far."""
    stages: list[dict[str, int]] = []
    triton.knobs.compilation.always_compile = True
    triton.knobs.compilation.listener = lambda **report: stages.append(dict(report["times"].lowering_stages))
    with tempfile.TemporaryDirectory() as triton.knobs.cache.dir:
        for _ in range(runs):
            frontend.compile_case(draw_case(name), target)

    def median_ms(*names: str) -> float:
        return statistics.median(sum(run[name] for name in names) for run in stages) / 1e3

    kilobytes = int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0])
    return Cost(median_ms("ttgir", "llir", "ptx"), median_ms("ttgir", "llir", "ptx", "cubin"), kilobytes / 1024)


def line(name: str, ours: Cost, theirs: Cost) -> str:
    return f"{name:24}" + "".join(f" |{our:9.2f} {their:7.0f} {their / our:6.1f}x" for our, their in zip(ours, theirs))


def geometric_mean(costs: list[Cost]) -> Cost:
    return Cost(*map(statistics.geometric_mean, zip(*costs)))


def main() -> bool:
    parser = argument_parser(__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="CASE", help="names, with * for any text")
    parser.add_argument("--target", type=int, default=90)
    parser.add_argument("--runs", type=int, default=3, help="of Triton and ptxas; Warploom runs seven times as often")
    options = parser.parse_args()
    names = case_names(options.patterns, options.target)

    print(f"{f'sm_{options.target}, Triton {triton.__version__}':24}"
          + "".join(f" |{title:^25}" for title in ("to PTX, ms", "to cubin, ms", "peak memory, MB")))
    print(" " * 24 + f" |{'Warploom':>9} {'Triton':>7} {'ratio':>7}" * 3)
    ours, theirs = [], []
    for name in names:
        try:
            ours.append(warploom_cost(options.tool, name, options.target, options.runs))
        except subprocess.CalledProcessError as refusal:
            print(f"{name:24} FAIL {refusal.stderr.strip()[:200]}", flush=True)
            continue
        with multiprocessing.get_context("spawn").Pool(1) as fresh:
            theirs.append(fresh.apply(triton_cost, (name, options.target, options.runs)))
        print(line(name, ours[-1], theirs[-1]), flush=True)
    if ours:
        print(line(f"geometric mean of {len(ours)}", geometric_mean(ours), geometric_mean(theirs)))
    return not ours or len(ours) < len(names)


if __name__ == "__main__":
    sys.exit(main())
