"""What the checks of the Triton back end share. Importing it makes the simulated GPU of python/tests importable."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "python" / "tests"))


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", choices=["gpu", "sim"], default="gpu",
                        help="sim needs the warploom command, on PATH or named by WARPLOOM")
    return parser


def worst_error(found: Sequence[torch.Tensor], wanted: Sequence[torch.Tensor]) -> float:
    """The largest relative error of a tensor, in the Frobenius norm. NaN anywhere gives NaN."""
    errors = [(a.double() - b.double()).norm() / b.double().norm().clamp_min(1e-30)
              for a, b in zip(found, wanted, strict=True)]
    return float(torch.stack(errors).max())


def last_words(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"
