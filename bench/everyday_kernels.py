"""Kernels in the idioms that serving and training libraries use. None was written with Warploom in mind."""

import triton
import triton.language as tl
from triton.language.extra import libdevice

LOG2E = tl.constexpr(1.4426950408889634)


@triton.jit
def place(tile: tl.tensor, M: tl.tensor, N: tl.tensor, BM: tl.constexpr,
          BN: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """Tiles go down bands of eight rows, so that neighbours share operands in L2."""
    per_band = 8 * tl.cdiv(N, BN)
    top = tile // per_band * 8
    height = tl.minimum(tl.cdiv(M, BM) - top, 8)
    return top + tile % per_band % height, tile % per_band // height


@triton.jit
def masked_matmul(a: tl.tensor, b: tl.tensor, c: tl.tensor, M: tl.tensor, N: tl.tensor, K: tl.tensor, sam: tl.tensor,
                  sbk: tl.tensor, sbn: tl.tensor, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr) -> None:
    i, j = place(tl.program_id(0), M, N, BM, BN)
    m, n, k = i * BM + tl.arange(0, BM), j * BN + tl.arange(0, BN), tl.arange(0, BK)
    pa, pb = a + m[:, None] * sam + k[None, :], b + k[:, None] * sbk + n[None, :] * sbn
    acc = tl.zeros((BM, BN), tl.float32)
    for step in range(tl.cdiv(K, BK)):
        left = K - step * BK
        x = tl.load(pa, (m[:, None] < M) & (k[None, :] < left), 0.0)
        acc = tl.dot(x, tl.load(pb, (k[:, None] < left) & (n[None, :] < N), 0.0), acc)
        pa, pb = pa + BK, pb + BK * sbk
    tl.store(c + m[:, None] * N + n[None, :], acc.to(c.dtype.element_ty), (m[:, None] < M) & (n[None, :] < N))


@triton.jit
def wrapped_matmul(a: tl.tensor, b: tl.tensor, c: tl.tensor, M: tl.tensor, N: tl.tensor, K: tl.tensor, sam: tl.tensor,
                   sbk: tl.tensor, sbn: tl.tensor, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr) -> None:
    """Rows and columns past the edge wrap round with `%` in place of a mask."""
    i, j = place(tl.program_id(0), M, N, BM, BN)
    m, n, k = i * BM + tl.arange(0, BM), j * BN + tl.arange(0, BN), tl.arange(0, BK)
    pa, pb = a + (m % M)[:, None] * sam + k[None, :], b + k[:, None] * sbk + (n % N)[None, :] * sbn
    acc = tl.zeros((BM, BN), tl.float32)
    for step in range(tl.cdiv(K, BK)):
        left = K - step * BK
        acc = tl.dot(tl.load(pa, k[None, :] < left, 0.0), tl.load(pb, k[:, None] < left, 0.0), acc)
        pa, pb = pa + BK, pb + BK * sbk
    tl.store(c + m[:, None] * N + n[None, :], acc.to(c.dtype.element_ty), (m[:, None] < M) & (n[None, :] < N))


@triton.jit
def clamped(start: tl.tensor, limit: tl.tensor, SIZE: tl.constexpr) -> tl.tensor:
    index = start + tl.arange(0, SIZE)
    return tl.max_contiguous(tl.multiple_of(tl.where(index < limit, index, 0), SIZE), SIZE)


@triton.jit
def flattened_matmul(a: tl.tensor, b: tl.tensor, c: tl.tensor, M: tl.tensor, N: tl.tensor, K: tl.tensor,
                     BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr) -> None:
    """Persistent, with `flatten=True`, and indices past the edge replaced by 0."""
    for tile in tl.range(tl.program_id(0), tl.cdiv(M, BM) * tl.cdiv(N, BN), tl.num_programs(0), flatten=True):
        i, j = place(tile, M, N, BM, BN)
        rows, columns = clamped(i * BM, M, BM), clamped(j * BN, N, BN)
        acc = tl.zeros((BM, BN), tl.float32)
        for step in range(tl.cdiv(K, BK)):
            k = step * BK + tl.arange(0, BK)
            x = tl.load(a + rows[:, None] * K + k[None, :], k[None, :] < K, 0.0)
            acc = tl.dot(x, tl.load(b + columns[None, :] * K + k[:, None], k[:, None] < K, 0.0), acc)
        m, n = i * BM + tl.arange(0, BM), j * BN + tl.arange(0, BN)
        tl.store(c + m[:, None] * N + n[None, :], acc.to(c.dtype.element_ty), (m[:, None] < M) & (n[None, :] < N))


@triton.jit
def one_loop_matmul(a: tl.tensor, b: tl.tensor, c: tl.tensor, M: tl.tensor, N: tl.tensor, K: tl.tensor,
                    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr) -> None:
    """Persistent, with the two loops merged by hand: the first step of a tile finds it, and the last stores it."""
    steps, programs = tl.cdiv(K, BK), tl.num_programs(0)
    mine = tl.cdiv(tl.cdiv(M, BM) * tl.cdiv(N, BN) - tl.program_id(0), programs)
    tile, step, i, j = tl.program_id(0) - programs, -1, 0, 0
    rows, columns = tl.arange(0, BM), tl.arange(0, BN)
    acc = tl.zeros((BM, BN), tl.float32)
    for _ in range(mine * steps):
        step = tl.where(step == steps - 1, 0, step + 1)
        if step == 0:
            tile += programs
            i, j = place(tile, M, N, BM, BN)
            rows, columns = clamped(i * BM, M, BM), clamped(j * BN, N, BN)
        k = step * BK + tl.arange(0, BK)
        x = tl.load(a + rows[:, None] * K + k[None, :], k[None, :] < K, 0.0)
        acc = tl.dot(x, tl.load(b + columns[None, :] * K + k[:, None], k[:, None] < K, 0.0), acc)
        if step == steps - 1:
            m, n = i * BM + tl.arange(0, BM), j * BN + tl.arange(0, BN)
            tl.store(c + m[:, None] * N + n[None, :], acc.to(c.dtype.element_ty), (m[:, None] < M) & (n[None, :] < N))
            acc = tl.zeros((BM, BN), tl.float32)


@triton.jit
def block_scaled_matmul(a: tl.tensor, sa: tl.tensor, b: tl.tensor, sb: tl.tensor, c: tl.tensor, M: tl.tensor,
                        N: tl.tensor, K: tl.tensor, BM: tl.constexpr) -> None:
    """e4m3, with a scale for each 1x128 of a and each 128x128 of b, looked up for each column."""
    i, j = place(tl.program_id(0), M, N, BM, 128)
    m, n, k = i * BM + tl.arange(0, BM), j * 128 + tl.arange(0, 128), tl.arange(0, 128)
    rows, columns, groups = m % M, n % N, tl.cdiv(K, 128)
    pa, pb = a + rows[:, None] * K + k[None, :], b + columns[None, :] * K + k[:, None]
    acc = tl.zeros((BM, 128), tl.float32)
    for g in range(groups):
        left = K - g * 128
        part = tl.dot(tl.load(pa, k[None, :] < left, 0.0), tl.load(pb, k[:, None] < left, 0.0))
        acc += part * tl.load(sa + rows * groups + g)[:, None] * tl.load(sb + columns // 128 * groups + g)[None, :]
        pa, pb = pa + 128, pb + 128
    tl.store(c + m[:, None] * N + n[None, :], acc.to(c.dtype.element_ty), (m[:, None] < M) & (n[None, :] < N))


@triton.jit
def expert_matmul(x: tl.tensor, w: tl.tensor, y: tl.tensor, slots: tl.tensor, experts: tl.tensor, padded: tl.tensor,
                  COUNT: tl.tensor, N: tl.tensor, K: tl.tensor, TOP: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr,
                  BK: tl.constexpr) -> None:
    """Each block of `slots` names rows for one expert. A slot is token * TOP + choice, or COUNT where it is padding."""
    i, j = place(tl.program_id(0), tl.num_programs(0) // tl.cdiv(N, BN) * BM, N, BM, BN)
    if i * BM >= tl.load(padded):
        return
    slot = tl.load(slots + i * BM + tl.arange(0, BM)).to(tl.int64)
    live, n, k = slot < COUNT, j * BN + tl.arange(0, BN), tl.arange(0, BK)
    px = x + slot[:, None] // TOP * K + k[None, :]
    pw = w + tl.load(experts + i).to(tl.int64) * N * K + (n % N)[None, :] * K + k[:, None]
    acc = tl.zeros((BM, BN), tl.float32)
    for step in range(tl.cdiv(K, BK)):
        left = K - step * BK
        acc += tl.dot(tl.load(px, live[:, None] & (k[None, :] < left), 0.0), tl.load(pw, k[:, None] < left, 0.0))
        px, pw = px + BK, pw + BK
    tl.store(y + slot[:, None] * N + n[None, :], acc.to(y.dtype.element_ty), live[:, None] & (n[None, :] < N))


@triton.jit
def softmax_step(score: tl.tensor, values: tl.tensor, top: tl.tensor, total: tl.tensor,
                 acc: tl.tensor) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    new_top = tl.maximum(top, tl.max(score, 1))
    p, decay = tl.exp2(score - new_top[:, None]), tl.exp2(top - new_top)
    return new_top, total * decay + tl.sum(p, 1), tl.dot(p.to(values.dtype), values, acc * decay[:, None])


@triton.jit
def attention(q: tl.tensor, k: tl.tensor, v: tl.tensor, out: tl.tensor, lse: tl.tensor, starts: tl.tensor,
              scale: tl.tensor, sq: tl.tensor, sk: tl.tensor, GROUP: tl.constexpr, D: tl.constexpr,
              CAUSAL: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr) -> None:
    """Packed sequences of [token, head, D], with GROUP query heads for each head of keys."""
    block, head, sequence = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    first = tl.load(starts + sequence)
    length = tl.load(starts + sequence + 1) - first
    if block * BM >= length:
        return
    m, d = block * BM + tl.arange(0, BM), tl.arange(0, D)
    own = (first + m)[:, None] * sq + head * D + d[None, :]
    query = tl.load(q + own, m[:, None] < length, 0.0)
    k, v = k + first * sk + head // GROUP * D, v + first * sk + head // GROUP * D
    top, total, acc = tl.full((BM,), -1e30, tl.float32), tl.zeros((BM,), tl.float32), tl.zeros((BM, D), tl.float32)
    whole = (block * BM if CAUSAL else length) // BN * BN
    for n0 in range(0, whole, BN):
        n = n0 + tl.arange(0, BN)
        score = tl.dot(query, tl.load(k + n[None, :] * sk + d[:, None])) * (scale * LOG2E)
        top, total, acc = softmax_step(score, tl.load(v + n[:, None] * sk + d[None, :]), top, total, acc)
    for n0 in range(whole, tl.minimum(length, (block + 1) * BM) if CAUSAL else length, BN):
        n = n0 + tl.arange(0, BN)
        score = tl.dot(query, tl.load(k + n[None, :] * sk + d[:, None], n[None, :] < length, 0.0)) * (scale * LOG2E)
        score = tl.where(m[:, None] >= n[None, :] if CAUSAL else n[None, :] < length, score, float("-inf"))
        values = tl.load(v + n[:, None] * sk + d[None, :], n[:, None] < length, 0.0)
        top, total, acc = softmax_step(score, values, top, total, acc)
    tl.store(out + own, (acc / total[:, None]).to(out.dtype.element_ty), m[:, None] < length)
    tl.store(lse + (first + m) * tl.num_programs(1) + head, top + tl.log2(total), m < length)


@triton.jit
def attention_by_descriptors(q: tl.tensor_descriptor, k: tl.tensor_descriptor, v: tl.tensor_descriptor,
                             out: tl.tensor_descriptor, scale: tl.tensor, S: tl.tensor, D: tl.constexpr,
                             CAUSAL: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr) -> None:
    """Host descriptors of [batch * head * S, D]. S is a multiple of both tiles."""
    row, base = tl.program_id(0) * BM, tl.program_id(1) * S
    query = q.load([base + row, 0])
    top, total, acc = tl.full((BM,), -1e30, tl.float32), tl.zeros((BM,), tl.float32), tl.zeros((BM, D), tl.float32)
    whole = row // BN * BN if CAUSAL else S
    for n0 in range(0, whole, BN):
        score = tl.dot(query, k.load([base + n0, 0]).T) * (scale * LOG2E)
        top, total, acc = softmax_step(score, v.load([base + n0, 0]), top, total, acc)
    if CAUSAL:
        for n0 in range(whole, row + BM, BN):
            score = tl.dot(query, k.load([base + n0, 0]).T) * (scale * LOG2E)
            seen = (row + tl.arange(0, BM))[:, None] >= (n0 + tl.arange(0, BN))[None, :]
            score = tl.where(seen, score, float("-inf"))
            top, total, acc = softmax_step(score, v.load([base + n0, 0]), top, total, acc)
    out.store([base + row, 0], (acc / total[:, None]).to(out.dtype))


@triton.jit
def attention_key_gradients(q: tl.tensor, k: tl.tensor, v: tl.tensor, dout: tl.tensor, lse: tl.tensor, delta: tl.tensor,
                            dk: tl.tensor, dv: tl.tensor, scale: tl.tensor, S: tl.tensor, D: tl.constexpr,
                            BM: tl.constexpr, BN: tl.constexpr) -> None:
    """Causal, on [batch * head, S, D]. `lse` is in base 2, and `delta` is each row's sum of out * dout."""
    base, n, d = tl.program_id(1) * S, tl.program_id(0) * BN + tl.arange(0, BN), tl.arange(0, D)
    own = (base + n)[:, None] * D + d[None, :]
    keys, values = tl.load(k + own), tl.load(v + own)
    key_sum, value_sum = tl.zeros((BN, D), tl.float32), tl.zeros((BN, D), tl.float32)
    for m0 in range(tl.program_id(0) * BN // BM * BM, S, BM):
        m = m0 + tl.arange(0, BM)
        rows = (base + m)[:, None] * D + d[None, :]
        query, grad = tl.load(q + rows), tl.load(dout + rows)
        p = tl.exp2(tl.dot(keys, query.T) * (scale * LOG2E) - tl.load(lse + base + m)[None, :])
        p = tl.where(m[None, :] >= n[:, None], p, 0.0)
        value_sum += tl.dot(p.to(grad.dtype), grad)
        ds = p * (tl.dot(values, grad.T) - tl.load(delta + base + m)[None, :])
        key_sum += tl.dot(ds.to(query.dtype), query)
    tl.store(dk + own, (key_sum * scale).to(keys.dtype))
    tl.store(dv + own, value_sum.to(keys.dtype))


@triton.jit
def attention_query_gradients(q: tl.tensor, k: tl.tensor, v: tl.tensor, dout: tl.tensor, lse: tl.tensor,
                              delta: tl.tensor, dq: tl.tensor, scale: tl.tensor, S: tl.tensor, D: tl.constexpr,
                              BM: tl.constexpr, BN: tl.constexpr) -> None:
    base, m, d = tl.program_id(1) * S, tl.program_id(0) * BM + tl.arange(0, BM), tl.arange(0, D)
    own = (base + m)[:, None] * D + d[None, :]
    query, grad, top, shift = tl.load(q + own), tl.load(dout + own), tl.load(lse + base + m), tl.load(delta + base + m)
    acc = tl.zeros((BM, D), tl.float32)
    for n0 in range(0, (tl.program_id(0) + 1) * BM, BN):
        n = n0 + tl.arange(0, BN)
        rows = (base + n)[:, None] * D + d[None, :]
        keys = tl.load(k + rows)
        p = tl.where(m[:, None] >= n[None, :], tl.exp2(tl.dot(query, keys.T) * (scale * LOG2E) - top[:, None]), 0.0)
        acc += tl.dot((p * (tl.dot(grad, tl.load(v + rows).T) - shift[:, None])).to(keys.dtype), keys)
    tl.store(dq + own, (acc * scale).to(query.dtype))


@triton.jit
def paged_attention(q: tl.tensor, k: tl.tensor, v: tl.tensor, out: tl.tensor, table: tl.tensor, lengths: tl.tensor,
                    scale: tl.tensor, NEW: tl.tensor, PAGES: tl.tensor, GROUP: tl.constexpr, HEADS: tl.constexpr,
                    D: tl.constexpr, PAGE: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr) -> None:
    """The last NEW tokens of each sequence attend to a cache of [page, PAGE, HEADS, D].

    A row is a token and a query head.
    """
    head, sequence = tl.program_id(1), tl.program_id(2)
    length, row, d = tl.load(lengths + sequence), tl.program_id(0) * BM + tl.arange(0, BM), tl.arange(0, D)
    token = row // GROUP
    own = (((sequence * NEW + token) * HEADS + head) * GROUP + row % GROUP)[:, None] * D + d[None, :]
    query = tl.load(q + own, token[:, None] < NEW, 0.0)
    top, total, acc = tl.full((BM,), -1e30, tl.float32), tl.zeros((BM,), tl.float32), tl.zeros((BM, D), tl.float32)
    end = tl.minimum(length, length - NEW + tl.cdiv((tl.program_id(0) + 1) * BM, GROUP))
    for n0 in range(0, end, BN):
        n = n0 + tl.arange(0, BN)
        page = tl.load(table + sequence * PAGES + n // PAGE, n < end, 0).to(tl.int64)
        at = ((page * PAGE + n % PAGE) * HEADS + head) * D
        score = tl.dot(query, tl.load(k + at[None, :] + d[:, None], n[None, :] < end, 0.0)) * (scale * LOG2E)
        score = tl.where(n[None, :] <= (length - NEW + token)[:, None], score, float("-inf"))
        values = tl.load(v + at[:, None] + d[None, :], n[:, None] < end, 0.0)
        top, total, acc = softmax_step(score, values, top, total, acc)
    tl.store(out + own, (acc / total[:, None]).to(out.dtype.element_ty), token[:, None] < NEW)


@triton.jit
def linear_attention(q: tl.tensor, k: tl.tensor, v: tl.tensor, out: tl.tensor, S: tl.tensor, D: tl.constexpr,
                     BV: tl.constexpr, CHUNK: tl.constexpr) -> None:
    """Causal and without softmax, a chunk at a time, with a state of [D, BV] that the loop carries."""
    base, t = tl.program_id(1) * S * D, tl.arange(0, CHUNK)
    d, e = tl.arange(0, D), tl.program_id(0) * BV + tl.arange(0, BV)
    state = tl.zeros((D, BV), tl.float32)
    for t0 in range(0, S, CHUNK):
        rows = base + (t0 + t) * D
        query, keys = tl.load(q + rows[:, None] + d[None, :]), tl.load(k + rows[None, :] + d[:, None])
        values = tl.load(v + rows[:, None] + e[None, :])
        score = tl.where(t[:, None] >= t[None, :], tl.dot(query, keys), 0.0)
        result = tl.dot(score.to(values.dtype), values) + tl.dot(query, state.to(query.dtype))
        tl.store(out + rows[:, None] + e[None, :], result.to(values.dtype))
        state += tl.dot(keys, values)


@triton.jit
def cross_entropy(logits: tl.tensor, labels: tl.tensor, loss: tl.tensor, V: tl.tensor, BLOCK: tl.constexpr) -> None:
    row = logits + tl.program_id(0).to(tl.int64) * V
    top, total = float("-inf"), 0.0
    for start in range(0, V, BLOCK):
        column = start + tl.arange(0, BLOCK)
        x = tl.load(row + column, column < V, float("-inf")).to(tl.float32)
        new_top = tl.maximum(top, tl.max(x))
        top, total = new_top, total * tl.exp(top - new_top) + tl.sum(tl.exp(x - new_top))
    tl.store(loss + tl.program_id(0),
             top + tl.log(total) - tl.load(row + tl.load(labels + tl.program_id(0))).to(tl.float32))


@triton.jit
def softmax(x: tl.tensor, y: tl.tensor, N: tl.tensor, BLOCK: tl.constexpr) -> None:
    column = tl.arange(0, BLOCK)
    row = tl.load(x + tl.program_id(0) * N + column, column < N, float("-inf")).to(tl.float32)
    row = tl.exp(row - tl.max(row))
    tl.store(y + tl.program_id(0) * N + column, (row / tl.sum(row)).to(y.dtype.element_ty), column < N)


@triton.jit
def norm_gradients(x: tl.tensor, weight: tl.tensor, dy: tl.tensor, dx: tl.tensor, partial: tl.tensor, M: tl.tensor,
                   N: tl.tensor, BLOCK: tl.constexpr) -> None:
    """RMSNorm. Each program takes a run of rows, and leaves its share of the weight's gradient in `partial`."""
    column, share = tl.arange(0, BLOCK), tl.cdiv(M, tl.num_programs(0))
    w, dw = tl.load(weight + column, column < N, 0.0).to(tl.float32), tl.zeros((BLOCK,), tl.float32)
    for row in range(tl.program_id(0) * share, tl.minimum(M, (tl.program_id(0) + 1) * share)):
        value = tl.load(x + row * N + column, column < N, 0.0).to(tl.float32)
        grad = tl.load(dy + row * N + column, column < N, 0.0).to(tl.float32)
        factor = tl.rsqrt(tl.sum(value * value) / N + 1e-6)
        unit = value * factor
        result = (grad * w - unit * (tl.sum(grad * w * unit) / N)) * factor
        tl.store(dx + row * N + column, result.to(dx.dtype.element_ty), column < N)
        dw += grad * unit
    tl.store(partial + tl.program_id(0) * N + column, dw, column < N)


@triton.jit
def quantize_groups(x: tl.tensor, codes: tl.tensor, scales: tl.tensor, GROUP: tl.constexpr) -> None:
    """One small program for each group."""
    at = tl.program_id(0).to(tl.int64) * GROUP + tl.arange(0, GROUP)
    value = tl.load(x + at).to(tl.float32)
    scale = tl.maximum(tl.max(tl.abs(value)), 1e-10) / 448
    tl.store(codes + at, tl.clamp(value / scale, -448, 448).to(codes.dtype.element_ty))
    tl.store(scales + tl.program_id(0), scale)


@triton.jit
def chunk_sums(x: tl.tensor, y: tl.tensor, D: tl.constexpr, CHUNK: tl.constexpr, BD: tl.constexpr) -> None:
    """Running sums down each chunk of rows."""
    rows = (tl.program_id(0) * CHUNK + tl.arange(0, CHUNK))[:, None] * D
    at = rows + (tl.program_id(1) * BD + tl.arange(0, BD))[None, :]
    tl.store(y + at, tl.cumsum(tl.load(x + at), 0))


@triton.jit
def matrix_vector(w: tl.tensor, x: tl.tensor, y: tl.tensor, K: tl.tensor, BN: tl.constexpr, BK: tl.constexpr) -> None:
    n, acc = tl.program_id(0) * BN + tl.arange(0, BN), tl.zeros((BN,), tl.float32)
    for k0 in range(0, K, BK):
        k = k0 + tl.arange(0, BK)
        tile = tl.load(w + n[:, None] * K + k[None, :], k[None, :] < K, 0.0).to(tl.float32)
        acc += tl.sum(tile * tl.load(x + k, k < K, 0.0).to(tl.float32)[None, :], 1)
    tl.store(y + n, acc.to(y.dtype.element_ty))


@triton.jit
def rotary(x: tl.tensor, angles: tl.tensor, y: tl.tensor, COUNT: tl.tensor, S: tl.constexpr, HEADS: tl.constexpr,
           D: tl.constexpr, BLOCK: tl.constexpr) -> None:
    """As a graph compiler writes it: one flat index, taken apart by division, and both halves loaded under masks."""
    flat = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    d, token, inside = flat % D, flat // (HEADS * D) % S, flat < COUNT
    angle = tl.load(angles + token * (D // 2) + d % (D // 2), inside)
    low = tl.load(x + flat // D * D + D // 2 + d, inside & (d < D // 2), 0.0).to(tl.float32)
    high = tl.load(x + flat // D * D + d - D // 2, inside & (d >= D // 2), 0.0).to(tl.float32)
    result = tl.load(x + flat, inside).to(tl.float32) * tl.cos(angle) + tl.where(d < D // 2, -low, high) * tl.sin(angle)
    tl.store(y + flat, result.to(y.dtype.element_ty), inside)


@triton.jit
def running_log_sum(x: tl.tensor, y: tl.tensor, N: tl.constexpr, BLOCK: tl.constexpr) -> None:
    """As a graph compiler writes it: a maximum and a sum for each lane, combined after the loop."""
    top, total = tl.full((1, BLOCK), float("-inf"), tl.float32), tl.zeros((1, BLOCK), tl.float32)
    for start in range(0, N, BLOCK):
        column = start + tl.arange(0, BLOCK)[None, :]
        value = tl.load(x + tl.program_id(0) * N + column, column < N, 0.0).to(tl.float32)
        new_top = tl.where((top > value) | (top != top), top, value)
        decay = tl.where(new_top == float("-inf"), 1.0, libdevice.exp(top - new_top))
        new_total = total * decay + tl.where(new_top == float("-inf"), 1.0, libdevice.exp(value - new_top))
        top, total = tl.where(column < N, new_top, top), tl.where(column < N, new_total, total)
    best = tl.max(top)
    tl.store(y + tl.program_id(0), best + tl.log(tl.sum(total * libdevice.exp(top - best))))
