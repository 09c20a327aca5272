"""The kernels of `math_cost.py` and `math_error.py`, and their machine code. Needs Triton, and no GPU."""

import fnmatch
import inspect
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import get_ptxas
from triton.language.extra.cuda import libdevice

from math_error import BLOCK

# The names without `tl.` are libdevice's. `sincos` takes both of one value.
FUNCTIONS = """
    tl.exp tl.sqrt tl.rsqrt divide sincos exp exp2 exp10 expm1 log log2 log10 log1p pow sin cos tan sinpi cospi asin
    acos atan atan2 sinh cosh tanh asinh acosh atanh erf erfc erfcx erfinv erfcinv normcdf normcdfinv lgamma tgamma sqrt
    rsqrt cbrt rcbrt hypot rhypot fmod remainder rint round trunc copysign fdim logb nextafter
    cyl_bessel_i0 cyl_bessel_i1 j0 j1 y0 y1
""".split()


@triton.jit
def apply(xs: tl.tensor, ys: tl.tensor, out: tl.tensor, NAME: tl.constexpr, F: tl.constexpr, ARITY: tl.constexpr,
          BLOCK: tl.constexpr) -> None:
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(xs + i)
    if NAME == "sincos":
        tl.store(ys + i, tl.sin(x))
        x = tl.cos(x)
    elif NAME == "divide":
        x /= tl.load(ys + i)
    elif ARITY == 2:
        x = F(x, tl.load(ys + i))
    elif NAME != "copy":
        x = F(x)
    tl.store(out + i, x)


@triton.jit
def sample(index: tl.tensor, seed: tl.constexpr, FLOAT: tl.constexpr) -> tl.tensor:
    high, low, choice, _ = tl.randint4x(seed, index)
    width: tl.constexpr = FLOAT.primitive_bitwidth
    bits = high.to(tl.uint32) if width == 32 else high.to(tl.uint64) << 32 | low.to(tl.uint32)
    fraction = (bits >> (width - FLOAT.fp_mantissa_width)).to(tl.float64) / (1 << FLOAT.fp_mantissa_width)
    moderate = libdevice.ldexp(1 + fraction, ((choice >> 3) % 24).to(tl.int32) - 12)
    moderate = tl.where((choice & 4) == 0, moderate, -moderate).to(FLOAT)
    return tl.where((choice & 3) == 0, bits.to(FLOAT, bitcast=True), moderate)


@triton.jit
def draw(xs: tl.tensor, ys: tl.tensor, wide_xs: tl.tensor, wide_ys: tl.tensor, start: tl.tensor, every: tl.tensor,
         BLOCK: tl.constexpr) -> None:
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    index = (start + i).to(tl.uint32)
    x, y = sample(index, 1, xs.dtype.element_ty), sample(index, 2, xs.dtype.element_ty)
    x = tl.where(every != 0, index.to(tl.float32, bitcast=True).to(x.dtype), x)
    tl.store(xs + i, x)
    tl.store(ys + i, y)
    tl.store(wide_xs + i, x)
    tl.store(wide_ys + i, y)


