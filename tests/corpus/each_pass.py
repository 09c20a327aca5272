#!/usr/bin/env python3
"""Interpret every case after each pass of the default pipeline, and require that no pass changes its results.

    each_pass.py target/release/warploom-opt --target 90 [--num-ctas 2] [NAME...]

Needs numpy and ml_dtypes.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from cases import CASES
from check import runtime_args, save
from command_line import parser_for


def main():
    options = parser_for(__doc__, clusters=True).parse_intermixed_args()
    passed = failed = 0
    for name in options.names or CASES:
        case = CASES[name](np.random.default_rng(0))
        if not case.runs_on(options.target):
            continue
        pipeline = (f"--warploom-compile=target=sm_{options.target} num-warps={case.num_warps} "
                    f"num-stages={case.num_stages} num-ctas={options.num_ctas}")
        with tempfile.TemporaryDirectory() as folder:
            arguments = Path(folder, "in.safetensors")
            save(arguments, list(runtime_args(case).values()))
            command = [options.tool, Path(__file__).parent / "ttir" / f"{name}.ttir", pipeline,
                       "--interpret-each", arguments, "--grid", ",".join(map(str, case.grid))]
            done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        errors = done.stderr[max(done.stderr.find("error"), 0):][:600]
        print(f"FAIL {name}: {errors}" if done.returncode else f"ok   {name}", flush=True)
        passed, failed = passed + (done.returncode == 0), failed + (done.returncode != 0)
    print(f"{passed} passed, {failed} failed")
    return failed > 0 or passed == 0


if __name__ == "__main__":
    sys.exit(main())
