#!/usr/bin/env python3
"""Compare the machine code of the kernels of eight public libraries under Warploom and under Triton. Needs no GPU.

    pip install torch ml_dtypes ./python
    pip install --no-deps -r bench/census_libraries.txt
    census.py ['fla.*' ...] [--target sm_90] [--worst 20] [--json FILE]

The libraries' own functions are called on tensors that have no values, and each launch is compiled and not run. Both
compilers get the same TTIR, warps and stages, and the same ptxas. Each figure is printed as Warploom's/Triton's. These
are signs of lost speed, and a timing overrules them.

The TTIR and all figures are kept in .census/, so that a later run only assembles the PTX that has changed. Delete that
folder after changing a case or a library. The exit status is 1 if a case fails, or if Warploom refuses or spills a
kernel where Triton does not.
"""

import argparse
import fnmatch
import hashlib
import json
import statistics
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import triton

from census_figures import GPUS, Figures, assemble, measure, output_of
from common import ROOT, argument_parser


class Row(NamedTuple):
    name: str
    triton: Figures
    warploom: Figures

    def ratio(self, figure: str) -> float:
        """Warploom's over Triton's. One is added to counts that may be zero."""
        ours, theirs = getattr(self.warploom, figure), getattr(self.triton, figure)
        return float((ours + 1) / (theirs + 1) if figure in ["barriers", "spills"] else ours / theirs)

    def loss(self, figure: str) -> float:
        """Above 1 where Warploom is worse."""
        return 1 / self.ratio(figure) if figure == "blocks" else self.ratio(figure)

    def __str__(self) -> str:
        return f"| {self.name} | {' | '.join(f'{ours}/{theirs}' for ours, theirs in zip(self.warploom, self.triton))} |"


def record_missing_cases(patterns: list[str], capability: int, folder: Path) -> bool:
    """Whether all the cases that match have their kernels in `folder` now."""
    # These import PyTorch, which takes seconds.
    from census_capture import Recorder
    from census_cases import CASES
    from drop_in import last_words

    triton.knobs.cache.dir = str(folder.parent / "cache")
    recorder, is_complete = Recorder(capability), True
    for name, call in CASES.items():
        if matches(name, patterns) and not (folder / name).exists():
            try:
                recorder.record(call, folder / name)
                print(f"ok   {name}", flush=True)
            except Exception as error:
                is_complete = False
                print(f"FAIL {name}: {last_words(error)}", flush=True)
    return is_complete


def matches(name: str, patterns: list[str]) -> bool:
    return any(fnmatch.fnmatch(name, pattern) for pattern in patterns)


def distinct_kernels(patterns: list[str], folder: Path) -> list[Path]:
    """Where several cases launch a kernel with the same constants, the first stands for all."""
    first_with_hash: dict[str, Path] = {}
    for ttir in sorted(folder.glob("*/*.ttir")):
        if matches(ttir.parent.name, patterns):
            first_with_hash.setdefault(json.loads(ttir.with_suffix(".json").read_text())["hash"], ttir)
    return list(first_with_hash.values())


def remembered(file: Path, compute: Callable[[], Figures]) -> Figures:
    if not file.exists():
        file.write_text(json.dumps(compute()))
    return Figures(*json.loads(file.read_text()))


def compare(ttir: Path, tool: Path, capability: int) -> Row | str | None:
    """The figures, or why Warploom refuses the kernel, or None if Triton's does not fit on this GPU."""
    name, launch = f"{ttir.parent.name}/{ttir.stem}", json.loads(ttir.with_suffix(".json").read_text())
    has_loop = any(op in ttir.read_text() for op in ["scf.for", "scf.while"])
    theirs = remembered(ttir.with_suffix(".triton"), partial(
        measure, ttir.with_suffix(".cubin"), capability, launch["num_warps"], launch["shared"], has_loop))
    if not theirs.blocks:
        return None
    with tempfile.TemporaryDirectory() as scratch:
        ptx = Path(scratch, "k.ptx")
        try:
            output_of(tool, "compile", ttir, "-o", ptx, f"--target=sm_{capability}",
                      *(f"--num-{what}={launch[f'num_{what}']}" for what in ["warps", "stages", "ctas"]))
            # A kernel with a producer has more warps than it asked for.
            warps, shared = map(json.loads(ptx.with_suffix(".json").read_text()).get, ["num_warps", "shared"])
            digest = hashlib.sha256(f"{shared} {ptx.read_text()}".encode()).hexdigest()[:16]
            cubin = ttir.with_suffix(f".{digest}.cubin")
            ours = remembered(cubin.with_suffix(".warploom"),
                              lambda: measure(assemble(ptx, capability, cubin), capability, warps, shared, has_loop))
        except RuntimeError as refusal:
            return f"{name}: {refusal}"
    return Row(name, theirs, ours)


