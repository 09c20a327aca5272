"""A tensor-core compiler: Triton IR in, PTX out, with no LLVM.

`compile` needs nothing else. `warploom.triton` makes Triton compile through it, and `warploom.torch` has the matmul
library as PyTorch operators.
"""

# With WARPLOOM set, each Python program imports this package as it starts. So nothing is loaded before it is named,
# not even `typing`.
TYPE_CHECKING = False

__all__ = ["TARGETS", "CompileError", "Kernel", "ResourceError", "compile"]
__version__: str

TARGETS: tuple[str, ...]
"""Every target, oldest first."""

if TYPE_CHECKING:
    from . import _native as _native
    from . import torch as torch
    from . import triton as triton
    from ._errors import CompileError, ResourceError
    from ._native import Kernel, compile
else:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name in ("_native", "torch", "triton"):
            return import_module(f"{__name__}.{name}")
        if name not in (*__all__, "__version__"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from ._errors import CompileError, ResourceError
        from ._native import VERSION, Kernel, compile, targets

        globals().update(CompileError=CompileError, ResourceError=ResourceError, Kernel=Kernel, compile=compile)
        globals().update(TARGETS=tuple(targets()), __version__=VERSION)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__, "__version__"})
