#!/usr/bin/env python3
"""Time the compiling in a cold triton.autotune over 20 tilings of the corpus's bf16 matmul, with and without Warploom.

    pip install ./python
    autotune_compile.py [--target 90]

The front end and ptxas are counted, and benchmarking is not, so no GPU is needed. Each side has a process of its own
and an empty cache. Times are of the processor, children included. The columns behind the total are parts of it.
"""

import argparse
import multiprocessing
import resource
import tempfile

import triton
from triton.backends.compiler import GPUTarget

import warploom.triton
from common import Tile, draw_case

# isort: split
import frontend

TILES = [Tile.parse(text) for text in """
    128x256x64:8:3 128x256x64:8:4 256x128x64:8:3 256x128x64:8:4 128x128x128:8:3 128x128x64:8:4 128x128x64:4:4
    128x128x32:4:4 256x64x64:4:4 64x256x64:4:4 64x256x32:4:4 128x64x64:4:4 128x64x32:4:4 64x128x64:4:5
    64x128x32:4:4 64x64x128:4:5 64x64x64:4:4 128x32x32:4:4 64x32x32:2:5 32x64x32:2:5""".split()]
PARTS = ["total", "ptxas", "Warploom"]


def processor_seconds() -> float:
    uses = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(use.ru_utime + use.ru_stime for use in uses)


def compile_all(target: int, through_warploom: bool) -> dict[str, float]:
    seconds = {"ptxas": 0.0, "Warploom": 0.0}

    def count_time(part: str, owner: object, name: str) -> None:
        function = getattr(owner, name)

        def timed(*args: object, **options: object) -> object:
            start = processor_seconds()
            try:
                return function(*args, **options)
            finally:
                seconds[part] += processor_seconds() - start

        setattr(owner, name, timed)

    count_time("ptxas", triton.backends.backends["nvidia"].compiler, "make_cubin")
    count_time("Warploom", warploom._native, "compile")
    case = draw_case("matmul_bf16_wide")
    with tempfile.TemporaryDirectory() as triton.knobs.cache.dir:
        start = processor_seconds()
        if through_warploom:
            warploom.triton.enable(strict=True)
        for (m, n, k), warps, stages in TILES:
            case.constants.update(BM=m, BN=n, BK=k)
            options = {"num_warps": warps, "num_stages": stages}
            triton.compile(frontend.source_of(case), target=GPUTarget("cuda", target, 32), options=options)
        seconds["total"] = processor_seconds() - start
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--target", type=int, default=90)
    target = parser.parse_args().target
    print(f"{len(TILES)} tilings for sm_{target}, Triton {triton.__version__}")
    print(" " * 9 + "".join(f"{part:>10}" for part in PARTS))
    totals = []
    for name in ["Triton", "Warploom"]:
        with multiprocessing.get_context("spawn").Pool(1) as fresh:
            seconds = fresh.apply(compile_all, (target, name == "Warploom"))
        totals.append(seconds["total"])
        print(f"{name:9}" + "".join(f"{seconds[part]:8.2f} s" for part in PARTS), flush=True)
    print(f"Warploom takes {totals[1] / totals[0]:.2f} of Triton's time")


if __name__ == "__main__":
    main()
