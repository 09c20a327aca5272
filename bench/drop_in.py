"""What the checks of the Triton back end share. Importing it makes the simulated GPU of python/tests importable."""

import argparse
import multiprocessing
import os
import statistics
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import torch
import triton
from triton.runtime.autotuner import Autotuner
from triton.runtime.errors import OutOfResources

import warploom.triton

Result = TypeVar("Result")

TOLERANCE = 2e-2
"""The `worst_error` that is allowed between two compilers' results in 16-bit floats."""

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "python" / "tests"))


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", choices=["gpu", "sim"], default="gpu",
                        help="sim needs the warploom command, on PATH or named by WARPLOOM_COMMAND")
    return parser


def worst_error(found: Sequence[torch.Tensor], wanted: Sequence[torch.Tensor]) -> float:
    """The largest relative error of a tensor, in the Frobenius norm. NaN anywhere gives NaN."""
    errors = [(a.double() - b.double()).norm() / b.double().norm().clamp_min(1e-30)
              for a, b in zip(found, wanted, strict=True)]
    return float(torch.stack(errors).max())


def last_words(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"


def print_mean(against: str, ratios: list[float]) -> None:
    if ratios:
        print(f"Geometric mean of {len(ratios)} against {against}: {statistics.geometric_mean(ratios):.3f}")


def fits(autotuner: Autotuner, config: triton.Config, arguments: dict[str, Any]) -> bool:
    try:
        kernel = autotuner.fn.run(*autotuner.nargs.values(), **arguments | config.all_kwargs() | {"warmup": True})
        kernel._init_handles()
    except OutOfResources as error:
        compiler = "Warploom" if warploom.triton._backend.selected() else "Triton"
        name = autotuner.base_fn.__name__
        print(f"skip {name}: {compiler} needs {error.required} of {error.name} with {config}", flush=True)
        return False
    return True


def start_workers() -> None:
    """Until they are ready, Inductor would compile in this process, one kernel at a time."""
    # Left alone, they take PyTorch's ptxas and this process Triton's, and so each template is compiled twice.
    os.environ.setdefault("TRITON_PTXAS_PATH", triton.knobs.nvidia.ptxas.path)
    from torch._inductor.async_compile import AsyncCompile

    AsyncCompile.use_process_pool()


def in_own_process(work: Callable[[], Result]) -> Result:
    """Whatever ends the work, a fault of the GPU or a signal too, is a RuntimeError here."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        return process.submit(_with_plain_errors, work).result()


def _with_plain_errors(work: Callable[[], Result]) -> Result:
    try:
        return work()
    except Exception as error:
        # Not every exception can be pickled.
        raise RuntimeError(last_words(error)) from None
