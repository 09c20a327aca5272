#!/usr/bin/env python3
"""Time unchanged attention, expert and state-space kernels of three public libraries under Triton and under Warploom.

    pip install ./python
    pip install --no-deps vllm==0.36.0 sglang==1.0.1 fla-core==0.6.2 einops packaging
    inference.py ['vllm.*' ...] [--json FILE]
    inference.py --device sim

Each case runs in a process of its own, so that a fault or a hang ends only that one. Its results must agree with
Triton's, or in the simulator with the interpreter's. Then each of its launches is timed alone. A case with autotuners
runs once for each of two tilings. Both compilers are reported on the one that is faster under Triton, and `worst` is
the lower ratio of the two. Ratios above 1 are in Warploom's favour.
"""

import argparse
import fcntl
import fnmatch
import json
import math
import os
import signal
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
import triton
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction

import inference_cases
import stand_ins
import warploom.triton
from drop_in import argument_parser, fits, in_own_process, print_mean, worst_error
from timing import microseconds_without_graph

TOLERANCE = 2e-2


class Tiling(NamedTuple):
    """What an autotuner's configuration should be near to. Trying them all would take many minutes."""

    block: int
    warps: int
    stages: int

    def distance(self, config: triton.Config) -> float:
        blocks = sum(abs(math.log2(size / self.block)) for size in config.kwargs.values() if size > 1)
        return float(blocks + abs(math.log2(config.num_warps / self.warps)) + abs(config.num_stages - self.stages) / 4)


TILINGS = [Tiling(64, 4, 3), Tiling(128, 8, 3)]


class Launch(NamedTuple):
    kernel: str
    repeat: Callable[[], Any]
    """Launches it again with the same arguments, under the compiler that is selected then."""


class Timing(NamedTuple):
    kernel: str
    warps: int
    stages: int
    triton: float
    warploom: float

    @property
    def ratio(self) -> float:
        return self.triton / self.warploom


def pin_autotuners(tiling: Tiling) -> None:
    """Each autotuner keeps the nearest configuration that fits under the compiler that runs it first."""
    all_configs = Autotuner.prune_configs

    def pin(autotuner: Autotuner, arguments: dict[str, Any]) -> list[triton.Config]:
        nearest_first = sorted(all_configs(autotuner, arguments), key=tiling.distance)
        autotuner.configs = [next(config for config in nearest_first if fits(autotuner, config, arguments))]
        return list(autotuner.configs)

    Autotuner.prune_configs = pin
    Autotuner._bench = lambda *_, **__: [0.0]
    Autotuner.check_disk_cache = lambda _autotuner, _key, _configs, choose: choose()


@contextmanager
def recorded_launches() -> Iterator[list[Launch]]:
    launches: list[Launch] = []
    run = JITFunction.run

    def record_and_run(function: JITFunction, *arguments: object, **keywords: object) -> object:
        launch = Launch(function.__name__, partial(run, function, *arguments, **keywords))
        if not keywords["warmup"]:
            launches.append(launch)
        return launch.repeat()

    JITFunction.run = record_and_run
    yield launches
    JITFunction.run = run


@contextmanager
def turn_on_gpu(mode: int, timeout: int) -> Iterator[None]:
    """Checks share the GPU, and a timing has it alone. The wait for a turn does not count towards the timeout."""
    with open(__file__) as lock:
        fcntl.flock(lock, mode)
        signal.alarm(timeout)
        yield
        signal.alarm(0)


def require_agreement(ours: list[torch.Tensor], expected: list[torch.Tensor]) -> None:
    error = worst_error(ours, expected)
    if not error <= TOLERANCE:
        raise ArithmeticError(f"the results differ by {error:.1e}")


def time_launch(launch: Launch) -> Timing:
    warploom.triton.disable()
    asked_for = launch.repeat().metadata
    theirs = microseconds_without_graph(launch.repeat)
    warploom.triton.enable(strict=True)
    ours = microseconds_without_graph(launch.repeat)
    return Timing(launch.kernel, asked_for.num_warps, asked_for.num_stages, theirs, ours)