@triton.jit
def judge(xs: tl.tensor, ys: tl.tensor, gots: tl.tensor, wants: tl.tensor, record: tl.tensor, floor_kind: tl.tensor,
          BLOCK: tl.constexpr) -> None:
    """The floor of kind 1 is 8 among the negative zeros of `lgamma`. That of kind 2 is a Bessel wave's amplitude."""
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    FLOAT: tl.constexpr = xs.dtype.element_ty
    x, y = tl.load(xs + i).to(tl.float64), tl.load(ys + i).to(tl.float64)
    got, want = tl.load(gots + i).to(tl.float64), tl.load(wants + i)
    floor = tl.where((floor_kind == 1) & (x > -12) & (x < -1), 8.0, 0.0).to(tl.float64)
    if floor_kind == 2:
        floor = tl.where(tl.abs(x) > (8 if FLOAT.is_fp32() else 0.5), 0.79788456 * libdevice.rsqrt(tl.abs(x)), floor)
    least: tl.constexpr = 1 - FLOAT.exponent_bias
    exponent = tl.maximum(libdevice.ilogb(tl.maximum(tl.abs(want), floor)), least)
    # An infinity counts as the first power of two that the format lacks.
    beyond = libdevice.ldexp(tl.full(x.shape, 1, tl.float64), tl.full(x.shape, 2 - least, tl.int32))
    difference = tl.minimum(tl.maximum(got, -beyond), beyond) - tl.minimum(tl.maximum(want, -beyond), beyond)
    error = libdevice.ldexp(tl.abs(difference), FLOAT.fp_mantissa_width - tl.minimum(exponent, 1 - least))
    error = tl.where((got == want) | ((got != got) & (want != want)), 0, error)
    has_wrong_sign = ((libdevice.signbit(got) != 0) != (libdevice.signbit(want) != 0)) & (floor == 0) & (got == got)
    is_wrong = ((got != got) != (want != want)) | has_wrong_sign
    error = tl.where(is_wrong | (error != error), float("inf"), error.to(tl.float32))

    at = x.to(tl.float32).to(tl.uint32, bitcast=True).to(tl.int64)
    entry = error.to(tl.int32, bitcast=True).to(tl.int64) << 32 | at
    is_subnormal = is_below(x, least) | is_below(y, least) | is_below(want, least)
    tl.atomic_max(record, tl.max(tl.where(is_subnormal, 0, entry)), sem="relaxed")
    tl.atomic_max(record + 1, tl.max(tl.where(is_subnormal, entry, 0)), sem="relaxed")


@triton.jit
def is_below(value: tl.tensor, exponent: tl.constexpr) -> tl.tensor:
    return (value != 0) & (libdevice.ilogb(value) < exponent) & (value == value)


def matching(patterns: list[str]) -> list[str]:
    return [name for name in FUNCTIONS if any(fnmatch.fnmatch(name, pattern) for pattern in patterns)]


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def with_triton(kernel: triton.JITFunction, types: list[str], **constants: object) -> dict[str, Any]:
    signature = dict(zip(kernel.arg_names, types + ["constexpr"] * len(kernel.arg_names)))
    hints = {(index,): [["tt.divisibility", 16]] for index, name in enumerate(types) if name.startswith("*")}
    source = triton.compiler.ASTSource(kernel, signature, constants | {"BLOCK": BLOCK}, hints)
    return dict(triton.compile(source, target=GPUTarget("cuda", 90, 32)).asm)


def harness_cubins(element: str) -> dict[str, bytes]:
    floats = f"*{element}"
    return {"draw": with_triton(draw, [floats, floats, "*fp64", "*fp64", "i64", "i64"])["cubin"],
            "judge": with_triton(judge, [floats, floats, floats, "*fp64", "*i64", "i64"])["cubin"]}


def cubins(tool: Path, name: str, element: str) -> tuple[bytes, bytes]:
    """Ours and Triton's, for sm_90 and from the same `ptxas`."""
    function = getattr(tl if name.startswith("tl.") else libdevice, name.removeprefix("tl."), None)
    arity = 2 if function and "arg1" in inspect.signature(function).parameters else 1
    theirs = with_triton(apply, [f"*{element}"] * 3, NAME=name, F=function, ARITY=arity)
    with tempfile.TemporaryDirectory() as folder:
        ttir, ptx, cubin = (Path(folder, f"k.{suffix}") for suffix in ("ttir", "ptx", "cubin"))
        ttir.write_text(theirs["ttir"])
        output(tool, "compile", ttir, "--target=sm_90", "-o", ptx)
        output(get_ptxas(90).path, "--gpu-name=sm_90a", ptx, "-o", cubin)
        return cubin.read_bytes(), theirs["cubin"]
