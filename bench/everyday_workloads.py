"""The everyday suite's inputs, tilings, expected results and peers, for the kernels of everyday_kernels.py."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
import triton
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from triton.tools.tensor_descriptor import TensorDescriptor

import everyday_kernels as kernels

Tiling = tuple[int, ...]

MATMUL_TILES = [(128, 256, 64, 8, 3), (128, 128, 64, 4, 4), (64, 128, 64, 4, 4)]
ATTENTION_TILES = [(128, 64, 8, 3), (128, 128, 8, 3), (128, 128, 8, 2), (64, 64, 4, 3), (128, 64, 4, 3), (64, 32, 4, 2)]


@dataclass
class Work:
    launch: Callable[..., Tensor]
    """Takes the numbers of a tiling, and returns the result to check."""

    tilings: Sequence[Tiling]
    expected: Callable[[], Tensor]
    peer: Callable[[], object] | None = None
    """The best library's way. Where memory is the limit there is none, and the bytes are given instead of `flops`."""

    flops: float = 0
    read: float = 0
    written: float = 0


WORKLOADS: dict[str, Callable[[], Work]] = {}


def workload(**variants: tuple[object, ...]) -> Callable[[Callable[..., Work]], None]:
    """Registers a function once for each name, with that name's arguments."""
    def register(make: Callable[..., Work]) -> None:
        for name, arguments in variants.items():
            WORKLOADS[name] = functools.partial(make, *arguments)
    return register


def random(*shape: int, dtype: torch.dtype = torch.bfloat16) -> Tensor:
    return torch.randn(shape, device="cuda").to(dtype)


def cudnn(q: Tensor, k: Tensor, v: Tensor, causal: bool) -> Tensor:
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        return functional.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=q.shape[1] != k.shape[1])


@workload(matmul_masked=("masked", 4096, 8192, 4096), matmul_wrapped=("wrapped", 4096, 8192, 4096),
          matmul_wrapped_ragged=("wrapped", 5000, 6144, 4096),
          matmul_flattened=("flattened", 8192, 8192, 2048), matmul_one_loop=("one_loop", 8192, 8192, 2048))
def matmul(form: str, m: int, n: int, k: int) -> Work:
    a, b, c = random(m, k), random(n, k), random(m, n)
    sms = torch.cuda.get_device_properties(0).multi_processor_count

    def launch(bm: int, bn: int, bk: int, warps: int, stages: int) -> Tensor:
        persistent = form in ("flattened", "one_loop")
        grid, strides = (sms, ()) if persistent else (triton.cdiv(m, bm) * triton.cdiv(n, bn), (k, 1, k))
        kernel = getattr(kernels, f"{form}_matmul")
        kernel[(grid,)](a, b, c, m, n, k, *strides, bm, bn, bk, num_warps=warps, num_stages=stages)
        return c
    return Work(launch, MATMUL_TILES, lambda: a @ b.T, lambda: a @ b.T, 2 * m * n * k)


