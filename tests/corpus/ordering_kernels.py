"""Kernels whose result depends on the order of their loads and stores when their buffers overlap. See ordering.py."""

import triton
import triton.language as tl


@triton.jit
def square(B: tl.constexpr):
    return tl.arange(0, B)[:, None] * B + tl.arange(0, B)[None, :]


@triton.jit
def small(product):
    """Keeps sums exact however often a result is multiplied again."""
    return (product.to(tl.int32) & 3).to(tl.float16)


@triton.jit
def shift(x, y, B: tl.constexpr):
    i = tl.arange(0, B)
    tl.store(y + i, tl.load(x + i) + 1)


@triton.jit
def change_and_copy(previous, x, change, copy, B: tl.constexpr):
    i = tl.arange(0, B)
    value = tl.load(x + i)
    tl.store(change + i, (value - tl.load(previous + i)).to(tl.bfloat16))
    tl.store(copy + i, value)


@triton.jit
def two_outputs(x, first, second, B: tl.constexpr):
    i = tl.arange(0, B)
    value = tl.load(x + i)
    tl.store(first + i, value)
    tl.store(second + i, -value)


@triton.jit
def count_once(counts, indices, B: tl.constexpr):
    at = counts + tl.load(indices + tl.arange(0, B))
    tl.store(at, tl.load(at) + 1)


@triton.jit
def recurrence(x, y, T, B: tl.constexpr):
    i = tl.arange(0, B)
    for t in range(T):
        tl.store(y + t * B + i, tl.load(x + t * B + i) + 1)


@triton.jit
def concatenate(x, y, lengths, T, B: tl.constexpr):
    i, at = tl.arange(0, B), 0
    for t in range(T):
        tl.store(y + at + i, tl.load(x + t * B + i))
        at += tl.load(lengths + t)


@triton.jit
def fill_steps(y, T, B: tl.constexpr):
    for t in range(T):
        tl.store(y + t * 40 + tl.arange(0, B), t + 0.5)


@triton.jit
def add_then_read(total, seen, out, B: tl.constexpr):
    i = tl.arange(0, B)
    tl.atomic_add(total + i, i, sem="relaxed")
    tl.store(out + i, tl.atomic_add(seen + (B - 1 - i), 1, sem="relaxed"))


@triton.jit
def add_with_a_load(left, left_at, right, right_at):
    return left + right + tl.load(left_at), right_at


@triton.jit
def scan_then_overwrite(x, addend, overwritten, y, B: tl.constexpr):
    """The region of the scan loads after the scan's own barrier too."""
    i = tl.arange(0, B)
    sums, _ = tl.associative_scan((tl.load(x + i), addend + i * 0), 0, add_with_a_load)
    tl.store(overwritten + i, 100.0)
    tl.store(y + i, sums)


@triton.jit
def reverse_unless_zero(x, y, count, B: tl.constexpr):
    """All threads get the same from the assembly, so the rest of the kernel can have barriers."""
    i = tl.arange(0, B)
    copy = tl.inline_asm_elementwise("{ .reg .b32 %own; mov.u32 %own, %nctaid.y; mul.lo.u32 $0, %own, $1; }", "=r,r",
                                     [count], tl.int32, True, 1)
    if copy == 0:
        return
    tl.store(y + B - 1 - i, tl.load(x + i))


@triton.jit
def accumulate(a, b, c_in, c_out, T, B: tl.constexpr):
    at = square(B)
    for t in range(T):
        tl.store(c_out + at, tl.load(c_in + at) + tl.dot(tl.load(a + t * B * B + at), tl.load(b + t * B * B + at)))


@triton.jit
def clear_an_operand(a, b, cleared, y, T: tl.constexpr):
    """With two trips, all copies start before the loop. Each trip overwrites the tile that it has just loaded."""
    total = tl.zeros((64, 64), tl.float32)
    for t in range(T):
        left, right = tl.load(a + t * 4096 + square(64)), tl.load(b + t * 4096 + square(64))
        tl.store(cleared + t * 4096 + 4095 - tl.arange(0, 4096), 7.0)
        total = tl.dot(left, right, total)
    tl.store(y + square(64), total)


