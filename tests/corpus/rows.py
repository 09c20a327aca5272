#!/usr/bin/env python3
"""Run kernels whose rows are very wide, short, of odd length or prefetched, and compare with the interpreter.

    rows.py target/release/warploom --device sim --target 90 [NAME...]

Each buffer ends with its last element, so the simulator reports any access past a mask.
"""

import re
import sys
from pathlib import Path

import ml_dtypes
import numpy as np

import ordering
import row_kernels as kernels
from assemble import output_of
from command_line import parser_for
from ordering import Case, Into, any_fails, whole

BF16 = ml_dtypes.bfloat16
SPILLS, VERSIONS, PREFETCHES, WIDE = "wl.spill", "stride_versions", "prefetch.global.L2", "ld.global.v4"
OVERLAPS = "overlap_versions"


def wide_rows():
    n = 50257
    yield "wide_and_odd", Case(kernels.centre, [whole(4 * n, BF16), whole(4 * n, BF16), n, n, 65536], 32, 4), [
        SPILLS, PREFETCHES]
    yield "wide_in_place", Case(kernels.centre, [whole(n), Into(0), n, n, 65536], 16), [SPILLS]
    n = 16368
    yield "wide_bytes", Case(kernels.centre, [whole(n, np.int8), whole(n), n, n, 16384], 2), [SPILLS]
    yield "wide_scan", Case(kernels.scan_and_scale, [whole(8192, BF16, 2), whole(8192, BF16), whole(8192), 8192], 2), [
        SPILLS]
    args = [whole(3 * n, BF16), whole(n, BF16), whole(3 * n, BF16), whole(n), 3, n, 16384]
    yield "wide_loop", Case(kernels.gradients, args, 32), [SPILLS]


def loops():
    for n, rows in [(1008, 5), (1001, 5), (1008, 0)]:
        args = [whole(5 * n, BF16), whole(n, BF16), whole(5 * n, BF16), whole(n), rows, n, 1024]
        yield f"loop_{rows}_of_{n}", Case(kernels.gradients, args), [PREFETCHES]
    # Each trip writes the row that the next one reads, and that it has just prefetched.
    args = [whole(6 * 1008), whole(1008), Into(0, 1008), whole(1008), 5, 1008, 1024]
    yield "loop_over_its_results", Case(kernels.gradients, args), [PREFETCHES]
    for n in (240, 251):
        args = [whole(21 * n, BF16), whole(3), whole(21), 21, n, 8, 256]
        yield f"moving_tiles_{n}", Case(kernels.moving_tiles, args), [PREFETCHES]
    yield "row_sums", Case(kernels.row_sums, [whole(32 * 400, BF16), whole(32), 400, 16, 128], 4, 2), [PREFETCHES]


def odd_lengths():
    rows, stride = 7, 272
    forms = [("below", dtype, n) for dtype, n in [(BF16, 251), (BF16, 3), (BF16, -5), (np.int8, 250), (np.float32, 9)]]
    for form, dtype, n in [*forms, ("triangle", BF16, 29), ("band", BF16, 45)]:
        size = (rows - 1) * stride + max(n, 2)
        args = [whole(size, dtype), whole(8 * 256, dtype), whole(size, dtype), n, rows, stride, form, 8, 256]
        # A band can start and end inside one run, so its ends do not tell.
        yield f"{form}_{np.dtype(dtype).name}_{n}", Case(kernels.masked_copy, args), [] if form == "band" else [WIDE]
    # With one warp, a thread has two runs in each row. The first is cut in some rows, and the second in others.
    args = [whole(6 * stride + 137), whole(8 * 256), whole(6 * stride + 137), 136, rows, stride, "triangle", 8, 256]
    yield "triangle_across_runs", Case(kernels.masked_copy, args, 1), [WIDE]
    for n in (5, 1029, 4093):
        args = [whole(4096 + n, BF16), whole(4096 + n, BF16), n, 4096, 4096]
        yield f"one_of_four_runs_{n}", Case(kernels.centre, args, 4, 2), [WIDE]


