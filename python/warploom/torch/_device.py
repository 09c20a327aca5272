"""Running a problem on the GPU that its tensors are on, in that GPU's current stream."""

import functools
import operator
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import NamedTuple

import torch

from .. import _native
from . import _candidates
from ._operands import buffer_of, name_of

_ROWS_AT_A_TIME = 1024
"""Python sees a keyboard interrupt only between two calls of the library."""


class _Ahead(NamedTuple):
    """What a call does before it runs."""

    tunes: bool = False
    rows: tuple[int, ...] = ()


_ahead = ContextVar[_Ahead | None]("ahead", default=None)
_lock = threading.Lock()
_open_library: Callable[[int], _native.Library] = _native.Library
_gpus: dict[int, tuple[torch.device, _native.Library]] = {}
_retired: list[_native.Library] = []
"""A library is kept for good, since a CUDA graph may launch its code."""


def _current_ahead() -> _Ahead:
    return _ahead.get() or _Ahead()


@contextmanager
def _doing_ahead(ahead: _Ahead) -> Iterator[None]:
    before = _ahead.set(ahead)
    try:
        yield
    finally:
        _ahead.reset(before)


@contextmanager
def autotune() -> Iterator[None]:
    """Within this, a call for a problem that has no tuning result first times its candidates, which waits for the GPU.

    The results serve later calls, and later processes through the cache. Nothing is tuned during a graph's capture.
    """
    with _doing_ahead(_current_ahead()._replace(tunes=True)):
        yield


@contextmanager
def prepare(rows: Iterable[int]) -> Iterator[None]:
    """Within this, a call of `matmul` or of a `Linear` also prepares the same call for each M in `rows`.

    M is the number of rows of `a`, or of tokens in `x`. No later call with such an M waits for a compilation.
    """
    # A tuning result serves the nearby sizes too, and is best taken at the largest of them.
    counts = tuple(sorted(set(map(operator.index, rows)), reverse=True))
    if counts and counts[-1] < 0:
        raise ValueError(f"`rows` has {counts[-1]}, but a number of rows cannot be negative")
    with _doing_ahead(_current_ahead()._replace(rows=counts)):
        yield


def configure(
    *,
    cublas: str = "fallback",
    candidates: Mapping[str, Callable[..., object]] | None = None,
    compile_budget: float | None = None,
    cache_limit: int | None = None,
) -> None:
    """Sets the library's options for all later calls. What was prepared before must be prepared again.

    `cublas` is "never", "fallback" where no kernel of Warploom's works, or "candidate" in tuning as well. Each of
    `candidates` is one more, called as `torch.mm` is with `out`. Tuning starts to compile no more kernels after
    `compile_budget` seconds. `cache_limit` is in bytes.
    """
    global _open_library
    if cublas not in ("never", "fallback", "candidate"):
        raise ValueError(f"`cublas` is {cublas!r}, but must be one of never, fallback, candidate")
    for name, number in [("compile_budget", compile_budget), ("cache_limit", cache_limit)]:
        if number is not None and number < 0:
            raise ValueError(f"`{name}` is {number}, but cannot be negative")
    budget = None if compile_budget is None else timedelta(seconds=compile_budget)
    functions = dict(candidates or {})

    def open_library(ordinal: int) -> _native.Library:
        device = torch.device("cuda", ordinal)
        own = [(name, functools.partial(_candidates.run, function, device)) for name, function in functions.items()]
        return _native.Library(ordinal, cublas=cublas, compile_budget=budget, cache_limit=cache_limit, candidates=own)

    with _lock:
        _retired.extend(library for _, library in _gpus.values())
        _gpus.clear()
        _open_library = open_library


def _library(device: torch.device) -> _native.Library:
    with _lock:
        if device.index not in _gpus:
            _gpus[device.index] = device, _open_library(device.index)
        return _gpus[device.index][1]


def prepare_call(library: _native.Library, problem: _native.Problem, *, may_tune: bool) -> int:
    """Does all that `autotune` and `prepare` ask for, and returns the bytes of workspace that the problem needs."""
    tunes, rows = _current_ahead()
    for start in range(0, len(rows), _ROWS_AT_A_TIME):
        library.prepare_rows(problem, rows[start:start + _ROWS_AT_A_TIME], tunes and may_tune)
    return library.prepare(problem, tunes and may_tune)


def run(problem: _native.Problem, inputs: Iterable[torch.Tensor | None], output: torch.Tensor) -> None:
    present, device = [tensor for tensor in inputs if tensor is not None], output.device
    if device.type != "cuda" or any(tensor.device != device for tensor in present):
        places = dict.fromkeys(str(tensor.device) for tensor in [*present, output])
        raise ValueError(f"Warploom's operators take tensors on one NVIDIA GPU, not on {' and '.join(places)}")
    with torch.cuda.device(device.index):
        library = _library(device)
        size = prepare_call(library, problem, may_tune=not torch.cuda.is_current_stream_capturing())
        # PyTorch's allocator keeps streams and graphs from sharing it.
        workspace = torch.empty(size, dtype=torch.uint8, device=device) if size else None
        stream = torch.cuda.current_stream(device.index).cuda_stream
        scratch = (0, 0) if workspace is None else buffer_of(workspace)
        library.run(problem, stream, [buffer_of(tensor) for tensor in present], buffer_of(output), scratch)


class _Host(NamedTuple):
    """What `_native.Shortcut` needs of this module and of PyTorch.

    The last three are what Inductor's code calls, since their public forms together take longer than a launch. A
    PyTorch without CUDA lacks them, and never has a GPU to call them for.
    """

    gpus: dict[int, tuple[torch.device, _native.Library]]
    dtypes: list[tuple[str, torch.dtype]]
    has_more_to_do: Callable[[], object]
    current_device: Callable[[], int] | None
    current_stream: Callable[[int], int] | None
    empty_strided: Callable[..., torch.Tensor] | None


_HOST = _Host(
    gpus=_gpus,
    dtypes=[(name_of(dtype), dtype) for dtype in vars(torch).values() if isinstance(dtype, torch.dtype)],
    has_more_to_do=_ahead.get,
    current_device=getattr(torch._C, "_cuda_getDevice", None),
    current_stream=getattr(torch._C, "_cuda_getCurrentRawStream", None),
    empty_strided=getattr(torch._C._dynamo.guards, "_empty_strided_cuda", None),
)
shortcut = _native.Shortcut(_HOST)
"""It makes the usual calls of `matmul` and `linear` natively, and leaves the others to `run`."""
