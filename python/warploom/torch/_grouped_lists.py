"""The ten grouped operators. Each takes lists with a tensor for each group, and gives the groups' rows together."""

from collections.abc import Callable, Sequence

import torch

from .. import _native
from . import _device
from ._operands import describable, layout_of, name_of, optional_layout

Lists = dict[str, Sequence[torch.Tensor | None]]

_LISTS = ("x", "w", "w_scale", "w_offset", "x_scale", "x_offset", "bias")
_OPTIONAL = ("w_offset", "x_offset", "bias")
_WITHOUT_OFFSETS = tuple(name for name in _LISTS if not name.endswith("offset"))
_PARAMETERS = {
    "": ("x", "w", "bias"),
    "_quant": _LISTS,
    "_quant_int4": _LISTS,
    "_fp8": _WITHOUT_OFFSETS,
    "_mxfp4": _WITHOUT_OFFSETS,
}


def _define(kind: str, *, swiglu: bool) -> Callable[..., torch.Tensor]:
    names = _PARAMETERS[kind]
    parameters = [f"Tensor{'?' if name in _OPTIONAL else ''}[] {name}" for name in names]
    parameters += ["ScalarType? out_dtype=None"] if kind else []
    parameters += ["*", 'str gating="separate"', "float? limit=None"] if swiglu else []
    default_gating = "separate" if swiglu else None

    def result(*args: object, gating: str | None = default_gating, limit: float | None = None) -> torch.Tensor:
        return _result(args[0], args[1], gating, *args[len(names):])  # type: ignore[arg-type]

    def run(*args: object, gating: str | None = default_gating, limit: float | None = None) -> torch.Tensor:
        y = result(*args, gating=gating)
        _run(kind, dict(zip(names, args)), y, gating, limit)  # type: ignore[arg-type]
        return y

    operator = torch.library.custom_op(
        f"warploom::grouped_matmul{kind}{'_swiglu' if swiglu else ''}",
        run,
        mutates_args=(),
        schema=f"({', '.join(parameters)}) -> Tensor",
        # Each call copies a table of addresses from the host.
        tags=[torch.Tag.cudagraph_unsafe],
    )
    operator.register_fake(result)
    return operator  # type: ignore[no-any-return]


def _result(
    x: Sequence[torch.Tensor], w: Sequence[torch.Tensor], gating: str | None, out_dtype: torch.dtype | None = None
) -> torch.Tensor:
    if any(tensor.dim() != 2 for tensor in [*x, *w]):
        raise ValueError("each tensor of `x` and of `w` must be a matrix")
    if not x:
        return torch.empty((0, 0), dtype=out_dtype or torch.float32, device=torch.accelerator.current_accelerator(True))
    columns = w[0].shape[1] if w else 0
    return x[0].new_empty((sum(part.shape[0] for part in x), gated_width(columns, gating)), dtype=out_dtype)


def gated_width(columns: int, gating: str | None) -> int:
    return columns // 2 if gating in ("halves", "interleaved") else columns


def _run(kind: str, given: Lists, y: torch.Tensor, gating: str | None, limit: float | None) -> None:
    lists = [[None if tensor is None else describable(tensor) for tensor in given.get(name, [])] for name in _LISTS]
    lists[:2] = [_in_one_order(factors) for factors in lists[:2]]
    layouts = [[optional_layout(tensor) for tensor in tensors] for tensors in lists]
    problem = _native.grouped_lists(kind, layouts, name_of(y.dtype), gating, limit)
    if given["x"]:
        _device.run(problem, [tensor for tensors in lists for tensor in tensors], y)


def _in_one_order(factors: list[torch.Tensor]) -> list[torch.Tensor]:
    orders = {layout_of(factor).column_major for factor in factors if factor.numel()}
    return [factor.contiguous() for factor in factors] if len(orders) > 1 else factors


grouped_matmul = _define("", swiglu=False)
grouped_matmul_quant = _define("_quant", swiglu=False)
grouped_matmul_quant_int4 = _define("_quant_int4", swiglu=False)
grouped_matmul_fp8 = _define("_fp8", swiglu=False)
grouped_matmul_mxfp4 = _define("_mxfp4", swiglu=False)
grouped_matmul_swiglu = _define("", swiglu=True)
grouped_matmul_quant_swiglu = _define("_quant", swiglu=True)
grouped_matmul_quant_int4_swiglu = _define("_quant_int4", swiglu=True)
grouped_matmul_fp8_swiglu = _define("_fp8", swiglu=True)
grouped_matmul_mxfp4_swiglu = _define("_mxfp4", swiglu=True)
