#!/usr/bin/env python3
"""Time what a launch of each everyday workload costs the host, under Triton and under Warploom.

    launch_time.py ['matmul_*' ...]

Needs a GPU, PyTorch, Triton and the optimised warploom package that `pip install ./python` makes. Each workload takes
its first tiling. Ratios above 1 are in Warploom's favour.
"""

import argparse
import fnmatch
import time

import torch

from drop_in import print_mean
from everyday import checked_tilings
from everyday_workloads import WORKLOADS, Work

# Few enough for the driver's queue, so that the host never waits for the GPU.
LAUNCHES = 50
ROUNDS = 5


def host_microseconds(work: Work, ours: bool) -> float:
    tiling, times = next(checked_tilings(work, ours)), []
    for _ in range(ROUNDS):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(LAUNCHES):
            work.launch(*tiling)
        times.append((time.perf_counter() - start) / LAUNCHES * 1e6)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*"], help="the workloads to run (default: all)")
    patterns, ratios = parser.parse_args().patterns, []
    print("| Workload | Triton, us | Warploom, us | Against Triton |\n|---|---|---|---|")
    for name, make_work in WORKLOADS.items():
        if any(fnmatch.fnmatch(name, pattern) for pattern in patterns):
            work = make_work()
            theirs, ours = host_microseconds(work, ours=False), host_microseconds(work, ours=True)
            ratios.append(theirs / ours)
            print(f"| {name} | {theirs:.1f} | {ours:.1f} | {theirs / ours:.2f} |", flush=True)
    print_mean("Triton", ratios)


if __name__ == "__main__":
    main()
