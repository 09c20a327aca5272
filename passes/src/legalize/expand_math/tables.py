#!/usr/bin/env python3
"""Write the constants and polynomials of the math formulas: `python tables.py > tables.rs`. Needs mpmath.

Each polynomial is a weighted least-squares fit at Chebyshev nodes, of the lowest degree whose weighted error is under
a quarter of the least last place. The weight turns the polynomial's error into the relative error of the result.
"""

import functools
import textwrap
from collections.abc import Callable
from typing import Any, NamedTuple

import mpmath as mp  # type: ignore[import-untyped, import-not-found, unused-ignore]

Real = Any
Function = Callable[[Real], Real]
Range = tuple[float, float]
NODES = 96
PRECISIONS = (24, 53)
# The first coefficients are rounded one by one, and the others are fitted again to make up for that.
ROUNDED_FIRST = 4
# An f64 with no more bits than its upper word has fits in an instruction. Any other takes two instructions to load.
SHORT_PRECISION = 21
# `m - 1`, for `m` within a factor of sqrt(2) of 1.
AROUND_ONE = (-0.293, 0.4143)


class Fit(NamedTuple):
    name: str
    doc: str
    # For f32 and for f64, or one for both. A format whose formula does not use the polynomial has None.
    ranges: list[Range | None]
    function: Function
    # Of the variable and the precision. Without it, the polynomial's own relative error counts.
    weight: Callable[[Real, int], Real] | None = None


def of_square(function: Function) -> Function:
    return lambda z: function(mp.sqrt(z))


def of_folded(centre: float, function: Function) -> Function:
    return lambda q: function(centre * (1 + q) / (1 - q))


def odd_series(name: str, function: Function, limits: tuple[float, float | None]) -> Fit:
    reach = " and ".join(f"{limit} in `f{bits}`" for limit, bits in zip(limits, (32, 64), strict=True) if limit)
    return Fit(name, f"`({name.lower()}(x) - x) / x^3` in `x^2`, for `|x|` up to {reach}.",
               [(0, limit**2) if limit else None for limit in limits], of_square(lambda x: (function(x) - x) / x**3),
               lambda z, _: z**1.5 / function(mp.sqrt(z)))


def ln_series(name: str, limits: Range) -> Fit:
    return Fit(name, f"`(ln(1 + f) - f) / f^2`, for `f` from {limits[0]} to {limits[1]}.", [limits, None],
               lambda f: (mp.log1p(f) - f) / f**2, lambda f, _: abs(f**2 / mp.log1p(f)))


def log_series(base: int) -> Fit:
    slope = rounded(1 / mp.log(base), 24)
    return Fit(f"LOG{base}_SERIES", f"`log{base}(1 + f) / f`, less the `f32` that is nearest to its value at 0.",
               [AROUND_ONE, None], lambda f: mp.log(1 + f, base) / f - slope, lambda _f, _: 1 / slope)


def erfinv_ratio(w: Real) -> Real:
    x = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(x) / x


def erfcinv_ratio(s: Real) -> Real:
    return mp.findroot(lambda x: mp.log(mp.erfc(x)) + s * s, s) / s


def stirling_rest(x: Real) -> Real:
    return mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2


def j_zeros(n: int) -> list[Real]:
    """Those below 9."""
    return [mp.besseljzero(n, index) for index in range(1, 4 - n)]


def y_zeros(n: int) -> list[Real]:
    return [mp.besselyzero(n, index) for index in (1, 2, 3)]


