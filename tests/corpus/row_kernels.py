"""Kernels for rows.py. On small whole numbers all their sums are exact, in any order."""

import triton
import triton.language as tl


@triton.jit
def centre(x, y, n, stride, BLOCK: tl.constexpr):
    """Like a softmax, it holds one row across a first reduction and another across a second."""
    column = tl.arange(0, BLOCK)
    row = tl.load(x + tl.program_id(0) * stride + column, column < n, -1).to(tl.float32)
    row = tl.abs(row - tl.max(row))
    tl.store(y + tl.program_id(0) * stride + column, row + tl.sum(row) % 5, column < n)


@triton.jit
def scan_and_scale(x, weight, y, BLOCK: tl.constexpr):
    """Holds a narrow row as it was loaded, and uses a wide one inside a conditional."""
    column = tl.arange(0, BLOCK)
    row, w = tl.load(x + column).to(tl.float32), tl.load(weight + column)
    sums = tl.cumsum(row)
    if tl.max(sums) > 0:
        sums -= row * tl.min(sums + row)
    tl.store(y + column, sums + w)


@triton.jit
def gradients(x, weight, dx, dw, rows, n, BLOCK: tl.constexpr):
    """Like the gradient of a norm: one tensor from before the loop, one that it carries, and two reductions."""
    column = tl.arange(0, BLOCK)
    w, total = tl.load(weight + column, column < n, 0).to(tl.float32), tl.zeros((BLOCK,), tl.float32)
    for row in range(rows):
        value = tl.load(x + row * n + column, column < n, 0).to(tl.float32)
        shifted = value - tl.max(value * w)
        tl.store(dx + row * n + column, (shifted * w - tl.sum(shifted * w)) % 3 + value % 2, column < n)
        total += shifted
    tl.store(dw + column, total, column < n)


@triton.jit
def moving_tiles(x, scales, y, rows, n, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    """Carries its pointers, and loads a matrix and a scalar in each trip."""
    row, column = tl.arange(0, ROWS), tl.arange(0, BLOCK)
    x += row[:, None] * n + column
    for first in range(0, rows, ROWS):
        tile = tl.load(x, (first + row < rows)[:, None] & (column < n), 0).to(tl.float32)
        tl.store(y + first + row, tl.sum(tile, 1) * tl.load(scales), first + row < rows)
        x += ROWS * n
        scales += 1


@triton.jit
def row_sums(x, y, n, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    row, total = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.zeros((ROWS,), tl.float32)
    for start in range(0, n, BLOCK):
        column = start + tl.arange(0, BLOCK)
        total += tl.sum(tl.load(x + row[:, None] * n + column, column < n, 0).to(tl.float32), 1)
    tl.store(y + row, total)


@triton.jit
def masked_copy(x, y, z, n, rows, stride, FORM: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    """`y` gets the fill too, and `z` only what the mask has."""
    row, column = tl.arange(0, ROWS)[:, None], tl.arange(0, BLOCK)[None, :]
    if FORM == "below":
        mask = (column < n) & (row < rows)
    elif FORM == "triangle":
        mask = ((n - 3 * row >= column) | (column < 2)) & (row < rows)
    else:
        mask = (column < n) & (column >= n - 3) & (row < rows)
    tile = tl.load(x + row * stride + column, mask, (column % 7).to(x.dtype.element_ty))
    tl.store(y + row * BLOCK + column, tile)
    tl.store(z + row * stride + column, tile + 1, mask)


@triton.jit
def two_passes(x, weight, y, totals, N: tl.constexpr, ROWS: tl.constexpr, B: tl.constexpr):
    """A norm's gradient as a graph compiler writes it: one loop sums each row, and another updates `y` in place."""
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    sums = tl.zeros((ROWS, B), tl.float32)
    for start in range(0, N, B):
        column = start + tl.arange(0, B)[None, :]
        sums += tl.load(x + row * N + column, column < N, 0.0) * tl.load(weight + column, column < N, 0.0)
    total = tl.sum(sums, 1)[:, None] % 4
    tl.store(totals + row, total)
    for start in range(0, N, B):
        column = start + tl.arange(0, B)[None, :]
        scaled = tl.load(x + row * N + column, column < N, 0.0) * tl.load(weight + column, column < N, 0.0)
        at = y + row * N + column
        tl.store(at, (tl.load(at, column < N, 0.0) + scaled + total) % 8, column < N)


@triton.jit
def looked_up_rows(tokens, table, copy, sums, N: tl.constexpr, B: tl.constexpr):
    """The first loop stores what the second loads, and the second adds to a row whose number is loaded."""
    row = tl.program_id(0) + tl.arange(0, 1)[:, None]
    token = tl.load(tokens + row)
    largest = tl.zeros((1, B), tl.float32)
    for start in range(0, N, B):
        column = start + tl.arange(0, B)[None, :]
        value = tl.load(table + token * N + column, column < N, 0.0)
        largest = tl.maximum(largest, value)
        tl.store(copy + row * N + column, value + 1, column < N)
    top = tl.max(largest, 1)[:, None]
    for start in range(0, N, B):
        column = start + tl.arange(0, B)[None, :]
        value = tl.load(copy + row * N + column, column < N, 0.0) + tl.load(table + token * N + column, column < N, 0.0)
        tl.atomic_add(sums + token * N + column, value + top, column < N, sem="relaxed")


@triton.jit
def overlapping_blocks(x, STEP: tl.constexpr, TRIPS: tl.constexpr, B: tl.constexpr):
    for trip in range(TRIPS):
        at = x + trip * STEP + tl.arange(0, B)
        tl.store(at, tl.load(at) + 1)


@triton.jit
def add_neighbours(x, y, N: tl.constexpr, B: tl.constexpr):
    """The first offset into `x` is negative, so the range check fails whatever the buffers are."""
    for start in range(0, N, B):
        column = start + tl.arange(0, B)
        tl.store(y + column, tl.load(y + column) + tl.load(x + (column - 1), column >= 1, 0.0))


@triton.jit
def gather_by_stored_indices(written, indices, table, y, N: tl.constexpr, B: tl.constexpr):
    """If `written` is `indices`, what that holds at first is never used as an index."""
    first = tl.program_id(0) * N
    tl.store(written + first + tl.arange(0, N), tl.arange(0, N) % 7)
    for start in range(0, N, B):
        column = first + start + tl.arange(0, B)
        tl.store(y + column, tl.load(table + tl.load(indices + column)))
