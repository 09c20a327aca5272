#!/usr/bin/env python3
"""Check the operands that ptxas gives to fp8 conversions of words that it finds to be constant. Needs no GPU.

    fp8_constants.py target/release/warploom --ptxas PATH --nvdisasm PATH --target 90

Each kernel widens fp8 elements that all have one value, which ptxas can see and Warploom cannot. So every conversion
of an immediate in the machine code must convert two of that value.
"""

import argparse
import re
import struct
import sys

from assemble import cubin_of, output_of

KERNEL = """
tt.func public @kernel(%from: !tt.ptr<FP8> {tt.divisibility = 16 : i32},
                       %to: !tt.ptr<f16> {tt.divisibility = 16 : i32}) {
  %range = tt.make_range {start = 0 : i32, end = 128 : i32} : tensor<128xi32>
  %source = tt.splat %from : !tt.ptr<FP8> -> tensor<128x!tt.ptr<FP8>>
  %at = tt.addptr %source, %range : tensor<128x!tt.ptr<FP8>>, tensor<128xi32>
  %never = tt.elementwise_inline_asm "{ NEVER mov.pred $0, never; }"
    {constraints = "=b", packed_element = 1 : i32, pure = true} -> i1
  %mask = tt.splat %never : i1 -> tensor<128xi1>
  %fill = arith.constant dense<VALUE> : tensor<128xFP8>
  SOURCE
  %wide = tt.fp_to_fp %narrow : tensor<128xFP8> -> tensor<128xf16>
  %target = tt.splat %to : !tt.ptr<f16> -> tensor<128x!tt.ptr<f16>>
  %out = tt.addptr %target, %range : tensor<128x!tt.ptr<f16>>, tensor<128xi32>
  tt.store %out, %wide : tensor<128x!tt.ptr<f16>>
  tt.return
}
"""
# The fault needs a condition that ptxas decides late, from the bits that it knows to be zero.
NEVER = ".reg .b32 low; .reg .pred never; mov.u32 low, %tid.x; and.b32 low, low, 3; setp.gt.u32 never, low, 7;"
SOURCES = {
    "masked load": "%narrow = tt.load %at, %mask, %fill : tensor<128x!tt.ptr<FP8>>",
    "inline assembly": """%narrow = tt.elementwise_inline_asm "{ NEVER mov.b32 $0, $1; @never mov.u32 $0, %clock; }"
        {constraints = "=r,r", packed_element = 4 : i32, pure = true} %fill : tensor<128xFP8> -> tensor<128xFP8>""",
}
# A type, a value, and its byte.
VALUES = [("f8E4M3FN", "0.0", 0x00), ("f8E4M3FN", "1.0", 0x38), ("f8E5M2", "0.0", 0x00), ("f8E5M2", "1.0", 0x3C)]
CONVERSION = re.compile(r"F2FP\.F16\.E\dM\d\.UNPACK_B R\d+, ([^\s;]+)")


def machine_code(text, options):
    with cubin_of(text, options) as cubin:
        return output_of(options.nvdisasm, "--print-code", "--no-dataflow", cubin)


def constant_pairs(code):
    """The constants that conversions read. nvdisasm prints one as an f32, whose low 16 bits are converted."""
    operands = ["0" if operand == "RZ" else operand for operand in CONVERSION.findall(code)]
    immediates = [float(operand) for operand in operands if not operand.startswith(("R", "UR"))]
    return {int.from_bytes(struct.pack("<f", immediate)[:2], "little") for immediate in immediates}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tool")
    parser.add_argument("--ptxas", default="ptxas")
    parser.add_argument("--nvdisasm", default="nvdisasm")
    parser.add_argument("--target", type=int, default=90, choices=[90, 100, 103, 120])
    options = parser.parse_args()
    failed = 0
    for name, source in SOURCES.items():
        for ty, value, byte in VALUES:
            text = KERNEL.replace("SOURCE", source).replace("NEVER", NEVER)
            pairs = constant_pairs(machine_code(text.replace("FP8", ty).replace("VALUE", value), options))
            # With no constant at all, the kernel would test nothing.
            if pairs != {byte * 0x0101}:
                print(f"FAIL {value} in {ty} from {name}: converts {sorted(map(hex, pairs))}")
                failed += 1
    print(f"{len(SOURCES) * len(VALUES) - failed} passed, {failed} failed")
    return failed > 0


if __name__ == "__main__":
    sys.exit(main())