def bessel_fits(n: int) -> list[Fit]:
    j_roots, y_roots = j_zeros(n), y_zeros(n)
    j, y, i = (functools.partial(kind, n) for kind in (mp.besselj, mp.bessely, mp.besseli))
    times_x, over_x = (" x", " / x") if n else ("", "")

    def wave(x: Real) -> Real:
        return mp.mpc(j(x), y(x)) * mp.sqrt(mp.pi * x / 2) * mp.expjpi(mp.mpf(2 * n + 1) / 4) / mp.expj(x)

    return [
        Fit(f"I{n}_NEAR", f"`(I{n}(x){over_x} - {0.5**n:g}) / x^2` in `x^2`, for `|x|` up to 6.", [(0, 36)],
            of_square(lambda x: (i(x) / x**n - 0.5**n) / x**2), lambda z, _: z ** (1 + n / 2) / i(mp.sqrt(z))),
        Fit(f"I{n}_FAR", f"`I{n}(x) sqrt(x) / e^x` in `12 / x - 1`, for `x` from 6 up.", [(-0.87, 1), (-0.984, 1)],
            lambda t: i(12 / (t + 1)) * mp.sqrt(12 / (t + 1)) / mp.exp(12 / (t + 1))),
        Fit(f"J{n}_NEAR", f"`J{n}(x){over_x}` over `x^2 - z^2` for each of its zeros, in `64 - x^2`, up to 8.",
            [(0, 64)], lambda t: j(mp.sqrt(64 - t)) / (64 - t) ** (n / 2) / mp.fprod(64 - t - z * z for z in j_roots)),
        Fit(f"Y{n}_NEAR", f"`(Y{n}(x) - 2 / pi ln(x) J{n}(x)){times_x}` in `x^2`, for `x` up to 1/2.", [(0, 0.25)],
            of_square(lambda x: (y(x) - 2 / mp.pi * mp.log(x) * j(x)) * x**n)),
        Fit(f"Y{n}_LOW", f"`Y{n}(x){times_x} / (x - z)` for its zero, in `(x - 1.25) / (x + 1.25)`, from 1/2 to 3.",
            [(-0.429, 0.412)], of_folded(1.25, lambda x: y(x) * x**n / (x - y_roots[0]))),
        Fit(f"Y{n}_HIGH", f"`Y{n}(x)` over `x - z` for its next two zeros, in `x - 5.5`, for `x` from 3 to 8.",
            [(-2.5, 2.5)], lambda t: y(t + 5.5) / mp.fprod(t + 5.5 - z for z in y_roots[1:])),
        Fit(f"HANKEL_P{n}", f"The factor of the cosine in `J{n}(x) sqrt(pi x / 2)`, in `1 / x^2`, for `x` from 8 up.",
            [(0, 1 / 64)], of_square(lambda u: wave(1 / u).real)),
        Fit(f"HANKEL_Q{n}", "That of minus the sine, times `x`.",
            [(0, 1 / 64)], of_square(lambda u: wave(1 / u).imag / u), lambda z, _: mp.sqrt(z)),
    ]


