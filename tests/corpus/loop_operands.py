"""Counts the `wgmma`s whose register operand stays as it is throughout their loop, in PTX and in machine code."""

import re

import triton
import triton.language as tl


@triton.jit
def scaled_queries(q, k, v, out, trips, TWO_SUMS: tl.constexpr):
    """The queries stay in registers, and the mask becomes a branch. ptxas 12.8 has put the weights in their place."""
    index = tl.arange(0, 64)
    tile = index[:, None] * 64 + index[None, :]
    query = (tl.load(q + tile) * 0.3).to(tl.bfloat16)
    first, second = tl.zeros((64, 64), tl.float32), tl.zeros((64, 64), tl.float32)
    for trip in range(trips):
        keys, values = tl.load(k + trip * 4096 + tile), tl.load(v + trip * 4096 + tile)
        weights = tl.where(index[:, None] + trip * 64 >= index[None, :], tl.exp2(tl.dot(query, keys.T)), 0.0)
        first = tl.dot(weights.to(tl.bfloat16), values, first)
        if TWO_SUMS:
            second = tl.dot((weights * tl.dot(query, values.T)).to(tl.bfloat16), keys, second)
    tl.store(out + tile, (first + second).to(tl.bfloat16))


def kept_in_ptx(ptx):
    return kept(ptx, label=r"^(\$\w+):", branch=r"@\S+ bra (\$\w+)", operand=r"wgmma\.mma_async.*\}, \{(%r\d+)",
                written=r"^\s+(?:@\S+ )?\S+ (%r\d+),")


def kept_in_machine_code(code):
    return kept(code, label=r"^(\.L\w+):", branch=r"@\S+ +BRA .*\((\.L\w+)\)", operand=r"GMMA\S* R\d+, (R\d+)",
                written=r"\*/ +(?:@\S+ )?\S+ (R\d+),")


def kept(text, label, branch, operand, written):
    """Each pattern has one group. A loop runs from a label to a conditional branch back to it."""
    lines, heads, count = text.splitlines(), {}, 0

    def found(pattern, among):
        return [match[1] for line in among if (match := re.search(pattern, line))]

    for position, line in enumerate(lines):
        heads.update({name: position for name in found(label, [line])})
        for head in [heads[name] for name in found(branch, [line]) if name in heads]:
            changed = set(found(written, lines[head:position]))
            count += sum(register not in changed for register in found(operand, lines[head:position]))
    return count
