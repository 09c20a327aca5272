"""Running a problem on the GPU that its tensors are on, in that GPU's current stream."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch

from .. import _native
from ._operands import buffer_of

_tunes = ContextVar("tunes", default=False)
_lock = threading.Lock()
_libraries: dict[int, _native.Library] = {}
"""They hold only code, and are kept for good, since a CUDA graph may launch it."""


@contextmanager
def autotune() -> Iterator[None]:
    """Within this, a call for a problem that has no tuning result first times its candidates, which waits for the GPU.

    The results serve later calls, and later processes through the cache. Nothing is tuned during a graph's capture.
    """
    before = _tunes.set(True)
    try:
        yield
    finally:
        _tunes.reset(before)


def _library(ordinal: int) -> _native.Library:
    with _lock:
        if ordinal not in _libraries:
            _libraries[ordinal] = _native.Library(ordinal)
        return _libraries[ordinal]


def run(problem: _native.Problem, inputs: Iterable[torch.Tensor | None], output: torch.Tensor) -> None:
    present, device = [tensor for tensor in inputs if tensor is not None], output.device
    if device.type != "cuda" or any(tensor.device != device for tensor in present):
        places = dict.fromkeys(str(tensor.device) for tensor in [*present, output])
        raise ValueError(f"Warploom's operators take tensors on one NVIDIA GPU, not on {' and '.join(places)}")
    with torch.cuda.device(device.index):
        library = _library(device.index)
        size = library.prepare(problem, _tunes.get() and not torch.cuda.is_current_stream_capturing())
        # PyTorch's allocator keeps streams and graphs from sharing it.
        workspace = torch.empty(size, dtype=torch.uint8, device=device) if size else None
        stream = torch.cuda.current_stream(device.index).cuda_stream
        scratch = (0, 0) if workspace is None else buffer_of(workspace)
        library.run(problem, stream, [buffer_of(tensor) for tensor in present], buffer_of(output), scratch)
