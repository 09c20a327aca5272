#!/usr/bin/env python3
"""Time the corpus `matmul` and `persistent_matmul` in bf16 as Warploom and Triton compile them, beside cuBLAS.

    dense.py                                        # four shapes, five tiles
    dense.py --shape 4096x4096x4096 --tile 128x256x64:8:3 --variant 128x256=other.ptx

Both compilers get the same TTIR, tile, warps and stages. Each figure is the median over replays of a CUDA graph that
rotates through enough random inputs to overflow L2. Needs a GPU, PyTorch and Triton 3.6.0.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
import triton
import triton.language as tl

from common import SHAPES, TILES, Shape, Tile, argument_parser
from timing import microseconds, rotations

# isort: split
import frontend
import kernels

Operands = tuple[torch.Tensor, torch.Tensor, torch.Tensor]
Row = dict[str, Any]  # as `warploom bench --json` writes it

# With more stages, Triton has no room for the tile that it stores.
DESCRIPTOR_TILE = Tile.parse("128x256x64:8:3")
LAUNCH_KEYS = ("name", "num_warps", "num_ctas", "shared", "global_scratch_size", "global_scratch_align")


def operand_sets(shape: Shape) -> list[Operands]:
    m, n, k = shape
    random = partial(torch.randn, device="cuda", dtype=torch.bfloat16)
    count = rotations(2 * (m + n) * k)
    return [(random(m, k), random(n, k), random(m, n)) for _ in range(count)]


def run_cublas(operands: Operands) -> None:
    a, b, c = operands
    torch.mm(a, b.T, out=c)


def run_triton(shape: Shape, tile: Tile, operands: Operands) -> triton.compiler.CompiledKernel:
    m, n, k = shape
    grid = (triton.cdiv(m, tile.block.m) * triton.cdiv(n, tile.block.n),)
    return kernels.matmul[grid](*operands, m, n, k, k, 1, 1, k, *tile.block, tl.float32, None,
                                num_warps=tile.warps, num_stages=tile.stages)


def run_triton_descriptors(shape: Shape, tile: Tile, operands: Operands) -> triton.compiler.CompiledKernel:
    grid = (torch.cuda.get_device_properties(0).multi_processor_count,)
    return kernels.persistent_matmul[grid](*operands, *shape, *tile.block, num_warps=tile.warps, num_stages=tile.stages)


def compile_persistent(tool: Path, ttir: str, tile: Tile, folder: Path) -> str:
    """Compile the descriptor kernel for `warploom bench --variant`."""
    path = folder / f"descriptors_{str(tile).replace(':', '_')}.ptx"
    flags = [f"--num-warps={tile.warps}", f"--num-stages={tile.stages}"]
    subprocess.run([str(tool), "compile", "-", *flags, "-o", str(path)], input=ttir, text=True, check=True)
    return f"persistent={path}"


def as_variant(compiled: triton.compiler.CompiledKernel, tile: Tile, folder: Path) -> str:
    """Write Triton's PTX where `warploom bench --variant` can read it."""
    path = folder / f"triton_{str(tile).replace(':', '_')}.ptx"
    path.write_text(compiled.asm["ptx"])
    path.with_suffix(".json").write_text(json.dumps({key: getattr(compiled.metadata, key) for key in LAUNCH_KEYS}))
    return f"{tile.block.m}x{tile.block.n}={path}"


def run_warploom(tool: Path, shapes: list[Shape], choice: str, timeout: float) -> list[Row]:
    """One row for each shape. Each kernel gets a process, so that a fault or a hang costs only its own rows."""
    command = [str(tool), "bench", "dense", choice, *(f"--shape={shape}" for shape in shapes)]
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        try:
            done = subprocess.run([*command, f"--json={report}"], capture_output=True, text=True, timeout=timeout)
        except subprocess.TimeoutExpired:
            return [{"failure": f"no result after {timeout} s"} for _ in shapes]
        if not report.exists():
            return [{"failure": done.stderr.strip() or f"exit status {done.returncode}"} for _ in shapes]
        rows: list[Row] = json.loads(report.read_text())["dense"]["rows"]
        return rows


