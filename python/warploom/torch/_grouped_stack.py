from collections.abc import Sequence

import torch

from .. import _native
from . import _device
from ._grouped_lists import gated_width
from ._operands import by_rows, describable, layout_of, name_of, optional_layout, result_like
from ._operator import operator


def _result(
    x: torch.Tensor,
    w: torch.Tensor,
    _ends: torch.Tensor,
    gather: torch.Tensor | None = None,
    *_others: torch.Tensor | None,
    gating: str | None = None,
    sum_rows: int | None = None,
    out_dtype: torch.dtype | None = None,
    out: torch.Tensor | None = None,
    **_: object,
) -> torch.Tensor:
    if x.dim() != 2 or w.dim() != 3:
        raise ValueError(f"`x` is {list(x.shape)} and `w` is {list(w.shape)}, but they must be [M, K] and [G, K, N]")
    rows = x.shape[0] if gather is None else gather.numel()
    return result_like(x, (rows if sum_rows is None else sum_rows, gated_width(w.shape[2], gating)), out_dtype, out)


@operator(fake=_result)
def grouped_matmul_stacked(
    x: torch.Tensor,
    w: torch.Tensor,
    ends: torch.Tensor,
    gather: torch.Tensor | None = None,
    scatter: torch.Tensor | None = None,
    row_weights: torch.Tensor | None = None,
    bias: torch.Tensor | None = None,
    w_scale: torch.Tensor | None = None,
    w_offset: torch.Tensor | None = None,
    x_scale: torch.Tensor | None = None,
    x_offset: torch.Tensor | None = None,
    *,
    codes: str | None = None,
    gating: str | None = None,
    limit: float | None = None,
    sum_rows: int | None = None,
    out_dtype: torch.dtype | None = None,
    w_block: Sequence[int] | None = None,
    x_block: int | None = None,
    out: torch.Tensor | None = None,
) -> torch.Tensor:
    """The rows of `x` up to each of `ends`, times that group's matrix of `w`. The host never reads `ends`."""
    y = _result(x, w, ends, gather, gating=gating, sum_rows=sum_rows, out_dtype=out_dtype, out=out)
    rows = len(x if gather is None else gather)
    _check_vector("ends", ends, len(w) // 2 if gating == "separate" else len(w), torch.int32)
    _check_vector("gather", gather, rows, torch.int32)
    _check_vector("scatter", scatter, rows, torch.int32)
    _check_vector("row_weights", row_weights, rows, None)
    if scatter is None and sum_rows is not None:
        raise ValueError("`sum_rows` needs `scatter`, which says to which row each result is added")
    if scatter is not None and sum_rows is None:
        y.zero_()

    x, w = describable(x), describable(w)
    of_w = _by_matrices("w_scale", w_scale, len(w)), _by_matrices("w_offset", w_offset, len(w))
    bias = bias if bias is None or bias.dim() < 2 else _by_matrices("bias", bias, len(w))
    extras = [None if it is None else describable(it) for it in (bias, *of_w, by_rows(x_scale), by_rows(x_offset))]
    problem = _native.grouped_stack(
        x=layout_of(x),
        w=layout_of(w),
        y=layout_of(y),
        extras=[optional_layout(extra) for extra in extras],
        w_block=w_block,
        x_block=x_block,
        codes=codes,
        gating=gating,
        limit=limit,
        gathered=None if gather is None else rows,
        scatter=None if scatter is None else sum_rows is not None,
        row_weights=None if row_weights is None else name_of(row_weights.dtype),
    )
    routing = [vector.contiguous() for vector in (ends, gather, scatter, row_weights) if vector is not None]
    _device.run(problem, [x, w, *extras, *routing], y)
    return y


def _by_matrices(name: str, tensor: torch.Tensor | None, count: int) -> torch.Tensor | None:
    """[G] as [G, 1, 1], and [G, N] as [G, 1, N]."""
    if tensor is None or tensor.dim() == 0:
        return tensor
    if len(tensor) not in (1, count):
        raise ValueError(
            f"`{name}` is {list(tensor.shape)}, but its first dimension counts the matrices of `w`, "
            f"and must be {count} or 1"
        )
    while tensor.dim() < 3:
        tensor = tensor.unsqueeze(1)
    return tensor


def _check_vector(name: str, vector: torch.Tensor | None, length: int, dtype: torch.dtype | None) -> None:
    if vector is not None and vector.shape != (length,):
        raise ValueError(f"`{name}` is {list(vector.shape)}, but must be [{length}]")
    if vector is not None and dtype not in (None, vector.dtype):
        raise TypeError(f"`{name}` is {vector.dtype}, but must be {dtype}")
