#!/usr/bin/env python3
"""Compare the machine code of each math function under Warploom and under Triton. Needs Triton 3.9, and no GPU.

    math_cost.py [--types fp32 fp64] ['sin*' ...]

Each kernel applies one function to 8 elements in each thread. Counts are instructions for one element, less those of a
kernel that only copies. `common` is the common path. Warploom branches only to rare ranges, so there that is the
shortest path. libdevice also has short cuts for special values, and a branch for each range, so for Triton there are
two counts: the shortest path, and the shortest of those with the most multiply-adds. In a function with no
multiply-add, the second is the longest path, with one trip of each loop. `all` counts every instruction.
"""

import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import triton

from common import argument_parser
from math_error import BLOCK, THREADS
from math_kernels import cubins, matching, output

INSTRUCTION_BYTES = 16
MULTIPLY_ADD = re.compile(r"\b[FD]FMA")


class Route(NamedTuple):
    multiply_adds: int
    length: int


class Cost(NamedTuple):
    shortest: int
    fullest: int
    size: int
    registers: int


def best_length(code: list[str], rank: Callable[[Route], tuple[int, ...]]) -> int:
    """The length of the best path from the first instruction to an `EXIT`, among those that take no branch backward."""
    routes: dict[int, Route] = {}
    for at, instruction in reversed(list(enumerate(code))):
        jump = re.search(r"(BRA|CALL).* (0x[0-9a-f]+)", instruction)
        is_conditional = re.match(r"@|BRA\S* !?U?P\d", instruction)
        target = int(jump[2], 16) // INSTRUCTION_BYTES if jump else None
        onward = [] if jump and jump[1] == "BRA" and not is_conditional else [routes.get(at + 1)]
        if re.match("EXIT|RET", instruction):
            onward = [Route(0, 0)]
        elif jump and jump[1] == "BRA" and target:
            onward.append(routes.get(target))
        elif target in routes and not is_conditional:
            # The slow paths of division and of square roots are calls, so multiply-adds in a call attract no path.
            onward = [Route(route.multiply_adds, route.length + routes[target].length) for route in onward if route]
        if best := min(filter(None, onward), key=rank, default=None):
            routes[at] = Route(best.multiply_adds + bool(MULTIPLY_ADD.search(instruction)), best.length + 1)
    return routes[0].length


def cost(cubin: bytes) -> Cost:
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        Path(file.name).write_bytes(cubin)
        listing = output(triton.knobs.nvidia.cuobjdump.path, "-res-usage", "-sass", file.name)
    code = re.findall(r"/\*[0-9a-f]{4,}\*/\s+(.*?) ?;", listing)
    direction = 1 if any(map(MULTIPLY_ADD.search, code)) else -1
    return Cost(shortest=best_length(code, lambda route: (route.length,)),
                fullest=best_length(code, lambda route: (-route.multiply_adds, direction * route.length)),
                size=len(code) - code.count("NOP"), registers=int(re.findall(r"REG:(\d+)", listing)[0]))


def each(count: int, copy: Cost) -> str:
    return f"{(count - copy.shortest) * THREADS / BLOCK:5.1f}"


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"])
    parser.add_argument("--types", nargs="+", choices=["fp32", "fp64"], default=["fp32", "fp64"])
    args = parser.parse_args()
    print("Each figure is Warploom / Triton.")
    for element in args.types:
        our_copy, their_copy = map(cost, cubins(args.tool, "copy", element))
        for name in matching(args.patterns):
            ours, theirs = map(cost, cubins(args.tool, name, element))
            print(f"{element} {name:14}"
                  f" common {each(ours.shortest, our_copy)} /"
                  f" {each(theirs.shortest, their_copy)} to {each(theirs.fullest, their_copy)}"
                  f"   all {each(ours.size, our_copy)} / {each(theirs.size, their_copy)}"
                  f"   registers {ours.registers:3} / {theirs.registers:3}", flush=True)


if __name__ == "__main__":
    main()
