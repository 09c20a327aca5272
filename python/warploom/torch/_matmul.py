from typing import Any

import torch
from torch.autograd.function import FunctionCtx

from .. import _native
from . import _device, _gradients
from ._operands import by_rows, describable, layout_of, optional_layout, result_like
from ._operator import operator


def _result(
    a: torch.Tensor,
    b: torch.Tensor,
    *_others: torch.Tensor | None,
    out_dtype: torch.dtype | None = None,
    out: torch.Tensor | None = None,
    **_: object,
) -> torch.Tensor:
    def shapes() -> str:
        return f"`a` is {list(a.shape)} and `b` is {list(b.shape)}"

    if a.dim() not in (2, 3) or b.dim() not in (2, 3):
        raise ValueError(f"{shapes()}, but each must be a matrix or a batch of them")
    torch._check_value(a.shape[-1] == b.shape[-2], lambda: f"{shapes()}, but `a` needs a column for each row of `b`")
    batch = a.shape[:-2] if b.dim() == 2 else torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return result_like(a, (*batch, a.shape[-2], b.shape[-1]), out_dtype, out)


@operator(fake=_result)
def matmul(
    a: torch.Tensor,
    b: torch.Tensor,
    bias: torch.Tensor | None = None,
    a_scale: torch.Tensor | None = None,
    b_scale: torch.Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    activation: str | None = None,
    out_dtype: torch.dtype | None = None,
    precision: str = "exact",
    fast_accumulation: bool = False,
    batch_invariant: bool = False,
    out: torch.Tensor | None = None,
) -> torch.Tensor:
    """`activation(alpha * (a_scale * a) @ (b_scale * b) + beta * bias)`, for matrices or batches of them."""
    options = alpha, beta, activation, precision, fast_accumulation, batch_invariant
    if (y := _device.shortcut.matmul(a, b, a_scale, b_scale, bias, out, out_dtype, options)) is not None:
        return y
    y = _result(a, b, out_dtype=out_dtype, out=out)
    a, b = describable(a), describable(b)
    a_scale, b_scale, bias = (None if it is None else describable(it) for it in (by_rows(a_scale), b_scale, bias))
    problem = _native.matmul(
        a=layout_of(a),
        b=layout_of(b),
        y=layout_of(y),
        a_scale=optional_layout(a_scale),
        b_scale=optional_layout(b_scale),
        bias=optional_layout(bias),
        options=options,
    )
    _device.run(problem, [a, b, a_scale, b_scale, bias], y)
    return y


def _save_for_backward(
    ctx: FunctionCtx, inputs: tuple[Any, ...], keyword_only_inputs: dict[str, Any], output: torch.Tensor
) -> None:
    ctx.save_for_backward(*inputs)
    ctx.options = keyword_only_inputs


def _backward(ctx: FunctionCtx, grad: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
    a, b, bias, a_scale, b_scale = inputs = ctx.saved_tensors
    # The dispatcher leaves out the last arguments if they have their defaults.
    needs = [*ctx.needs_input_grad, False, False, False][:len(inputs)]
    needs_a, needs_b, needs_bias, needs_a_scale, needs_b_scale = needs
    options, dtype = ctx.options, _gradients.working_type(a.dtype, grad.dtype)
    if options["activation"] is not None:
        linear_part = options | {"activation": None, "out_dtype": _gradients.sum_type(grad.dtype)}
        grad = _gradients.before_activation(grad, options["activation"], matmul(*inputs, **linear_part))

    def product(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
        return matmul(left.to(dtype), right.to(dtype), alpha=options["alpha"], precision=options["precision"])

    left, right = _gradients.Scaled(a, a_scale, by_rows(a_scale)), _gradients.Scaled(b, b_scale, b_scale)
    a_grad = b_grad = bias_grad = a_scale_grad = b_scale_grad = None
    if needs_a or needs_a_scale:
        a_grad, a_scale_grad = left.gradients(product(grad, right.value().mT), needs_a, needs_a_scale)
    if needs_b or needs_b_scale:
        # Where one matrix serves a whole batch, one long product adds up the batch's gradients.
        rows = [it.flatten(0, -2) if right.is_one_matrix() else it for it in (left.value(), grad)]
        b_grad, b_scale_grad = right.gradients(product(rows[0].mT, rows[1]), needs_b, needs_b_scale)
    if needs_bias:
        bias_grad = _gradients.summed_like(grad.to(_gradients.sum_type(grad.dtype)) * options["beta"], bias)
    return (a_grad, b_grad, bias_grad, a_scale_grad, b_scale_grad)[:len(ctx.needs_input_grad)]


torch.library.register_autograd("warploom::matmul", _backward, setup_context=_save_for_backward)