def line(shape: Shape, label: str, ours: Row, triton_time: float | None, cublas_time: float) -> str:
    def rate(time: float | None) -> str:
        return f"{2 * shape.m * shape.n * shape.k / time / 1e6:8.0f}" if time else f"{'-':>8}"

    time = ours.get("microseconds")
    ratio = f"{triton_time / time:6.3f}" if time and triton_time else f"{'-':>6}"
    detail = ours.get("failure") or f"{time:.1f} us, {ours['registers']} registers, {ours['local_bytes']} local bytes"
    return f"{shape!s:16} {label:28} {rate(time)} {rate(triton_time)} {ratio} {rate(cublas_time)}  {detail}"


def main() -> bool:
    parser = argument_parser(__doc__)
    parser.add_argument("--shape", type=Shape.parse, action="append", metavar="MxNxK", help="in place of the four")
    parser.add_argument("--tile", type=Tile.parse, action="append", metavar="BMxBNxBK:WARPS:STAGES",
                        help="in place of the five")
    parser.add_argument("--variant", action="append", default=[], metavar="BMxBN=K.ptx",
                        help="also time this build of the kernel, launched as K.json says, against Triton's best tile")
    parser.add_argument("--triton-ptx", action="store_true",
                        help="also time Triton's PTX as variants, to see that the two timers agree")
    parser.add_argument("--timeout", type=float, default=30, help="seconds for one kernel of ours on all shapes")
    parser.add_argument("--json", type=Path, help="also write the rows here")
    options = parser.parse_args()
    shapes, tiles = options.shape or SHAPES, options.tile or TILES
    print(torch.cuda.get_device_name(), "torch", torch.__version__, "triton", triton.__version__, flush=True)

    triton.set_allocator(lambda size, _align, _stream: torch.empty(size, dtype=torch.uint8, device="cuda"))
    cublas, compiled = {}, {}
    theirs: dict[tuple[Shape, Tile | None], float] = {}  # the descriptor kernel is under None
    for shape in shapes:
        sets = operand_sets(shape)
        cublas[shape] = microseconds(run_cublas, sets)
        descriptor_ttir = run_triton_descriptors(shape, DESCRIPTOR_TILE, sets[0]).asm["ttir"]
        theirs[shape, None] = microseconds(partial(run_triton_descriptors, shape, DESCRIPTOR_TILE), sets)
        for tile in tiles:
            compiled[tile] = run_triton(shape, tile, sets[0])
            theirs[shape, tile] = microseconds(partial(run_triton, shape, tile), sets)
            if frontend.without_folders(compiled[tile].asm["ttir"]) != tile.bundled_ttir.read_text():
                print(f"warning: for {shape}, Triton's TTIR is not {tile.bundled_ttir.name}; see export_kernels.py")

    print(f"{'TFLOP/s':16} {'tile:warps:stages':28} {'Warploom':>8} {'Triton':>8} {'ratio':>6} {'cuBLAS':>8}")
    report = []
    with tempfile.TemporaryDirectory() as folder:
        runs: list[tuple[str, str, Sequence[Tile | None]]] = [(str(tile), f"--tile={tile}", [tile]) for tile in tiles]
        persistent = compile_persistent(options.tool, descriptor_ttir, DESCRIPTOR_TILE, Path(folder))
        runs += [(f"descriptors {DESCRIPTOR_TILE}", f"--variant={persistent}", [None])]
        runs += [(Path(variant.partition("=")[2]).stem, f"--variant={variant}", tiles) for variant in options.variant]
        if options.triton_ptx:
            runs += [(f"Triton's {tile}", f"--variant={as_variant(compiled[tile], tile, Path(folder))}", [tile])
                     for tile in tiles]
        for label, choice, rivals in runs:
            for shape, ours in zip(shapes, run_warploom(options.tool, shapes, choice, options.timeout)):
                triton_time = min(theirs[shape, tile] for tile in rivals)
                print(line(shape, label, ours, triton_time, cublas[shape]), flush=True)
                report.append({**ours, "shape": shape, "kernel": label, "triton_microseconds": triton_time,
                               "cublas_microseconds": cublas[shape]})
    if options.json:
        options.json.write_text(json.dumps(report, indent=1) + "\n")
    return any("failure" in row for row in report)


if __name__ == "__main__":
    sys.exit(main())
