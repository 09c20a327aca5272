#!/usr/bin/env python3
"""Time the compiling in a cold triton.autotune over 20 tilings of the corpus's bf16 matmul, with and without Warploom.

    pip install ./python
    autotune_compile.py [--target 90] [--rounds 3]

The front end and ptxas are counted, and benchmarking is not, so no GPU is needed. In each round, each side has a new
process and an empty cache. They take turns at each tiling, so that other load on the machine slows both alike. Times
are of the processor, children included. The columns behind the total are parts of it.
"""

import argparse
import multiprocessing
import resource
import statistics
import tempfile
from multiprocessing.connection import Connection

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
SIDES = ["Triton", "Warploom"]
PARTS = ["total", "ptxas", "Warploom"]


def processor_seconds() -> float:
    uses = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(use.ru_utime + use.ru_stime for use in uses)


def serve(connection: Connection, target: int, through_warploom: bool) -> None:
    """Compiles each tiling that it is sent, and answers with the seconds so far."""
    seconds = dict.fromkeys(PARTS, 0.0)

    def count_time(part: str, owner: object, name: str) -> None:
        function = getattr(owner, name)

        def timed(*args: object, **options: object) -> object:
            start = processor_seconds()
            try:
                return function(*args, **options)
            finally:
                seconds[part] += processor_seconds() - start

        setattr(owner, name, timed)

    count_time("total", triton, "compile")
    count_time("total", warploom.triton, "enable")
    count_time("ptxas", triton.backends.backends["nvidia"].compiler, "make_cubin")
    count_time("Warploom", warploom._native, "compile")
    case = draw_case("matmul_bf16_wide")
    if through_warploom:
        warploom.triton.enable(strict=True)
    with tempfile.TemporaryDirectory() as triton.knobs.cache.dir:
        for (m, n, k), warps, stages in iter(connection.recv, None):
            case.constants.update(BM=m, BN=n, BK=k)
            options = {"num_warps": warps, "num_stages": stages}
            triton.compile(frontend.source_of(case), target=GPUTarget("cuda", target, 32), options=options)
            connection.send(seconds)


def compile_by_turns(target: int) -> dict[str, dict[str, float]]:
    context = multiprocessing.get_context("spawn")
    connections, seconds = {}, {}
    for name in SIDES:
        connections[name], theirs = context.Pipe()
        context.Process(target=serve, args=(theirs, target, name == "Warploom")).start()
        theirs.close()
    for tile in TILES:
        for name, connection in connections.items():
            connection.send(tile)
            seconds[name] = connection.recv()
    for connection in connections.values():
        connection.send(None)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--target", type=int, default=90)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print(f"{len(TILES)} tilings for sm_{options.target}, Triton {triton.__version__}")
    print(" " * 9 + "".join(f"{part:>10}" for part in PARTS))
    ratios = []
    for _ in range(options.rounds):
        seconds = compile_by_turns(options.target)
        for name in SIDES:
            print(f"{name:9}" + "".join(f"{seconds[name][part]:8.2f} s" for part in PARTS), flush=True)
        ratios.append(seconds["Warploom"]["total"] / seconds["Triton"]["total"])
    print(f"Warploom takes {statistics.median(ratios):.2f} of Triton's time ({min(ratios):.2f} to {max(ratios):.2f})")


if __name__ == "__main__":
    main()
