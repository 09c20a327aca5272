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


@triton.jit
def grouped_by_descriptors(a, b, c, starts, sizes, groups, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
                           TRACED: tl.constexpr):
    """Each group has its own M, N and K, and its own descriptors. B is [N, K].

    Without TRACED, its matrices are at addresses that the compiler cannot follow, as if they were loaded from lists.
    """
    number, passed = tl.program_id(0), 0
    for group in range(groups):
        m = tl.load(sizes + 3 * group)
        n = tl.multiple_of(tl.load(sizes + 3 * group + 1), 16)
        k = tl.multiple_of(tl.load(sizes + 3 * group + 2), 16)
        across = tl.cdiv(n, BN)
        count = tl.cdiv(m, BM) * across
        if number < passed + count:
            left = tl.make_tensor_descriptor(member(a, starts + 3 * group, TRACED), [m, k], [k, 1], [BM, BK])
            right = tl.make_tensor_descriptor(member(b, starts + 3 * group + 1, TRACED), [n, k], [k, 1], [BN, BK])
            result = tl.make_tensor_descriptor(member(c, starts + 3 * group + 2, TRACED), [m, n], [n, 1], [BM, BN])
            while number < passed + count:
                row, column = (number - passed) // across * BM, (number - passed) % across * BN
                acc = tl.zeros((BM, BN), tl.float32)
                for depth in range(0, k, BK):
                    acc = tl.dot(left.load([row, depth]), right.load([column, depth]).T, acc)
                result.store([row, column], acc.to(c.dtype.element_ty))
                number += tl.num_programs(0)
        passed += count


@triton.jit
def member(base, start, TRACED: tl.constexpr):
    """The matrix of 16-bit numbers that begins `start[0]` elements after `base`."""
    if TRACED:
        return base + tl.load(start)
    else:
        return (base.to(tl.int64) + 2 * tl.load(start)).to(base.dtype)


@triton.jit
def persistent_attention(q, k, v, out, bounds, row_tiles, tiles, heads, width, BM: tl.constexpr, BN: tl.constexpr,
                         D: tl.constexpr):
    """Packed sequences of [token, head, D]. Each tile of queries makes descriptors that end with its sequence."""
    for number in range(tl.program_id(0), tiles, tl.num_programs(0)):
        row, head, sequence = number % row_tiles * BM, number // row_tiles % heads, number // row_tiles // heads
        start = tl.load(bounds + sequence)
        length, first = tl.load(bounds + sequence + 1) - start, (start * heads + head) * D
        if row < length:
            queries = tl.make_tensor_descriptor(q + first, [length, D], [heads * D, 1], [BM, D])
            keys = tl.make_tensor_descriptor(k + first, [length, D], [heads * D, 1], [BN, D])
            values = tl.make_tensor_descriptor(v + first, [length, D], [heads * D, 1], [BN, D])
            query, acc = queries.load([row, 0]), tl.zeros((BM, D), tl.float32)
            top, total = tl.full((BM,), -float("inf"), tl.float32), tl.zeros((BM,), tl.float32)
            for column in range(0, length, BN):
                score = tl.dot(query, keys.load([column, 0]).T) * 0.125
                score = tl.where(column + tl.arange(0, BN)[None, :] < length, score, -float("inf"))
                new_top = tl.maximum(top, tl.max(score, 1))
                weight, factor = tl.exp2(score - new_top[:, None]), tl.exp2(top - new_top)
                top, total = new_top, total * factor + tl.sum(weight, 1)
                acc = tl.dot(weight.to(query.dtype), values.load([column, 0]), acc * factor[:, None])
            result = tl.make_tensor_descriptor(out + first, [length, width], [heads * D, 1], [BM, D])
            result.store([row, 0], (acc / total[:, None]).to(query.dtype))


