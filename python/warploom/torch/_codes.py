"""Checks and converts the tensors of weights that are quantized already."""

import torch

from .. import _native
from ._operands import bytes_of, name_of


def from_codes(
    codes: torch.Tensor,
    code: str | torch.Tensor,
    columns: int | None,
    scales: torch.Tensor | None,
    zeros: torch.Tensor | None,
    zeros_mode: str,
    group: int | None,
    bias: torch.Tensor | None,
) -> _native.Weights:
    if codes.dim() != 2 or codes.itemsize != 1 and codes.dtype not in (torch.int32, torch.uint32):
        raise ValueError(f"`codes` is {list(codes.shape)} of {codes.dtype}, but must be a matrix of bytes or of int32")
    if scales is None and (zeros is not None or group is not None):
        raise ValueError("`zeros` and `group` need `scales`")
    _check_positive("columns", columns)
    _check_positive("group", group)
    name_or_table = code if isinstance(code, str) else code.flatten().tolist()
    # A table of a wrong length has no width, and is refused below.
    bits = max(_native.code_bits(name_or_table), 1)
    rows, columns = len(codes), columns or codes.shape[1] * 8 * codes.itemsize // bits
    groups = 1 if group is None else -(-columns // group)
    for name, tensor in [("scales", scales), ("zeros", zeros)]:
        if tensor is not None and tensor.shape != (rows, groups) and (tensor.shape != (rows,) or groups != 1):
            unless = ", unless `group` is given" if group is None else ""
            raise ValueError(f"`{name}` is {list(tensor.shape)}, but must be [{rows}, {groups}]{unless}")
    return _native.weights_from_codes(
        codes=bytes_of(codes),
        code=name_or_table,
        shape=(rows, columns),
        scales=_floats(scales),
        scale_dtype=None if scales is None else name_of(scales.dtype),
        group=group,
        zeros=_floats(zeros),
        zeros_mode=None if zeros is None else zeros_mode,
        bias=_floats(bias),
    )


def from_ternary(buffer: torch.Tensor | bytes, columns: int, bias: torch.Tensor | None) -> _native.Weights:
    _check_positive("columns", columns)
    data = bytes_of(buffer) if isinstance(buffer, torch.Tensor) else bytes(buffer)
    return _native.weights_from_ternary(data, columns, _floats(bias))


def _check_positive(name: str, size: int | None) -> None:
    if size is not None and size < 1:
        raise ValueError(f"`{name}` is {size}, but must be at least 1")


def _floats(tensor: torch.Tensor | None) -> bytes:
    return b"" if tensor is None else bytes_of(tensor.float())
