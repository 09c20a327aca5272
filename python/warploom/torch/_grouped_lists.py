"""The ten grouped operators. Each takes lists with a tensor for each group, and gives the groups' rows together."""

from collections.abc import Sequence

import torch

from .. import _native
from . import _device
from ._operands import by_rows, describable, layout_of, name_of, optional_layout, result_like
from ._operator import operator

Tensors = Sequence[torch.Tensor]
OptionalTensors = Sequence[torch.Tensor | None]


def _result(
    x: Tensors, w: Tensors, *others: object, gating: str | None = None, out: torch.Tensor | None = None, **_: object
) -> torch.Tensor:
    if any(tensor.dim() != 2 for tensor in [*x, *w]):
        raise ValueError("each tensor of `x` and of `w` must be a matrix")
    if out is not None and not out.is_contiguous():
        raise ValueError("`out` must be contiguous")
    # It follows the lists, whose number depends on the operator.
    out_dtype = next((other for other in others if isinstance(other, torch.dtype)), None)
    if not x:
        like = torch.empty(0, dtype=torch.float32, device=torch.accelerator.current_accelerator(True))
        return result_like(like, (0, 0), out_dtype, out)
    columns = w[0].shape[1] if w else 0
    return result_like(x[0], (sum(part.shape[0] for part in x), gated_width(columns, gating)), out_dtype, out)


def gated_width(columns: int, gating: str | None) -> int:
    return columns // 2 if gating in ("halves", "interleaved") else columns


def _run(
    kind: str,
    out: torch.Tensor | None,
    x: Tensors,
    w: Tensors,
    w_scale: Tensors,
    w_offset: OptionalTensors,
    x_scale: Tensors,
    x_offset: OptionalTensors,
    bias: OptionalTensors,
    out_dtype: torch.dtype | None,
    gating: str | None = None,
    limit: float | None = None,
    w_block: Sequence[int] | None = None,
    x_block: int | None = None,
) -> torch.Tensor:
    y = _result(x, w, out_dtype, gating=gating, out=out)
    given = x, w, w_scale, w_offset, map(by_rows, x_scale), map(by_rows, x_offset), bias
    lists = [[None if tensor is None else describable(tensor) for tensor in tensors] for tensors in given]
    lists[:2] = [_in_one_order(factors) for factors in lists[:2]]
    layouts = [[optional_layout(tensor) for tensor in tensors] for tensors in lists]
    problem = _native.grouped_lists(kind, layouts, name_of(y.dtype), gating, limit, w_block, x_block)
    if x:
        _device.run(problem, [tensor for tensors in lists for tensor in tensors], y)
    return y


def _in_one_order(factors: list[torch.Tensor]) -> list[torch.Tensor]:
    orders = {layout_of(factor).column_major for factor in factors if factor.numel()}
    return [factor.contiguous() for factor in factors] if len(orders) > 1 else factors


# Each call copies a table of addresses from the host.
_operator = operator(fake=_result, tags=[torch.Tag.cudagraph_unsafe])


@_operator
def grouped_matmul(x: Tensors, w: Tensors, bias: OptionalTensors, *, out: torch.Tensor | None = None) -> torch.Tensor:
    """`x[g] @ w[g] + bias[g]` for each group, of [Mg, K] and [K, N]. The groups' rows follow one another.

    `bias` may be empty, or hold None.
    """
    return _run("", out, x, w, [], [], [], [], bias, None)


@_operator
def grouped_matmul_quant(
    x: Tensors,
    w: Tensors,
    w_scale: Tensors,
    w_offset: OptionalTensors,
    x_scale: Tensors,
    x_offset: OptionalTensors,
    bias: OptionalTensors,
    out_dtype: torch.dtype | None = None,
    *,
    w_block: Sequence[int] | None = None,
    x_block: int | None = None,
    out: torch.Tensor | None = None,
) -> torch.Tensor:
    """`grouped_matmul` of `(x - x_offset) * x_scale` and `(w - w_offset) * w_scale`, for `w` of int8.

    A list of scales or offsets may be empty, and an offset may be None. The result has x's type by default.
    `w_block` is the size along K and along N that each scale or offset of `w` covers, and `x_block` that along K for
    `x`. They are needed where the shapes leave it in doubt.
    """
    return _run(
        "_quant", out, x, w, w_scale, w_offset, x_scale, x_offset, bias, out_dtype, None, None, w_block, x_block
    )


@_operator
def grouped_matmul_quant_int4(
    x: Tensors,
    w: Tensors,
    w_scale: Tensors,
    w_offset: OptionalTensors,
    x_scale: Tensors,
    x_offset: OptionalTensors,
    bias: OptionalTensors,
    out_dtype: torch.dtype | None = None,
    *,
    w_block: Sequence[int] | None = None,
    x_block: int | None = None,
    out: torch.Tensor | None = None,
) -> torch.Tensor:
    """`grouped_matmul_quant` for `w` of int4: bytes of [ceil(K / 2), N], with the even K in the low half."""
    return _run(
        "_quant_int4", out, x, w, w_scale, w_offset, x_scale, x_offset, bias, out_dtype, None, None, w_block, x_block
    )


