"""Loops at the edges of what Hopper's schedules cover, for schedules.py."""

import triton
import triton.language as tl


@triton.jit
def tile(rows: tl.constexpr, columns: tl.constexpr):
    return tl.arange(0, rows)[:, None] * columns + tl.arange(0, columns)[None, :]


@triton.jit
def load_first(q, k, v, out, n):
    """The body starts with a load that the producer takes over."""
    keys = tl.make_tensor_descriptor(k, [512, 64], [64, 1], [64, 64])
    values = tl.make_tensor_descriptor(v, [512, 64], [64, 1], [64, 64])
    query, acc = tl.load(q + tile(128, 64)), tl.zeros((128, 64), tl.float32)
    for row in range(0, n, 64):
        score = tl.dot(query, keys.load([row, 0]).T)
        acc = tl.dot(score.to(tl.float16), values.load([row, 0]), acc)
    tl.store(out + tile(128, 64), acc)


@triton.jit
def scores_in_f64(q, k, v, out, trips):
    """The second dot is the only `wgmma`, so it has none to run beside."""
    values = tl.make_tensor_descriptor(v, [64, 64], [64, 1], [16, 64])
    query, acc = tl.load(q + tile(128, 16)), tl.zeros((128, 64), tl.float32)
    for trip in range(trips):
        keys = tl.load(k + (trip * 16 + tl.arange(0, 16)[None, :]) * 16 + tl.arange(0, 16)[:, None])
        score = tl.dot(query, keys, input_precision="ieee", out_dtype=tl.float64)
        acc = tl.dot(score.to(tl.float16), values.load([trip * 16, 0]), acc)
    tl.store(out + tile(128, 64), acc)


@triton.jit
def one_tile_twice(q, k, out, trips):
    """An fp8 tile is needed in both orientations. The copy takes a barrier, which must not fall within a turn."""
    keys = tl.make_tensor_descriptor(k, [256, 64], [64, 1], [64, 64])
    query, acc = tl.load(q + tile(128, 64)), tl.zeros((128, 64), tl.float32)
    for trip in range(trips):
        key = keys.load([trip * 64, 0])
        acc = tl.dot(tl.dot(query, key).to(key.dtype), key.T, acc)
    tl.store(out + tile(128, 64), acc)


@triton.jit
def offsets_from_a_loop(a, b, table, out, trips):
    """A tile of the first loop gives the addresses of the second, so a producer would have to read its own ring."""
    acc, offsets = tl.zeros((128, 64), tl.float32), tl.zeros((128, 64), tl.float16)
    for trip in range(trips):
        acc = tl.dot(tl.load(a + trip * 8192 + tile(128, 64)), tl.load(b + trip * 4096 + tile(64, 64)), acc)
        offsets = tl.load(table + trip * 8192 + tile(128, 64))
    runs = tl.max_contiguous(tl.multiple_of(offsets.to(tl.int32), [1, 16]), [1, 16])
    for trip in range(trips):
        acc = tl.dot(tl.load(a + runs + trip * 64), tl.load(b + trip * 4096 + tile(64, 64)), acc)
    tl.store(out + tile(128, 64), acc)


@triton.jit
def masked_sums(a, b, out, places, trips, FORM: tl.constexpr):
    """Each program has its own first row, first column and limit. A hidden element counts as -64."""
    place = places + tl.program_id(0) * 3
    m, limit = tl.load(place) + tl.arange(0, 64)[:, None], tl.load(place + 2)
    n = tl.load(place + 1) + tl.arange(0, 64)[None, :]
    left, acc = tl.load(a + tile(64, 16)), tl.zeros((64, 64), tl.float32)
    for trip in range(trips):
        score = tl.dot(left, tl.load(b + trip * 1024 + tile(16, 64)))
        if FORM == "window":
            score = tl.where(m - n < limit, tl.where(m >= n, score, -64.0), -64.0)
        elif FORM == "groups":
            live = tl.where(m % 4 < limit, 1, 0).to(tl.int1)
            score = tl.where(live & (n < limit + m // 4), score, -64.0)
        elif FORM == "hides":
            score = tl.where((n > m) & (n >= limit), -64.0, score)
        else:
            score = score * 2 + tl.where(n.to(tl.int64) < limit, 0.0, -64.0)
        acc, n = acc * 2 + score, n + 64
    tl.store(out + tl.program_id(0) * 4096 + tile(64, 64), acc)
