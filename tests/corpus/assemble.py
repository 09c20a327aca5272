#!/usr/bin/env python3
"""Compile cases with `warploom compile` and have ptxas assemble them. Needs no GPU.

    assemble.py target/release/warploom --ptxas PATH --target 90 [NAME...]
"""

import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from cases import CASES
from command_line import parser_for
from in_flight import clobbers

# For these, a spill or a wgmma that ptxas serialises is a failure.
MUST_BE_FAST = {("matmul_bf16_wide", target) for target in (80, 89, 90)}
MUST_BE_FAST |= {(name, 90) for name in ("int4_decode", "int4_prefill", "scaled_bf16_mxfp4", "matmul_f32_ieee")}


def output_of(*command, seconds=300):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=seconds)
    if done.returncode:
        raise RuntimeError(done.stderr.strip()[:300] or f"exit status {done.returncode}")
    return done.stdout + done.stderr


@contextmanager
def cubin_of(text, options):
    """The path of the cubin for a kernel of one warp, given as TTIR."""
    with tempfile.TemporaryDirectory() as folder:
        ttir, ptx, cubin = (Path(folder, f"kernel.{suffix}") for suffix in ("ttir", "ptx", "cubin"))
        ttir.write_text(text)
        output_of(options.tool, "compile", ttir, "--target", f"sm_{options.target}", "--num-warps", 1, "-o", ptx)
        output_of(options.ptxas, "--gpu-name", f"sm_{options.target}a", ptx, "-o", cubin)
        yield cubin


def assemble(name, case, options):
    """Registers, spilled bytes, and whether wgmma was serialised."""
    with tempfile.TemporaryDirectory() as folder:
        ptx = Path(folder, "kernel.ptx")
        output_of(options.tool, "compile", Path(__file__).parent / "ttir" / f"{name}.ttir", "-o", ptx,
                  "--target", f"sm_{options.target}", "--num-warps", case.num_warps, "--num-stages",
                  options.num_stages or case.num_stages, "--num-ctas", options.num_ctas)
        architecture = re.search(r"\.target\s+(\w+)", ptx.read_text())[1]
        log = output_of(options.ptxas, "-v", "--gpu-name", architecture, ptx, "-o", ptx.with_suffix(".cubin"))
        if options.nvdisasm and (found := clobbers(output_of(options.nvdisasm, "-c", ptx.with_suffix(".cubin")))):
            raise RuntimeError(f"`{found[0]}` writes an operand of a running wgmma")
    registers = int(re.search(r"Used (\d+) registers", log)[1])
    return registers, int(re.search(r"(\d+) bytes spill stores", log)[1]), "serialized" in log


def main():
    parser = parser_for(__doc__, clusters=True)
    parser.add_argument("--ptxas", default="ptxas")
    parser.add_argument("--nvdisasm", help="with it, the machine code is checked too")
    parser.add_argument("--num-stages", type=int)
    options = parser.parse_intermixed_args()
    passed = failed = 0
    for name in options.names or CASES:
        case = CASES[name](np.random.default_rng(0))
        if not case.runs_on(options.target):
            continue
        try:
            registers, spilled, serialised = assemble(name, case, options)
            ok = (name, options.target) not in MUST_BE_FAST or not (spilled or serialised)
            detail = f"{registers} registers, {spilled} bytes spilled" + (", wgmma serialised" if serialised else "")
        except Exception as problem:
            ok, detail = False, str(problem)
        print(f"{'ok  ' if ok else 'FAIL'} {name:24} {detail}", flush=True)
        passed, failed = passed + ok, failed + (not ok)
    print(f"{passed} passed, {failed} failed")
    return failed > 0 or passed == 0


if __name__ == "__main__":
    sys.exit(main())
