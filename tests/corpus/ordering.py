#!/usr/bin/env python3
"""Run kernels on overlapping buffers, and compare with the interpreter, which does each access in program order.

    ordering.py target/release/warploom --device sim --target 90 [--num-ctas 2] [NAME...]

A case is one array of each of a few types, and each pointer argument is a view of one of them.
"""

import re
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import ml_dtypes
import numpy as np
import triton

import ordering_kernels as kernels
from assemble import output_of
from check import load, save
from command_line import parser_for
from frontend import ELEMENT, new_context, ttir_of

RANDOM = np.random.default_rng(0)
TILE = 128 * 128
SCALARS = {int: ("i32", np.int32), float: ("fp32", np.float32)}


@dataclass
class Into:
    """The buffer of an earlier argument, from this element on."""
    argument: int
    start: int = 0


@dataclass
class Case:
    kernel: object
    args: list
    warps: int = 4
    grid: int | str = 1
    expected: dict = field(default_factory=dict)
    """By argument, for kernels that the interpreter cannot run."""
    spared: str = ""
    """What Hopper's code has, but must not run, because the range check shows that the buffers are apart."""


def whole(count, dtype=np.float32, below=4):
    return RANDOM.integers(0, below, count).astype(dtype)


def halves(tiles):
    return whole(tiles * TILE, np.float16)


def ints(*values):
    return np.int32(values)