def print_rows(title: str, rows: list[Row]) -> None:
    if rows:
        print(f"\n{title}\n\n| Kernel | {' | '.join(Figures._fields)} |\n{'|---' * (1 + len(Figures._fields))}|")
        print(*rows, sep="\n")


def print_summary(rows: list[Row]) -> None:
    print("\n| Figure | Geometric mean of Warploom / Triton | Better by a quarter | Worse by a quarter |")
    print("|---|---|---|---|")
    for figure in Figures._fields:
        mean = statistics.geometric_mean(row.ratio(figure) for row in rows)
        losses = [row.loss(figure) for row in rows]
        better, worse = sum(loss <= 1 / 1.25 for loss in losses), sum(loss >= 1.25 for loss in losses)
        print(f"| {figure} | {mean:.2f} | {better} | {worse} |")


def report(rows: list[Row], refusals: list[str], worst: int) -> bool:
    """Whether Warploom compiles, and keeps in registers, all that Triton does."""
    for figure in Figures._fields:
        worse = [row for row in rows if row.loss(figure) >= 1.25]
        print_rows(f"The worst in {figure}:", sorted(worse, key=lambda row: -row.loss(figure))[:worst])
    only_ours = [row for row in rows if row.warploom.spills and not row.triton.spills]
    only_theirs = [row for row in rows if row.triton.spills and not row.warploom.spills]
    print_rows("These spill only under Warploom:", only_ours)
    for refusal in refusals:
        print(f"refused: {refusal}")
    print_summary(rows)
    functions = {(row.name.partition(".")[0], row.name.partition("/")[2]) for row in rows}
    print(f"\n{len(rows)} kernels from {len(functions)} functions of {len({library for library, _ in functions})} "
          f"libraries, and {len(refusals)} more that Warploom refuses. {len(only_ours)} spill only under Warploom, "
          f"and {len(only_theirs)} only under Triton {triton.__version__}.")
    return not refusals and not only_ours


def parse_options() -> argparse.Namespace:
    parser = argument_parser(__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="CASE", help="names, with * for any text")
    parser.add_argument("--target", choices=[f"sm_{capability}" for capability in GPUS], default="sm_90")
    parser.add_argument("--no-record", action="store_true", help="take the kernels that earlier runs recorded")
    parser.add_argument("--worst", type=int, default=10, help="how many kernels to list for each figure")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the figures of every kernel")
    return parser.parse_args()


def main() -> bool:
    options = parse_options()
    capability = int(options.target.removeprefix("sm_"))
    folder = ROOT / ".census" / f"triton-{triton.__version__}" / options.target
    is_complete = options.no_record or record_missing_cases(options.patterns, capability, folder)
    with ThreadPoolExecutor(options.jobs) as threads:
        kernels = distinct_kernels(options.patterns, folder)
        results = list(threads.map(partial(compare, tool=options.tool, capability=capability), kernels))
    rows = [result for result in results if isinstance(result, Row)]
    refusals = [result for result in results if isinstance(result, str)]
    if not rows:
        sys.exit("\n".join(["no kernel was measured", *refusals]))
    if options.json:
        figures = {row.name: {"triton": row.triton._asdict(), "warploom": row.warploom._asdict()} for row in rows}
        options.json.write_text(json.dumps(figures, indent=1) + "\n")
    return not (report(rows, refusals, options.worst) and is_complete)


if __name__ == "__main__":
    sys.exit(main())