@workload(matmul_block_fp8=(4096, 7168, 4096))
def block_fp8(m: int, n: int, k: int) -> Work:
    a, b, c = random(m, k, dtype=torch.float8_e4m3fn), random(n, k, dtype=torch.float8_e4m3fn), random(m, n)
    sa, sb = torch.rand(m, k // 128, device="cuda"), torch.rand(n // 128, k // 128, device="cuda")
    by_columns = sa.T.contiguous().T

    def launch(bm: int, warps: int, stages: int) -> Tensor:
        grid = (triton.cdiv(m, bm) * n // 128,)
        kernels.block_scaled_matmul[grid](a, sa, b, sb, c, m, n, k, bm, num_warps=warps, num_stages=stages)
        return c

    def expected() -> Tensor:
        scaled_b = b.float() * sb.repeat_interleave(128, 0).repeat_interleave(128, 1)
        return (a.float() * sa.repeat_interleave(128, 1)) @ scaled_b.T
    return Work(launch, [(64, 4, 3), (64, 4, 4), (128, 8, 4)], expected,
                lambda: torch._scaled_mm(a, b.T, by_columns, sb.T, out_dtype=torch.bfloat16), 2 * m * n * k)


@workload(experts_prefill=(8192, 64, 4, 1536, 2048,
                           [(128, 256, 64, 8, 4), (128, 128, 64, 8, 3), (64, 128, 64, 4, 3)]),
          experts_decode=(64, 64, 4, 1536, 2048, [(16, 64, 128, 4, 3), (16, 128, 128, 4, 4), (16, 32, 64, 4, 3)]))
def experts(tokens: int, count: int, top: int, n: int, k: int, tilings: list[Tiling]) -> Work:
    """The peer gets its rows gathered already, and does not scatter its results."""
    x, w, y = random(tokens, k), random(count, n, k), random(tokens * top, n)
    owner = torch.rand(tokens, count, device="cuda").topk(top).indices.flatten()
    order, sizes = owner.argsort(), owner.bincount(minlength=count)
    rows, ends = x[order // top], sizes.cumsum(0).int()

    @functools.cache
    def blocks(bm: int) -> tuple[Tensor, Tensor, Tensor]:
        parts = order.split(sizes.tolist())
        slots = torch.cat([functional.pad(part, (0, -len(part) % bm), value=tokens * top) for part in parts])
        owners = torch.arange(count, device="cuda").repeat_interleave((sizes + bm - 1) // bm)
        return slots.int(), owners.int(), torch.tensor([len(slots)], device="cuda", dtype=torch.int32)

    def launch(bm: int, bn: int, bk: int, warps: int, stages: int) -> Tensor:
        grid = (len(blocks(bm)[1]) * triton.cdiv(n, bn),)
        kernels.expert_matmul[grid](x, w, y, *blocks(bm), tokens * top, n, k, top, bm, bn, bk,
                                    num_warps=warps, num_stages=stages)
        return y

    def peer() -> Tensor:
        return torch._grouped_mm(rows, w.transpose(1, 2), ends)
    if tokens > 256:
        return Work(launch, tilings, lambda: peer()[order.argsort()], peer, 2 * tokens * top * n * k)
    return Work(launch, tilings, lambda: peer()[order.argsort()], read=int((sizes > 0).sum()) * n * k * 2)


@workload(attention_64=(64, False, 4096), attention_128=(128, False, 4096), attention_128_causal=(128, True, 8192),
          attention_128_causal_short=(128, True, 1024), attention_256_causal=(256, True, 4096))
def attention(d: int, causal: bool, s: int) -> Work:
    batch, heads = 16384 // s, 4096 // d
    q, k, v = random(batch, s, heads, d), random(batch, s, heads // 4, d), random(batch, s, heads // 4, d)
    out, lse = torch.empty_like(q), random(batch, s, heads, dtype=torch.float32)
    starts = torch.arange(batch + 1, device="cuda", dtype=torch.int32) * s

    def launch(bm: int, bn: int, warps: int, stages: int) -> Tensor:
        kernels.attention[(s // bm, heads, batch)](q, k, v, out, lse, starts, d**-0.5, heads * d, heads // 4 * d, 4, d,
                                                   causal, bm, bn, num_warps=warps, num_stages=stages)
        return out

    def peer() -> Tensor:
        return cudnn(q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), causal).transpose(1, 2)
    tilings = ATTENTION_TILES if d < 256 else [(128, 64, 8, 2), (128, 32, 8, 3), (64, 32, 4, 2)]
    return Work(launch, tilings, peer, peer, 4 * batch * heads * s * s * d / (1 + causal))


@workload(attention_descriptors_128=(128, False, 4096), attention_descriptors_128_causal=(128, True, 8192))
def attention_by_descriptors(d: int, causal: bool, s: int) -> Work:
    q, k, v, out = (random(16384 // s, 32, s, d) for _ in range(4))

    def launch(bm: int, bn: int, warps: int, stages: int) -> Tensor:
        parts = [TensorDescriptor.from_tensor(t.view(-1, d), [rows, d])
                 for t, rows in ((q, bm), (k, bn), (v, bn), (out, bm))]
        kernels.attention_by_descriptors[(s // bm, len(q) * 32)](*parts, d**-0.5, s, d, causal, bm, bn,
                                                                 num_warps=warps, num_stages=stages)
        return out

    def peer() -> Tensor:
        return cudnn(q, k, v, causal)
    return Work(launch, ATTENTION_TILES[:4], peer, peer, 4 * len(q) * 32 * s * s * d / (1 + causal))


@workload(attention_backward_64=(64, 4096), attention_backward_128=(128, 4096))
def attention_backward(d: int, s: int) -> Work:
    """The rate counts the peer's five products. These two kernels do seven."""
    q, k, v, dout = (random(4, 2048 // d, s, d) for _ in range(4))
    leaves = [t.detach().requires_grad_() for t in (q, k, v)]
    out, grads = cudnn(leaves[0], leaves[1], leaves[2], True), random(3, *q.shape)
    lse = torch.ops.aten._scaled_dot_product_flash_attention(q, k, v, is_causal=True)[1] * kernels.LOG2E.value
    shared = (q, k, v, dout, lse, (out.detach().float() * dout).sum(-1))

    def launch(kept: int, streamed: int, warps: int, stages: int) -> Tensor:
        grid, options = (s // kept, 4 * q.shape[1]), dict(num_warps=warps, num_stages=stages)
        kernels.attention_key_gradients[grid](*shared, grads[1], grads[2], d**-0.5, s, d, streamed, kept, **options)
        kernels.attention_query_gradients[grid](*shared, grads[0], d**-0.5, s, d, kept, streamed, **options)
        return grads

    def peer() -> Tensor:
        return torch.autograd.grad(out, leaves, dout, retain_graph=True)
    tilings = [(128, 64, 8, 3), (64, 64, 4, 2), (128, 32, 4, 3), (64, 32, 4, 3)]
    return Work(launch, tilings, lambda: torch.stack(peer()), peer, 5 * q.numel() * s)


@workload(paged_decode=(64, 1, 4096, [(16, 32, 4, 3), (16, 64, 4, 3), (16, 128, 4, 2)]),
          paged_prefill=(4, 4096, 4096, [(128, 64, 8, 3), (64, 64, 4, 3), (128, 128, 8, 2), (16, 32, 4, 3)]))
def paged(batch: int, new: int, s: int, tilings: list[Tiling]) -> Work:
    """Pages of 16 tokens in a random order. The peer reads a contiguous cache."""
    q, out = random(batch, new, 32, 128), random(batch, new, 32, 128)
    k, v = random(batch * s // 16, 16, 8, 128), random(batch * s // 16, 16, 8, 128)
    table = torch.randperm(len(k), device="cuda").int()
    lengths = torch.full((batch,), s, device="cuda", dtype=torch.int32)
    keys, values = (t[table].view(batch, s, 8, 128).transpose(1, 2) for t in (k, v))

    def launch(bm: int, bn: int, warps: int, stages: int) -> Tensor:
        grid = (triton.cdiv(new * 4, bm), 8, batch)
        kernels.paged_attention[grid](q, k, v, out, table, lengths, 128**-0.5, new, s // 16, 4, 8, 128, 16, bm, bn,
                                      num_warps=warps, num_stages=stages)
        return out

    def peer() -> Tensor:
        return cudnn(q.transpose(1, 2), keys, values, new > 1).transpose(1, 2)
    if new > 1:
        return Work(launch, tilings, peer, peer, 2 * q.numel() * s)
    return Work(launch, tilings, peer, read=2 * k.nbytes)


@workload(linear_attention=(128, 2048, 128))
def linear_attention(heads: int, s: int, d: int) -> Work:
    q, k, v, out = (random(heads, s, d) for _ in range(4))

    def launch(bv: int, warps: int, stages: int) -> Tensor:
        kernels.linear_attention[(d // bv, heads)](q, k, v, out, s, d, bv, 64, num_warps=warps, num_stages=stages)
        return out
    return Work(launch, [(64, 4, 3), (128, 8, 3), (64, 4, 2)], lambda: (q @ k.mT).tril_() @ v,
                read=3 * q.nbytes, written=q.nbytes)


@workload(rows_cross_entropy=(2048, 128256))
def cross_entropy(m: int, v: int) -> Work:
    logits, labels, loss = random(m, v), torch.randint(v, (m,), device="cuda"), random(m, dtype=torch.float32)

    def launch(block: int, warps: int) -> Tensor:
        kernels.cross_entropy[(m,)](logits, labels, loss, v, block, num_warps=warps)
        return loss
    return Work(launch, [(32768, 32), (4096, 8), (1024, 4)],
                lambda: functional.cross_entropy(logits.float(), labels, reduction="none"), read=logits.nbytes)


@workload(rows_softmax=(16384, 5120, [(8,), (4,), (16,)]), rows_softmax_wide=(2048, 50257, [(32,), (16,)]))
def softmax(m: int, n: int, tilings: list[Tiling]) -> Work:
    x, y = random(m, n), random(m, n)

    def launch(warps: int) -> Tensor:
        kernels.softmax[(m,)](x, y, n, triton.next_power_of_2(n), num_warps=warps)
        return y
    return Work(launch, tilings, lambda: x.float().softmax(1), read=x.nbytes, written=y.nbytes)


@workload(rows_norm_backward=(16384, 4096))
def norm_backward(m: int, n: int) -> Work:
    x, weight, dy, dx = random(m, n), random(n), random(m, n), random(m, n)
    partial = random(528, n, dtype=torch.float32)

    def launch(programs: int, warps: int) -> Tensor:
        kernels.norm_gradients[(programs,)](x, weight, dy, dx, partial, m, n, n, num_warps=warps)
        return dx

    def expected() -> Tensor:
        leaf = x.float().requires_grad_()
        return torch.autograd.grad(functional.rms_norm(leaf, (n,), weight.float(), 1e-6), leaf, dy.float())[0]
    return Work(launch, [(132, 8), (132, 16), (264, 8)], expected, read=2 * x.nbytes, written=x.nbytes)


@workload(rows_quantize=(8192, 7168))
def quantize(m: int, k: int) -> Work:
    x, codes = random(m * k // 128, 128), random(m, k, dtype=torch.float8_e4m3fn)
    scales = random(m * k // 128, dtype=torch.float32)

    def launch(warps: int) -> Tensor:
        kernels.quantize_groups[(len(x),)](x, codes, scales, 128, num_warps=warps, num_stages=1)
        return scales
    return Work(launch, [(1,), (4,)], lambda: x.float().abs().amax(1) / 448,
                read=x.nbytes, written=codes.nbytes + scales.nbytes)


@workload(rows_chunk_sums=(262144, 128))
def chunk_sums(m: int, d: int) -> Work:
    x, y = random(m, d, dtype=torch.float32), random(m, d, dtype=torch.float32)

    def launch(bd: int, warps: int) -> Tensor:
        kernels.chunk_sums[(m // 64, d // bd)](x, y, d, 64, bd, num_warps=warps)
        return y
    return Work(launch, [(32, 4), (64, 8), (64, 2)], lambda: x.view(-1, 64, d).cumsum(1).view(m, d),
                read=x.nbytes, written=y.nbytes)


@workload(rows_matrix_vector=(14336, 4096))
def matrix_vector(n: int, k: int) -> Work:
    w, x, y = random(n, k), random(k), random(n)

    def launch(bn: int, bk: int, warps: int) -> Tensor:
        kernels.matrix_vector[(n // bn,)](w, x, y, k, bn, bk, num_warps=warps)
        return y
    return Work(launch, [(32, 128, 4), (8, 512, 4), (64, 64, 4)], lambda: w.float() @ x.float(), read=w.nbytes)


@workload(fused_rotary=(8, 2048, 32, 64))
def rotary(batch: int, s: int, heads: int, d: int) -> Work:
    x, y = random(batch, s, heads, d), random(batch, s, heads, d)
    angles = torch.outer(torch.arange(s), 1e4**-(torch.arange(d // 2) / (d // 2))).cuda()

    def launch(block: int, warps: int) -> Tensor:
        grid = (triton.cdiv(x.numel(), block),)
        kernels.rotary[grid](x, angles, y, x.numel(), s, heads, d, block, num_warps=warps)
        return y

    def expected() -> Tensor:
        both = angles.repeat(1, 2)[:, None]
        return x * both.cos() + torch.cat([-x[..., d // 2:], x[..., :d // 2]], -1) * both.sin()
    return Work(launch, [(1024, 4), (512, 8)], expected, read=x.nbytes, written=y.nbytes)


@workload(fused_log_sum=(8192, 32000))
def log_sum(m: int, n: int) -> Work:
    x, y = random(m, n), random(m, dtype=torch.float32)

    def launch(block: int, warps: int) -> Tensor:
        kernels.running_log_sum[(m,)](x, y, n, block, num_warps=warps, num_stages=1)
        return y
    return Work(launch, [(2048, 16), (1024, 4)], lambda: x.float().logsumexp(1), read=x.nbytes)