def fits() -> list[Fit]:
    return [
        Fit("EXP", "`(e^r - 1 - r) / r^2`, for `|r|` up to `ln(2) / 2`.", [(-0.3467, 0.3467)],
            lambda r: (mp.expm1(r) - r) / r**2, lambda r, _: r**2 / mp.exp(r)),
        Fit("EXPM1", "The same, for `|r|` up to 0.41 and to the further bits that `expm1` needs.", [(-0.41, 0.41)],
            lambda r: (mp.expm1(r) - r) / r**2, lambda r, _: abs(r**2 / mp.expm1(r))),
        odd_series("SINH", mp.sinh, (1, 1)),
        odd_series("TANH", mp.tanh, (0.8, None)),
        ln_series("LN_SERIES", AROUND_ONE),
        ln_series("LOG1P_SERIES", (-0.2501, 0.5001)),
        log_series(2),
        log_series(10),
        Fit("LOG", "`(2 atanh(u / 2) - u) / u^3` in `u^2`, for `|u|` up to 0.3432.", [None, (0, 0.1178)],
            of_square(lambda u: (2 * mp.atanh(u / 2) - u) / u**3), lambda z, _: z),
        Fit("LOG_EXTENDED", "`(2 atanh(u / 2) - u - u^3 / 12) / u^5` in `u^2`, to the further bits that `pow` needs.",
            [(0, 0.1178)], of_square(lambda u: (2 * mp.atanh(u / 2) - u - u**3 / 12) / u**5),
            lambda z, precision: z**2 * (128 if precision == 24 else 1024)),
        odd_series("SIN", mp.sin, (0.792, 0.786)),
        Fit("COS", "`(cos(x) - 1) / x^2` in `x^2`, as far as `SIN`.", [(0, 0.792**2), (0, 0.786**2)],
            of_square(lambda r: (mp.cos(r) - 1) / r**2), lambda z, _: z / mp.cos(mp.sqrt(z))),
        odd_series("TAN", mp.tan, (0.792, 0.786)),
        Fit("SINPI", "`(sin(pi r) - pi r) / r^3` in `r^2`, for `|r|` up to 1/4.", [(0, 1 / 16)],
            of_square(lambda r: (mp.sinpi(r) - mp.pi * r) / r**3), lambda z, _: z / mp.pi),
        Fit("COSPI", "`(cos(pi r) - 1) / r^2` in `r^2`, for `|r|` up to 1/4.", [(0, 1 / 16)],
            of_square(lambda r: (mp.cospi(r) - 1) / r**2), lambda z, _: z),
        odd_series("ASIN", mp.asin, (0.57, 0.57)),
        odd_series("ATAN", mp.atan, (1, 1)),
        Fit("ERF", "`erf(x) / x - 1` in `x^2`, for `|x|` up to 1.", [(0, 1)],
            of_square(lambda x: mp.erf(x) / x - 1), lambda _z, _: 1),
        Fit("LOG2_ERFC", "`log2(erfc(1 + t))`, for `t` from 0 to 3 in `f32` and to 5 in `f64`.", [(0, 3), (0, 5.001)],
            lambda t: mp.log(mp.erfc(1 + t), 2),
            lambda t, precision: max(mp.erfc(1 + t), mp.ldexp(1, 2 - precision))),
        Fit("ERFCX", "`(1 + 2 x) e^(x^2) erfc(x) - 1` in `(x - 4) / (x + 4)`, for `x` from 0 up.", [(-1, 1)],
            of_folded(4, lambda x: (1 + 2 * x) * mp.exp(x**2) * mp.erfc(x) - 1), lambda _q, _: 0.3),
        Fit("ERFINV", "`erfinv(x) / x` in `w - 3.125`, for `w = -log(1 - x^2)` up to 6.25.", [(-3.125, 3.125)],
            lambda t: erfinv_ratio(t + 3.125)),
        Fit("ERFCINV_TAIL", "`erfcinv(y) / s` in `(s - 7) / (s + 7)`, for `s = sqrt(-log(y))` from 2.63 up.",
            [(-0.454, 0.19), (-0.454, 0.592)], of_folded(7, erfcinv_ratio)),
        Fit("LGAMMA", "`lgamma(x) / ((x - 1) (x - 2))` in `(x - 3) / (x + 3)`, for `x` from 1 to 8.", [(-0.5, 0.455)],
            of_folded(3, lambda x: mp.loggamma(x) / ((x - 1) * (x - 2))), lambda _q, _: 4),
        Fit("STIRLING", "`x (lgamma(x) - (x - 1/2) log(x) + x - log(2 pi) / 2)` in `1 / x^2`, for `x` from 8 up.",
            [(0, 1 / 64)], of_square(lambda u: stirling_rest(1 / u) / u), lambda z, _: z),
        Fit("GAMMA", "`gamma(x) e^x / x^(x - 1/2)` in `(x - 3) / (x + 3)`, for `x` from 1 until it overflows.",
            [(-0.5, 0.89), (-0.5, 0.97)], of_folded(3, lambda x: mp.exp(stirling_rest(x)) * mp.sqrt(2 * mp.pi))),
        Fit("SINC", "`sin(pi r) / (pi r)` in `r^2`, for `|r|` up to 1/2.", [(0, 0.25)], of_square(mp.sincpi)),
        *bessel_fits(0),
        *bessel_fits(1),
    ]


def rounded(value: Real, precision: int, direction: str = "n") -> Real:
    return mp.fadd(value, 0, prec=precision, rounding=direction)


