#!/usr/bin/env python3
"""Interpret every case after each pass of the default pipeline, and require that no pass changes its results.

    each_pass.py target/release/warploom-opt --target 90 [--num-ctas 2] [NAME...]

Needs numpy and ml_dtypes.
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from cases import CASES
from check import runtime_args, save
from command_line import parser_for


def failure_of(name, case, options):
    pipeline = (f"--warploom-compile=target=sm_{options.target} num-warps={case.num_warps} "
                f"num-stages={case.num_stages} num-ctas={options.num_ctas}")
    with tempfile.TemporaryDirectory() as folder:
        arguments = Path(folder, "in.safetensors")
        save(arguments, list(runtime_args(case).values()))
        command = [options.tool, Path(__file__).parent / "ttir" / f"{name}.ttir", pipeline,
                   "--interpret-each", arguments, "--grid", ",".join(map(str, case.grid))]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    return f"exit status {done.returncode}\n{done.stderr}" if done.returncode else None


def main():
    options = parser_for(__doc__, clusters=True).parse_intermixed_args()
    cases = {name: CASES[name](np.random.default_rng(0)) for name in options.names or CASES}
    names = [name for name, case in cases.items() if case.runs_on(options.target)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        failures = list(pool.map(lambda name: failure_of(name, cases[name], options), names))
    for name, failure in zip(names, failures):
        print(f"FAIL {name}: {failure}" if failure else f"ok   {name}")
    passed = failures.count(None)
    print(f"{passed} passed, {len(names) - passed} failed")
    return passed < len(names) or passed == 0


if __name__ == "__main__":
    sys.exit(main())
