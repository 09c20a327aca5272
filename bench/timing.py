"""The timing method of every GPU figure, for the peers. `warploom bench` does the same for our kernels."""

import itertools
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TypeVar

import torch

Inputs = TypeVar("Inputs")

ROTATED_BYTES = 150_000_000
IDLE_CYCLES = 20_000_000
PROFILED_PASSES = 5
# Few enough for the driver's queue, so that the host never waits for the GPU.
HOST_CALLS = 20
HOST_ROUNDS = 25


def rotations(input_bytes: int) -> int:
    """How many sets of inputs the launches rotate through: together more than any L2 cache holds."""
    return min(64, max(2, -(-ROTATED_BYTES // input_bytes)))


def microseconds(run: Callable[[Inputs], object], sets: list[Inputs]) -> float:
    for inputs in sets:
        run(inputs)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for inputs in sets * 2:
            run(inputs)
    return _median_microseconds(graph.replay, rounds=9) / (2 * len(sets))


def microseconds_without_graph(run: Callable[[], object]) -> float:
    """For long calls that a CUDA graph cannot hold. The host enqueues them while the GPU idles, so no gap counts."""
    run()
    calls = 3
    return _median_microseconds(lambda: [run() for _ in range(calls)], rounds=5) / calls


def microseconds_by_kernel(run: Callable[[], object]) -> dict[str, float]:
    """For each kernel, the median over the passes of the time that all its launches take."""
    run()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(PROFILED_PASSES):
            run()
        torch.cuda.synchronize()
    launches = defaultdict(list)
    on_gpu = (event for event in profile.events() if event.device_type == torch.autograd.DeviceType.CUDA)
    for event in sorted(on_gpu, key=lambda event: event.time_range.start):
        launches[event.name.removesuffix("__packed")].append(event.time_range.elapsed_us())
    medians = {}
    for kernel, times in launches.items():
        each, rest = divmod(len(times), PROFILED_PASSES)
        if not rest:
            medians[kernel] = statistics.median(sum(times[at:at + each]) for at in range(0, len(times), each))
    return medians


def host_microseconds(
    sides: Sequence[Sequence[Callable[[], object]]], before: Sequence[Callable[[], object]] = ()
) -> list[float]:
    """For each side, the host's time for a call. A side makes its calls in turn, after any of `before` that is its own.

    The host's speed drifts by more than the sides differ, so they take turns in short rounds, and the median counts.
    """
    turns = [itertools.cycle(calls) for calls in sides]
    times: list[list[float]] = [[] for _ in sides]
    for _ in range(HOST_ROUNDS):
        for side, calls in enumerate(turns):
            if before:
                before[side]()
            torch.cuda.synchronize()
            # The first calls after a wait find the host's caches cold.
            next(calls)(), next(calls)()
            start = time.perf_counter()
            for call in itertools.islice(calls, HOST_CALLS):
                call()
            times[side].append((time.perf_counter() - start) / HOST_CALLS * 1e6)
    return [statistics.median(rounds) for rounds in times]


def _median_microseconds(enqueue: Callable[[], object], rounds: int) -> float:
    times: list[float] = []
    for _ in range(rounds):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        torch.cuda._sleep(IDLE_CYCLES)  # so that one round's heat does not slow the next
        start.record()
        enqueue()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 1000)
    return statistics.median(times)
