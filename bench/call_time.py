#!/usr/bin/env python3
"""Time what a call of `warploom.torch.matmul` or of a `Linear` costs the host, beside PyTorch's own.

    call_time.py [--rows 4096]

Needs a GPU, PyTorch and the optimised warploom package that `pip install ./python` makes. The first table has warm
calls, each of which makes a new result. In the second, every call has an M that no earlier one had, from a range that
was prepared. Ratios are Warploom's time over PyTorch's.
"""

import argparse
import random
import time
from collections.abc import Callable, Sequence
from functools import partial

import torch

import warploom.torch
from timing import HOST_CALLS, HOST_ROUNDS, host_microseconds

Call = Callable[[torch.Tensor], torch.Tensor]

# M, N and K: decoding, a shape that splits K, and prefill.
SHAPES = [(1, 4096, 4096), (16, 1024, 14336), (128, 6144, 4096), (2048, 4096, 4096)]
TOLERANCE = 2e-2


def draw(*shape: int) -> torch.Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


def layers(n: int, k: int) -> dict[str, tuple[Call, Call]]:
    """PyTorch's way and Warploom's, with the same values."""
    weights = warploom.torch.Weights.quantize(draw(n, k), "uint4", group=128)
    plain = torch.nn.Linear(k, n, bias=False, device="cuda", dtype=torch.bfloat16)
    plain.weight.copy_(weights.dequantize())
    transposed = plain.weight.T
    return {
        "matmul": (lambda x: torch.mm(x, transposed), lambda x: warploom.torch.matmul(x, transposed)),
        "Linear": (plain, warploom.torch.Linear(weights, device="cuda")),
    }


def cells(calls: tuple[Call, Call], inputs: Sequence[torch.Tensor]) -> str:
    theirs, ours = host_microseconds([[partial(call, x) for x in inputs] for call in calls])
    wanted, found = (call(inputs[0]).float() for call in calls)
    if not (found - wanted).norm() <= TOLERANCE * wanted.norm():
        raise ArithmeticError(f"the results differ for {list(inputs[0].shape)}")
    return f"{theirs:.1f} | {ours:.1f} | {ours / theirs:.2f}"


def warm_calls() -> None:
    print("| Call | M x N x K | PyTorch, us | Warploom, us | Ratio |\n|---|---|--:|--:|--:|")
    for m, n, k in SHAPES:
        for name, calls in layers(n, k).items():
            print(f"| `{name}` | {m}x{n}x{k} | {cells(calls, [draw(m, k), draw(m, k)])} |", flush=True)


def new_sizes(most_rows: int, n: int = 4096, k: int = 4096) -> None:
    print(f"\n| Call | Preparing {most_rows} sizes, s | PyTorch, us | Warploom, us | Ratio |\n|---|--:|--:|--:|--:|")
    rows, tokens = range(1, most_rows + 1), draw(most_rows, k)
    # The allocator takes its results from this block, and never asks the driver for more.
    draw(2 * most_rows, n)
    for name, (theirs, ours) in layers(n, k).items():
        start = time.perf_counter()
        with warploom.torch.prepare(rows):
            ours(tokens)
        seconds = time.perf_counter() - start
        inputs = [tokens[:m] for m in random.Random(0).sample(rows, len(rows))]
        print(f"| `{name}` | {seconds:.1f} | {cells((theirs, ours), inputs)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=4096, help="the greatest M that is prepared (default: 4096)")
    most_rows, fewest = parser.parse_args().rows, 2 * HOST_ROUNDS * HOST_CALLS
    if most_rows < fewest:
        parser.error(f"--rows must be at least {fewest}, so that no M comes twice")
    with torch.no_grad():
        warm_calls()
        new_sizes(most_rows)


if __name__ == "__main__":
    main()
