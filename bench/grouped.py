#!/usr/bin/env python3
"""Run `warploom bench grouped`, and time PyTorch and Humming on the same groups, in one run.

    grouped.py --json grouped.json                          # every product, beside its peer
    grouped.py --product bf16 swiglu -- --candidates 6      # the rest goes to `warploom bench`

The peers need PyTorch, and for int4 and MXFP4 humming-kernels. A candidate that faults or hangs is left out, and the
run goes on in a new process. The report is that of `warploom bench`, with a `peers` entry in each row.
"""

import statistics
import sys
from collections.abc import Callable

from common import Shape, argument_parser
from library import Report, parse_suite_options, run_suite

PEERS = {"bf16": "PyTorch", "swiglu": "PyTorch", "e4m3": "PyTorch", "int4": "Humming", "mxfp4": "Humming"}
HUMMING_FORMATS = {
    "int4": {"dtype": "int4", "group_size": 128},
    "mxfp4": {"dtype": "float4e2m1", "group_size": 32, "scale_dtype": "float8e8m0"},
}

Call = Callable[[], object]


def peer_call(name: str, shape: Shape, group_ends: list[int]) -> Call:
    """The peer's product, on new random operands."""
    import torch  # it takes seconds to import

    (m, n, k), groups = shape, len(group_ends)
    ends = torch.tensor(group_ends, dtype=torch.int32, device="cuda")
    x = torch.randn(m, k, device="cuda", dtype=torch.bfloat16)
    w = torch.randn(groups, n, k, device="cuda", dtype=torch.bfloat16)
    if name in HUMMING_FORMATS:
        from humming.layer import HummingLayer

        layer = HummingLayer(shape_n=n, shape_k=k, weight_config=dict(HUMMING_FORMATS[name]),
                             torch_dtype=torch.bfloat16, num_experts=groups).cuda()
        layer.load_from_unquantized(w)
        layer.transform()
        bounds = torch.tensor([0, *group_ends], dtype=torch.int64, device="cuda")
        return lambda: layer(x, expert_layout=bounds, compute_config={"gemm_type": "grouped_contiguous"})
    if name == "e4m3":
        x, w = x.to(torch.float8_e4m3fn), w.to(torch.float8_e4m3fn)
        x_scale, w_scale = torch.rand(m, device="cuda"), torch.rand(groups, n, device="cuda")
        return lambda: torch._scaled_grouped_mm(x, w.mT, x_scale, w_scale, ends, out_dtype=torch.bfloat16)

    def gated() -> object:
        gate, up = torch._grouped_mm(x, w.mT, ends).chunk(2, dim=1)
        return torch.nn.functional.silu(gate) * up

    return gated if name == "swiglu" else lambda: torch._grouped_mm(x, w.mT, ends)


def time_peer(row: Report) -> float:
    from timing import microseconds, rotations

    shape, ends = Shape.parse(row["shape"]), row["ends"]
    least_bytes = len(ends) * shape.n * shape.k // 2
    calls = [peer_call(row["kernel"], shape, ends) for _ in range(rotations(least_bytes))]
    return microseconds(lambda call: call(), calls)


def add_peers(rows: list[Report]) -> None:
    ratios: dict[str, list[float]] = {}
    for row in (row for row in rows if "microseconds" in row):
        name, ours = row["kernel"], row["microseconds"]
        label = f"{len(row['ends'])}x{row['shape']}"
        try:
            theirs = time_peer(row)
        except Exception as error:  # whatever stops a peer must not lose our rows
            print(f"{PEERS[name]} has no time for {name} {label}: {error!r:.200}", flush=True)
            continue
        row["peers"] = {PEERS[name]: theirs}
        ratios.setdefault(name, []).append(theirs / ours)
        print(f"{label:22} {name:6} {ours:8.1f} us  {PEERS[name]} {theirs:8.1f} us  {theirs / ours:.3f}x", flush=True)
    for name, values in ratios.items():
        mean, least = statistics.geometric_mean(values), min(values)
        print(f"{name}: {mean:.3f}x {PEERS[name]} as the geometric mean of {len(values)}, and at least {least:.3f}x")


def main() -> bool:
    parser = argument_parser(__doc__)
    parser.add_argument("--product", choices=list(PEERS), nargs="+", default=list(PEERS))
    options = parse_suite_options(parser, "PyTorch and Humming")
    _, has_failed = run_suite(options, "grouped", f"--product={','.join(options.product)}", add_peers)
    return has_failed


if __name__ == "__main__":
    sys.exit(main())