def cases():
    x, w = whole(4096, np.float16), whole(4096, np.float16)
    product = x.reshape(64, 64).astype(np.float32) @ w.reshape(64, 64)
    signalled = whole(1024) + 1
    yield "shift", Case(kernels.shift, [whole(2048), Into(0, 256), 1024])
    yield "change_and_copy", Case(kernels.change_and_copy,
                                  [whole(2048), whole(2048), whole(2048, ml_dtypes.bfloat16), Into(0), 2048])
    yield "two_outputs", Case(kernels.two_outputs, [whole(1024) + 1, whole(2048), Into(1, 260), 1024])
    yield "count_once", Case(kernels.count_once, [whole(16), whole(512, np.int32, 16), 512])
    yield "recurrence", Case(kernels.recurrence, [whole(4096), Into(0, 388), 6, 512])
    yield "recurrence_at_its_end", Case(kernels.recurrence, [whole(8192), Into(0, 5 * 512 + 508), 6, 512])
    yield "concatenate", Case(kernels.concatenate, [whole(1024), whole(1024), ints(100, 30, 200, 7), 4, 256])
    yield "fill_steps", Case(kernels.fill_steps, [whole(1024), 5, 256])
    yield "add_then_read", Case(kernels.add_then_read, [whole(256, np.int32), Into(0), whole(256, np.int32), 256])
    yield "scan_then_overwrite", Case(kernels.scan_then_overwrite,
                                      [whole(512), np.zeros(512, np.float32), Into(1), whole(512), 512])
    yield "reverse_unless_zero", Case(kernels.reverse_unless_zero, [np.arange(512, dtype=np.float32), Into(0), 3, 512],
                                      expected={0: np.arange(512)[::-1]})
    yield "accumulate", Case(kernels.accumulate, [halves(1), halves(1), whole(4096), Into(2), 4, 64])
    yield "clear_an_operand", Case(kernels.clear_an_operand, [halves(1), halves(1), Into(1), whole(4096), 2])
    yield "thin_scaled_sum", Case(kernels.thin_scaled_sum, [halves(1), halves(1), whole(1024), Into(2), whole(1024), 4])
    yield "one_tile", Case(kernels.one_tile, [halves(2), halves(1), Into(0, TILE // 2), 128, 128], 8)
    for kernel in (kernels.tiles_in_a_loop, kernels.tiles_in_a_while, kernels.tiles_by_descriptors):
        name = kernel.__name__
        yield f"{name}_over_a", Case(kernel, [halves(4), halves(1), Into(0, TILE), 368, 128], 8)
        yield f"{name}_over_b", Case(kernel, [halves(2), halves(2), Into(1), 256, 128], 8)
        yield f"{name}_last_row", Case(kernel, [halves(4), halves(1), Into(0, 2 * TILE - 128), 256, 128], 8)
        yield f"{name}_adjacent", Case(kernel, [halves(5), halves(1), Into(0, 304 * 128), 304, 128], 8,
                                       spared="barrier.sync 2")
    yield "tiles_from_a_table", Case(kernels.tiles_from_a_table,
                                     [halves(4), halves(1), Into(0, TILE), ints(0, 128, 64), 384, 128, 3], 8)
    yield "flattened_again", Case(kernels.flattened_again, [halves(2), halves(1), Into(0), 256, 128, 2], 8)
    yield "flattened_at_an_address", Case(kernels.flattened_at_an_address, [halves(3), halves(1), TILE, 256, 128], 8)
    yield "layers_at_addresses", Case(kernels.layers_at_addresses,
                                      [halves(4), halves(1), ints(0, TILE, 2 * TILE, 0), 3, 256, 128], 8)
    yield "two_layers", Case(kernels.two_layers, [halves(1), halves(1), halves(1), Into(2), halves(1), 128, 128], 8)
    yield "two_results", Case(kernels.two_results, [halves(1), halves(1), halves(2), Into(2, 1024), 128, 128], 8)
    yield "two_results_apart", Case(kernels.two_results, [halves(1), halves(1), halves(2), Into(2, TILE), 128, 128], 8,
                                    spared="cp.async.bulk.wait_group 0")
    yield "consume_a_depth", Case(kernels.consume_a_depth,
                                  [halves(1), halves(1), halves(1), ints(128), Into(3), 128], 8)
    yield "replace_a_depth", Case(kernels.replace_a_depth, [halves(1), halves(1), halves(1), ints(0), Into(3), 128], 8)
    yield "blocks_by_descriptors", Case(kernels.blocks_by_descriptors, [halves(1), Into(0, 24 * 64), 128])
    yield "between_proxies", Case(kernels.between_proxies, [x, halves(1), Into(1), halves(1), Into(3, 64), halves(1)])
    yield "halves_of_short_rows", Case(kernels.halves_by_one_descriptor, [x, halves(1), 64])
    yield "halves_of_whole_rows", Case(kernels.halves_by_one_descriptor, [x, halves(1), 128],
                                       spared="cp.async.bulk.wait_group 0")
    yield "meet_then_multiply", Case(kernels.meet_then_multiply, [x, w, ints(0), whole(4 * 4096), 4], grid=4,
                                     expected={3: np.tile(product.ravel(), 4)})
    yield "multiply_when_ready", Case(kernels.multiply_when_ready,
                                      [ints(0), halves(1), Into(1), np.ones(TILE, np.float16), halves(1), 128], 8,
                                      grid=2, expected={4: np.ones(TILE)})
    yield "work_while_waiting", Case(kernels.work_while_waiting, [ints(0), np.zeros(2048, np.float32), whole(2048), 4],
                                     grid=4, expected={2: np.ones(2048)})
    yield "wait_for_all_flags", Case(kernels.wait_for_all_flags, [ints(0, 0, 0, 0), whole(2048), 4], grid=4,
                                     expected={1: np.full(2048, 2)})
    yield "first_thread_signals", Case(kernels.first_thread_signals, [signalled, whole(1024), ints(0), 1024],
                                       expected={1: np.arange(1024)[::-1], 2: signalled[-1:]})


def prepare(case, folder):
    """Writes k.ttir and the arguments. Returns those, and the flags that alias them."""
    signature, constants, hints, passed, aliases = {}, {}, {}, [], []
    for index, (param, value) in enumerate(zip(case.kernel.params, case.args, strict=True)):
        if param.is_constexpr or type(value) is int and value == 1:
            signature[param.name], constants[param.name] = "constexpr", value
            continue
        if isinstance(value, Into):
            owner = case.args[value.argument]
            aliases.append(f"--alias={index}={value.argument}+{value.start * owner.itemsize}")
            value = owner[value.start:]
        is_array = isinstance(value, np.ndarray)
        signature[param.name] = "*" + ELEMENT[value.dtype.name] if is_array else SCALARS[type(value)][0]
        if is_array or type(value) is int and value % 16 == 0:
            hints[(index,)] = [["tt.divisibility", 16]]
        passed.append(value if is_array else np.asarray(value, SCALARS[type(value)][1]))
    source, context = triton.compiler.ASTSource(case.kernel, signature, constants, hints), new_context()
    (folder / "k.ttir").write_text(str(ttir_of(source, 90, context)))
    save(folder / "in", passed)
    return passed, aliases


def check(case, folder, options):
    passed, aliases = prepare(case, folder)
    flags = ["--target", f"sm_{options.target}", "--num-warps", case.warps, "--num-ctas", options.num_ctas]

    def run(kernel, *more):
        printed = output_of(options.tool, "run", folder / kernel, "--grid", case.grid, "--args", folder / "in",
                            *aliases, *more, "--out", folder / "out")
        assert "warning:" not in printed, printed
        return {index: load(folder / "out", index, value) for index, value in enumerate(passed) if value.ndim}

    expected = case.expected or run("k.ttir", "--device", "interp")
    for seed in range(options.seeds):
        schedule = ["--seed", seed] if options.device == "sim" else []
        results = run("k.ttir", *flags, "--device", options.device, *schedule)
        for index, right in expected.items():
            wrong = results[index] != right
            assert not wrong.any(), f"{wrong.sum()} elements of argument {index} are wrong with seed {seed}"

    if case.spared and (options.target, options.num_ctas) == (90, 1):
        output_of(options.tool, "compile", folder / "k.ttir", *flags, "-o", folder / "k.ptx")
        trapping, count = re.subn(rf"{re.escape(case.spared)}.*;", "trap;", (folder / "k.ptx").read_text())
        assert count, f"there is no {case.spared}"
        (folder / "k.ptx").write_text(trapping)
        run("k.ptx", "--device", "sim")


def any_fails(check, rows, options):
    """Checks each row that `options` names, in a new folder. A row is a name and the first arguments of `check`."""
    passed = failed = 0
    for name, *arguments in rows:
        if options.names and name not in options.names:
            continue
        try:
            with tempfile.TemporaryDirectory() as folder:
                check(*arguments, Path(folder), options)
            passed += 1
        except (AssertionError, RuntimeError) as problem:
            print(f"FAIL {name:32} {problem}"[:600], flush=True)
            failed += 1
    print(f"{passed} passed, {failed} failed")
    return failed > 0 or passed == 0


def main():
    parser = parser_for(__doc__, ["sim", "gpu"], clusters=True)
    parser.add_argument("--seeds", type=int, default=3, help="how many times each case runs")
    options = parser.parse_intermixed_args()
    # Assembly that reads the thread's number cannot tell the thread blocks of a cluster apart.
    usable = [(name, case) for name, case in cases() if name != "first_thread_signals" or options.num_ctas == 1]
    return any_fails(check, usable, options)


if __name__ == "__main__":
    sys.exit(main())
