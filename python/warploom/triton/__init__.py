"""Makes unchanged Triton kernels compile through Warploom, under `triton.autotune` and `torch.compile` too."""

import os as _os
import typing as _typing

try:
    import triton as _triton
except ImportError as error:
    raise ImportError("warploom.triton needs Triton: pip install 'triton>=3.6'") from error

if tuple(int(part) for part in _triton.__version__.split(".")[:2]) < (3, 6):
    raise ImportError(f"warploom.triton needs Triton 3.6 or later, not {_triton.__version__}")

from .. import _startup
from . import _backend, _inductor, _outcomes, _stages
from ._outcomes import Fallback, Stats

__all__ = ["Fallback", "Stats", "disable", "enable", "explain", "stats"]


def enable(*, strict: bool = False) -> None:
    """From now on, Triton's kernels for NVIDIA GPUs compile through Warploom, in every thread of this process.

    It sets the environment variable WARPLOOM, so the same holds in the Python processes that this one starts later.

    A kernel that Warploom refuses goes to Triton, with the reason as a warning on the logger "warploom". If `strict`,
    it raises `warploom.CompileError` instead.
    """
    _switch(_backend.StrictBackend if strict else _backend.Backend)
    _os.environ[_startup.VARIABLE] = _startup.STRICT if strict else _startup.LENIENT


def disable() -> None:
    """Goes back to Triton's own compiler, in later child processes too. Warploom's kernels can still be launched."""
    _switch(None)
    _os.environ.pop(_startup.VARIABLE, None)


def explain(kernel: _typing.Any, format: _typing.Literal["text", "json", "html"] = "text") -> str:
    """What Warploom made of a kernel, why, and what to change. `kernel` is what a launch or `warmup` returns."""
    return _stages.compile_again(kernel).explain(format)


def stats() -> Stats:
    """Counts the kernels that this process has compiled, or read from Triton's cache, while Warploom was enabled."""
    return _outcomes.stats()


def _switch(backend: type[_backend.Backend] | None) -> None:
    if backend is not _backend.selected():
        _backend.select(backend)
        _inductor.follow_selection()


if _mode := _startup.wanted_mode():
    enable(strict=_mode == _startup.STRICT)