def strides():
    """No parameter is promised to be a multiple of anything, so the kernel must look."""
    for dtype, n, stride in [(BF16, 1000, 1000), (BF16, 997, 1000), (BF16, 1000, 1004), (np.float32, 1004, 1004),
                             (np.float32, 1002, 1002)]:
        args = [whole(2 * stride + n, dtype), whole(2 * stride + n, dtype), n, stride, 1024]
        yield f"stride_{stride}_of_{n}_{np.dtype(dtype).name}", Case(kernels.centre, args, 4, 3), [WIDE]
    args = [whole(3000, BF16), whole(1000, BF16), whole(3000, BF16), whole(1000), 3, 1000, 1024]
    yield "stride_in_a_loop", Case(kernels.gradients, args), [VERSIONS]


def short_rows():
    """Stores land on the blocks that later trips load, and on the weights, or else nowhere near them."""
    n, block = 1152, 512
    for rows in (1, 2):
        size = rows * n
        places = {"apart": (whole(size), whole(rows)), "in_place": (Into(0), whole(rows)),
                  "a_block_on": (Into(0, block), whole(rows)), "over_weights": (Into(1, 4), whole(rows)),
                  "total_in_row": (whole(size), Into(0, n - 4))}
        for name, (y, totals) in places.items():
            args = [whole(size + block), whole(size + 4), y, totals, n, rows, block]
            yield f"two_passes_{rows}_{name}", Case(kernels.two_passes, args, 4 * rows), [OVERLAPS]
    for name, copy, sums in [("apart", whole(n), whole(3 * n)), ("copy_in_table", Into(1, n + block), whole(3 * n)),
                             ("sums_in_table", whole(n), Into(1, block)), ("sums_in_copy", whole(3 * n), Into(2))]:
        token = 0 if name == "sums_in_copy" else 1
        args = [np.int32([token]), whole(3 * n), copy, sums, n, block]
        yield f"looked_up_{name}", Case(kernels.looked_up_rows, args), [OVERLAPS]
    yield "check_that_always_fails", Case(kernels.add_neighbours, [whole(1024), whole(1024), 1024, 256]), []
    args = [np.full(512, 1 << 28, np.int32), Into(0), whole(7), whole(512), 512, 256]
    yield "stale_indices", Case(kernels.gather_by_stored_indices, args), [OVERLAPS]
    for step, trips in [(512, 4), (256, 4), (512, 20), (260, 20), (0, 3)]:
        args = [whole(trips * block), step, trips, block]
        yield f"blocks_{trips}_by_{step}", Case(kernels.overlapping_blocks, args), []


def check(case, marks, folder, options):
    ordering.check(case, folder, options)
    flags = ["--target", f"sm_{options.target}", "--num-warps", case.warps]
    output_of(options.tool, "compile", folder / "k.ttir", *flags, "-o", folder / "k.ptx")
    ptx = (folder / "k.ptx").read_text()
    pipeline = f"--warploom-compile=target=sm_{options.target} num-warps={case.warps}"
    ir = output_of(Path(options.tool).with_name("warploom-opt"), folder / "k.ttir", pipeline)
    missing = [mark for mark in marks if mark not in ptx + ir]
    assert not missing, f"there is no {missing}"

    # The simulator checks the address of a load, but not that of a prefetch.
    if PREFETCHES in ptx and not any(isinstance(arg, Into) for arg in case.args):
        loading = ptx.replace(PREFETCHES, "ld.global.u8 %byte,")
        (folder / "k.ptx").write_text(re.sub(r"\.reg ", ".reg .b32 %byte; .reg ", loading, count=1))
        output_of(options.tool, "run", folder / "k.ptx", "--device", "sim", "--grid", case.grid,
                  "--args", folder / "in", "--out", folder / "out")


def main():
    parser = parser_for(__doc__, ["sim", "gpu"])
    parser.add_argument("--seeds", type=int, default=1, help="how many times each case runs")
    parser.set_defaults(num_ctas=1)
    cases = [*wide_rows(), *loops(), *odd_lengths(), *strides(), *short_rows()]
    return any_fails(check, cases, parser.parse_intermixed_args())


if __name__ == "__main__":
    sys.exit(main())
