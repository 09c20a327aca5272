#!/usr/bin/env python3
"""Run `warploom bench linear`, and time Humming on the same products, in one run.

    weights.py --json linear.json                           # every format, beside Humming where it has that one
    weights.py --format int4 int2 -- --candidates 6         # the rest goes to `warploom bench`

Humming's rows need PyTorch and humming-kernels. A candidate that faults or hangs is left out, and the run goes on in a
new process. The report is that of `warploom bench`, with a `peers` entry in each row.
"""

import statistics
import sys

from common import Shape, argument_parser
from library import Report, parse_suite_options, run_suite

FORMATS = ["int4", "int2", "mxfp4", "nf4", "ternary", "ternary-split"]
HUMMING_BITS = {"int4": 4, "int2": 2}
GROUP = 128


def time_humming(name: str, shapes: list[Shape]) -> list[float]:
    """For shapes that differ only in M, and so can share their layers."""
    import torch  # it takes seconds to import
    from humming.layer import HummingLayer

    from timing import microseconds, rotations

    _, n, k = shapes[0]

    def layer() -> HummingLayer:
        config = {"dtype": name, "group_size": GROUP}
        made = HummingLayer(shape_n=n, shape_k=k, weight_config=config, torch_dtype=torch.bfloat16).cuda()
        made.load_from_unquantized(torch.randn(n, k, device="cuda", dtype=torch.bfloat16))
        made.transform()
        return made

    layers = [layer() for _ in range(rotations(n * k * HUMMING_BITS[name] // 8 + n * k // GROUP * 2))]
    inputs = [[(each, torch.randn(m, k, device="cuda", dtype=torch.bfloat16)) for each in layers] for m, _, _ in shapes]
    return [microseconds(lambda pair: pair[0](pair[1]), sets) for sets in inputs]


def add_humming(rows: list[Report]) -> None:
    layers: dict[tuple[str, int, int], list[Report]] = {}
    for row in rows:
        if row["kernel"] in HUMMING_BITS:
            _, n, k = Shape.parse(row["shape"])
            layers.setdefault((row["kernel"], n, k), []).append(row)
    for (name, n, k), own in layers.items():
        try:
            times = time_humming(name, [Shape.parse(row["shape"]) for row in own])
        except Exception as error:  # whatever stops the peer must not lose our rows
            print(f"Humming has no time for {name} {n}x{k}: {error!r:.200}", flush=True)
            continue
        for row, time in zip(own, times):
            row["peers"] = {"Humming": time}


def summarize(rows: list[Report]) -> None:
    """int4 and int2 against Humming, and the other 4-bit formats against our int4."""
    measured = [row for row in rows if "microseconds" in row]
    int4 = {row["shape"]: row["microseconds"] for row in measured if row["kernel"] == "int4"}
    ratios: dict[tuple[str, str], list[float]] = {}
    for row in measured:
        name, shape, ours = row["kernel"], row["shape"], row["microseconds"]
        if name in HUMMING_BITS:
            rival, theirs = "Humming", row.get("peers", {}).get("Humming")
        else:
            rival, theirs = "our int4", int4.get(shape)
        if theirs:
            ratios.setdefault((name, rival), []).append(theirs / ours)
            print(f"{shape:18} {name:6} {ours:8.1f} us  {rival:8} {theirs:8.1f} us  {theirs / ours:.3f}x")
    for (name, rival), values in ratios.items():
        mean = statistics.geometric_mean(values)
        print(f"{name}: {mean:.3f}x {rival} as the geometric mean of {len(values)}, and at least {min(values):.3f}x")


def main() -> bool:
    parser = argument_parser(__doc__)
    parser.add_argument("--format", choices=FORMATS, nargs="+", default=FORMATS)
    options = parse_suite_options(parser, "Humming")
    rows, has_failed = run_suite(options, "linear", f"--format={','.join(options.format)}", add_humming)
    summarize(rows)
    return has_failed


if __name__ == "__main__":
    sys.exit(main())
