#!/usr/bin/env python3
"""Time what a launch of each everyday workload costs the host, under Triton and under Warploom.

    launch_time.py ['matmul_*' ...]

Needs a GPU, PyTorch, Triton and the optimised warploom package that `pip install ./python` makes. Each workload takes
its first tiling: once with the same tensors in each launch, and once with two sets of them in turn. Ratios above 1 are
in Warploom's favour.
"""

import argparse
import fnmatch
from collections.abc import Sequence
from functools import partial

import warploom.triton
from drop_in import print_mean
from everyday import checked_tilings
from everyday_workloads import WORKLOADS, Work
from timing import host_microseconds


def compare(works: Sequence[Work]) -> list[float]:
    """Triton's time and Warploom's, for launches that take turns among `works`."""
    tilings = [next(checked_tilings(works[0], ours)) for ours in (False, True)]
    sides = [[partial(work.launch, *tiling) for work in works] for tiling in tilings]
    return host_microseconds(sides, before=[warploom.triton.disable, partial(warploom.triton.enable, strict=True)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*"], help="the workloads to run (default: all)")
    patterns, ratios = parser.parse_args().patterns, []
    print("| Workload | Triton, us | Warploom, us | Ratio | Other tensors: Triton, us | Warploom, us | Ratio |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, make_work in WORKLOADS.items():
        if any(fnmatch.fnmatch(name, pattern) for pattern in patterns):
            works = [make_work(), make_work()]
            times = [compare(works[:1]), compare(works)]
            ratios += [theirs / ours for theirs, ours in times]
            cells = [f"{theirs:.1f} | {ours:.1f} | {theirs / ours:.2f}" for theirs, ours in times]
            print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
    print_mean("Triton", ratios)


if __name__ == "__main__":
    main()