@triton.jit
def batched_by_descriptors(a, b, c, batches, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """Each tile is a batch. Nothing holds the producer back, so it remakes maps whose copies are in flight."""
    result = tl.make_tensor_descriptor(c, [batches * BM, BN], [BN, 1], [BM, BN])
    for batch in range(tl.program_id(0), batches, tl.num_programs(0)):
        left = tl.make_tensor_descriptor(a + batch * BM * K, [BM, K], [K, 1], [BM, BK])
        right = tl.make_tensor_descriptor(b + batch * BN * K, [BN, K], [K, 1], [BN, BK])
        acc = tl.zeros((BM, BN), tl.float32)
        for depth in range(0, K, BK):
            acc = tl.dot(left.load([0, depth]), right.load([0, depth]).T, acc)
        result.store([batch * BM, 0], acc.to(c.dtype.element_ty))


@triton.jit
def scaled_weights(a, b, scales, peaks, out, totals, trips, limit, FORM: tl.constexpr):
    """Each program has its own scale. Gives the running maxima, and the weights' sums over trips and over rows."""
    scale, n = tl.load(scales + tl.program_id(0)), tl.arange(0, 64)[None, :]
    rows = tl.program_id(0) * 64 + tl.arange(0, 64)
    left, total = tl.load(a + tile(64, 16)), tl.load(totals + rows)
    top, acc = tl.zeros((64,), tl.float32), tl.zeros((64, 64), tl.float32)
    for trip in range(trips):
        score = tl.dot(left, tl.load(b + trip * 1024 + tile(16, 64))) * scale
        if FORM == "masked":
            score = tl.where(trip * 64 + n < limit, score + 0.0, -64.0)
        elif FORM == "striped":
            score = tl.where((n ^ trip) & 1 == 0, score, float("-inf"))
        elif FORM == "added":
            score += tl.where(trip * 64 + n < limit, 0.0, -64.0)
        new_top = tl.maximum(top, tl.max(score, 1))
        weights = tl.exp2(score - new_top[:, None])
        top, acc, total = new_top, acc + weights, total * tl.exp2(top - new_top) + tl.sum(weights, 1)
    tl.store(peaks + rows, top)
    tl.store(totals + rows, total)
    tl.store(out + tl.program_id(0) * 4096 + tile(64, 64), acc)


@triton.jit
def kept_below(index, limit, CLAMP: tl.constexpr):
    if CLAMP == "minimum":
        return tl.minimum(index, limit - 1)
    elif CLAMP == "where":
        return tl.where(index < limit, index, 0)
    else:
        return index % limit


@triton.jit
def clamped_rows(a, b, out, M, K, other_bound, CLAMP: tl.constexpr, USE: tl.constexpr):
    """Rows of A from M on are clamped. USE says what becomes of their products, or that K is clamped instead."""
    m, n, acc = tl.arange(0, 128)[:, None], tl.arange(0, 64)[None, :], tl.zeros((128, 64), tl.float32)
    for depth in range(0, 192, 64):
        k = depth + tl.arange(0, 64)
        left = tl.load(a + kept_below(m, M, CLAMP) * 192 + k[None, :])
        right = tl.load(b + (kept_below(k, K, CLAMP) if USE == "depth" else k)[:, None] * 64 + n)
        acc = tl.dot(left, right, acc)
    if USE == "column_sums":
        acc += tl.sum(acc, 0)[None, :]
    elif USE == "assembly":
        acc = tl.inline_asm_elementwise("shfl.sync.bfly.b32 $0, $1, 16, 31, -1;", "=r,r", [acc], tl.float32, True, 1)
    mask = None if USE == "no_mask" else m < (other_bound if USE == "other_bound" else M)
    tl.store(out + tile(128, 64), acc, mask)


@triton.jit
def clamped_far_rows(a, b, out, root, M, K, CLAMP: tl.constexpr):
    """The first row is `root` squared. The load clamps it in 64 bits, and the store's mask sees only 32."""
    m, k = tl.arange(0, 128)[:, None], tl.arange(0, 64)[None, :]
    rows, acc = kept_below(root.to(tl.int64) * root + m, M, CLAMP), tl.zeros((128, 64), tl.float32)
    for depth in range(0, K, 64):
        acc = tl.dot(tl.load(a + rows * K + (depth + k)), tl.load(b + depth * 64 + tile(64, 64)), acc)
    tl.store(out + tile(128, 64), acc, root * root + m < M)


@triton.jit
def clamped_columns(a, b, out, sizes, K):
    """The hint is that of Triton's tutorials, and N may end within the 16 bytes that it has a thread load at once."""
    N, k, columns = tl.load(sizes), tl.arange(0, 64), tl.arange(0, 64)
    n = tl.max_contiguous(tl.multiple_of(tl.where(columns < N, columns, 0), 64), 64)
    acc = tl.zeros((128, 64), tl.float32)
    for depth in range(0, K, 64):
        left = tl.load(a + tl.arange(0, 128)[:, None] * K + (depth + k)[None, :])
        acc = tl.dot(left, tl.load(b + (depth + k)[:, None] * 64 + n[None, :]), acc)
    tl.store(out + tile(128, 64), acc, columns[None, :] < N)


@triton.jit
def gathered_values(q, k, v, out, table, trips):
    """TMA fetches the keys and the producer's threads the values, so three of its warps have no part in the keys."""
    query, acc = tl.load(q + tile(128, 128)), tl.zeros((128, 128), tl.float32)
    for trip in range(trips):
        score = tl.dot(query, tl.load(k + trip * 16384 + tile(128, 128)))
        rows = tl.load(table + trip * 128 + tl.arange(0, 128))
        acc = tl.dot(score.to(tl.float16), tl.load(v + rows[:, None] * 128 + tl.arange(0, 128)[None, :]), acc)
    tl.store(out + tile(128, 128), acc)


@triton.jit
def block_scales(a, b, row_scales, column_scales, out, columns, block_size, trips):
    """Each program has 128 columns, which wrap round at the edge. `block_size` columns share a scale."""
    n = tl.program_id(0) * 128 + tl.arange(0, 128)
    blocks, acc = n % columns // block_size, tl.zeros((128, 128), tl.float32)
    for trip in range(trips):
        part = tl.dot(tl.load(a + trip * 8192 + tile(128, 64)), tl.load(b + trip * 8192 + tile(64, 128)))
        row_scale = tl.load(row_scales + trip * 128 + tl.arange(0, 128))
        acc += part * row_scale[:, None] * tl.load(column_scales + blocks * trips + trip)[None, :]
    tl.store(out + tl.program_id(0) * 16384 + tile(128, 128), acc)


@triton.jit
def dependent_launch(a, b, out, trips, TRIGGERS_LAST: tl.constexpr):
    """It waits for the launch before it, and lets the next one start."""
    tl.extra.cuda.gdc_wait()
    if not TRIGGERS_LAST:
        tl.extra.cuda.gdc_launch_dependents()
    acc = tl.zeros((128, 128), tl.float32)
    for trip in range(trips):
        acc = tl.dot(tl.load(a + trip * 8192 + tile(128, 64)), tl.load(b + trip * 8192 + tile(64, 128)), acc)
    if TRIGGERS_LAST:
        tl.extra.cuda.gdc_launch_dependents()
    tl.store(out + tl.program_id(0) * 16384 + tile(128, 128), acc)


@triton.jit
def shared_divisors(x, divisors, out, trips):
    """Each row is divided by one number: as it was loaded, and after a loop has left it in registers."""
    rows, divisor = tl.load(x + tile(128, 128)), tl.load(divisors + tl.arange(0, 128))[:, None]
    sums = tl.zeros((128, 128), tl.float32)
    for trip in range(trips):
        sums += tl.load(x + trip * 16384 + tile(128, 128))
    number = tl.load(divisors + tl.program_id(0))
    at = out + tl.program_id(0) * 49152 + tile(128, 128)
    tl.store(at, rows / number)
    tl.store(at + 16384, sums / number)
    tl.store(at + 32768, sums / divisor)


@triton.jit
def transposed_gather(a, b, out, table, trips):
    """The pointers of a gather are transposed, so two encodings of the producer's depend on each other."""
    acc = tl.zeros((128, 128), tl.float32)
    for trip in range(trips):
        rows = tl.load(table + trip * 128 + tl.arange(0, 128))
        right = tl.load((b + rows[:, None] * 128 + tl.arange(0, 128)[None, :]).T)
        acc = tl.dot(tl.load(a + trip * 16384 + tile(128, 128)), right, acc)
    tl.store(out + tile(128, 128), acc)


@triton.jit
def dot_in_a_branch(q, k, v, out, trips):
    """The last product of loaded tiles starts early, before the one under the condition."""
    query, other, acc = tl.load(q + tile(128, 64)), tl.load(v + tile(128, 64)), tl.zeros((128, 64), tl.float32)
    all_keys = tl.make_tensor_descriptor(k, [256, 64], [64, 1], [64, 64])
    for trip in range(trips):
        keys, values = all_keys.load([trip * 64, 0]), tl.load(v + trip * 4096 + tile(64, 64))
        score = tl.dot(query, keys.T) * 2
        if trip % 2 == 0:
            score += tl.dot(query, values.T) * 3
        acc = tl.dot((score * tl.dot(other, values.T) / 64).to(tl.float16), keys, acc)
    tl.store(out + tile(128, 64), acc)