@_operator
def grouped_matmul_fp8(
    x: Tensors,
    w: Tensors,
    w_scale: Tensors,
    x_scale: Tensors,
    bias: OptionalTensors,
    out_dtype: torch.dtype | None = None,
    *,
    w_block: Sequence[int] | None = None,
    x_block: int | None = None,
    out: torch.Tensor | None = None,
) -> torch.Tensor:
    """`grouped_matmul_quant` for `w` of 8-bit floats, with no offsets."""
    return _run("_fp8", out, x, w, w_scale, [], x_scale, [], bias, out_dtype, None, None, w_block, x_block)


@_operator
def grouped_matmul_mxfp4(
    x: Tensors,
    w: Tensors,
    w_scale: Tensors,
    x_scale: Tensors,
    bias: OptionalTensors,
    out_dtype: torch.dtype | None = None,
    *,
    w_block: Sequence[int] | None = None,
    x_block: int | None = None,
    out: torch.Tensor | None = None,
) -> torch.Tensor:
    """`grouped_matmul_quant_int4` for E2M1 codes, with no offsets. `w_scale` is E8M0 bytes of [ceil(K / 32), N]."""
    return _run("_mxfp4", out, x, w, w_scale, [], x_scale, [], bias, out_dtype, None, None, w_block, x_block)


@_operator
def grouped_matmul_swiglu(
    x: Tensors,
    w: Tensors,
    bias: OptionalTensors,
    *,
    gating: str = "separate",
    limit: float | None = None,
    out: torch.Tensor | None = None,
) -> torch.Tensor:
    """`grouped_matmul`, and then `silu(gate) * up`. A `limit` picks gpt-oss's clamped variant.

    With "separate", the lists that belong to `w` hold the gate's and then the up part's tensor for each group.
    "halves" and "interleaved" take one matrix and give half its width.
    """
    return _run("", out, x, w, [], [], [], [], bias, None, gating, limit)


@_operator
def grouped_matmul_quant_swiglu(
    x: Tensors,
    w: Tensors,
    w_scale: Tensors,
    w_offset: OptionalTensors,
    x_scale: Tensors,
    x_offset: OptionalTensors,
    bias: OptionalTensors,
    out_dtype: torch.dtype | None = None,
    *,
    gating: str = "separate",
    limit: float | None = None,
    w_block: Sequence[int] | None = None,
    x_block: int | None = None,
    out: torch.Tensor | None = None,
) -> torch.Tensor:
    """`grouped_matmul_quant`, and then SwiGLU as in `grouped_matmul_swiglu`."""
    return _run(
        "_quant", out, x, w, w_scale, w_offset, x_scale, x_offset, bias, out_dtype, gating, limit, w_block, x_block
    )


@_operator
def grouped_matmul_quant_int4_swiglu(
    x: Tensors,
    w: Tensors,
    w_scale: Tensors,
    w_offset: OptionalTensors,
    x_scale: Tensors,
    x_offset: OptionalTensors,
    bias: OptionalTensors,
    out_dtype: torch.dtype | None = None,
    *,
    gating: str = "separate",
    limit: float | None = None,
    w_block: Sequence[int] | None = None,
    x_block: int | None = None,
    out: torch.Tensor | None = None,
) -> torch.Tensor:
    """`grouped_matmul_quant_int4`, and then SwiGLU as in `grouped_matmul_swiglu`."""
    return _run(
        "_quant_int4", out, x, w, w_scale, w_offset, x_scale, x_offset, bias, out_dtype, gating, limit, w_block, x_block
    )


@_operator
def grouped_matmul_fp8_swiglu(
    x: Tensors,
    w: Tensors,
    w_scale: Tensors,
    x_scale: Tensors,
    bias: OptionalTensors,
    out_dtype: torch.dtype | None = None,
    *,
    gating: str = "separate",
    limit: float | None = None,
    w_block: Sequence[int] | None = None,
    x_block: int | None = None,
    out: torch.Tensor | None = None,
) -> torch.Tensor:
    """`grouped_matmul_fp8`, and then SwiGLU as in `grouped_matmul_swiglu`."""
    return _run("_fp8", out, x, w, w_scale, [], x_scale, [], bias, out_dtype, gating, limit, w_block, x_block)


@_operator
def grouped_matmul_mxfp4_swiglu(
    x: Tensors,
    w: Tensors,
    w_scale: Tensors,
    x_scale: Tensors,
    bias: OptionalTensors,
    out_dtype: torch.dtype | None = None,
    *,
    gating: str = "separate",
    limit: float | None = None,
    w_block: Sequence[int] | None = None,
    x_block: int | None = None,
    out: torch.Tensor | None = None,
) -> torch.Tensor:
    """`grouped_matmul_mxfp4`, and then SwiGLU as in `grouped_matmul_swiglu`."""
    return _run("_mxfp4", out, x, w, w_scale, [], x_scale, [], bias, out_dtype, gating, limit, w_block, x_block)
