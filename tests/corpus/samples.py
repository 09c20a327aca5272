"""Kernels for the checks of machine code: the everyday ones of bench/, and generated ones."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

import triton

import loop_operands
from assemble import output_of
from frontend import new_context, ttir_of

sys.path.append(str(Path(__file__).resolve().parents[2] / "bench"))

import everyday_kernels  # noqa: E402

MATMUL = "*bf16 *bf16 *bf16"
STRIDED_MATMUL = f"{MATMUL} i32 i32 i32 i32 1"
GRADIENTS = "*bf16 *bf16 *bf16 *bf16 *fp32 *fp32 *bf16"

# A kernel, the types of its first parameters, its constants, its warps and its targets. Further parameters are i32.
EVERYDAY = [
    # With 16 columns, only selects read the dot's result, and ptxas 12.8 has deleted such a dot.
    ("one_loop_matmul", "*fp16 *fp16 *fp16", (64, 16, 16), 4, [90]),
    ("one_loop_matmul", MATMUL, (128, 16, 32), 4, [90]),
    ("one_loop_matmul", MATMUL, (128, 128, 64), 4, [90]),
    ("masked_matmul", STRIDED_MATMUL, (64, 64, 32), 4, [80, 89, 90, 100, 120]),
    ("wrapped_matmul", STRIDED_MATMUL, (128, 256, 64), 8, [90]),
    ("flattened_matmul", MATMUL, (64, 128, 64), 4, [90]),
    ("block_scaled_matmul", "*fp8e4nv *fp32 *fp8e4nv *fp32 *bf16", (64,), 4, [89, 90]),
    ("expert_matmul", f"{MATMUL} *i32 *i32 *i32", (4, 16, 64, 128), 4, [90]),
    ("attention", "*bf16 *bf16 *bf16 *bf16 *fp32 *i32 fp32", (4, 64, True, 64, 64), 4, [90]),
    ("attention_by_descriptors", "tensordesc<bf16[64,64]> " * 4 + "fp32", (64, False, 64, 64), 4, [90]),
    ("attention_key_gradients", f"{GRADIENTS} *bf16 fp32", (64, 32, 64), 4, [90]),
    ("attention_query_gradients", f"{GRADIENTS} fp32", (64, 64, 32), 4, [90]),
    ("paged_attention", "*bf16 *bf16 *bf16 *bf16 *i32 *i32 fp32", (4, 8, 128, 16, 16, 32), 4, [90]),
    ("linear_attention", "*bf16 *bf16 *bf16 *bf16", (64, 64, 64), 4, [90]),
]


@dataclass
class Sample:
    name: str
    ttir: Path
    flags: list
    # A generated kernel may have a dot in a loop of no trips, a result that is not used, or one product twice.
    may_have_dead_dots: bool = False
    # Whether a loop's dots read registers that were filled before it.
    keeps_operands: bool = False


def source_of(kernel, types, constants):
    """The type `1` is an integer that is one. Pointers and other integers are multiples of 16."""
    types, constants = iter(types.split()), iter(constants)
    signature, values, hints = {}, {}, {}
    for index, param in enumerate(kernel.params):
        kind = "constexpr" if param.is_constexpr else next(types, "i32")
        if kind in ("constexpr", "1"):
            signature[param.name], values[param.name] = "constexpr", next(constants) if param.is_constexpr else 1
            continue
        signature[param.name] = kind
        if kind == "i32" or kind.startswith("*"):
            hints[(index,)] = [["tt.divisibility", 16]]
    return triton.compiler.ASTSource(kernel, signature, values, hints)


def everyday(folder):
    for number, (name, types, constants, warps, targets) in enumerate(EVERYDAY):
        source, path = source_of(getattr(everyday_kernels, name), types, constants), folder / f"everyday{number}.ttir"
        context = new_context()
        path.write_text(ttir_of(source, 90, context, num_warps=warps).str_nodebug())
        for target in targets:
            flags = ["--target", f"sm_{target}", "--num-warps", warps]
            yield Sample(f"{name}{list(constants)} on sm_{target}", path, flags)


def with_kept_operands(folder):
    for has_two_sums in (False, True):
        source = source_of(loop_operands.scaled_queries, "*bf16 " * 4, [has_two_sums])
        path = folder / f"kept{has_two_sums}.ttir"
        path.write_text(ttir_of(source, 90, new_context(), num_warps=4).str_nodebug())
        yield Sample(f"scaled_queries[{has_two_sums}]", path, ["--no-specialize"], keeps_operands=True)


def generated(tool, folder, seed, count, target=None):
    """With no `target`, each kernel draws its own."""
    fixed = ["--target", f"sm_{target}"] if target else []
    output_of(tool, "fuzz", "--seed", seed, "--count", count, "--keep", "--out", folder, *fixed, seconds=None)
    for own_seed in range(seed, seed + count):
        command = (folder / f"{own_seed}.sh").read_text()
        options = re.findall(r"(--target|--num-warps|--num-stages|--num-ctas) (\S+)", command)
        name = f"seed {own_seed} on {dict(options)['--target']}"
        yield Sample(name, folder / f"{own_seed}.ttir", [word for option in options for word in option],
                     may_have_dead_dots=True)