def check_and_time(name: str, tiling: Tiling, timeout: int) -> list[Timing]:
    with turn_on_gpu(fcntl.LOCK_SH, timeout):
        stand_ins.install()
        pin_autotuners(tiling)
        expected = inference_cases.run(name, "cuda")
        warploom.triton.enable(strict=True)
        with recorded_launches() as launches:
            require_agreement(inference_cases.run(name, "cuda"), expected)
        torch.cuda.empty_cache()
    with turn_on_gpu(fcntl.LOCK_EX, timeout):
        return [time_launch(launch) for launch in launches]


def check_in_simulator(name: str, tiling: Tiling, timeout: int) -> list[Timing]:
    from simulated_gpu import SimulatedGpu

    signal.alarm(timeout)
    warploom.triton.enable(strict=True)
    gpu = SimulatedGpu().install()
    # A dependent launch waits in inline assembly, which the interpreter cannot run.
    stand_ins.install(dependent_launch=False)
    pin_autotuners(tiling)
    ours = inference_cases.run(name, "cpu")
    gpu.interprets = True
    require_agreement(ours, inference_cases.run(name, "cpu"))
    return []


def run_alone(name: str, tiling: Tiling, options: argparse.Namespace) -> list[Timing] | None:
    check = check_in_simulator if options.device == "sim" else check_and_time
    label = f"{name}, near {tiling}" if inference_cases.CASES[name].has_autotuners else name
    try:
        timings = in_own_process(partial(check, name, tiling, options.timeout))
    except RuntimeError as problem:
        print(f"FAIL {label}: {problem}\n", end="", flush=True)
        return None
    # In one write, since other threads print too.
    print(f"ok   {label} {' '.join(f'{timing.ratio:.2f}' for timing in timings)}\n", end="", flush=True)
    return timings


def print_table(runs_of_cases: dict[str, list[list[Timing]]]) -> None:
    print("| Case | Kernel | Warps | Stages | Triton, us | Warploom, us | Against Triton | worst |")
    print("|---" * 8 + "|")
    ratios = []
    for name, runs in runs_of_cases.items():
        chosen = []
        for tilings in zip(*runs):
            timing = min(tilings, key=lambda timing: timing.triton)
            chosen.append(timing)
            print(f"| {name} | {timing.kernel} | {timing.warps} | {timing.stages} | {timing.triton:.0f} "
                  f"| {timing.warploom:.0f} | {timing.ratio:.2f} | {min(other.ratio for other in tilings):.2f} |")
        theirs, ours = sum(timing.triton for timing in chosen), sum(timing.warploom for timing in chosen)
        ratios.append(theirs / ours)
        if len(chosen) > 1:
            print(f"| {name} | all | | | {theirs:.0f} | {ours:.0f} | {theirs / ours:.2f} | |")
    print_mean("Triton", ratios)


def main() -> bool:
    parser = argument_parser(__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="CASE", help="names, with * for any text")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)) * 5 // 4)
    parser.add_argument("--timeout", type=int, default=600, help="seconds for one case")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the time of each launch and tiling")
    options = parser.parse_args()
    jobs = [(name, tiling) for name, case in inference_cases.CASES.items()
            if any(fnmatch.fnmatch(name, pattern) for pattern in options.patterns)
            for tiling in (TILINGS if case.has_autotuners else TILINGS[:1])]
    if not jobs:
        parser.error(f"no case matches; they are {', '.join(inference_cases.CASES)}")

    with ThreadPoolExecutor(options.jobs) as threads:
        results = list(threads.map(lambda job: run_alone(job[0], job[1], options), jobs))
    runs_of_cases = defaultdict(list)
    for (name, _), timings in zip(jobs, results):
        if timings:
            runs_of_cases[name].append(timings)
    if runs_of_cases:
        device = torch.cuda.get_device_name()
        print(f"\n{device}, Triton {triton.__version__}")
        print_table(runs_of_cases)
        if options.json:
            microseconds = {name: [[timing._asdict() for timing in run] for run in runs]
                            for name, runs in runs_of_cases.items()}
            report = {"device": device, "triton": triton.__version__, "microseconds": microseconds}
            options.json.write_text(json.dumps(report, indent=1) + "\n")
    return None in results


if __name__ == "__main__":
    sys.exit(main())
