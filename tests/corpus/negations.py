#!/usr/bin/env python3
"""Check that ptxas keeps the integer negations that it is known to lose. Needs no GPU.

    negations.py target/release/warploom --ptxas PATH --target 90

Each pair of kernels differs in meaning, so its machine code must differ too.
"""

import argparse
import sys
from functools import cache, partial

from assemble import cubin_of

KERNEL = """
tt.func public @kernel(%xs: !tt.ptr<T>, %ys: !tt.ptr<T>, %ws: !tt.ptr<T>, %out: !tt.ptr<RESULT>) {
  %x = tt.load %xs : !tt.ptr<T>
  %y = tt.load %ys : !tt.ptr<T>
  %w = tt.load %ws : !tt.ptr<T>
  %zero = arith.constant 0 : T
  %minus_one = arith.constant -1 : T
  BODY
  tt.store %out, %result : !tt.ptr<RESULT>
  tt.return
}
"""
NEGATIONS = ["arith.subi %zero, %y", "arith.muli %y, %minus_one", "math.absi %y", "arith.subi %difference, %w"]


def kernel(ty, result, *body):
    return KERNEL.replace("BODY", "\n  ".join(body)).replace("RESULT", result).replace("T", ty)


def pairs():
    for ty in ("i16", "i32", "i64"):
        for op in ("maxsi", "minsi", "maxui", "minui"):
            def chain(operand, ty=ty, op=op):
                return kernel(ty, ty, "%difference = arith.subi %w, %y : T", f"%operand = {operand} : T",
                              f"%inner = arith.{op} %x, %operand : T", f"%result = arith.{op} %inner, %w : T")

            for negation in NEGATIONS:
                yield f"{ty} {op} of `{negation}`", chain(negation), chain("arith.addi %y, %zero")
        sign = ["%negative = arith.cmpi slt, %size, %zero : T",
                "%result = arith.select %negative, %minus_one, %zero : T"]
        yield (f"{ty} sign of abs", kernel(ty, ty, "%size = math.absi %y : T", *sign),
               kernel(ty, ty, "%result = arith.constant 0 : T"))
    yield ("i16 abs, extended",
           kernel("i16", "i32", "%size = math.absi %y : T", "%result = arith.extsi %size : T to i32"),
           kernel("i16", "i32", "%wide = arith.extsi %y : T to i32", "%result = math.absi %wide : i32"))


def machine_code(text, options):
    with cubin_of(text, options) as cubin:
        return cubin.read_bytes()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tool")
    parser.add_argument("--ptxas", default="ptxas")
    parser.add_argument("--target", type=int, default=90, choices=[90, 100, 103, 120])
    options = parser.parse_args()
    code = cache(partial(machine_code, options=options))
    verdicts = {name: code(one) != code(other) for name, one, other in pairs()}
    lost = [name for name, differs in verdicts.items() if not differs]
    print(*(f"FAIL {name}" for name in lost), f"{len(verdicts) - len(lost)} passed, {len(lost)} failed", sep="\n")
    return bool(lost)


if __name__ == "__main__":
    sys.exit(main())
