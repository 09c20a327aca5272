#!/usr/bin/env python3
"""Run the everyday kernels at small and awkward sizes, and compare with the interpreter or with NumPy.

    schedules.py target/release/warploom --device sim --target 90 [NAME...]

On Hopper each case must also get the schedule that it is here to test.
"""

import sys
from collections.abc import Iterator

import ml_dtypes
import numpy as np

import loop_kernels
import schedule_kernels as corners
from assemble import output_of
from check import load
from command_line import parser_for
from ordering import Case, any_fails, ints, prepare
from samples import everyday_kernels as kernels

RANDOM = np.random.default_rng(0)
# Both sides round the same bf16 operands, so they differ by the order of f32 sums and by one rounding of the result.
TOLERANCE = 4e-3

COPIES, TURNS, OVERLAP = "cp.async.mbarrier.arrive", "bar.arrive", "wgmma.wait_group.sync.aligned 1"
TMA_LOADS, TMA_STORES = "cp.async.bulk.tensor.2d.shared", "cp.async.bulk.tensor.2d.global"
# Only a producer waits for empty slots, so only its consumers arrive without a count of bytes.
PRODUCER = "mbarrier.arrive.shared"
# The test that lets a trip skip its mask, and the one that keeps a huge product from being fused.
NO_WRAP, VOTE = "setp.le.s32", "vote.sync.any"
# A wait that leaves an early and a late dot running.
TWO_RUNNING = "wgmma.wait_group.sync.aligned 2"
FLOATING = "cp.async.bulk.tensor.4d.shared"
# With this seed plus a warp's number, the simulator runs that warp only when nothing else can run.
STRAGGLING = 1000


class Absent(str):
    """A mark that the PTX must not have."""


def normal(*shape, dtype=ml_dtypes.bfloat16):
    return RANDOM.standard_normal(shape).astype(dtype)


def matmuls():
    m, n, k = 304, 272, 208
    a, b, c = normal(m, k), normal(n, k), normal(m, n)
    yield "wrapped", Case(kernels.wrapped_matmul, [a, b, c, m, n, k, k, 1, k, 128, 256, 64], 8, 6), [TMA_LOADS, OVERLAP]
    # These two promise that a tile's rows are all inside or all outside.
    m, n = 256, 512
    for kernel, transport in [(kernels.flattened_matmul, TMA_LOADS), (kernels.one_loop_matmul, COPIES)]:
        args = [normal(m, k), normal(n, k), normal(m, n), m, n, k, 128, 256, 64]
        yield kernel.__name__, Case(kernel, args, 8, 3), [transport, OVERLAP]

    a, b = (normal(rows, 384, dtype=ml_dtypes.float8_e4m3fn) for rows in (144, 128))
    scales = [normal(144, 3, dtype=np.float32), normal(1, 3, dtype=np.float32)]
    args = [a, scales[0], b, scales[1], normal(144, 128), 144, 128, 384, 128]
    yield "block_scaled", Case(kernels.block_scaled_matmul, args, 8, 2), [COPIES]

    slots = np.full(384, 160, np.int32)
    slots[:100], slots[128:188] = np.split(RANDOM.permutation(160), [100])
    args = [normal(80, 192), normal(2, 256, 192), normal(160, 256), slots, ints(1, 0, 0), ints(256), 160, 256, 192, 2,
            128, 256, 64]
    yield "experts", Case(kernels.expert_matmul, args, 8, 3), [COPIES, FLOATING, OVERLAP]