@triton.jit
def thin_scaled_sum(a, b, scale_in, scale_out, y, T):
    """On Hopper its operands are swapped, and it gets a stage count that its author did not ask for."""
    m, n, k = tl.arange(0, 16), tl.arange(0, 64), tl.arange(0, 64)
    at, total = m[:, None] * 64 + n[None, :], tl.zeros((16, 64), tl.float32)
    for t in range(T):
        product = tl.dot(tl.load(a + t * 1024 + m[:, None] * 64 + k[None, :]), tl.load(b + t * 4096 + square(64)))
        scale = tl.load(scale_in + at)
        total += product * scale
        tl.store(scale_out + at, scale + 1)
    tl.store(y + at, total)


@triton.jit
def product(a, b, top, M, K):
    m, n, k = top + tl.arange(0, 128), tl.arange(0, 128), tl.arange(0, 64)
    acc = tl.zeros((128, 128), tl.float32)
    for k0 in range(0, K, 64):
        left = tl.load(a + m[:, None] * 128 + k0 + k[None, :], m[:, None] < M, 0.0)
        acc = tl.dot(left, tl.load(b + n[None, :] * 128 + k0 + k[:, None]), acc)
    return small(acc)


@triton.jit
def store_rows(c, top, M, rows):
    m = top + tl.arange(0, 128)
    tl.store(c + m[:, None] * 128 + tl.arange(0, 128)[None, :], rows, m[:, None] < M)


@triton.jit
def one_tile(a, b, c, M, K):
    store_rows(c, 0, M, product(a, b, 0, M, K))


@triton.jit
def tiles_in_a_loop(a, b, c, M, K):
    for top in range(0, M, 128):
        store_rows(c, top, M, product(a, b, top, M, K))


@triton.jit
def tiles_in_a_while(a, b, c, M, K):
    top = 0
    while top < M:
        store_rows(c, top, M, product(a, b, top, M, K))
        top += 128


@triton.jit
def tiles_from_a_table(a, b, c, tops, M, K, T):
    for t in range(T):
        top = tl.load(tops + t)
        store_rows(c, top, M, product(a, b, top, M, K))


@triton.jit
def flattened_again(a, b, c, M, K, R):
    """Loads may run ahead within the flattened nest, but not of the stores of its earlier run."""
    for _ in range(R):
        for top in tl.range(0, M, 128, flatten=True):
            store_rows(c, top, M, product(a, b, top, M, K))


@triton.jit
def flattened_at_an_address(a, b, offset, M, K):
    """The store goes through the load's own parameter, though that cannot be traced, so no load may run ahead of it."""
    c = (a.to(tl.int64) + 2 * offset).to(a.dtype)
    for top in tl.range(0, M, 128, flatten=True):
        store_rows(c, top, M, product(a, b, top, M, K))


@triton.jit
def layers_at_addresses(x, w, starts, layers, M, K):
    """Each layer makes descriptors at addresses that cannot be traced, and reads what the one before it wrote."""
    for layer in range(layers):
        source = (x.to(tl.int64) + 2 * tl.load(starts + layer)).to(x.dtype)
        target = (x.to(tl.int64) + 2 * tl.load(starts + layer + 1)).to(x.dtype)
        tiles_by_descriptors(source, w, target, M, K)


@triton.jit
def two_layers(x, w, hidden_out, hidden_in, y, M, K):
    store_rows(hidden_out, 0, M, product(x, w, 0, M, K))
    store_rows(y, 0, M, product(hidden_in, w, 0, M, K))


@triton.jit
def two_results(a, b, first, second, M, K):
    result = product(a, b, 0, M, K)
    store_rows(first, 0, M, result)
    store_rows(second, 0, M, result + 1)


@triton.jit
def consume_a_depth(a, b, c, depth, cleared, M):
    K = tl.multiple_of(tl.load(depth), 64)
    tl.store(cleared, 0)
    store_rows(c, 0, M, product(a, b, 0, M, K))


@triton.jit
def replace_a_depth(a, b, c, depth, replaced, M):
    K = tl.multiple_of(tl.load(depth), 64)
    result = product(a, b, 0, M, K)
    tl.store(replaced, 128)
    store_rows(c, 0, M, result)


