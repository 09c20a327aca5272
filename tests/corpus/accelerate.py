#!/usr/bin/env python3
"""Triton 3.5.1's accelerate-matmul as an oracle (pip install triton==3.5.1). Needs no GPU.

    accelerate.py show FILE.mlir                  # Triton's output for one module
    accelerate.py generate DIR --seed 1 --count 300   # NAME.in.mlir and NAME.out.mlir pairs
    accelerate.py compare DIR target/release/warploom-opt
    accelerate.py confirm tests/lit/accelerate-matmul # runs the lit tests on Triton itself

`generate` varies the corpus kernels, or with --synthetic writes random dots. An input that Triton fails on is kept
as NAME.refused.mlir.

`compare` ignores value names, alias names, locations and the order of independent operations within a
region, unless --exact is given. It also compares the first line of each remark and warning. On a refused input the
tool must give an error, or IR that Triton accepts.
"""

import argparse
import hashlib
import itertools
import multiprocessing
import os
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import triton
from triton._C.libtriton import ir, nvidia, passes

from cases import CASES
from dots import Function, with_tensor_arguments
from frontend import new_context, source_of, ttir_of


def parse(text):
    context = new_context()
    with tempfile.NamedTemporaryFile("w", suffix=".mlir") as file:
        file.write(text)
        file.flush()
        module = ir.parse_mlir_module(file.name, context)
    module.context = context
    return module


def accelerate(text):
    module = parse(text)
    manager = ir.pass_manager(module.context)
    passes.ttgpuir.add_accelerate_matmul(manager)
    manager.run(module)
    return module.str_nodebug()


def random_input(rng):
    """A corpus kernel with other tiles, warps and target, taken through the passes before accelerate-matmul."""
    names = [name for name in CASES if name not in ("rms_norm", "route")]
    name = rng.choice(names + [name for name in names if not name.startswith("matmul")])
    case = CASES[name](np.random.default_rng(0))
    for key, sizes in dict(BM=(16, 32, 64, 128, 128, 256, 256), BN=(16, 32, 64, 128, 256), BK=(32, 64, 128)).items():
        if key in case.constants:
            case.constants[key] = rng.choice(sizes)
    capability = rng.choice((70, 75, 80, 86, 89, 103, 110, 120) + (90,) * 4 + (100,) * 6)
    warps = rng.choice((1, 2, 16) + (4,) * 5 + (8,) * 4)
    ctas = rng.choice((1, 1, 2)) if capability in (90, 100) else 1
    context = new_context()
    module = ttir_of(source_of(case), max(capability, 89), context, num_warps=warps, num_ctas=ctas)
    manager = ir.pass_manager(context)
    passes.ttir.add_convert_to_ttgpuir(manager, f"cuda:{capability}", warps, 32, ctas)
    passes.ttgpuir.add_coalesce(manager)
    if capability >= 80:
        passes.ttgpuir.add_f32_dot_tc(manager)
    nvidia.passes.ttnvgpuir.add_plan_cta(manager, nvidia.ClusterInfo())
    passes.ttgpuir.add_remove_layout_conversions(manager)
    manager.run(module)
    return f"{name}-sm{capability}-w{warps}-c{ctas}", module.str_nodebug()


def synthetic_input(rng):
    capability = rng.choice((60, 70, 75, 80, 86, 89, 103, 110, 120, 121) + (90,) * 5 + (100,) * 7)
    warps = rng.choice((1, 2, 16) + (4,) * 5 + (8,) * 4)
    ctas = rng.choice((1, 1, 1, 2, 2, 4)) if capability in (90, 100) else 1
    module = parse(Function(rng).text())
    manager = ir.pass_manager(module.context)
    passes.ttir.add_convert_to_ttgpuir(manager, f"cuda:{capability}", warps, 32, ctas)
    passes.ttgpuir.add_coalesce(manager)
    if rng.random() < 0.5:
        passes.ttgpuir.add_remove_layout_conversions(manager)
    manager.run(module)
    return f"dots-sm{capability}-w{warps}-c{ctas}", with_tensor_arguments(module.str_nodebug())


def diagnostics(text):
    return sorted(set(re.findall(r"\b(?:remark|warning): .*\S", text)))


def write_pair(folder, seed, index, make_input):
    with tempfile.TemporaryFile("w+") as log:
        os.dup2(log.fileno(), 2)
        name, before = make_input(random.Random(f"{seed}/{index}"))
        parse(before)
        refused = folder / f"{index:04}-{name}.refused.mlir"
        refused.write_text(before)
        start = log.seek(0, os.SEEK_END)
        os.environ["MLIR_ENABLE_DIAGNOSTICS"] = "warnings,remarks"
        after = accelerate(before)
        log.seek(start)
        after += "".join(f"// {line}\n" for line in diagnostics(log.read()))
        parse(after)
    refused.rename(folder / f"{index:04}-{name}.in.mlir")
    (folder / f"{index:04}-{name}.out.mlir").write_text(after)