def attention():
    starts = ints(0, 300, 301, 429)
    for causal, rows, columns, warps in [(False, 128, 128, 8), (True, 128, 128, 8), (True, 64, 128, 4)]:
        tensors = [normal(429, 64) for _ in range(4)] + [normal(429, dtype=np.float32), starts]
        case = Case(kernels.attention, [*tensors, 0.125, 64, 64, 1, 64, causal, rows, columns], warps,
                    f"{-(-300 // rows)},1,3")
        yield f"attention_{rows}x{columns}{'_causal' * causal}", case, [FLOATING, OVERLAP] + [TURNS] * (warps == 8)

    tensors = [normal(256, 64) for _ in range(4)] + [normal(256, dtype=np.float32) + 6 for _ in range(2)]
    yield "query_gradients", Case(kernels.attention_query_gradients,
                                  [*tensors, normal(256, 64), 0.125, 256, 64, 128, 64], 8, 2), [FLOATING, TWO_RUNNING]
    args = [*tensors, normal(256, 64), normal(256, 64), 0.125, 256, 64, 64, 128]
    yield "key_gradients", Case(kernels.attention_key_gradients, args, 8, 2), [COPIES, TWO_RUNNING]

    cache, table = [normal(32, 16, 1, 64) for _ in range(2)], RANDOM.permutation(32).astype(np.int32)
    queries, out = normal(2, 48, 4, 64), normal(2, 48, 4, 64)
    args = [queries, *cache, out, table, ints(250, 48), 0.125, 48, 16, 4, 1, 64, 16, 128, 128]
    yield "paged", Case(kernels.paged_attention, args, 8, "2,1,2"), [COPIES, TURNS]
    args = [*(normal(2, 320, 64) for _ in range(4)), 320, 64, 64, 64]
    yield "linear", Case(kernels.linear_attention, args, 4, "1,2"), []


def corner_cases():
    def halves(*shape):
        return normal(*shape, dtype=np.float16)

    def sums():
        return normal(128, 64, dtype=np.float32)

    args = [halves(128, 64), halves(512, 64), halves(512, 64), sums(), 256]
    yield "load_first", Case(corners.load_first, args, 8, 1), [TURNS]
    doubles = [normal(rows, 16, dtype=np.float64) for rows in (128, 64)]
    yield "scores_in_f64", Case(corners.scores_in_f64, [*doubles, halves(64, 64), sums(), 4], 8, 1), []
    signs = [RANDOM.integers(-1, 2, (rows, 64)).astype(ml_dtypes.float8_e4m3fn) for rows in (128, 256)]
    yield "one_tile_twice", Case(corners.one_tile_twice, [*signs, sums(), 4], 8, 1), []
    offsets = np.tile(np.arange(1024, dtype=np.float16), 32)
    args = [halves(512, 64), halves(256, 64), offsets, sums(), 4]
    yield "offsets_from_a_loop", Case(corners.offsets_from_a_loop, args, 8, 1), []
    table, squares = RANDOM.permutation(512).astype(np.int32), normal(128, 128, dtype=np.float32)
    args = [halves(128, 128), halves(512, 128), halves(512, 128), squares, table, 4]
    yield "gathered_values", Case(corners.gathered_values, args, 8, 1), [COPIES, TMA_LOADS]
    args = [halves(512, 128), halves(512, 128), squares, table, 4]
    yield "transposed_gather", Case(corners.transposed_gather, args, 8, 1), [COPIES]
    args = [halves(128, 64), halves(256, 64), halves(256, 64), sums(), 4]
    yield "dot_in_a_branch", Case(corners.dot_in_a_branch, args, 8, 1), [PRODUCER]


