#!/usr/bin/env python3
"""Hold the libdevice functions with a rounding mode, and those on bits, to exact rational arithmetic.

    rounding.py target/release/warploom [--device interp|sim|gpu] [--target 90] [NAME...]

Needs numpy and ml_dtypes.
"""

import itertools
import math
import random
import subprocess
import sys
import tempfile
from fractions import Fraction
from pathlib import Path

import numpy as np

from check import load, save
from command_line import parser_for

COUNT = 1024
MODES = ["rn", "rz", "rd", "ru"]
# C's name, and the type in NumPy and in the IR.
TYPES = {"float": (np.float32, "f32"), "double": (np.float64, "f64"), "int": (np.int32, "i32"),
         "uint": (np.uint32, "i32"), "ll": (np.int64, "i64"), "ull": (np.uint64, "i64")}
FLOATS = ["float", "double"]


def to_whole(value, mode):
    return {"rn": round, "rz": math.trunc, "rd": math.floor, "ru": math.ceil}[mode](value)


def to_float(value, kind, mode):
    """Rounds a rational that is not zero."""
    info, value = np.finfo(TYPES[kind][0]), Fraction(value)
    exponent = value.numerator.bit_length() - value.denominator.bit_length()
    exponent -= abs(value) < Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    size = abs(to_whole(value / unit, mode) * unit)
    if size > Fraction(float(info.max)):
        size = math.inf if mode in ("rn", "ru" if value > 0 else "rd") else info.max
    return float(size) if value > 0 else -float(size)


def convert(source, kind, mode, value):
    if kind in FLOATS:
        return to_float(value, kind, mode) if value and math.isfinite(value) else value
    info = np.iinfo(TYPES[kind][0])
    if math.isnan(value):
        # PTX manual, "cvt".
        return (info.min or 1 << info.bits - 1) if source == "double" or info.bits == 64 else 0
    return to_whole(Fraction(min(max(value, info.min), info.max)), mode)