def coefficients(fit: Fit, limits: Range, precision: int) -> list[Real]:
    low, high = limits
    nodes = [low + (high - low) * (1 + mp.cospi(mp.mpf(2 * i + 1) / (2 * NODES))) / 2 for i in range(NODES)]
    values = [fit.function(t) for t in nodes]
    weights = [fit.weight(t, precision) if fit.weight else 1 / value for t, value in zip(nodes, values, strict=True)]
    wanted = [weight * value for weight, value in zip(weights, values, strict=True)]
    powers = [[weight * t**k for t, weight in zip(nodes, weights, strict=True)] for k in range(40)]
    moments = [mp.fdot(powers[k // 2], powers[k - k // 2]) for k in range(79)]

    def residuals(known: list[Real]) -> list[Real]:
        return [wanted[i] - mp.fdot(known, [row[i] for row in powers[: len(known)]]) for i in range(NODES)]

    def error(solution: list[Real]) -> Real:
        return max(map(abs, residuals(solution)))

    def completed(first: list[Real], last: list[Real], terms: int) -> list[Real]:
        free = range(len(first), terms - len(last))
        rest = residuals(first + [0] * len(free) + last)
        normal = mp.matrix([[moments[j + k] for k in free] for j in free])
        return first + list(mp.lu_solve(normal, [mp.fdot(powers[k], rest) for k in free])) + last

    def shortened(solution: list[Real]) -> tuple[list[Real], list[Real]]:
        """The solution with as many short coefficients at its end as add next to nothing to the error, and those."""
        tolerance = max(1.125 * error(solution), mp.ldexp(1, -precision - 5))
        short: list[Real] = []
        while len(solution) - len(short) > ROUNDED_FIRST + 1:
            longer = [rounded(solution[-len(short) - 1], SHORT_PRECISION), *short]
            refitted = completed([], longer, len(solution))
            if error(refitted) > tolerance:
                break
            solution, short = refitted, longer
        return solution, short

    for terms in range(1, len(powers) + 1):
        solution = completed([], [], terms)
        if error(solution) < mp.ldexp(1, -precision - 2):
            solution, short = shortened(solution) if precision == 53 else (solution, [])
            for count in range(1, min(terms, ROUNDED_FIRST + 1)):
                solution = completed([rounded(c, precision) for c in solution[:count]], short, terms)
            return [rounded(c, precision) for c in solution]
    raise ValueError(f"{fit.name} does not converge")


def factors_of(value: Real, precision: int) -> tuple[Real, Real]:
    """Of some pairs of floats, the one whose exact product is nearest to `value`."""
    firsts = (rounded(1 + mp.mpf(step) / 4099, precision) for step in range(1000))
    pairs = ((first, rounded(value / first, precision)) for first in firsts)
    return min(pairs, key=lambda pair: abs(pair[0] * pair[1] - value))


def literal(value: Real, precision: int) -> str:
    return repr(float(mp.nstr(value, 9) if precision == 24 else value))


def constant(value: Real) -> str:
    return f"Constant({float(value)!r}, {float(value - float(value))!r})"


def listed(opening: str, items: list[str], closing: str, indent: str = "") -> str:
    line = f"{indent}{opening}{', '.join(items)}{closing}"
    if len(line) <= 120:
        return line
    inner = indent + "    "
    body = textwrap.fill(", ".join(items) + ",", 120, initial_indent=inner, subsequent_indent=inner,
                         break_on_hyphens=False)
    return f"{indent}{opening}\n{body}\n{indent}{closing}"


def print_constants() -> None:
    constants = {"LN_2": mp.ln2, "LN_10": mp.ln10, "LOG2_E": 1 / mp.ln2, "LOG2_10": mp.log(10, 2),
                 "LOG10_E": 1 / mp.ln10, "LOG10_2": mp.log10(2), "PI": mp.pi, "TWELFTH": mp.mpf(1) / 12}
    for name, value in constants.items():
        print(f"pub const {name}: Constant = {constant(value)};")
    print("\n/// `pi / 2` as the sum of three positive floats, in `f32` and in `f64`.")
    print("pub const QUARTER_TURN: [[f64; 3]; 2] = [")
    for precision in PRECISIONS:
        parts: list[Real] = []
        for _ in range(3):
            parts.append(rounded(mp.pi / 2 - sum(parts), precision, "d"))
        print(listed("[", [literal(part, precision) for part in parts], "],", "    "))
    print("];\n\n/// `pi / 2` as the product of two floats, which a multiply-add does not round.")
    factors = [f"[{', '.join(literal(it, bits) for it in factors_of(mp.pi / 2, bits))}]" for bits in PRECISIONS]
    print(listed("pub const QUARTER_TURN_FACTORS: [[f64; 2]; 2] = [", factors, "];"))
    print("\n/// The bits of `1 / (2 pi)`: a word for the integer part, then the fraction.")
    words = [int(mp.floor(mp.ldexp(1 / (2 * mp.pi), 64 * i))) % 2**64 for i in range(20)]
    print(listed("pub const TURNS_PER_RADIAN: [u64; 20] = [", [f"0x{word:019_x}" for word in words], "];"))


def main() -> None:
    print("//! Written by `tables.py`.\n")
    print('#![allow(clippy::approx_constant, reason = "each constant comes with what `f64` loses of it")]\n')
    print("use super::precise::{Constant, Polynomial};\n")
    mp.mp.prec = 1400
    print_constants()
    mp.mp.prec = 320
    for n in (0, 1):
        for name, zeros in (f"J{n}_SQUARED_ZEROS", [z * z for z in j_zeros(n)]), (f"Y{n}_ZEROS", y_zeros(n)):
            print(f"\npub const {name}: [Constant; {len(zeros)}] = [")
            print("".join(f"    {constant(zero)},\n" for zero in zeros) + "];")
    for fit in fits():
        print(f"\n/// {fit.doc}\npub const {fit.name}: Polynomial = Polynomial {{")
        for field, limits, precision in zip(("f32", "f64"), (fit.ranges[0], fit.ranges[-1]), PRECISIONS, strict=True):
            terms = coefficients(fit, limits, precision) if limits else []
            print(listed(f"{field}: &[", [literal(c, precision) for c in terms], "],", "    "))
        print("};", flush=True)


if __name__ == "__main__":
    main()
