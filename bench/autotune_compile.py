#!/usr/bin/env python3
"""Time a cold triton.autotune over 20 tilings of the corpus's bf16 matmul, with and without Warploom.

    pip install ./python
    autotune_compile.py [--rounds 3] [--device sim]

In each round, each side has a new process and an empty cache. The time is that of the kernel's first call, except that
each tiling is launched once and not timed, since timing takes both sides equally long. With `--device sim` the tilings
are only compiled, for sm_90. Processor time includes that of child processes, such as ptxas.
"""

import multiprocessing
import os
import resource
import statistics
import tempfile
import time
from collections.abc import Callable
from typing import NamedTuple

import torch
import triton
import triton.language as tl

import warploom.triton
from common import Tile
from drop_in import argument_parser

# isort: split
import kernels

TILES = [Tile.parse(text) for text in """
    128x256x64:8:3 128x256x64:8:4 256x128x64:8:3 256x128x64:8:4 128x128x128:8:3 128x128x64:8:4 128x128x64:4:4
    128x128x32:4:4 256x64x64:4:4 64x256x64:4:4 64x256x32:4:4 128x64x64:4:4 128x64x32:4:4 64x128x64:4:5
    64x128x32:4:4 64x64x128:4:5 64x64x64:4:4 128x32x32:4:4 64x32x32:2:5 32x64x32:2:5""".split()]
M, N, K = 200, 272, 320


class Seconds(NamedTuple):
    wall: float
    processor: float

    @classmethod
    def now(cls) -> "Seconds":
        uses = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        return cls(time.perf_counter(), sum(use.ru_utime + use.ru_stime for use in uses))


def call_once(call: Callable[[], None], quantiles: list[float]) -> list[float]:
    call()
    return [1.0] * len(quantiles)


def time_first_call(through_warploom: bool, on_gpu: bool) -> Seconds:
    if not on_gpu:
        from simulated_gpu import SimulatedGpu

        SimulatedGpu().install()
    a, b, c = (torch.zeros(shape, dtype=torch.bfloat16, device="cuda" if on_gpu else "cpu")
               for shape in [(M, K), (N, K), (M, N)])
    configs = [triton.Config(dict(BM=m, BN=n, BK=k), warps, stages) for (m, n, k), warps, stages in TILES]
    tuned = triton.autotune(configs, key=["M", "N", "K"], do_bench=call_once)(kernels.matmul)
    # Triton builds its driver at the first use, once for all kernels.
    triton.runtime.driver.active.get_current_target()

    with tempfile.TemporaryDirectory() as triton.knobs.cache.dir:
        start = Seconds.now()
        if through_warploom:
            warploom.triton.enable(strict=True)
        tuned.run(a, b, c, M, N, K, K, 1, 1, K, ACC=tl.float32, PRECISION=None, warmup=not on_gpu,
                  grid=lambda tile: (triton.cdiv(M, tile["BM"]) * triton.cdiv(N, tile["BN"]),))
        end = Seconds.now()
    assert warploom.triton.stats().compiled == (len(TILES) if through_warploom else 0)
    return Seconds(end.wall - start.wall, end.processor - start.processor)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    # Or WARPLOOM=1 in the environment would reach Triton's side too.
    warploom.triton.disable()
    print(f"{len(TILES)} tilings, Triton {triton.__version__}, {len(os.sched_getaffinity(0))} cores")
    print(" " * 9 + "".join(f"{title:>10}" for title in Seconds._fields))
    ratios = []
    for _ in range(options.rounds):
        wall = {}
        for side in ["Triton", "Warploom"]:
            with multiprocessing.get_context("spawn").Pool(1) as fresh:
                seconds = fresh.apply(time_first_call, (side == "Warploom", options.device == "gpu"))
            print(f"{side:9}" + "".join(f"{value:8.2f} s" for value in seconds), flush=True)
            wall[side] = seconds.wall
        ratios.append(wall["Warploom"] / wall["Triton"])
    print(f"Warploom takes {statistics.median(ratios):.2f} of Triton's time ({min(ratios):.2f} to {max(ratios):.2f})")


if __name__ == "__main__":
    main()
