#!/usr/bin/env python3
"""Check that several releases of ptxas assemble our PTX, and keep its tensor-core instructions and their operands.

    machine_code.py target/release/warploom --ptxas OLD NEW --nvdisasm PATH [--seed 0] [--count 20]

It needs no GPU. The simulator runs PTX, so it cannot see what ptxas makes of it. The kernels are the everyday ones,
and generated ones.
A ptxas is spared those that declare a later PTX version than its own.
"""

import argparse
import operator
import os
import re
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial, reduce
from pathlib import Path

import loop_operands
import samples
from assemble import output_of

# Each ptxas must have been given this many kernels that use tensor cores.
FEWEST_CHECKED = 10

# A wgmma keeps its shape. One that was deleted leaves one of 64x8x16 that writes to RZ, which is no register.
PTX_WGMMA = re.compile(r"wgmma\.mma_async\.sync\.aligned\.m(\d+)n(\d+)k(\d+)")
MACHINE_WGMMA = re.compile(r"\b[HIQ]GMMA\.(\d+)x(\d+)x(\d+)\S* R\d")
# The others may become several machine instructions, of other shapes and types.
FAMILIES = {
    "mma.sync": (re.compile(r"\smma\.sync\."), re.compile(r"\b[HIQD]MMA\S* R\d")),
    "tcgen05.mma": (re.compile(r"tcgen05\.mma\."), re.compile(r"\bUTC[HIQO]MMA")),
}


def in_ptx(ptx):
    others = {name: len(pattern.findall(ptx)) for name, (pattern, _) in FAMILIES.items()}
    return wgmmas(PTX_WGMMA, ptx) + Counter(others)


def in_machine_code(code):
    others = {name: len(pattern.findall(code)) for name, (_, pattern) in FAMILIES.items()}
    return wgmmas(MACHINE_WGMMA, code) + Counter(others)


def wgmmas(pattern, text):
    return Counter(f"wgmma of {'x'.join(shape)}" for shape in pattern.findall(text))


def check(sample, options):
    """For each ptxas that takes the kernel's version: what is wrong, if anything. And whether it uses tensor cores."""
    with tempfile.TemporaryDirectory() as folder:
        ptx, cubin = Path(folder, "kernel.ptx"), Path(folder, "kernel.cubin")
        output_of(options.tool, "compile", sample.ttir, *sample.flags, "-o", ptx)
        wanted, architecture = in_ptx(ptx.read_text()), re.search(r"\.target\s+(\w+)", ptx.read_text())[1]
        problems, losses, kept = {}, {}, loop_operands.kept_in_ptx(ptx.read_text())
        for ptxas in options.ptxas:
            try:
                output_of(ptxas, "--gpu-name", architecture, ptx, "-o", cubin)
            except RuntimeError as refusal:
                if not re.search(r"Unsupported \.version|is not defined for option 'gpu-name'", str(refusal)):
                    problems[ptxas] = str(refusal)
                continue
            code = output_of(options.nvdisasm, "--print-code", "--no-dataflow", cubin) if wanted else ""
            # Unrolling makes more of them.
            losses[ptxas] = wanted - in_machine_code(code)
            if sample.keeps_operands and not 0 < kept <= loop_operands.kept_in_machine_code(code):
                problems[ptxas] = f"a loop overwrites one of the {kept} operands that its next trip reads"
    # A fault comes and goes with releases. What all of them remove from a generated kernel is taken to be dead code.
    dead = reduce(operator.and_, losses.values(), wanted) if sample.may_have_dead_dots else Counter()
    for ptxas, lost in losses.items():
        problems.setdefault(ptxas, ", ".join(f"lost {lost[name]} of {wanted[name]} {name}" for name in lost - dead))
    return problems, bool(wanted)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tool")
    parser.add_argument("--ptxas", nargs="+", default=["ptxas"])
    parser.add_argument("--nvdisasm", default="nvdisasm")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=20, help="of generated kernels, half of which are for sm_90")
    options = parser.parse_args()
    releases = {ptxas: re.search(r"release ([\d.]+)", output_of(ptxas, "--version"))[1] for ptxas in options.ptxas}
    checked, failed, half = Counter(), 0, options.count // 2
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        generated = partial(samples.generated, options.tool, Path(folder))
        kernels = [*samples.everyday(Path(folder)), *samples.with_kept_operands(Path(folder)),
                   *generated(options.seed, half, target=90),
                   *generated(options.seed + half, half)]
        for sample, (problems, has_dots) in zip(kernels, pool.map(partial(check, options=options), kernels)):
            for ptxas, problem in problems.items():
                checked[ptxas] += has_dots
                if problem:
                    print(f"FAIL {sample.name}, by ptxas {releases[ptxas]}: {problem}", flush=True)
                    failed += 1
    for ptxas, release in releases.items():
        is_enough = checked[ptxas] >= FEWEST_CHECKED
        print(f"{'ok  ' if is_enough else 'FAIL'} ptxas {release} took {checked[ptxas]} kernels that use tensor cores")
        failed += not is_enough
    print(f"{len(kernels)} kernels, {failed} failures")
    return failed > 0


if __name__ == "__main__":
    sys.exit(main())
