"""Matmul loops amid the control flow and the side effects of real kernels, for schedules.py. All get producers."""

import triton
import triton.language as tl

from schedule_kernels import tile

STEP = tl.constexpr(128 * 64)
# With fewer, two thread blocks fit, which gains more than a producer whose threads copy.
STAGES = tl.constexpr(4)
"""The elements of a tile of either operand."""


@triton.jit
def step(a: tl.tensor, b: tl.tensor, trip: tl.tensor, acc: tl.tensor) -> tl.tensor:
    return tl.dot(tl.load(a + trip * STEP + tile(128, 64)), tl.load(b + trip * STEP + tile(64, 128)), acc)


@triton.jit
def product(a: tl.tensor, b: tl.tensor, trips: tl.tensor) -> tl.tensor:
    acc = tl.zeros((128, 128), tl.float32)
    for trip in tl.range(trips, num_stages=STAGES):
        acc = step(a, b, trip, acc)
    return acc


@triton.jit
def offsets_from_a_branch(a: tl.tensor, b: tl.tensor, out: tl.tensor, table: tl.tensor, trips: tl.tensor) -> None:
    acc = tl.zeros((128, 128), tl.float32)
    for trip in range(trips):
        if trip % 2 == 0:
            block = tl.load(table + trip // 2)
        else:
            block = trip
        acc = step(a, b, block, acc)
    tl.store(out + tile(128, 128), acc)


@triton.jit
def pointers_from_a_branch(a: tl.tensor, b: tl.tensor, out: tl.tensor, table: tl.tensor, trips: tl.tensor) -> None:
    acc = tl.zeros((128, 128), tl.float32)
    for trip in tl.range(trips, num_stages=STAGES):
        if trip % 2 == 0:
            left = a + tl.load(table + trip // 2) * STEP + tile(128, 64)
        else:
            left = a + trip * STEP + tile(128, 64)
        acc = tl.dot(tl.load(left), tl.load(b + trip * STEP + tile(64, 128)), acc)
    tl.store(out + tile(128, 128), acc)


@triton.jit
def operand_from_a_branch(a: tl.tensor, b: tl.tensor, out: tl.tensor, trips: tl.tensor) -> None:
    """Which parameter the left operand comes from is known only at run time."""
    left = a if tl.program_id(0) == 0 else b
    tl.store(out + tl.program_id(0) * 2 * STEP + tile(128, 128), product(left, b, trips))


@triton.jit
def conditional_epilogue(a: tl.tensor, b: tl.tensor, out: tl.tensor, flags: tl.tensor, trips: tl.tensor) -> None:
    acc, at = product(a, b, trips), out + tl.program_id(0) * 2 * STEP + tile(128, 128)
    if tl.load(flags + tl.program_id(0)) != 0:
        tl.store(at, acc)
    else:
        tl.store(at, acc + tl.load(at))


@triton.jit
def flattened(a: tl.tensor, b: tl.tensor, out: tl.tensor, tiles: tl.tensor, trips: tl.tensor) -> None:
    for index in tl.range(tiles, flatten=True):
        tl.store(out + index * 2 * STEP + tile(128, 128), product(a + index * STEP, b, trips))


@triton.jit
def loops_in_a_row(a: tl.tensor, b: tl.tensor, out: tl.tensor, trips: tl.tensor) -> None:
    acc = product(a, b, trips) * 0.5
    for trip in range(1, trips):
        acc = step(b, a, trip, acc)
    for trip in range(trips - 4):
        acc = step(a, a, trip, acc)
    tl.store(out + tile(128, 128), acc)


@triton.jit
def early_returns(a: tl.tensor, b: tl.tensor, out: tl.tensor, flags: tl.tensor, trips: tl.tensor) -> None:
    program = tl.program_id(0)
    if program == 3:
        return
    at = out + program * 2 * STEP + tile(128, 128)
    if tl.load(flags + program) == 0:
        tl.store(at, tl.full((128, 128), 1.0, tl.float32))
        return
    acc = product(a, b, trips)
    if program == 2:
        return
    tl.store(at, acc)


@triton.jit
def split_k(a: tl.tensor, b: tl.tensor, out: tl.tensor, trips: tl.tensor) -> None:
    """`atomic_add` acquires and releases, unless it is told not to."""
    start = tl.program_id(0) * trips * STEP
    tl.atomic_add(out + tile(128, 128), product(a + start, b + start, trips))


@triton.jit
def stream_k(a: tl.tensor, b: tl.tensor, out: tl.tensor, tiles: tl.tensor, trips: tl.tensor, SEM: tl.constexpr) -> None:
    for index in range(tiles):
        tl.atomic_add(out + index % 2 * 2 * STEP + tile(128, 128), product(a + index * STEP, b, trips), sem=SEM)


@triton.jit
def atomic_query_gradients(
    q: tl.tensor, k: tl.tensor, dk: tl.tensor, dq: tl.tensor, trips: tl.tensor, SEM: tl.constexpr
) -> None:
    """The shape of attention's backward pass in one kernel: each block of keys adds to every query's gradient."""
    keys, acc = tl.load(k + tl.program_id(0) * STEP + tile(128, 64)), tl.zeros((128, 64), tl.float32)
    for trip in range(trips):
        queries = tl.load(q + trip * STEP + tile(128, 64))
        scores = (tl.dot(keys, queries.T) * 0.125).to(tl.float16)
        acc = tl.dot(scores, queries, acc)
        tl.atomic_add(dq + trip * STEP + tile(128, 64), tl.dot(scores.T, keys), sem=SEM)
    tl.store(dk + tl.program_id(0) * STEP + tile(128, 64), acc)


@triton.jit
def vectors_beside_tiles(a: tl.tensor, b: tl.tensor, out: tl.tensor, scales: tl.tensor, trips: tl.tensor) -> None:
    """One vector can be copied, one has a stride, and one fills with ones."""
    acc, lines = tl.zeros((128, 128), tl.float32), tl.arange(0, 128)
    for trip in range(trips):
        rows = tl.load(scales + trip * 128 + lines) + tl.load(scales + lines * 3 + trip)
        columns = tl.load(scales + trip + lines, lines < 100, 1.0)
        acc += step(a, b, trip, tl.zeros_like(acc)) * rows[:, None] * columns[None, :] * tl.load(scales + trip)
    tl.store(out + tile(128, 128), acc)