def fma(kind, mode, a, b, c):
    if not (math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    if exact := Fraction(a) * Fraction(b) + Fraction(c):
        return to_float(exact, kind, mode)
    # IEEE 754, "The sign bit".
    signs = [math.copysign(1, a) * math.copysign(1, b), math.copysign(1, c)]
    return 0.0 * (min if mode == "rd" else max)(signs)


def multiply(kind, mode, a, b):
    return to_float(Fraction(a) * Fraction(b), kind, mode) if is_ordinary(a, b) else a * b


def divide(kind, mode, a, b):
    return to_float(Fraction(a) / Fraction(b), kind, mode) if is_ordinary(a, b) else np.float64(a) / b


def root(kind, mode, a):
    if not is_ordinary(a) or a < 0:
        return np.sqrt(a)
    # To far more places than any float has, with a half that stands for the rest.
    scaled = int(Fraction(a) * 4**700)
    whole = math.isqrt(scaled)
    return to_float(Fraction(2 * whole + (whole * whole != scaled), 2**701), kind, mode)


def is_ordinary(*values):
    return all(value and math.isfinite(value) for value in values)


def functions():
    """Each symbol, with its operands' type, their number, its result's type, and its answer."""
    for source, kind, mode in itertools.product(TYPES, TYPES, MODES):
        if source in FLOATS and kind not in FLOATS or kind == "float" != source \
                or kind == "double" and (source.endswith("ll") or source.endswith("int") and mode == "rn"):
            yield f"{source}2{kind}_{mode}", source, 1, kind, lambda x, how=(source, kind, mode): convert(*how, x)
    arithmetic = [("add", 2, lambda kind, mode, a, b: fma(kind, mode, a, 1.0, b)),
                  ("sub", 2, lambda kind, mode, a, b: fma(kind, mode, a, 1.0, -b)),
                  ("rcp", 1, lambda kind, mode, a: divide(kind, mode, 1.0, a)),
                  ("mul", 2, multiply), ("div", 2, divide), ("sqrt", 1, root), ("fma", 3, fma)]
    for (name, arity, answer), kind, mode in itertools.product(arithmetic, FLOATS, MODES):
        stem = kind[0] + name if name != "fma" else "fmaf" if kind == "float" else "fma"
        yield f"{stem}_{mode}", kind, arity, kind, lambda *x, answer=answer, how=(kind, mode): answer(*how, *x)
    yield "brev", "uint", 1, "uint", lambda a: int(f"{a:032b}"[::-1], 2)
    yield "brevll", "ull", 1, "ull", lambda a: int(f"{a:064b}"[::-1], 2)
    yield "byte_perm", "uint", 3, "uint", lambda a, b, selector: sum(
        (a + b * 2**32) // 256 ** (selector // 16**place % 8) % 256 * 256**place for place in range(4))
    yield "umul24", "uint", 2, "uint", lambda *x: math.prod(a % 2**24 for a in x) % 2**32
    yield "mul24", "uint", 2, "uint", lambda *x: math.prod((a + 2**23) % 2**24 - 2**23 for a in x) % 2**32


def samples(kind, arity, rng):
    """Edges, any bits, and operands that nearly cancel."""
    dtype = np.dtype(TYPES[kind][0])
    noise = np.frombuffer(rng.randbytes(COUNT * dtype.itemsize), dtype)
    if kind not in FLOATS:
        # Ties of both floats, and their neighbours.
        edges = [sign * (2**top + tie * (2**top >> digits) + step) for top in (0, 24, 30, 31, 53, 62, 63)
                 for sign in (1, -1) for digits in (24, 53) for tie in (0, 1, 3) for step in (-1, 0, 1)]
        pool = np.array([edge % 2**64 for edge in edges], np.uint64).astype(dtype).tolist()
        pool += noise[len(pool):].tolist()
        return [np.array(rng.sample(pool, COUNT), dtype) for _ in range(arity)]
    info = np.finfo(dtype)
    plain = [0, math.inf, math.nan, 1, 3, 0.75, 1 + info.eps, info.max, info.tiny, info.smallest_subnormal]
    sizes = np.array([0.5, 1.5, 2.5, 2**31 - 0.5, 2**32 - 0.5, 2**63, 2**64, 2**-150, 2**-126, 1 + 2**-24,
                      2.0**128 - 2.0**103], dtype)
    sizes = np.concatenate([np.array(plain, dtype), sizes, np.nextafter(sizes, 0), np.nextafter(sizes, math.inf)])
    edges = np.concatenate([sizes, -sizes])
    pairs = list(itertools.product([sign * size for size in plain for sign in (1, -1)], repeat=2))
    rows = [(edge,) for edge in edges] if arity == 1 else [(*pair, rng.choice(edges)) for pair in pairs]
    while len(rows) < COUNT:
        scale = 2.0 ** rng.choice([0, 20, 40, info.minexp, info.minexp // 2 - 9, info.maxexp // 2, info.maxexp - 1])
        a, b = (dtype.type(rng.uniform(-2, 2) * size) for size in (scale, rng.choice([1, scale])))
        rows += [(a, b, rng.choice([-a * b, a, rng.choice(edges)])), rng.choices(noise, k=3)]
    return [np.array([row[index] for row in rows[:COUNT]], dtype) for index in range(arity)]


def kernel(symbol, source, arity, kind):
    elements = [TYPES[source][1]] * arity + [TYPES[kind][1]]
    values = [f"tensor<{COUNT}x{element}>" for element in elements]
    lines = [f"%at = tt.make_range {{start = 0 : i32, end = {COUNT} : i32}} : tensor<{COUNT}xi32>"]
    for index, element in enumerate(elements):
        pointers = f"tensor<{COUNT}x!tt.ptr<{element}>>"
        lines += [f"%bases{index} = tt.splat %base{index} : !tt.ptr<{element}> -> {pointers}",
                  f"%p{index} = tt.addptr %bases{index}, %at : {pointers}, tensor<{COUNT}xi32>"]
        if index < arity:
            lines.append(f"%x{index} = tt.load %p{index} : {pointers}")
    lines += [f"%y = tt.extern_elementwise {', '.join(f'%x{index}' for index in range(arity))}",
              f'{{libname = "", libpath = "", pure = true, symbol = "__nv_{symbol}"}}',
              f": ({', '.join(values[:-1])}) -> {values[-1]}", f"tt.store %p{arity}, %y : {pointers}"]
    params = ", ".join(f"%base{index}: !tt.ptr<{element}>" for index, element in enumerate(elements))
    return "\n".join([f"tt.func public @k({params}) {{", *lines, "tt.return", "}"])


def first_fault(options, symbol, source, arity, kind, answer):
    operands = samples(source, arity, random.Random(symbol))
    rows = list(zip(*(operand.tolist() for operand in operands)))
    wanted = np.array([answer(*row) for row in rows], TYPES[kind][0])
    with tempfile.TemporaryDirectory() as folder:
        text, before, after = (Path(folder, name) for name in ("k.ttir", "in.safetensors", "out.safetensors"))
        text.write_text(kernel(symbol, source, arity, kind))
        save(before, [*operands, np.zeros_like(wanted)])
        command = [options.tool, "run", text, "--device", options.device, "--target", f"sm_{options.target}",
                   "--grid", "1", "--args", before, "--out", after]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        if done.returncode:
            return done.stderr.strip()[:300]
        results = load(after, arity, wanted)
    # The text tells the zeros apart, and no NaN from another.
    wrong = (f"{row} gives {got}, not {want}" for row, got, want in zip(rows, results.tolist(), wanted.tolist())
             if repr(got) != repr(want))
    return next(wrong, None)


def main():
    parser = parser_for(__doc__, ["interp", "sim", "gpu"])
    options = parser.parse_intermixed_args()
    np.seterr(all="ignore")
    chosen = [function for function in functions() if function[0] in options.names or not options.names]
    faults = [f"FAIL {function[0]:16} {fault}" for function in chosen if (fault := first_fault(options, *function))]
    print(*faults, f"{len(chosen) - len(faults)} passed, {len(faults)} failed", sep="\n")
    return bool(faults) or not chosen


if __name__ == "__main__":
    sys.exit(main())
