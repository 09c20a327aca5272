"""Makes unchanged Triton kernels compile through Warploom, under `triton.autotune` and `torch.compile` too."""

try:
    import triton as _triton
except ImportError as error:
    raise ImportError("warploom.triton needs Triton: pip install 'triton>=3.6'") from error

if tuple(int(part) for part in _triton.__version__.split(".")[:2]) < (3, 6):
    raise ImportError(f"warploom.triton needs Triton 3.6 or later, not {_triton.__version__}")

from . import _backend, _inductor, _outcomes
from ._outcomes import Fallback, Stats

__all__ = ["Fallback", "Stats", "disable", "enable", "stats"]


def enable(*, strict: bool = False) -> None:
    """From now on, Triton's kernels for NVIDIA GPUs compile through Warploom, in every thread of this process.

    A kernel that Warploom refuses goes to Triton, with the reason as a warning on the logger "warploom". If `strict`,
    it raises `warploom.CompileError` instead.
    """
    _switch(_backend.StrictBackend if strict else _backend.Backend)


def disable() -> None:
    """Goes back to Triton's own compiler. Kernels that Warploom compiled can still be launched."""
    _switch(None)


def stats() -> Stats:
    """Counts the kernels that this process has compiled, or read from Triton's cache, while Warploom was enabled."""
    return _outcomes.stats()


def _switch(backend: type[_backend.Backend] | None) -> None:
    if backend is not _backend.selected():
        _backend.select(backend)
        _inductor.follow_selection()
