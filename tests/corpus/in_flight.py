"""Finds writes, in ptxas's machine code, to a register that a running wgmma still reads as its first operand.

PTX that waits before it writes is no proof against this: ptxas may drop a copy and reuse its register too early.
"""

import re

WGMMA = re.compile(r"\wGMMA\S* R\d+, (?:R(\d+))?")
WAIT = re.compile(r"WARPGROUP\.DEPBAR\.LE gsb0, 0x(\w+)")
WRITE = re.compile(r"(?!ST|LDGSTS|RED)(\S+) (?:P\w+, )?R(\d+)")
BRANCH = re.compile(r"BRA.*`\((\S+)\)")


def written(instruction: str) -> set[int]:
    if not (match := WRITE.match(instruction)):
        return set()
    count = 4 if re.search(r"\.128|\.4$", match[1]) else 2 if re.search(r"\.64|\.2$|WIDE|CS2R", match[1]) else 1
    return set(range(int(match[2]), int(match[2]) + count))


def clobbers_in(body: list[str]) -> list[str]:
    """Goes twice round one loop."""
    found: list[str] = []
    groups: list[set[int]] = [set()]
    for instruction in body * 2:
        if wgmma := WGMMA.match(instruction):
            groups[-1].update(range(int(wgmma[1]), int(wgmma[1]) + 4) if wgmma[1] else ())
            groups += [set()] * ("gsb0" in instruction)
        elif wait := WAIT.match(instruction):
            groups = groups[-1 - int(wait[1], 16):]
        elif written(instruction) & set().union(*groups):
            found.append(instruction)
    return found


def clobbers(sass: str) -> list[str]:
    """`sass` is what `nvdisasm -c` prints."""
    lines = [re.sub(r"^\s*(/\*\w+\*/\s*)?(@\S+ )?", "", line) for line in sass.splitlines()]
    labels = {line[:-1]: index for index, line in enumerate(lines) if line.endswith(":")}
    branches = [(labels[match[1]], index) for index, line in enumerate(lines) if (match := BRANCH.match(line))]
    return [found for head, end in branches for found in clobbers_in(lines[head:end])]