def fingerprint(text):
    """Each operation as a hash of its text with every operand replaced by its definition's hash."""
    aliases, values, lines, regions = {}, {}, {}, []
    counts = Counter()
    for line in parse(text).str_nodebug().splitlines():
        shown = line.strip()
        alias = re.match(r"(#\w+) = (.*)", shown)
        line = re.sub(r"#\w+\b(?!\.)", lambda found: aliases.get(found[0], found[0]), alias[2] if alias else shown)
        if alias:
            aliases[alias[1]] = line
            continue
        defined = re.findall(r"(%[\w.$-]+)(?=(?::\d+)?(?:, %[\w.$-]+)* = )", line)
        if line.startswith(("tt.func", "^")):
            defined = re.findall(r"%[\w.$-]+", line)
        values.update({name: f"%new{index}" for index, name in enumerate(defined)})
        line = re.sub(r"%[\w.$-]+", lambda found: values.get(found[0], "%?"), line)
        if line.startswith("}"):
            regions.pop()
        digest = hashlib.sha1(f"{regions[-1:]}{line}".encode()).hexdigest()[:12]
        if line.endswith("{"):
            regions.append(digest)
        values.update({name: f"%{digest}.{index}" for index, name in enumerate(defined)})
        counts[digest] += 1
        lines.setdefault(digest, shown)
    return counts, lines


def difference(got, want):
    (ours, our_lines), (theirs, their_lines) = fingerprint(got), fingerprint(want)
    missing, extra = theirs - ours, ours - theirs
    if missing:
        return "missing: " + their_lines[next(iter(missing))]
    return "extra: " + our_lines[next(iter(extra))] if extra else None


def textual_difference(got, want):
    ours, theirs = ([line for line in text.splitlines() if line and line[:2] != "//"] for text in (got, want))
    return next((f"expected: {b}" for a, b in itertools.zip_longest(ours, theirs) if a != b), None)


def problem_with(source, tool, exact):
    done = subprocess.run([tool, source, "--tritongpu-accelerate-matmul"], capture_output=True, text=True, timeout=60)
    is_refused = source.name.endswith(".refused.mlir")
    if done.returncode:
        is_explained = is_refused and done.returncode == 1 and "error: " in done.stderr
        return None if is_explained else f"exit {done.returncode}: {done.stderr}"
    try:
        parse(done.stdout)
    except RuntimeError:
        return "Triton does not accept the output"
    if is_refused:
        return None
    want = source.with_name(source.name.replace(".in.", ".out.")).read_text()
    if diagnostics(done.stderr) != diagnostics(want):
        return f"expected the diagnostics {diagnostics(want)}"
    return difference(done.stdout, want) or (textual_difference(done.stdout, want) if exact else None)


def summary(problems):
    passed = failed = 0
    for source, problem in problems:
        if problem:
            print(f"FAIL {source.name}: {problem[:600]}")
        passed, failed = passed + (not problem), failed + bool(problem)
    print(f"{passed} passed, {failed} failed")
    return failed > 0 or passed == 0


def compare(folder, tool, exact):
    sources = sorted([*folder.glob("*.in.mlir"), *folder.glob("*.refused.mlir")])
    return summary((source, problem_with(source, tool, exact)) for source in sources)


def unconfirmed(test):
    """What Triton does otherwise than a lit test expects, in its CHECK lines and its expected diagnostics."""
    os.environ["MLIR_ENABLE_DIAGNOSTICS"] = "warnings,remarks"
    output = ""
    for part in test.read_text().split("// -----"):
        with tempfile.TemporaryFile("w+") as log:
            stderr = os.dup(2)
            os.dup2(log.fileno(), 2)
            try:
                output += accelerate(part)
            finally:
                os.dup2(stderr, 2)
                os.close(stderr)
            log.seek(0)
            said = re.findall(r":(\d+):\d+: (remark|warning): (.*)", log.read())
        expected = [(number + int(offset), kind, text)
                    for number, line in enumerate(part.splitlines(), 1)
                    for kind, offset, text in re.findall(r"expected-(remark|warning) @(\+\d+) \{\{(.*)\}\}", line)]
        matches = {(got, want) for got in said for want in expected
                   if (int(got[0]), got[1]) == want[:2] and want[2] in got[2]}
        if unmatched := {*said, *expected} - {side for match in matches for side in match}:
            return f"diagnostics differ: {unmatched}"
    file_check = Path(triton.__file__).with_name("FileCheck")
    done = subprocess.run([file_check, test], input=output, capture_output=True, text=True)
    return done.stderr if done.returncode else None


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("verb", choices=["show", "generate", "compare", "confirm"])
    parser.add_argument("path", type=Path)
    parser.add_argument("tool", nargs="?")
    parser.add_argument("--seed", default="0")
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--synthetic", action="store_true")
    parser.add_argument("--exact", action="store_true")
    options = parser.parse_args()
    if triton.__version__ != "3.5.1":
        return f"the oracle is Triton 3.5.1, and this is {triton.__version__}"
    if options.verb == "show":
        return print(accelerate(options.path.read_text()))
    if options.verb == "compare":
        return compare(options.path, options.tool, options.exact)
    if options.verb == "confirm":
        return summary((test, unconfirmed(test)) for test in sorted(options.path.glob("*.mlir")))
    make_input = synthetic_input if options.synthetic else random_input
    options.path.mkdir(parents=True, exist_ok=True)
    for index in range(options.count):  # one process each: Triton itself aborts on some inputs
        arguments = (options.path, options.seed, index, make_input)
        worker = multiprocessing.get_context("fork").Process(target=write_pair, args=arguments)
        worker.start()
        worker.join(60)
        worker.kill()
    print(f"{len(list(options.path.glob('*.out.mlir')))} pairs of {options.count} tried")


if __name__ == "__main__":
    sys.exit(main())
