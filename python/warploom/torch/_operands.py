"""Tensors as the library describes them."""

import ctypes
from collections.abc import Sequence

import torch

from .._native import Layout


def name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def result_like(
    like: torch.Tensor, shape: Sequence[int], out_dtype: torch.dtype | None, out: torch.Tensor | None
) -> torch.Tensor:
    """The caller's `out`, if it fits, or else a new tensor."""
    if out is None:
        return like.new_empty(shape, dtype=out_dtype)
    torch._check_value(out.shape == tuple(shape), lambda: f"`out` is {list(out.shape)}, but the result is {[*shape]}")
    if out_dtype not in (None, out.dtype):
        raise TypeError(f"`out` is {out.dtype}, but `out_dtype` is {out_dtype}")
    return out


def describable(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor with at least two dimensions, of which the last or the one before has no gaps. It may be a copy."""
    if tensor.dim() > 3:
        raise ValueError(f"a tensor is {list(tensor.shape)}, but may have only batches, rows and columns")
    if tensor.dim() < 2:
        tensor = tensor.reshape(1, tensor.numel())
    return tensor if _is_dense(tensor, -1) or _is_dense(tensor, -2) else tensor.contiguous()


def by_rows(tensor: torch.Tensor | None) -> torch.Tensor | None:
    """Scales or offsets of a left factor, of which a vector has one for each row."""
    return tensor.unsqueeze(1) if tensor is not None and tensor.dim() == 1 else tensor


def _is_dense(tensor: torch.Tensor, dim: int) -> bool:
    return bool(tensor.stride(dim) == 1 or tensor.shape[dim] <= 1)


def layout_of(tensor: torch.Tensor) -> Layout:
    """Of a tensor from `describable`."""
    return Layout(name_of(tensor.dtype), tensor.shape, tensor.stride(), tensor.data_ptr())


def optional_layout(tensor: torch.Tensor | None) -> Layout | None:
    return None if tensor is None else layout_of(tensor)


def buffer_of(tensor: torch.Tensor) -> tuple[int, int]:
    """The address of the first element, and the bytes from there to the end of the storage."""
    return tensor.data_ptr(), tensor.untyped_storage().nbytes() - tensor.storage_offset() * tensor.element_size()


def bytes_of(tensor: torch.Tensor) -> bytes:
    if tensor.is_meta:
        raise ValueError("the tensor is on the meta device, so it has no values")
    values = tensor.detach().cpu().contiguous()
    return bytes((ctypes.c_char * values.nbytes).from_address(values.data_ptr()))
