#!/usr/bin/env python3
"""Measure the error of each math function on a Hopper GPU, under Warploom and under Triton.

    math_error.py build FOLDER ['sin*' ...]    # needs Triton, and no GPU
    math_error.py run FOLDER                   # needs only the GPU's driver

The reference is libdevice's f64 function. A function of one f32 is given every float. The others get seeded samples, of
which three quarters lie between 2^-12 and 2^12. In f64 the figure is a distance from libdevice, which has errors too.
Errors are in units of the last place. Those where an operand or the result is subnormal are given apart.
"""

import argparse
import ctypes
import struct
from pathlib import Path

from common import argument_parser

BLOCK = 1024
THREADS = 128
CHUNK = 1 << 28
# Enough for any of the kernels, since they change the layout of one block at a time.
SHARED_BYTES = 16 * BLOCK
WIDTHS = {"fp32": 32, "fp64": 64}
# The first writes to an operand, and the second is another function in f64.
NO_REFERENCE = {"sincos", "nextafter"}
# Where a function has zeros without end, a last place is at least that of a floor. See `judge`.
FLOORS = {"lgamma": 1, "j0": 2, "j1": 2, "y0": 2, "y1": 2}


def build(tool: Path, folder: Path, patterns: list[str]) -> None:
    import math_kernels as kernels

    folder.mkdir(exist_ok=True)
    for element in WIDTHS:
        for name, cubin in kernels.harness_cubins(element).items():
            (folder / f"{name}-{element}.cubin").write_bytes(cubin)
        for name in kernels.matching(patterns):
            for compiler, cubin in zip(("ours", "theirs"), kernels.cubins(tool, name, element)):
                (folder / f"{name}-{element}-{compiler}.cubin").write_bytes(cubin)


class Gpu:
    def __init__(self, folder: Path) -> None:
        self.driver, self.folder = ctypes.CDLL("libcuda.so.1"), folder
        self.functions: dict[str, ctypes.c_void_p] = {}
        context = ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        self.call("cuCtxSetCurrent", context)

    def call(self, name: str, *args: object) -> None:
        if status := getattr(self.driver, name)(*args):
            raise RuntimeError(f"{name} failed with status {status}")

    def buffer(self, size: int) -> int:
        address = ctypes.c_uint64()
        self.call("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(size))
        return address.value

    def write(self, address: int, data: bytes) -> None:
        self.call("cuMemcpyHtoD_v2", ctypes.c_uint64(address), data, ctypes.c_size_t(len(data)))

    def read(self, address: int, size: int) -> bytes:
        data = ctypes.create_string_buffer(size)
        self.call("cuMemcpyDtoH_v2", data, ctypes.c_uint64(address), ctypes.c_size_t(size))
        return data.raw

    def launch(self, file: str, kernel: str, count: int, *args: int) -> None:
        if file not in self.functions:
            module, self.functions[file] = ctypes.c_void_p(), ctypes.c_void_p()
            self.call("cuModuleLoadData", ctypes.byref(module), (self.folder / f"{file}.cubin").read_bytes())
            self.call("cuModuleGetFunction", ctypes.byref(self.functions[file]), module, kernel.encode())
        # Triton's ABI ends with two pointers to scratch memory.
        values = [ctypes.c_uint64(arg) for arg in (*args, 0, 0)]
        params = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        grid, block = (count // BLOCK, 1, 1), (THREADS, 1, 1)
        self.call("cuLaunchKernel", self.functions[file], *grid, *block, SHARED_BYTES, None, params, None)


def describe(record: bytes) -> str:
    """`judge` keeps the largest error with the first operand as an f32, for normal and for subnormal values."""
    at, error, _, subnormal_error = struct.unpack("4f", record)
    return f"{error:8.3g} at {at:<15.9g} subnormal {subnormal_error:8.3g}"


def run(folder: Path, counts: dict[str, int]) -> None:
    gpu = Gpu(folder)
    names = sorted({path.name.split("-")[0] for path in folder.glob("*-ours.cubin")} - NO_REFERENCE)
    xs, ys, wide_xs, wide_ys, got, want = (gpu.buffer(8 * min(CHUNK, max(counts.values()))) for _ in range(6))
    for element, total in counts.items():
        count = min(CHUNK, total)
        records = {(name, compiler): gpu.buffer(16) for name in names for compiler in ("ours", "theirs")}
        for record in records.values():
            gpu.write(record, bytes(16))
        for start in range(0, total, count):
            gpu.launch(f"draw-{element}", "draw", count, xs, ys, wide_xs, wide_ys, start, total == 1 << WIDTHS[element])
            for name in names:
                gpu.launch(f"{name}-fp64-theirs", "apply", count, wide_xs, wide_ys, want)
                for compiler in ("ours", "theirs"):
                    gpu.launch(f"{name}-{element}-{compiler}", "apply", count, xs, ys, got)
                    gpu.launch(f"judge-{element}", "judge", count, xs, ys, got, want, records[name, compiler],
                               FLOORS.get(name, 0))
        for name in names:
            ours, theirs = (describe(gpu.read(records[name, compiler], 16)) for compiler in ("ours", "theirs"))
            beside = f"   Triton {theirs}" if element == "fp32" else ""
            print(f"{element} {name:14} Warploom {ours}{beside}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    steps = parser.add_subparsers(dest="step", required=True)
    builder = steps.add_parser("build", parents=[argument_parser(None)], add_help=False)
    runner = steps.add_parser("run")
    for step in builder, runner:
        step.add_argument("folder", type=Path)
    builder.add_argument("patterns", nargs="*", default=["*"])
    runner.add_argument("--bits", type=int, choices=range(10, 33), default=32, metavar="N",
                        help="take 2^N inputs in f32, and at most 2^28 in f64")
    args = parser.parse_args()
    if args.step == "build":
        build(args.tool, args.folder, args.patterns)
    else:
        run(args.folder, {"fp32": 1 << args.bits, "fp64": min(CHUNK, 1 << args.bits)})


if __name__ == "__main__":
    main()
