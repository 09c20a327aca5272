"""Triton's switches for printing IR, applied to Warploom's passes."""

import functools
import os
import sys
from collections.abc import Callable
from typing import TextIO


def printer_for(kernel_name: str) -> Callable[[str], None] | None:
    """`MLIR_ENABLE_DUMP` is a truth value, or the name of one kernel."""
    value = os.environ.get("MLIR_ENABLE_DUMP", "")
    return _print if value.lower() in ("1", "on", "true") or value == kernel_name else None


def _print(text: str) -> None:
    path = os.environ.get("MLIR_DUMP_PATH")
    print(text, end="", file=_file_beside(path) if path else sys.stderr, flush=True)


@functools.cache
def _file_beside(tritons_path: str) -> TextIO:
    """Triton keeps its own file open, and would write over whatever was appended to that."""
    return open(f"{tritons_path}.warploom", "w", encoding="utf-8")
