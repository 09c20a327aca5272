#!/usr/bin/env python3
"""Check the kernels of two public Triton libraries under Warploom in strict mode, forward and backward, and time them.

    pip install ./python liger-kernel==0.8.7 fla-core==0.6.2
    libraries.py ['liger.*' ...] [--configs 2] [--no-speed]
    libraries.py --device sim

On a GPU, results and times are compared with Triton's. In the simulator, results are compared with the interpreter's,
which runs the TTIR. Each case is checked in a process of its own, so that a fault or a hang ends only that one. The
timing comes last, with the GPU to itself, and reads the kernels and the tuning results from Triton's cache.
"""

import argparse
import fcntl
import fnmatch
import itertools
import os
import random
import signal
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import torch
import triton
from triton.runtime.autotuner import Autotuner

import library_cases
import warploom.triton
from drop_in import TOLERANCE, argument_parser, fits, in_own_process, last_words, worst_error
from timing import microseconds_by_kernel


def fits_both(autotuner: Autotuner, config: triton.Config, arguments: dict[str, Any]) -> bool:
    ours, theirs = partial(warploom.triton.enable, strict=True), warploom.triton.disable
    current, other = (ours, theirs) if warploom.triton._backend.selected() else (theirs, ours)
    other()
    try:
        fits_other = fits(autotuner, config, arguments)
    finally:
        current()
    return fits_other and fits(autotuner, config, arguments)


def limit_autotuning(count: int, seed: int, on_gpu: bool) -> None:
    """Both compilers go through the configurations in the same random order, and take the first ones that fit both."""
    all_configs = Autotuner.prune_configs

    def some_configs(autotuner: Autotuner, arguments: dict[str, Any]) -> list[triton.Config]:
        configs = all_configs(autotuner, arguments)
        configs = random.Random(f"{seed} {autotuner.base_fn.__name__}").sample(configs, len(configs))
        fitting = (config for config in configs if (fits_both if on_gpu else fits)(autotuner, config, arguments))
        # If none fits, the launch says so.
        return list(itertools.islice(fitting, count)) or configs[:1]

    Autotuner.prune_configs = some_configs


def time_config(call: Callable[[], None], quantiles: list[float]) -> list[float]:
    """The processes take turns, or each would time the others' kernels too. Compiling needs no turn."""
    call()
    torch.cuda.synchronize()
    with open(__file__) as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        return list(triton.testing.do_bench(call, warmup=1, rep=5, quantiles=quantiles))


def record_kernel_names() -> set[str]:
    names: set[str] = set()
    triton.knobs.compilation.listener = lambda metadata, **_: names.add(metadata["name"])
    return names


def check(name: str, options: argparse.Namespace) -> tuple[float, set[str]]:
    signal.alarm(options.timeout)
    warploom.triton.enable(strict=True)
    if options.device == "sim":
        from simulated_gpu import SimulatedGpu

        gpu, kernels = SimulatedGpu().install(), record_kernel_names()
        ours = library_cases.run(name, "cpu")
        gpu.interprets = True
        return worst_error(ours, library_cases.run(name, "cpu")), kernels
    kernels = record_kernel_names()
    ours = library_cases.run(name, "cuda")
    warploom.triton.disable()
    return worst_error(ours, library_cases.run(name, "cuda")), kernels


def check_alone(name: str, options: argparse.Namespace) -> set[str]:
    """The names of the kernels of a case that passes."""
    try:
        error, kernels = in_own_process(partial(check, name, options))
        passed, detail = error <= TOLERANCE, f"error {error:.1e} in {len(kernels)} kernels"
    except RuntimeError as problem:
        passed, detail, kernels = False, str(problem), set()
    print(f"{'ok  ' if passed else 'FAIL'} {name:40} {detail}", flush=True)
    return kernels if passed else set()


def compare_speed(passed: dict[str, set[str]]) -> bool:
    """Whether every kernel was timed."""
    print(f"\n{'microseconds':76} {'Warploom':>9} {'Triton':>9}  ratio")
    ratios = []
    for name, kernels in passed.items():
        run = partial(library_cases.run, name, "cuda")
        try:
            warploom.triton.enable(strict=True)
            ours = microseconds_by_kernel(run)
            warploom.triton.disable()
            theirs = microseconds_by_kernel(run)
        except Exception as error:
            print(f"{name}: not timed: {last_words(error)}", flush=True)
            continue
        for kernel in sorted(kernels):
            if kernel not in ours or kernel not in theirs:
                print(f"{name}: not timed: the profile lacks launches of {kernel}", flush=True)
                continue
            ratios.append(theirs[kernel] / ours[kernel])
            label = f"{name.rpartition('.')[2]}: {kernel}"
            print(f"{label:76.76} {ours[kernel]:9.1f} {theirs[kernel]:9.1f} {ratios[-1]:5.2f}x", flush=True)
    if ratios:
        print(f"geometric mean of {len(ratios)}: {statistics.geometric_mean(ratios):.2f}x, least {min(ratios):.2f}x")
    return len(ratios) == sum(map(len, passed.values()))


def main() -> bool:
    parser = argument_parser(__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="CASE", help="names, with * for any text")
    parser.add_argument("--configs", type=int, help="try only so many of each autotuner's (in the simulator: 1)")
    parser.add_argument("--seed", type=int, default=0, help="picks those")
    parser.add_argument("--jobs", type=int, default=max(1, len(os.sched_getaffinity(0)) * 3 // 4))
    parser.add_argument("--timeout", type=int, default=600, help="seconds for one case")
    parser.add_argument("--no-speed", action="store_true")
    options = parser.parse_args()
    if options.configs or options.device == "sim":
        limit_autotuning(options.configs or 1, options.seed, options.device == "gpu")
    if options.device == "gpu":
        Autotuner.do_bench, triton.knobs.autotuning.cache = staticmethod(time_config), True

    start = time.perf_counter()
    names = [name for name in library_cases.CASES if any(fnmatch.fnmatch(name, wanted) for wanted in options.patterns)]
    # These compile the most, and so start first.
    names.sort(key=lambda name: not name.startswith("fla.ops.chunk"))
    with ThreadPoolExecutor(options.jobs) as threads:
        checked = threads.map(lambda name: check_alone(name, options), names)
        passed = {name: kernels for name, kernels in zip(names, checked) if kernels}
    print(f"{len(set().union(*passed.values()))} different kernels in the cases that passed")
    seconds = time.perf_counter() - start
    print(f"{len(passed)} passed, {len(names) - len(passed)} failed, in {seconds:.0f} s", flush=True)
    timed = options.device == "sim" or options.no_speed or compare_speed(passed)
    return not passed or len(passed) < len(names) or not timed


if __name__ == "__main__":
    sys.exit(main())
