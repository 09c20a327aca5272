"""The caller's own matmuls, as candidates in tuning."""

from collections.abc import Callable
from types import SimpleNamespace

import torch

Description = tuple[int, str, int, int, bool]
"""A contiguous matrix: its address, its type, its rows, its columns, and whether it is column-major."""


def run(function: Callable[..., object], device: torch.device, stream: int, matrices: list[Description]) -> None:
    """Tuning has memory and a stream of its own, which PyTorch only borrows."""
    a, b, y = (_borrowed(device, *matrix) for matrix in matrices)
    with torch.cuda.stream(torch.cuda.get_stream_from_external(stream, device) if stream else None):
        with torch.no_grad(), torch.autocast("cuda", enabled=False):
            function(a, b, out=y)


def _borrowed(
    device: torch.device, address: int, dtype_name: str, rows: int, columns: int, column_major: bool
) -> torch.Tensor:
    dtype = getattr(torch, dtype_name)
    interface = {"version": 2, "typestr": "|u1", "shape": (rows * columns * dtype.itemsize,), "data": (address, False)}
    elements = torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device=device).view(dtype)
    return elements.view(columns, rows).T if column_major else elements.view(rows, columns)
