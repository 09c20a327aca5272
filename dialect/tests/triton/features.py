"""Writes the TTIR of kernels that use every feature of Triton's language: features.py DIR. Needs no GPU.

NAME.raw.ttir is what the front end makes and NAME.ttir what its first passes leave. A kernel that the installed
release cannot compile is reported and skipped.
"""

import sys
from pathlib import Path

import triton
import triton.language as tl
from triton._C.libtriton import ir, nvidia
from triton.backends.compiler import GPUTarget
from triton.language.extra import libdevice

KERNELS = []


def kernel(*signature):
    def register(function):
        KERNELS.append((triton.jit(function), signature))

    return register


@kernel("*i32", "*u32", "*i64", "i32")
def integers(p, q, r, n):
    i = tl.arange(0, 64)
    a, b = tl.load(p + i), tl.load(q + i)
    tl.assume(n > 0)
    tl.store(
        p + i, ((a + n) * a // n % n - (a << 2) | (a >> 1) & ~a ^ -a) + tl.abs(a) + tl.minimum(a, n) + tl.maximum(a, n)
    )
    tl.store(q + i, b // b + b % b + (b >> 3) + tl.umulhi(b, b) + tl.minimum(b, b + 1) + tl.maximum(b, b + 2))
    flags = (a < n) & (a >= 1) | (b <= b + 1) ^ (b > 3) & (a != 0)
    tl.store(r + i, a.to(tl.int64) + b.to(tl.int64) + a.to(tl.int8) + tl.where(flags, -1, tl.cdiv(n, 3)))
    tl.store(r, tl.program_id(1) + tl.num_programs(2) + p.to(tl.int64))
    tl.store(tl.load(r).to(tl.pointer_type(tl.float16)), 1.5)
    tl.store(p.to(tl.pointer_type(tl.int1)) + i, flags)


@kernel("*fp32", "*fp16", "*bf16", "*fp64", "fp32")
def floats(p, h, b, d, s):
    i = tl.arange(0, 64)
    x = tl.load(p + i)
    y = tl.exp(x) + tl.exp2(x) - tl.log(x) * tl.log2(x) / tl.sin(x) % tl.cos(x) + tl.sqrt(x) + tl.rsqrt(x) + tl.erf(x)
    y += tl.floor(x) + tl.ceil(x) + tl.abs(x) + tl.fma(x, y, x) + tl.sqrt_rn(x) + tl.div_rn(x, y) + tl.fdiv(x, y) - (-x)
    y += tl.minimum(x, s) + tl.maximum(x, s) + tl.minimum(x, y, tl.PropagateNan.ALL) + tl.sigmoid(x)
    y += tl.maximum(x, y, tl.PropagateNan.ALL) + tl.clamp(x, -s, s) + tl.clamp(x, y, s, tl.PropagateNan.ALL)
    y = (
        tl.where((x != y) | (x <= 1e-6), y * 1.4426950408889634, float("-inf"))
        + libdevice.tanh(x)
        + libdevice.pow(x, y)
    )
    tl.store(h + i, y.to(tl.float16, fp_downcast_rounding="rtz") + x.to(tl.float16) * 0.1)
    tl.store(b + i, y.to(tl.float8e5).to(tl.bfloat16) + y.to(tl.float8e4nv).to(tl.bfloat16) * 3.14159)
    tl.store(d + i, x.to(tl.float64) * 0.1 + x.to(tl.int32) + x.to(tl.uint32) + x.to(tl.int32, bitcast=True))
    tl.store(h + i, x.to(tl.float8e4b15).to(tl.float16))


@kernel("*fp32", "*i32")
def shapes(p, q):
    i = tl.max_constancy(tl.max_contiguous(tl.multiple_of(tl.arange(0, 64), 16), 16), 1)
    x, k = tl.load(p + i), tl.load(q + i)
    m = tl.permute(tl.reshape(x, (2, 4, 8)), (2, 0, 1)).reshape(8, 8, can_reorder=True).T
    a, b = tl.split(tl.join(m, m + 1))
    y = tl.ravel(tl.broadcast_to(tl.expand_dims(tl.sum(a * b, 0), 1), (8, 8))) + tl.gather(x, k, 0)
    tl.store(p + tl.arange(0, 128), tl.cat(x, y, can_reorder=True) + tl.interleave(x, y))
    tl.store(q + tl.arange(0, 32), tl.histogram(k, 32) + tl.histogram(k, 32, mask=k > 0) + tl.zeros((32,), tl.int32))
    tl.store(p, tl.load(p + tl.arange(0, 1)).item())
    tl.store(p + tl.arange(0, 2), tl.join(tl.load(p), tl.load(p + 1)))


@triton.jit
def affine(a, b, c, d):
    return a * c, b * c + d


@triton.jit
def sign(a, b):
    if a < b:
        return -1
    elif a == b:
        return 0
    return 1


@kernel("*fp32", "*i32")
def reductions(p, q):
    i = tl.arange(0, 16)
    x = tl.load(p + i[:, None] * 16 + i[None, :])
    a, b = tl.associative_scan((x, x), 1, affine, reverse=True)
    c, d = tl.reduce((a, b), 0, affine)
    tl.store(p + i, c + d + tl.max(tl.cumsum(x, 0), 1) + tl.min(x))
    tl.store(q + i, tl.argmin(x, 1) + tl.xor_sum(i, 0) + tl.map_elementwise(sign, c, d))


@kernel("*fp32", "i32")
def library(p, seed):
    i = tl.arange(0, 16)
    x = tl.load(p + i)
    tl.store(p + i, tl.flip(tl.sort(x), 0) + tl.softmax(x) + tl.randn(seed, i) + tl.cumprod(x, 0))
    tl.store(p + tl.arange(0, 4), tl.topk(x, 4))


@kernel("*fp32", "*i32", "*kfp16", "*u64", "i32")
def memory(p, q, c, r, n):
    i = tl.arange(0, 64)
    x = tl.load(p + i, i < n, 0.0, cache_modifier=".cg", eviction_policy="evict_last", volatile=True)
    tl.store(p + i, x + tl.load(c + i, eviction_policy="evict_first"), i < n, cache_modifier=".wt")
    k = tl.atomic_add(q + i, 1, i < n, sem="acquire", scope="cta") + tl.atomic_xchg(q, n, sem="release", scope="sys")
    k += tl.atomic_and(q + i, k) + tl.atomic_or(q + i, k) + tl.atomic_xor(q + i, k) + tl.atomic_min(q + i, k)
    tl.atomic_cas(q + i, k, k + 1)
    tl.atomic_cas(q, 0, 1, sem="relaxed")
    tl.atomic_max(r, 7)
    tl.atomic_max(p + i, tl.atomic_add(p + i, x) + tl.atomic_xchg(p + i, x))
    tl.debug_barrier()


@kernel("*fp16", "i32")
def block_pointers(p, n):
    block = tl.make_block_ptr(p, (n, n), (n, 1), (0, 0), (32, 16), (1, 0))
    for _ in range(n):
        tl.store(block, tl.load(block, boundary_check=(0, 1), padding_option="nan"), boundary_check=(1,))
        block = tl.advance(block, (0, 16))


@kernel("*i32", "tensordesc<u8[1, 32, 64]>", "i32")
def descriptors(p, given, n):
    made = tl.make_tensor_descriptor(p, [n, n], [n, 1], [32, 64])
    x = made.load([0, n]) + given.load([n, 0, 0]).reshape(32, 64)
    made.store([n, 0], x)
    made.atomic_add([0, 0], x)
    made.atomic_max([0, 0], x)
    rows = tl.make_tensor_descriptor(p, [n, n], [n, 1], [1, 64])
    rows.scatter(rows.gather(tl.arange(0, 32), n), tl.arange(0, 32), 0)
    padded = tl.make_tensor_descriptor(p.to(tl.pointer_type(tl.float32)), [n], [1], [64], padding_option="nan")
    padded.store([0], padded.load([n]))


@triton.jit(noinline=True)
def pair(a, b):
    if a > b:
        return a, b
    return b, a


@kernel("*fp32", "i32", "i64", "u32")
def control(p, n, wide, unsigned):
    if n == 0:
        return
    x, k = tl.zeros((16,), tl.float32), 0
    for i in tl.range(0, n, 2, num_stages=3, loop_unroll_factor=2, flatten=True, disable_licm=True):
        for _ in range(wide, 0, -1):
            x += i
        if i % 3 == 0:
            k += 1
        elif i > 7 and n < 100:
            tl.store(p, 1.0)
    for _ in tl.range(unsigned, warp_specialize=True, disallow_acc_multi_buffer=True):
        tl.store(p, 2.0)
    while k < n:
        k, n = pair(k + 1, n)
    while tl.load(p) > 0:
        pass
    tl.store(p + tl.arange(0, 16), x if k > 3 else -x)


@kernel("*fp32", "*u8", "i32")
def debugging(p, q, n):
    i = tl.arange(0, 16)
    x = tl.load(p + i)
    tl.device_print('x "and"\tn', x, n)
    tl.device_print("bits", tl.load(q), hex=True)
    tl.device_print("nothing")
    tl.device_assert(x > 0, "x ≤ 0")
    tl.device_assert(n > 0, "n")
    clock = tl.inline_asm_elementwise("mov.u64 $0, %clock64;", "=l", [], tl.int64, is_pure=False, pack=1)
    a, b = tl.inline_asm_elementwise(
        "{\n\tmov.b32 $0, $2;\n\tmov.b32 $1, $2;\n}", "=r,=r,r", [tl.load(q + i)], (tl.int8, tl.int8), True, 4
    )
    tl.store(q + i, a + b + clock)


@kernel("*fp32", "*i8", "*fp8e4nv", "*u8")
def dots(p, q, e, u):
    i = tl.arange(0, 128)
    at = i[:, None] * 128 + i[None, :]
    x, k, f, packed = tl.load(p + at), tl.load(q + at), tl.load(e + at), tl.load(u + at)
    y = tl.dot(x, x, input_precision="tf32x3") + tl.dot(x, x, input_precision="ieee") + tl.dot(k, k)
    y += tl.dot(f, f.to(tl.float32).to(tl.float8e5), max_num_imprecise_acc=32)
    y += tl.dot(x.to(tl.float16), x.to(tl.float16), out_dtype=tl.float16)
    scales = tl.load(u + i[:, None] * 4 + tl.arange(0, 4)[None, :])
    y = tl.dot_scaled(f, scales, "e4m3", x.to(tl.bfloat16), None, "bf16", y, fast_math=True)
    y = tl.dot_scaled(x.to(tl.float16), None, "fp16", packed, scales, "e5m2", y)
    y = tl.dot_scaled(f, None, "e4m3", f, None, "e4m3", y)
    half = tl.load(u + i[:, None] * 64 + tl.arange(0, 64)[None, :])
    y = tl.dot_scaled(f, scales, "e4m3", half, scales, "e2m1", y, rhs_k_pack=False)
    fine = tl.load(e + i[:, None] * 16 + tl.arange(0, 16)[None, :])
    tl.store(p + at, tl.dot_scaled(packed, fine, "e2m1", packed, fine, "e2m1", y))


@kernel("*i32", "*fp32", "i32")
def since_3_9(q, p, n):
    tl.extra.cuda.gdc_wait()
    i = tl.arange(0, 64)
    done = tl.atomic_poll(q, 1) & tl.atomic_poll(q + i, n, sem="relaxed", scope="sys", timeout_ns=n)
    x = tl.atomic_load(p + i, done) + tl.atomic_load(p, sem="relaxed", scope="cta")
    tl.atomic_store(p + i, tl.fdiv(x, -x, approx=True), done)
    tl.extra.cuda.gdc_launch_dependents()


def main():
    folder, target = Path(sys.argv[1]), GPUTarget("cuda", 100, 32)
    folder.mkdir(parents=True, exist_ok=True)
    backend = triton.compiler.make_backend(target)
    for function, signature in KERNELS:
        name = function.__name__
        options = backend.parse_options({"debug": name == "debugging", "sanitize_overflow": False})
        context = ir.context()
        ir.load_dialects(context)
        nvidia.load_dialects(context)
        source = triton.compiler.ASTSource(function, dict(zip(function.arg_names, signature)))
        try:
            codegen = backend.get_codegen_implementation(options)
            module = source.make_ir(target, options, codegen, backend.get_module_map(), context)
            (folder / f"{name}.raw.ttir").write_text(str(module))
            (folder / f"{name}.ttir").write_text(str(backend.make_ttir(module, {}, options, target.arch)))
        except Exception as error:
            print(f"{name}: {str(error)[-300:]}")


if __name__ == "__main__":
    main()