@triton.jit
def tiles_by_descriptors(a, b, c, M, K):
    left = tl.make_tensor_descriptor(a, [M, 128], [128, 1], [128, 64])
    right = tl.make_tensor_descriptor(b, [128, 128], [128, 1], [128, 64])
    out = tl.make_tensor_descriptor(c, [M, 128], [128, 1], [128, 128])
    for top in range(0, M, 128):
        acc = tl.zeros((128, 128), tl.float32)
        for k0 in range(0, K, 64):
            acc = tl.dot(left.load([top, k0]), right.load([0, k0]).T, acc)
        out.store([top, 0], small(acc))


@triton.jit
def blocks_by_descriptors(x, y, M):
    source = tl.make_tensor_descriptor(x, [M, 64], [64, 1], [32, 64])
    target = tl.make_tensor_descriptor(y, [M, 64], [64, 1], [32, 64])
    for top in range(0, M, 32):
        target.store([top, 0], source.load([top, 0]) + 1)


@triton.jit
def between_proxies(x, by_threads, by_tma, stored_by_tma, read_by_threads, y):
    tl.store(by_threads + square(64), tl.load(x + square(64)) + 1)
    tile = tl.make_tensor_descriptor(by_tma, [64, 64], [64, 1], [64, 64]).load([0, 0])
    tl.make_tensor_descriptor(stored_by_tma, [64, 64], [64, 1], [64, 64]).store([0, 0], tile * 2)
    tl.store(y + square(64), tl.load(read_by_threads + square(64)))


@triton.jit
def halves_by_one_descriptor(x, y, stride):
    target, tile = tl.make_tensor_descriptor(y, [64, 128], [stride, 1], [64, 64]), tl.load(x + square(64))
    target.store([0, 0], tile)
    target.store([0, 64], tile + 1)


@triton.jit
def meet_then_multiply(x, w, arrived, y, PROGRAMS: tl.constexpr):
    tl.atomic_add(arrived, 1)
    while tl.load(arrived, volatile=True) < PROGRAMS:
        pass
    tl.store(y + tl.program_id(0) * 4096 + square(64), tl.dot(tl.load(x + square(64)), tl.load(w + square(64))))


@triton.jit
def multiply_when_ready(ready, a_out, a_in, b, c, K):
    """No producer warp may fetch the operand before the spin has ended."""
    if tl.program_id(0) == 1:
        tl.store(a_out + square(128), 1.0)
        tl.atomic_add(ready, 1, sem="relaxed")
    else:
        while tl.atomic_add(ready, 0, sem="relaxed") == 0:
            pass
        store_rows(c, 0, 128, product(a_in, b, 0, 128, K) + 1)


@triton.jit
def work_while_waiting(arrived, scratch, y, PROGRAMS: tl.constexpr):
    """The loop needs barriers, so its warps must agree on when it ends."""
    i, own = tl.arange(0, 512), tl.program_id(0) * 512
    tl.atomic_add(arrived, 1)
    while tl.load(arrived, volatile=True) < PROGRAMS:
        tl.store(scratch + own + i, tl.load(scratch + own + 511 - i) * 0)
    tl.store(y + own + i, tl.sum(tl.load(scratch + own + i)) + 1)


@triton.jit
def wait_for_all_flags(flags, y, PROGRAMS: tl.constexpr):
    """Each warp holds a copy of the flags, and sums its own."""
    tl.store(y + tl.program_id(0) * 512 + tl.arange(0, 512), 1.0)
    tl.atomic_xchg(flags + tl.program_id(0), 1)
    seen = 0
    while seen < PROGRAMS:
        seen = tl.sum(tl.load(flags + tl.arange(0, PROGRAMS), volatile=True))
    if seen == PROGRAMS:
        i = tl.program_id(0) * 512 + tl.arange(0, 512)
        tl.store(y + i, tl.load(y + (i ^ 511)) + 1)


@triton.jit
def first_thread_signals(x, y, flag, B: tl.constexpr):
    i = tl.arange(0, B)
    tl.store(y + i, tl.load(x + i))
    thread = tl.inline_asm_elementwise("mov.u32 $0, %tid.x;", "=r", [], tl.int32, True, 1)
    if thread == 0:
        tl.atomic_add(flag, tl.load(y + B - 1).to(tl.int32), sem="release")
    tl.store(y + B - 1 - i, i.to(tl.float32))