def masks():
    """Tiles that a mask leaves whole, cuts and hides, also where indices wrap. All sums are exact."""
    forms = {
        "window": lambda m, n, limit, x: np.where((m >= n) & (m - n < limit), x, -64),
        "groups": lambda m, n, limit, x: np.where((np.fmod(m, 4) < limit) & (n < limit + (m - np.fmod(m, 4)) // 4),
                                                  x, -64),
        "hides": lambda m, n, limit, x: np.where((n > m) & (n >= limit), -64, x),
        "added": lambda m, n, limit, x: x * 2 + np.where(n < limit, 0, -64),
    }
    top = 2**31 - 1
    places = np.int32([[127, 0, 128], [126, 0, 127], [0, 0, 3], [top - 9, 0, top], [top - 63, top - 140, top],
                       [-70, -200, 190]])
    a, b = (RANDOM.integers(-2, 3, shape).astype(np.float16) for shape in [(64, 16), (3, 16, 64)])
    first_row, first_column, limit = places.T[:, :, None, None]
    steps = np.arange(64, dtype=np.int32)
    for form, apply in forms.items():
        sums = np.zeros((len(places), 64, 64), np.float32)
        for trip, right in enumerate(b):
            sums = sums * 2 + apply(first_row + steps[:, None], first_column + 64 * trip + steps, limit, a @ right)
        args = [a, b, np.zeros(sums.shape, np.float32), places, len(b), form]
        yield f"mask_{form}", Case(corners.masked_sums, args, 4, len(places), expected={2: sums}), [NO_WRAP]


def scales():
    """Scales that reverse the order of a row, erase it or overflow, and products too large to fuse."""
    forms = {
        "plain": lambda n, trip, x: x,
        "masked": lambda n, trip, x: np.where(n < 100, x, np.float32(-64)),
        "striped": lambda n, trip, x: np.where((n ^ trip) & 1 == 0, x, -np.float32("inf")),
        "added": lambda n, trip, x: x + np.float32(np.where(n < 100, 0, -64)),
    }
    inexact = np.float32([0.3, -0.25, 0, np.inf, np.nan, 1e-42, 1.1e9, 3e37])
    # ptxas may fuse a product with the mask that is added to it. A huge product must be exact for NumPy to agree then.
    exact = np.float32([*inexact[:-2], 2.0**30, 2.0**124])
    a, b = (RANDOM.integers(-2, 3, shape).astype(np.float16) for shape in [(64, 16), (2, 16, 64)])
    first_totals = RANDOM.random((len(inexact), 64), np.float32)
    for form, trips in [*((form, len(b)) for form in forms), ("plain", 0)]:
        factors = exact if form == "added" else inexact
        top, totals, sums = np.zeros_like(first_totals), first_totals, np.zeros((len(factors), 64, 64), np.float32)
        with np.errstate(all="ignore"):
            for trip in range(trips):
                score = forms[form](64 * trip + np.arange(64), trip, (a @ b[trip]) * factors[:, None, None])
                old_top, top = top, np.fmax(top, np.fmax.reduce(score, 2))
                weights = np.exp2(score - top[..., None])
                sums, totals = sums + weights, totals * np.exp2(old_top - top) + weights.sum(2)
        args = [a, b, factors, np.zeros_like(top), np.zeros_like(sums), first_totals, trips, 100, form]
        case = Case(corners.scaled_weights, args, 4, len(factors), expected={3: top, 4: sums, 5: totals})
        yield f"scale_{form if trips else 'no_trips'}", case, [VOTE]


def block_scales():
    """Tiles with one scale and with several, and scales whose product alone would overflow or underflow."""
    trips, programs, columns = 3, 5, 528
    a, b = (RANDOM.integers(-2, 3, (trips, *shape)).astype(np.float16) for shape in [(128, 64), (64, 128)])
    usual = [np.float32(2.0)**RANDOM.integers(-2, 3, shape) for shape in [(trips, 128), (columns, trips)]]
    usual[0][:, 100:] = 0
    # With these powers of two for a, the rows and the columns, each step of the product as written is exact.
    cases = {"whole": (128, 0, 0, 0), "uneven": (192, 0, 0, 0), "narrow": (32, 0, 0, 0),
             "huge": (128, -20, 66, 66), "tiny": (128, 14, -76, -76)}
    for name, (block_size, *powers) in cases.items():
        left, right = (np.ldexp(operand, powers[0]) for operand in (a, b))
        row_scales, column_scales = (np.float32(np.ldexp(scales, power)) for scales, power in zip(usual, powers[1:]))
        blocks = (np.arange(programs * 128) % columns // block_size).reshape(programs, 128)
        parts = left.astype(float) @ right.astype(float)
        sums = np.einsum("tmn,tm,pnt->pmn", parts, row_scales.astype(float), column_scales[blocks].astype(float))
        args = [left, right, row_scales, column_scales, np.zeros(sums.shape, np.float32), columns, block_size, trips]
        case = Case(corners.block_scales, args, 8, programs, expected={4: sums})
        yield f"block_scales_{name}", case, [VOTE, PRODUCER]

    sums = np.tile((a.astype(np.float32) @ b.astype(np.float32)).sum(0), (programs, 1))
    for triggers_last in (False, True):
        case = Case(corners.dependent_launch, [a, b, np.zeros_like(sums), trips, triggers_last], 8, programs,
                    expected={2: sums})
        yield f"trigger_{'last' if triggers_last else 'first'}", case, [PRODUCER]


def divisions():
    """Divisors whose reciprocals overflow, underflow or do not exist."""
    special = np.float32([3, -1e-42, 2.0**-149, 3e38, -(2.0**127), 0, np.inf, np.nan])
    divisors = np.resize(special, 128)
    x = np.float32(RANDOM.uniform(1, 2, (128, 128)) * np.resize([1, -1e-40, 1e38, 0, 1e-10], 128))
    with np.errstate(all="ignore"):
        quotients = np.float32([[x / number, (x + 0) / number, (x + 0) / divisors[:, None]] for number in special])
    args = [np.stack([x, x * 0]), divisors, np.zeros_like(quotients), 2]
    yield "shared_divisors", Case(corners.shared_divisors, args, 8, len(special), expected={2: quotients}), [VOTE]


def clamps():
    """TMA reads zeros past the edge, so it may serve a clamped index only where nothing needs those lanes."""
    rows, depth, other_bound = 100, 144, 112
    a, b = (RANDOM.integers(-2, 3, shape).astype(np.float16) for shape in [(rows, 192), (192, 64)])
    forms = {"minimum": lambda i, n: np.minimum(i, n - 1), "where": lambda i, n: np.where(i < n, i, 0), "%": np.mod}
    m, out = np.arange(128), np.full((128, 64), -1, np.float32)
    uses = {"masked": "minimum", "no_mask": "%", "other_bound": "where", "column_sums": "minimum", "depth": "%",
            "assembly": "%"}
    for use, clamp in uses.items():
        right = b[forms[clamp](np.arange(192), depth)] if use == "depth" else b
        sums = a[forms[clamp](m, rows)].astype(np.float32) @ right
        if use == "column_sums":
            sums += sums.sum(0)
        elif use == "assembly":
            # In the result of a dot, the thread 16 lanes away holds the row that is 4 away.
            sums = sums[m ^ 4]
        stored = m[:, None] < {"no_mask": 128, "other_bound": other_bound}.get(use, rows)
        args = [a, b, out, rows, depth, other_bound, clamp, use]
        case = Case(corners.clamped_rows, args, 8, expected={2: np.where(stored, sums, out)})
        yield f"clamp_{use}", case, [TMA_LOADS, Absent(COPIES)] if use == "masked" else []
    for clamp, apply in forms.items():
        sums = a[apply(np.int64(2**32) + m, rows)].astype(np.float32) @ b
        expected = {2: np.where(m[:, None] < rows, sums, out)}
        case = Case(corners.clamped_far_rows, [a, b, out, 2**16, rows, 192, clamp], 8, expected=expected)
        yield f"clamp_far_{clamp}", case, [TMA_LOADS, Absent(COPIES)]

    a, columns = RANDOM.integers(-2, 3, (128, 192)).astype(np.float16), 43
    expected = {2: np.where(np.arange(64) < columns, a.astype(np.float32) @ b, out)}
    case = Case(corners.clamped_columns, [a, b, out, ints(columns), 192], 8, expected=expected)
    yield "clamp_within_16_bytes", case, [FLOATING]


def descriptors_in_loops():
    sizes = ints(300, 144, 208, 0, 128, 64, 70, 272, 80, 128, 16, 16).reshape(-1, 3)
    counts = sizes[:, [0, 1, 0]] * sizes[:, [2, 2, 1]]
    starts = (np.cumsum(counts, 0) - counts).astype(np.int32)
    for is_traced in (True, False):
        args = [*map(normal, counts.sum(0)), starts, sizes, len(sizes), 128, 128, 64, is_traced]
        yield (f"groups_{'at_offsets' if is_traced else 'in_lists'}", Case(corners.grouped_by_descriptors, args, 8, 2),
               [TMA_LOADS, TMA_STORES, PRODUCER, OVERLAP])
    args = [normal(5, 128, 80), normal(5, 64, 80), normal(5, 128, 64), 5, 80, 128, 64, 64]
    yield "batches", Case(corners.batched_by_descriptors, args, 8, 2), [TMA_LOADS, PRODUCER]
    # With a width of 56, the compiler does not know that rows are a multiple of 16 bytes, and stores by TMA.
    for width, marks in [(64, []), (56, [TMA_STORES])]:
        args = [*(normal(429, 2, 64) for _ in range(4)), ints(0, 300, 300, 301, 429), 3, 24, 2, width, 128, 128, 64]
        case = Case(corners.persistent_attention, args, 8, 2)
        yield f"persistent_attention_{width}", case, [TMA_LOADS, TURNS, *marks]


def any_loop() -> Iterator[tuple[str, Case, list[str]]]:
    def case(kernel: object, *more: object, programs: int = 1, results: int = 1) -> Case:
        operands = [normal(8 * 128, 64, dtype=np.float16) for _ in range(2)]
        return Case(kernel, [*operands, normal(results * 128, 128, dtype=np.float32), *more], 8, programs)

    loops, gradients = loop_kernels, normal(4 * 128, 64, dtype=np.float32)
    cases = {
        "offsets_from_a_branch": case(loops.offsets_from_a_branch, ints(7, 0, 3), 5),
        "pointers_from_a_branch": case(loops.pointers_from_a_branch, ints(7, 0, 3), 5),
        "operand_from_a_branch": case(loops.operand_from_a_branch, 2, programs=2, results=2),
        "conditional_epilogue": case(loops.conditional_epilogue, ints(0, 1), 2, programs=2, results=2),
        "flattened": case(loops.flattened, 2, 2, results=2),
        "loops_in_a_row": case(loops.loops_in_a_row, 3),
        "early_returns": case(loops.early_returns, ints(0, 1, 1, 1), 2, programs=4, results=4),
        "split_k": case(loops.split_k, 2, programs=2),
        "vectors_beside_tiles": case(loops.vectors_beside_tiles, normal(512, dtype=np.float32), 4),
    }
    for semantic in ("relaxed", "acq_rel"):
        cases[f"stream_k_{semantic}"] = case(loops.stream_k, 3, 2, semantic, results=2)
        cases[f"atomic_query_gradients_{semantic}"] = case(loops.atomic_query_gradients, gradients, 4, semantic)
    for name, each in cases.items():
        yield name, each, [PRODUCER]


def check(case, marks, folder, options):
    passed, _ = prepare(case, folder)
    flags = ["--target", f"sm_{options.target}", "--num-warps", case.warps]

    def run(*more):
        said = output_of(options.tool, "run", folder / "k.ttir", "--grid", case.grid, "--args", folder / "in", *more,
                         "--out", folder / "out")
        assert "warning:" not in said, said
        return [load(folder / "out", index, value).astype(float) for index, value in enumerate(passed) if value.ndim]

    if options.target == 90:
        ptx = output_of(options.tool, "compile", folder / "k.ttir", *flags)
        wrong = [mark for mark in marks if (mark in ptx) == isinstance(mark, Absent)]
        assert not wrong, f"the PTX is wrong about {wrong}"
    expected = None if case.expected else run("--device", "interp")
    # A producer's warps must stay in step, so the last of its four is also held back.
    stragglers = [STRAGGLING + case.warps + 3] if COPIES in marks and options.device == "sim" else []
    for seed in [*range(options.seeds), *stragglers]:
        results = run(*flags, "--device", options.device, *(["--seed", seed] if options.device == "sim" else []))
        for index, right in case.expected.items():
            np.testing.assert_allclose(results[index], right, rtol=1e-5, atol=1e-37)
        if case.expected:
            continue
        error = max(np.linalg.norm(got - right) / np.linalg.norm(right) for got, right in zip(results, expected))
        assert error <= TOLERANCE, f"the error is {error:.1e} with seed {seed}"


def main():
    parser = parser_for(__doc__, ["sim", "gpu"])
    parser.add_argument("--seeds", type=int, default=2, help="how many times each case runs")
    options = parser.parse_intermixed_args()
    cases = [*matmuls(), *attention(), *corner_cases(), *masks(), *scales(), *block_scales(), *divisions(),
             *clamps(), *descriptors_in_loops(), *any_loop()]
    return any_fails(check, cases, options)


if __name__ == "__main__":
    sys.exit(main())
