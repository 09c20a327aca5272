#!/usr/bin/env python3
"""Time unchanged everyday kernels under Triton and under Warploom, beside the best library.

    everyday.py ['attention_*' ...] [--json FILE] [--against EARLIER.json]

Needs a GPU, PyTorch, Triton and the warploom package. Each compiler takes its best tiling, and each tiling's result is
checked against PyTorch. `first` compares the two on the first tiling alone, which is the one that a library would ship,
and `worst` on the tiling where Warploom does worst. Where memory is the limit, the peer is the card's rate for that
many bytes. Ratios above 1 are in Warploom's favour.
"""

import argparse
import fnmatch
import json
import multiprocessing
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import torch
import triton
from triton.runtime.errors import OutOfResources

import warploom.triton
from drop_in import last_words, print_mean, worst_error
from everyday_workloads import WORKLOADS, Tiling, Work, random
from timing import microseconds_without_graph

TOLERANCE = 1e-2
COMPILING_PROCESSES = 10


@dataclass
class Times:
    """Microseconds of one workload. Each compiler has an entry for each tiling that fits under it."""

    triton: dict[str, float]
    warploom: dict[str, float]
    peer: float | None

    @property
    def best(self) -> float:
        return min(self.warploom.values())

    @property
    def against_triton(self) -> float:
        return min(self.triton.values()) / self.best


def checked_tilings(work: Work, ours: bool) -> Iterator[Tiling]:
    """Selects the compiler, and yields the tilings that fit under it."""
    if ours:
        warploom.triton.enable(strict=True)
    else:
        warploom.triton.disable()
    expected = work.expected()
    for tiling in work.tilings:
        try:
            # The second launch must write every element itself.
            work.launch(*tiling).fill_(float("nan"))
        except OutOfResources:
            continue
        error = worst_error([work.launch(*tiling)], [expected])
        if not error < TOLERANCE:
            raise ArithmeticError(f"{'Warploom' if ours else 'Triton'} is off by {error} with {tiling}")
        yield tiling


def compile_and_check(name: str) -> str | None:
    """Fills Triton's cache, and returns what went wrong."""
    try:
        work = WORKLOADS[name]()
        for ours in (False, True):
            if not list(checked_tilings(work, ours)):
                return f"no tiling fits under {'Warploom' if ours else 'Triton'}"
    except Exception as error:
        return last_words(error)
    return None


def memory_rates() -> tuple[float, float]:
    """Bytes in a microsecond when only reading, and when copying."""
    x, y = random(2**29), random(2**29)
    reading = x.nbytes / microseconds_without_graph(x.view(torch.float32).sum)
    return reading, 2 * x.nbytes / microseconds_without_graph(lambda: y.copy_(x))


def measure(name: str, work: Work, reading: float, copying: float) -> Times:
    def each_tiling(ours: bool) -> dict[str, float]:
        return {":".join(map(str, tiling)): microseconds_without_graph(partial(work.launch, *tiling))
                for tiling in checked_tilings(work, ours)}

    times = Times(each_tiling(ours=False), each_tiling(ours=True), peer=None)
    if work.peer is None:
        times.peer = (work.read + work.written) / (copying if work.written else reading)
        return times
    try:
        times.peer = microseconds_without_graph(work.peer)
    except RuntimeError as error:
        print(f"{name} has no peer: {last_words(error)}", file=sys.stderr)
    return times


def row(name: str, work: Work, times: Times) -> str:
    peer = times.peer or float("nan")
    unit, amount, digits = ("TFLOP/s", work.flops, 0) if work.flops else ("TB/s", work.read + work.written, 2)
    rates = [f"{amount / time / 1e6:.{digits}f}" for time in (min(times.triton.values()), times.best, peer)]
    by_tiling = [time / times.warploom[tiling] for tiling, time in times.triton.items() if tiling in times.warploom]
    ratios = [f"{ratio:.2f}" for ratio in (times.against_triton, by_tiling[0], min(by_tiling), peer / times.best)]
    return f"| {' | '.join([name, unit, *rates, *ratios])} |"


def read_times(path: str) -> dict[str, Times]:
    try:
        return {name: Times(**times) for name, times in json.loads(Path(path).read_text())["microseconds"].items()}
    except (OSError, KeyError) as error:
        raise argparse.ArgumentTypeError(f"{path} is not what --json wrote: {error!r}") from error


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*"], help="the workloads to run (default: all)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the time of each workload and tiling")
    parser.add_argument("--against", type=read_times, metavar="FILE", help="compare with what --json wrote earlier")
    options = parser.parse_args()
    names = [name for name in WORKLOADS if any(fnmatch.fnmatch(name, pattern) for pattern in options.patterns)]
    if not names:
        parser.error(f"no workload matches; they are {', '.join(WORKLOADS)}")

    with multiprocessing.get_context("spawn").Pool(COMPILING_PROCESSES) as pool:
        problems = dict(zip(names, pool.map(compile_and_check, names, 1)))
    reading, copying = memory_rates()
    device = torch.cuda.get_device_name()
    print(f"{device}, Triton {triton.__version__}, {reading / 1e6:.2f} TB/s read, {copying / 1e6:.2f} copied")
    print("| Workload | Unit | Triton | Warploom | Peer | Against Triton | first | worst | Against the peer |")
    print("|---" * 9 + "|")
    results: dict[str, Times] = {}
    for name in names:
        if problems[name]:
            print(f"{name}: {problems[name]}")
            continue
        work = WORKLOADS[name]()
        results[name] = measure(name, work, reading, copying)
        print(row(name, work, results[name]), flush=True)

    print_mean("Triton", [times.against_triton for times in results.values()])
    print_mean("the peers", [times.peer / times.best for times in results.values() if times.peer])
    if earlier := options.against:
        gains = {name: earlier[name].best / times.best for name, times in results.items() if name in earlier}
        print("Against the earlier run:", ", ".join(f"{name} {gain:.2f}" for name, gain in gains.items()))
        print_mean("the earlier run", list(gains.values()))
    if options.json:
        microseconds = {name: asdict(times) for name, times in results.items()}
        report = {"device": device, "triton": triton.__version__, "microseconds": microseconds}
        options.json.write_text(json.dumps(report, indent=1) + "\n")
    return any(problems.values())


if __name__ == "__main__":
    sys.exit(main())
