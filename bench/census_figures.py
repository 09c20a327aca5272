"""What the machine code of a kernel says about its speed, read with the CUDA tools that come with Triton."""

import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import triton
from triton.backends.nvidia.compiler import get_ptxas

REGISTERS_PER_SCHEDULER = 16384
SCHEDULERS = 4
LONGEST_WAIT = 12  # instructions in a loop that polls an mbarrier
TENSOR_CORE = re.compile(r"\b[A-Z]+MMA\b")


class Gpu(NamedTuple):
    multiprocessors: int
    # The limits of one multiprocessor.
    shared_kib: int
    warps: int
    blocks: int

    def blocks_fitting(self, warps: int, registers: int, shared: int) -> int:
        """A thread gets registers in eights. A block gets shared memory in pieces of 128 bytes, and 1 KiB more."""
        warps_with_registers = REGISTERS_PER_SCHEDULER // (32 * round_up(registers, 8)) * SCHEDULERS
        blocks_with_memory = self.shared_kib * 1024 // (round_up(shared, 128) + 1024)
        return min(min(self.warps, warps_with_registers) // warps, blocks_with_memory, self.blocks)


GPUS = {80: Gpu(108, 164, 64, 32), 90: Gpu(132, 228, 64, 32), 100: Gpu(148, 228, 64, 32), 120: Gpu(170, 100, 48, 24)}


class Figures(NamedTuple):
    instructions: int
    """In the hot loop, or in the whole kernel if it has no loop."""
    barriers: int
    """Among those instructions."""
    whole_kernel: int
    registers: int
    spills: int
    """Bytes of stack for each thread."""
    blocks: int
    """For each multiprocessor."""


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def output_of(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr.strip().partition("\n")[0])
    return done.stdout


def assemble(ptx: Path, capability: int, cubin: Path) -> Path:
    [name] = re.findall(r"^\.target (\w+)", ptx.read_text(), re.MULTILINE)
    output_of(get_ptxas(capability).path, "--gpu-name", name, ptx, "-o", cubin)
    return cubin


def instructions_and_loops(listing: str) -> tuple[list[str], list[range]]:
    instructions: list[str] = []
    labels: dict[str, int] = {}
    loop_ends: dict[int, int] = {}
    for label, instruction in re.findall(r"^(\.L\w+):|^\s+/\*[0-9a-f]+\*/\s+(.*)", listing, re.MULTILINE):
        if label:
            labels[label] = len(instructions)
        elif not instruction.startswith("NOP"):
            instructions.append(instruction)
            # A branch back with no condition returns from a rare path, which ptxas puts at the end of the kernel.
            branch = re.search(r"(?:P\d BRA|BRA\S* !?U?P\d).*`\((\.L\w+)\)", instruction)
            if branch and branch[1] in labels:
                loop_ends[labels[branch[1]]] = len(instructions)
    return instructions, [range(start, end) for start, end in loop_ends.items()]


def hot_code(instructions: list[str], loops: list[range]) -> list[str]:
    """The longest innermost loop, as ptxas has unrolled it. If any loops use the tensor cores, only those count."""
    def only_waits(loop: range) -> bool:
        return len(loop) < LONGEST_WAIT and any("TRYWAIT" in instructions[at] for at in loop)

    def is_innermost(loop: range) -> bool:
        return not any(other != loop and other.start in loop and other.stop <= loop.stop for other in working)

    with_dots = [loop for loop in loops if any(TENSOR_CORE.search(instructions[at]) for at in loop)]
    working = with_dots or [loop for loop in loops if not only_waits(loop)]
    bodies = [instructions[loop.start:loop.stop] for loop in working if is_innermost(loop)]
    return max(bodies, key=len, default=instructions)


def measure(cubin: Path, capability: int, warps: int, shared: int, has_loop: bool) -> Figures:
    """`has_loop` is whether the source has one. Other loops only wait, or serve rare arguments of math functions."""
    tools = triton.knobs.nvidia
    [(registers, stack)] = re.findall(r"REG:(\d+) STACK:(\d+)", output_of(tools.cuobjdump.path, "-res-usage", cubin))
    instructions, loops = instructions_and_loops(output_of(tools.nvdisasm.path, "-c", "-ndf", cubin))
    hot = hot_code(instructions, loops if has_loop else [])
    barriers = sum(bool(re.search(r"\bBAR\.", instruction)) for instruction in hot)
    blocks = GPUS[capability].blocks_fitting(warps, int(registers), shared)
    return Figures(len(hot), barriers, len(instructions), int(registers), int(stack), blocks)
