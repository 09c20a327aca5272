"""PyTorch's and Triton's times for the products of `warploom bench mm`."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
import triton

from common import TILES, Shape, Tile
from dense import Operands, run_triton
from timing import microseconds, rotations

# isort: split
import kernels

Run = Callable[[Operands], object]

INPUT_TYPES = {"bf16": torch.bfloat16, "e4m3": torch.float8_e4m3fn, "int8": torch.int8, "f32": torch.float32}


def operand_sets(name: str, shape: Shape) -> list[Operands]:
    (m, n, k), dtype = shape, INPUT_TYPES[name]

    def random(*size: int) -> torch.Tensor:
        if dtype == torch.int8:
            return torch.randint(-128, 128, size, dtype=dtype, device="cuda")
        return torch.randn(size, device="cuda").to(dtype)

    result = partial(torch.empty, m, n, device="cuda", dtype=torch.float32 if name == "f32" else torch.bfloat16)
    return [(random(m, k), random(n, k), result()) for _ in range(rotations((m + n) * k * dtype.itemsize))]


def run_torch(one: torch.Tensor, operands: Operands) -> torch.Tensor:
    a, b, c = operands
    if a.dtype == torch.int8:
        return torch._int_mm(a, b.T)
    if a.dtype == torch.float8_e4m3fn:
        return torch._scaled_mm(a, b.T, one, one, out_dtype=torch.bfloat16, use_fast_accum=True)
    return torch.mm(a, b.T, out=c)


def run_descriptors(shape: Shape, tile: Tile, operands: Operands) -> None:
    grid = (torch.cuda.get_device_properties(0).multi_processor_count,)
    kernels.persistent_matmul[grid](*operands, *shape, *tile.block, num_warps=tile.warps, num_stages=tile.stages)


def measure(name: str, shape: Shape, peers: list[str]) -> Iterator[tuple[str, float]]:
    """The microseconds of each peer that can run the product."""
    torch.backends.cuda.matmul.allow_tf32 = False
    triton.set_allocator(lambda size, _align, _stream: torch.empty(size, dtype=torch.uint8, device="cuda"))
    rivals: dict[str, list[Run]] = {}
    if "torch" in peers:
        rivals["PyTorch"] = [partial(run_torch, torch.ones((), device="cuda"))]
    if "triton" in peers and name == "bf16":
        rivals["Triton pointers"] = [partial(run_triton, shape, tile) for tile in TILES]
        rivals["Triton descriptors"] = [partial(run_descriptors, shape, tile) for tile in TILES]
    sets = operand_sets(name, shape) if rivals else []
    for rival, runs in rivals.items():
        try:
            yield rival, min(microseconds(run, sets) for run in runs)
        except RuntimeError as error:
            print(f"{shape!s:18} {name:5} {rival:20} {str(error).splitlines()[0]}", flush=True)
