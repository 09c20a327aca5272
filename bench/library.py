#!/usr/bin/env python3
"""Run `warploom bench mm` and time PyTorch and Triton on the same products, in one run.

    library.py --json mm.json                       # every type, beside cuBLASLt and PyTorch
    library.py --type bf16 --peers triton           # Triton's best of five tiles, with pointers and with descriptors
    library.py --suite models --peers -- --candidates 8     # no further peers; the rest goes to `warploom bench`

cuBLASLt is the one that PyTorch's packages bring. A candidate that faults or hangs is left out, and the run goes on in
a new process. The report is that of `warploom bench`, with a `peers` entry in each row.
"""

import argparse
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from common import Shape, argument_parser

Report = dict[str, Any]  # as `warploom bench --json` writes it

TYPES = ["bf16", "e4m3", "int8", "f32"]
POLL_SECONDS = 0.5


def environment_with_cublas() -> dict[str, str]:
    packages = importlib.util.find_spec("nvidia")
    roots = (packages and packages.submodule_search_locations) or []
    folders = [str(file.parent) for root in roots for file in Path(root).glob("*/lib/libcublasLt.so.*")]
    return {**os.environ, "LD_LIBRARY_PATH": ":".join(filter(None, [*folders, os.environ.get("LD_LIBRARY_PATH")]))}


def run_once(command: list[str]) -> Report:
    """The report as far as it got. It is empty if none was written."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.json")

        def read() -> Report:
            return dict(json.loads(path.read_text())) if path.exists() else {}

        with subprocess.Popen([*command, f"--json={path}"], env=environment_with_cublas()) as process:
            while process.poll() is None:
                time.sleep(POLL_SECONDS)
                # The process ends itself after a hang, but the driver may then wait for the kernel for ever.
                if read().get("culprit", {}).get("kind") == "hang":
                    process.kill()
        return read()


def run_ours(command: list[str], suite: str, restarts: int) -> tuple[Report | None, bool]:
    """The report, and whether it is whole. After a fault or a hang it goes on from the row that was cut short."""
    merged, rows = None, list[Report]()
    for attempt in range(restarts + 1):
        report = run_once([*command, f"--start={len(rows)}"])
        culprit = report.pop("culprit", None)
        if suite in report:
            merged = report
            rows += report[suite]["rows"]
        if not culprit:
            break
        if attempt == restarts:
            print(f"gave up on the remaining rows after {restarts} restarts", flush=True)
            break
        if culprit["kind"] == "fault":
            rows.pop()
        command = [*command, f"--skip={culprit['candidate']}"]
    if merged:
        merged[suite]["rows"] = rows
    return merged, merged is not None and not culprit


def parse_suite_options(parser: argparse.ArgumentParser, peers: str) -> argparse.Namespace:
    """Adds the flags that `run_suite` reads, and parses."""
    parser.add_argument("--no-peers", action="store_true", help=f"leave {peers} out")
    parser.add_argument("--restarts", type=int, default=2)
    parser.add_argument("--json", type=Path, help="also write the report here")
    parser.add_argument("rest", nargs="*", help="further flags of `warploom bench`")
    return parser.parse_args()


def run_suite(options: argparse.Namespace, suite: str, selection: str,
              time_peers: Callable[[list[Report]], None]) -> tuple[list[Report], bool]:
    """The rows, and whether anything failed. Our times are saved first, so that a peer's crash does not lose them."""
    command = [str(options.tool), "bench", suite, selection, *options.rest]
    report, is_whole = run_ours(command, suite, options.restarts)
    if not report:
        return [], True
    rows = report[suite]["rows"]

    def save() -> None:
        if options.json:
            options.json.write_text(json.dumps(report, indent=1) + "\n")

    save()
    if not options.no_peers:
        time_peers(rows)
        save()
    return rows, not is_whole or any("failure" in row for row in rows)


def add_peers(rows: list[Report], names: list[str]) -> None:
    import peers  # PyTorch takes seconds to import

    for row in rows:
        row["peers"] = {}
        for name, theirs in peers.measure(row["kernel"], Shape.parse(row["shape"]), names):
            row["peers"][name] = theirs
            ratio = f"ours is {theirs / row['microseconds']:.3f}x" if "microseconds" in row else ""
            print(f"{row['shape']:18} {row['kernel']:5} {name:20} {theirs:8.1f} us  {ratio}", flush=True)


def main() -> bool:
    parser = argument_parser(__doc__)
    parser.add_argument("--suite", choices=["mm", "models"], default="mm")
    parser.add_argument("--type", choices=TYPES, nargs="+", help="in place of the suite's")
    parser.add_argument("--peers", choices=["torch", "triton"], nargs="*", default=["torch"])
    parser.add_argument("--restarts", type=int, default=2, help="for each type")
    parser.add_argument("--json", type=Path, help="also write the report here")
    parser.add_argument("rest", nargs="*", help="further flags of `warploom bench`")
    options = parser.parse_args()

    report: Report = {}
    rows: list[Report] = []

    def save() -> None:
        if options.json and report:
            report[options.suite]["rows"] = rows
            options.json.write_text(json.dumps(report, indent=1) + "\n")

    has_failed = False
    for name in options.type or (TYPES if options.suite == "mm" else ["bf16"]):
        command = [str(options.tool), "bench", options.suite, f"--type={name}", *options.rest]
        part, is_whole = run_ours(command, options.suite, options.restarts)
        has_failed |= not is_whole
        if part:
            report = part
            rows += part[options.suite]["rows"]
        save()
    if options.peers:
        add_peers(rows, options.peers)
        save()
    return has_failed or any("failure" in row for row in rows)


if __name__ == "__main__":
    sys.exit(main())
