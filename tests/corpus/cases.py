"""Launches of the kernels in kernels.py, with inputs drawn from a seed and answers computed in float64."""

from dataclasses import dataclass

import numpy as np
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e5m2

f16, bf16, e4m3, e5m2, f32, f64 = np.float16, bfloat16, float8_e4m3fn, float8_e5m2, np.float32, np.float64
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


@dataclass
class Case:
    kernel: str
    args: dict  # by parameter name: arrays, ints, floats, or None
    constants: dict
    grid: tuple
    expected: dict  # by parameter name
    tolerance: float  # on |out - expected| / |expected|, in the Frobenius norm; 0 means exact
    num_warps: int = 4
    num_stages: int = 3
    targets: tuple = (80, 89, 90, 100, 120)

    def runs_on(self, target):
        """A target runs what the first of its family does. 75 has 64 KB of shared memory, and gets small tiles."""
        if target == 75:
            return 80 in self.targets and self.constants.get("BM", 0) <= 64
        return {86: 80, 103: 100, 110: 100, 121: 120}.get(target, target) in self.targets


def cdiv(a, b):
    return -(-a // b)


def draw(rng, shape, dtype):
    if dtype == np.int8:
        return rng.integers(-128, 128, shape, dtype=np.int8)
    return rng.standard_normal(shape).astype(dtype)


def poison(shape, dtype):
    return np.full(shape, 12345 if np.issubdtype(dtype, np.integer) else np.nan, dtype)


def matmul(rng, dtype, out, tolerance, order="NT", shape=(200, 272, 320), tile=(128, 128, 64), precision=None,
           **options):
    (M, N, K), (BM, BN, BK) = shape, tile
    a, b = draw(rng, (M, K), dtype), draw(rng, (K, N), dtype)
    want = a.astype(f64) @ b.astype(f64)
    a, a_m, a_k = (a, K, 1) if order[0] == "N" else (a.T.copy(), 1, M)
    b, b_k, b_n = (b, N, 1) if order[1] == "N" else (b.T.copy(), 1, K)
    acc = {np.int8: "int32", f64: "float64"}.get(dtype, "float32")
    args = dict(a=a, b=b, c=poison((M, N), out), M=M, N=N, K=K, a_m=a_m, a_k=a_k, b_k=b_k, b_n=b_n)
    constants = dict(BM=BM, BN=BN, BK=BK, ACC=acc, PRECISION=precision)
    return Case("matmul", args, constants, (cdiv(M, BM) * cdiv(N, BN),), dict(c=want), tolerance, **options)


def persistent(rng, M=336, N=528, K=208):
    a, b = draw(rng, (M, K), bf16), draw(rng, (N, K), bf16)
    args = dict(a=a, b=b, c=poison((M, N), bf16), M=M, N=N, K=K)
    want = a.astype(f64) @ b.astype(f64).T
    return Case("persistent_matmul", args, dict(BM=128, BN=256, BK=64), (4,), dict(c=want), 3e-3, 8, 3, (90, 100))


def batched(rng):
    a, b = draw(rng, (8, 32, 64), f16), draw(rng, (8, 64, 16), f16)
    args = dict(a=a, b=b, c=poison((8, 32, 16), f32))
    return Case("batched_dot", args, dict(B=4, M=32, N=16, K=64), (2,), dict(c=a.astype(f64) @ b.astype(f64)), 1e-5)


def split_k(rng, M=19, N=112, K=784):
    a, b, bias = draw(rng, (M, K), f16), draw(rng, (N, K), f16), draw(rng, N, f16)
    args = dict(a=a, b=b, bias=bias, c=np.zeros((M, N), f32), alpha=0.25, M=M, N=N, K=K)
    want = 0.25 * (a.astype(f64) @ b.astype(f64).T) + bias
    return Case("split_k_addmm", args, dict(BM=16, BN=64, BK=64), (2, 2, 3), dict(c=want), 1e-5)


def mx_operand(rng, rows, K, kind):
    """The stored operand, its E8M0 scales (none for bf16), and the values that they stand for."""
    if kind == "bf16":
        x = draw(rng, (rows, K), bf16)
        return x, None, x.astype(f64)
    if kind == "e2m1":
        x = rng.integers(0, 256, (rows, K // 2), dtype=np.uint8)
        values = E2M1[np.stack([x & 15, x >> 4], -1).reshape(rows, K)]
    else:
        x = draw(rng, (rows, K), {"e4m3": e4m3, "e5m2": e5m2}[kind])
        x, values = x.view(np.uint8), x.astype(f64)
    scales = rng.integers(123, 131, (rows, K // 32), dtype=np.uint8)
    return x, scales, values * np.repeat(np.exp2(scales - 127.0), 32, 1)


def scaled(rng, A, B, M=256, N=256, K=384):
    (a, sa, x), (b, sb, y) = mx_operand(rng, M, K, A), mx_operand(rng, N, K, B)
    args = dict(a=a, sa=sa, b=b, sb=sb, c=poison((M, N), f32), M=M, N=N, K=K)
    targets = (89, 90, 100, 120) if "e4m3" in (A, B) else (80, 89, 90, 100, 120)
    constants = dict(A=A, B=B, BM=128, BN=128, BK=128)
    return Case("scaled_matmul", args, constants, (4,), dict(c=x @ y.T), 1e-4, 8, 2, targets)


def block_fp8(rng, M=100, N=256, K=384):
    a, b = draw(rng, (M, K), e4m3), draw(rng, (N, K), e4m3)
    sa, sb = rng.uniform(0.5, 2, (M, K // 128)).astype(f32), rng.uniform(0.5, 2, (N // 128, K // 128)).astype(f32)
    want = (a.astype(f64) * np.repeat(sa, 128, 1)) @ (b.astype(f64) * np.kron(sb, np.ones((128, 128)))).T
    args = dict(a=a, sa=sa, b=b, sb=sb, c=poison((M, N), bf16), M=M, N=N, K=K)
    return Case("block_fp8_matmul", args, dict(BM=64), (4,), dict(c=want), 3e-3, targets=(89, 90, 100, 120))


def int4(rng, M, BM, N=256, K=384):
    a, w = draw(rng, (M, K), f16), rng.integers(0, 256, (N, K // 2), dtype=np.uint8)
    scales, zeros = rng.uniform(0.01, 0.1, (N, K // 128)).astype(f16), rng.integers(0, 16, (N, K // 128)).astype(f16)
    codes = np.stack([w & 15, w >> 4], -1).reshape(N, K).astype(f64)
    want = a.astype(f64) @ ((codes - np.repeat(zeros, 128, 1)) * np.repeat(scales, 128, 1)).T
    args = dict(a=a, w=w, scales=scales, zeros=zeros, c=poison((M, N), f16), M=M, N=N, K=K)
    return Case("int4_matmul", args, dict(BM=BM, BN=64, GROUP=128), (cdiv(M, BM) * N // 64,), dict(c=want), 1e-3, 4, 2)


def grouped(rng, sizes=(70, 0, 1, 133), N=128, K=192):
    ends = np.cumsum(sizes).astype(np.int32)
    x, w = (draw(rng, (ends[-1], K), f32) / 8).astype(bf16), draw(rng, (len(sizes), 2 * N, K), bf16)
    y = np.concatenate([x[e - s:e].astype(f64) @ w[g].astype(f64).T for g, (s, e) in enumerate(zip(sizes, ends))])
    want = y[:, 0::2] / (1 + np.exp(-y[:, 0::2])) * y[:, 1::2]
    args = dict(x=x, w=w, ends=ends, out=poison(want.shape, bf16), N=N, K=K)
    return Case("grouped_swiglu", args, dict(BM=64, BN=64, BK=64), (len(sizes), N // 64), dict(out=want), 3e-3)


def attention(rng, heads=2, S=208, D=64):
    q, k, v = (draw(rng, (heads, S, D), f16) for _ in range(3))
    p = np.tril(np.exp(q.astype(f64) @ k.astype(f64).transpose(0, 2, 1) / 8))
    want = p / p.sum(-1, keepdims=True) @ v.astype(f64)
    args = dict(q=q, k=k, v=v, out=poison(q.shape, f16), scale=0.125, S=S)
    return Case("causal_attention", args, dict(D=D, BM=128, BN=64), (cdiv(S, 128), heads), dict(out=want), 1e-3, 8)


def rms_norm(rng, M=5, N=3000):
    x, gain = draw(rng, (M, N), bf16), draw(rng, N, f32)
    want = x.astype(f64) / np.sqrt((x.astype(f64) ** 2).mean(1, keepdims=True) + 1e-6) * gain
    args = dict(x=x, gain=gain, out=poison((M, N), bf16), N=N)
    return Case("rms_norm", args, dict(BN=4096), (M,), dict(out=want), 3e-3)


def route(rng, M=64, E=128):
    logits = draw(rng, (M, E), f32)
    p = np.exp(logits.astype(f64))
    args = dict(logits=logits, best=poison(M, np.int32), running=poison((M, E), f32))
    want = dict(best=logits.argmax(1), running=np.cumsum(p / p.sum(1, keepdims=True), 1))
    return Case("route", args, dict(E=E, BM=16), (M // 16,), want, 1e-5)


FP8_TARGETS = (89, 90, 100, 120)
CASES = {
    "matmul_f16_nn": lambda r: matmul(r, f16, f16, 5e-4, "NN"),
    "matmul_f16_tn": lambda r: matmul(r, f16, f32, 1e-5, "TN", (208, 272, 320)),
    "matmul_f16_odd": lambda r: matmul(r, f16, f32, 1e-5, "NN", (67, 131, 99), (64, 64, 32)),
    "matmul_f16_small_tile": lambda r: matmul(r, f16, f32, 1e-5, "NT", (19, 48, 80), (16, 16, 16)),
    "matmul_bf16_wide": lambda r: matmul(r, bf16, bf16, 3e-3, "NT", tile=(128, 256, 64), num_warps=8),
    "matmul_e4m3": lambda r: matmul(r, e4m3, f32, 2e-3, tile=(128, 128, 128), num_warps=8, targets=FP8_TARGETS),
    "matmul_e5m2_nn": lambda r: matmul(r, e5m2, f32, 2e-3, "NN"),
    "matmul_i8": lambda r: matmul(r, np.int8, np.int32, 0, tile=(128, 128, 128), num_warps=8),
    "matmul_tf32": lambda r: matmul(r, f32, f32, 2e-3, tile=(128, 64, 32), precision="tf32"),
    "matmul_tf32x3": lambda r: matmul(r, f32, f32, 5e-6, tile=(64, 64, 32), precision="tf32x3"),
    "matmul_f32_ieee": lambda r: matmul(r, f32, f32, 1e-6, "NN", tile=(64, 64, 16), precision="ieee"),
    "matmul_f64": lambda r: matmul(r, f64, f64, 1e-14, tile=(64, 64, 16), precision="ieee"),
    "persistent_bf16": persistent,
    "batched_f16": batched,
    "split_k_addmm": split_k,
    "scaled_bf16_mxfp4": lambda r: scaled(r, "bf16", "e2m1"),
    "scaled_mxfp4_bf16": lambda r: scaled(r, "e2m1", "bf16"),
    "scaled_mxfp8_mxfp8": lambda r: scaled(r, "e4m3", "e4m3"),
    "scaled_mxe5m2_mxfp4": lambda r: scaled(r, "e5m2", "e2m1"),
    "scaled_mxfp4_mxfp4": lambda r: scaled(r, "e2m1", "e2m1"),
    "block_fp8": block_fp8,
    "int4_decode": lambda r: int4(r, 3, 16),
    "int4_prefill": lambda r: int4(r, 200, 128),
    "grouped_swiglu": grouped,
    "causal_attention": attention,
    "rms_norm": rms_norm,
    "route": route,
}
