#!/usr/bin/env python3
"""Measure how far warploom-opt gets with Triton's own lit tests, which are not part of this repository.

    triton_lit.py TRITON_CHECKOUT target/debug/warploom-opt [--verbose]

A chunk is the text between two `// -----` lines. The first table counts the valid NVIDIA chunks that parse, verify,
print and then read back unchanged. The second runs each chunk under every RUN line whose passes warploom-opt has, and
needs FileCheck on the PATH. The exit status is 1 if fewer than 95% of the chunks are read, or if anything crashes.
"""

import argparse
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

FOLDERS = ["Triton", "TritonGPU", "TritonNvidiaGPU", "Analysis", "Conversion", "Hopper"]
FOR_AMD = re.compile(r"amd|hip:|gfx\d|threads-per-warp\" = 64")
# The dialects that Triton lowers to, or uses for its profiler, its sanitizer and Gluon. They have custom syntax.
OTHER_DIALECTS = re.compile(r"(?<![\w.\"#])(llvm(?!\.intr\.assume)|nvvm|nvgpu|nvws|proton\w*|tti|gluon)\.\w")
RUN_LINE = re.compile(r"RUN: *triton-opt ([^|\n]*)\| *FileCheck ([^|\n]*)$", re.MULTILINE)
WANTED_SHARE = 0.95


def chunks_of(path: Path) -> Iterator[tuple[int, str]]:
    """The first line and the text of each chunk that is valid, is for NVIDIA and has only Triton's main dialects."""
    line = 1
    for chunk in re.split(r"^// -----$", path.read_text(), flags=re.MULTILINE):
        code = re.sub(r"//.*", "", chunk)
        is_left_out = "expected-error" in chunk or FOR_AMD.search(code) or OTHER_DIALECTS.search(code)
        if code.strip() and not is_left_out:
            yield line, chunk
        line += chunk.count("\n")


def run(command: list[str], text: str = "") -> subprocess.CompletedProcess[str]:
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 1):
        sys.exit(f"{shlex.join(command)} crashed:\n{done.stderr}\nThe input was:\n{text}")
    return done


def first_error(stderr: str) -> str:
    return next((line.split("error: ", 1)[1] for line in stderr.splitlines() if "error: " in line), stderr)[:200]


def reading_fault(tool: str, chunk: str) -> str | None:
    first = run([tool, "--allow-unregistered-dialect"], chunk)
    if first.returncode:
        return first_error(first.stderr)
    second = run([tool, "--allow-unregistered-dialect"], first.stdout)
    return None if second.stdout == first.stdout else "its printed form does not read back unchanged"


def run_lines(tool: str, path: Path) -> Iterator[tuple[list[str], list[str]]]:
    """The flags of triton-opt and of FileCheck, for each RUN line of that form whose flags warploom-opt knows."""
    for flags, checks in RUN_LINE.findall(path.read_text()):
        opt_flags, check_flags = ([word for word in shlex.split(words) if word not in ("%s", "2>&1")]
                                  for words in (flags, checks))
        complaints = run([tool, *opt_flags], path.read_text()).stderr
        if "unexpected argument" not in complaints and "unknown pass" not in complaints:
            yield opt_flags, check_flags


def checking_fault(tool: str, chunk: str, opt_flags: list[str], check_flags: list[str]) -> str | None:
    done = run([tool, *opt_flags], chunk)
    if done.returncode:
        return first_error(done.stderr)
    with tempfile.NamedTemporaryFile("w") as checks:
        checks.write(chunk)
        checks.flush()
        checked = subprocess.run(["FileCheck", checks.name, *check_flags], input=done.stdout, capture_output=True,
                                 text=True, check=False)
    has_no_checks = "no check strings found" in checked.stderr
    return None if checked.returncode == 0 or has_no_checks else " ".join(checked.stderr.splitlines()[1:2]).strip()


class Tally:
    def __init__(self, verbose: bool) -> None:
        self.verbose = verbose
        self.passed: Counter[str] = Counter()
        self.tried: Counter[str] = Counter()

    def add(self, row: str, place: str, fault: str | None) -> None:
        self.tried[row] += 1
        self.passed[row] += fault is None
        if fault is not None and self.verbose:
            print(f"{place}: {fault}")

    def report(self, title: str) -> float:
        print(f"\n{title}")
        for row, tried in self.tried.items():
            print(f"{self.passed[row]:5} of {tried:3}  {row}")
        share = self.passed.total() / self.tried.total()
        print(f"{self.passed.total():5} of {self.tried.total():3}  in all, {share:.1%}\n")
        return share


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("tool")
    parser.add_argument("-v", "--verbose", action="store_true", help="say why each chunk fails")
    options = parser.parse_args()
    tests = options.checkout / "test"
    files = [path.relative_to(tests) for folder in FOLDERS for path in sorted((tests / folder).rglob("*.mlir"))]
    files = [path for path in files if "amd" not in str(path).lower()]
    if not files:
        parser.error(f"{tests} has none of Triton's tests")

    reading = Tally(options.verbose)
    for path in files:
        for line, chunk in chunks_of(tests / path):
            reading.add(path.parts[0], f"{path}:{line}", reading_fault(options.tool, chunk))
    share = reading.report("Chunks that are read")

    if shutil.which("FileCheck"):
        checking = Tally(options.verbose)
        for path in files:
            for opt_flags, check_flags in run_lines(options.tool, tests / path):
                for line, chunk in chunks_of(tests / path):
                    fault = checking_fault(options.tool, chunk, opt_flags, check_flags)
                    checking.add(str(path), f"{path}:{line}", fault)
        checking.report("Chunks that pass their own CHECK lines")
    else:
        print("There is no FileCheck on the PATH, so no pass was tested.")
    return int(share < WANTED_SHARE)


if __name__ == "__main__":
    sys.exit(main())
