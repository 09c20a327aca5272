"""A tensor-core compiler: Triton IR in, PTX out, with no LLVM.

`compile` needs nothing else. `warploom.triton` makes Triton compile through it, and `warploom.torch` has the matmul
library as PyTorch operators.
"""

import importlib as _importlib
import typing as _typing

from . import _native
from ._errors import CompileError, ResourceError
from ._native import Kernel, compile

__all__ = ["TARGETS", "CompileError", "Kernel", "ResourceError", "compile"]
__version__: str = _native.VERSION

TARGETS: tuple[str, ...] = tuple(_native.targets())
"""Every target, oldest first."""

if _typing.TYPE_CHECKING:
    from . import torch as torch
    from . import triton as triton
else:

    def __getattr__(name: str) -> object:
        """Imports a part that needs another package when it is first named."""
        if name in ("torch", "triton"):
            return _importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
