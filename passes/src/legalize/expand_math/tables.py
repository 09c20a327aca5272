#!/usr/bin/env python3
"""Write the constants and polynomials of the math formulas: `python tables.py > tables.rs && cargo fmt`. Needs mpmath.

Each polynomial is a weighted least-squares fit at Chebyshev nodes, of the lowest degree whose weighted error is under
an eighth of the format's last place. The weight turns the polynomial's error into the relative error of the result.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import mpmath as mp  # type: ignore[import-untyped, import-not-found, unused-ignore]

Real = Any
NODES = 96
PRECISIONS = (24, 53)


class Fit(NamedTuple):
    name: str
    doc: str
    low: float
    highs: tuple[float, float]
    function: Callable[[Real], Real]
    weight: Callable[[Real, int], Real]


def of_square(function: Callable[[Real], Real]) -> Callable[[Real], Real]:
    return lambda z: function(mp.sqrt(z))


def of_folded(centre: int, function: Callable[[Real], Real]) -> Callable[[Real], Real]:
    return lambda q: function(centre * (1 + q) / (1 - q))


def erfinv_ratio(w: Real) -> Real:
    x = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(x) / x


def stirling_rest(x: Real) -> Real:
    return mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2


QUARTER_TURN = (0.617, 0.617)  # (pi / 4)^2
LOG_RANGE = (0.1178, 0.1178)  # u^2 at the ends of [sqrt(1/2), sqrt(2)]
FITS = [
    Fit("EXPM1", "`(e^r - 1 - r) / r^2`, for `|r|` up to `ln(2) / 2`.", -0.3467, (0.3467, 0.3467),
        lambda r: (mp.expm1(r) - r) / r**2, lambda r, _: abs(r**2 / mp.expm1(r))),
    Fit("TANH", "`(tanh(x) - x) / x^3` in `x^2`, for `|x|` up to 1.", 0, (1, 1),
        of_square(lambda x: (mp.tanh(x) - x) / x**3), lambda z, _: 2 * z),
    Fit("LOG", "`(2 atanh(u / 2) - u) / u^3` in `u^2`.", 0, LOG_RANGE,
        of_square(lambda u: (2 * mp.atanh(u / 2) - u) / u**3), lambda z, _: z),
    Fit("LOG_EXTENDED", "`(2 atanh(u / 2) - u - u^3 / 12) / u^5` in `u^2`, to the further bits that `pow` needs.",
        0, LOG_RANGE, of_square(lambda u: (2 * mp.atanh(u / 2) - u - u**3 / 12) / u**5),
        lambda z, precision: z**2 * (128 if precision == 24 else 1024)),
    Fit("SIN", "`(sin(r) - r) / r^3` in `r^2`, for `|r|` up to `pi / 4`.", 0, QUARTER_TURN,
        of_square(lambda r: (mp.sin(r) - r) / r**3), lambda z, _: z),
    Fit("COS", "`(cos(r) - 1) / r^2` in `r^2`, for `|r|` up to `pi / 4`.", 0, QUARTER_TURN,
        of_square(lambda r: (mp.cos(r) - 1) / r**2), lambda z, _: z / mp.cos(mp.sqrt(z))),
    Fit("ATAN", "`(atan(t) - t) / t^3` in `t^2`, for `|t|` up to 1.", 0, (1, 1),
        of_square(lambda t: (mp.atan(t) - t) / t**3), lambda z, _: z),
    Fit("ERF", "`erf(x) / x - 1` in `x^2`, for `|x|` up to 1.", 0, (1, 1),
        of_square(lambda x: mp.erf(x) / x - 1), lambda _z, _: 1),
    Fit("LOG2_ERFC", "`log2(erfc(1 + t))`, for `t` from 0 to 3 in `f32` and to 5 in `f64`.", 0, (3, 5),
        lambda t: mp.log(mp.erfc(1 + t), 2), lambda t, precision: max(mp.erfc(1 + t), mp.ldexp(1, 2 - precision))),
    Fit("ERFCX", "`(1 + 2 x) e^(x^2) erfc(x)` in `(x - 4) / (x + 4)`, for `x` from 0 up.", -1, (1, 1),
        of_folded(4, lambda x: (1 + 2 * x) * mp.exp(x**2) * mp.erfc(x)), lambda _q, _: 1),
    Fit("ERFINV", "`erfinv(x) / x` in `w - 3.125`, for `w = -log(1 - x^2)` up to 6.25.", -3.125, (3.125, 3.125),
        lambda t: erfinv_ratio(t + 3.125), lambda t, _: 1 / erfinv_ratio(t + 3.125)),
    Fit("ERFINV_TAIL", "The same in `sqrt(w) - 4`, for the greater `w`.", -1.5, (0, 2.01),
        lambda t: erfinv_ratio((t + 4) ** 2), lambda t, _: 1 / (t + 4)),
    Fit("LGAMMA", "`lgamma(x) / ((x - 1) (x - 2))` in `(x - 3) / (x + 3)`, for `x` from 1 to 8.", -0.5, (0.455, 0.455),
        of_folded(3, lambda x: mp.loggamma(x) / ((x - 1) * (x - 2))), lambda _q, _: 4),
    Fit("STIRLING", "`x (lgamma(x) - (x - 1/2) log(x) + x - log(2 pi) / 2)` in `1 / x^2`, for `x` from 8 up.",
        0, (1 / 64, 1 / 64), of_square(lambda u: stirling_rest(1 / u) / u), lambda z, _: z),
    Fit("SINC", "`sin(pi r) / (pi r)` in `r^2`, for `|r|` up to 1/2.", 0, (0.25, 0.25),
        of_square(mp.sincpi), lambda _z, _: 1),
]


def coefficients(fit: Fit, high: float, precision: int) -> list[float]:
    nodes = [fit.low + (high - fit.low) * (1 + mp.cospi(mp.mpf(2 * i + 1) / (2 * NODES))) / 2 for i in range(NODES)]
    weights = [fit.weight(t, precision) for t in nodes]
    wanted = mp.matrix([w * fit.function(t) for t, w in zip(nodes, weights, strict=True)])
    for terms in range(1, 36):
        powers = mp.matrix([[w * t**k for k in range(terms)] for t, w in zip(nodes, weights, strict=True)])
        solution = mp.lu_solve(powers.T * powers, powers.T * wanted)
        if mp.norm(powers * solution - wanted, mp.inf) < mp.ldexp(1, -precision - 2):
            return [float(mp.nstr(c, 10 if precision == 24 else 30)) for c in solution]
    raise ValueError(f"{fit.name} does not converge")


def main() -> None:
    mp.mp.prec = 1400
    print("//! Written by `tables.py`.\n")
    print('#![allow(clippy::approx_constant, reason = "each constant comes with what `f64` loses of it")]\n')
    print("use super::precise::{Constant, Polynomial};\n")
    constants = {"LN_2": mp.ln2, "LN_10": mp.ln10, "LOG2_E": 1 / mp.ln2, "LOG10_E": 1 / mp.ln10,
                 "LOG10_2": mp.log10(2), "PI": mp.pi, "TWELFTH": mp.mpf(1) / 12}
    for name, value in constants.items():
        print(f"pub const {name}: Constant = Constant({float(value)!r}, {float(value - float(value))!r});")
    words = [int(mp.floor(mp.ldexp(1 / (2 * mp.pi), 64 * i))) % 2**64 for i in range(20)]
    print("\n/// The bits of `1 / (2 pi)`: a word for the integer part, then the fraction.")
    print(f"pub const TURNS_PER_RADIAN: [u64; 20] = [{', '.join(f'0x{word:019_x}' for word in words)}];")
    mp.mp.prec = 400
    for fit in FITS:
        narrow, wide = (coefficients(fit, *limits) for limits in zip(fit.highs, PRECISIONS, strict=True))
        print(f"\n/// {fit.doc}\npub const {fit.name}: Polynomial = Polynomial {{ f32: &{narrow}, f64: &{wide} }};")


if __name__ == "__main__":
    main()
