import functools
import json
import math
from collections.abc import Mapping
from typing import Any

import torch
from torch.autograd.function import FunctionCtx

from .. import _native
from . import _device, _gradients
from ._matmul import matmul
from ._operands import describable, layout_of, optional_layout, result_like
from ._operator import needs_dispatcher, operator
from ._weights import Weights

_describe = functools.lru_cache(maxsize=1024)(_native.describe_weights)
_parse = functools.lru_cache(maxsize=1024)(_native.WeightType)

_DECODED_COLUMNS = 2048
"""The backward pass decodes so many columns of the weights at a time."""


def _result(
    x: torch.Tensor,
    _packed: list[torch.Tensor],
    weight_type: str,
    _x_scale: torch.Tensor | None,
    _activation: str | None,
    out_dtype: torch.dtype | None,
    *,
    out: torch.Tensor | None = None,
    **_options: object,
) -> torch.Tensor:
    (_, rows, columns), _ = _describe(weight_type)
    fits = x.dim() > 0 and x.shape[-1] == columns
    torch._check_value(fits, lambda: f"`x` is {list(x.shape)}, but the weights have {columns} columns")
    return result_like(x, (*x.shape[:-1], rows), out_dtype, out)


@operator(fake=_result)
def linear(
    x: torch.Tensor,
    packed: list[torch.Tensor],
    weight_type: str,
    x_scale: torch.Tensor | None,
    activation: str | None,
    out_dtype: torch.dtype | None,
    *,
    accumulator: str = "f32",
    x_layout: str = "none",
    split_f32: bool = False,
    out: torch.Tensor | None = None,
) -> torch.Tensor:
    """What `Linear` calls. `weight_type` is JSON that says all about the buffers in `packed`."""
    weights, options = _parse(weight_type), (activation, accumulator, x_layout, split_f32)
    if (y := _device.shortcut.linear(x, packed, weights, x_scale, out, out_dtype, options)) is not None:
        return y
    y = _result(x, packed, weight_type, x_scale, activation, out_dtype, out=out)
    rows = math.prod(x.shape[:-1])
    try:
        y_rows = y.view(rows, y.shape[-1])
    except RuntimeError:
        raise ValueError(f"`out` has strides {list(y.stride())}, but its rows must be evenly spaced") from None
    x = describable(x.reshape(rows, x.shape[-1]))
    x_scale = None if x_scale is None else x_scale.reshape(x_scale.numel(), 1)
    problem = _native.linear(
        x=layout_of(x), weights=weights, y=layout_of(y_rows), x_scale=optional_layout(x_scale), options=options
    )
    _device.run(problem, [x, *(buffer.contiguous() for buffer in packed), x_scale], y)
    return y


def _save_for_backward(
    ctx: FunctionCtx, inputs: tuple[Any, ...], keyword_only_inputs: dict[str, Any], output: torch.Tensor
) -> None:
    x, packed, ctx.weight_type, x_scale, ctx.activation, _ = inputs
    ctx.save_for_backward(x, x_scale, *packed)
    ctx.options = keyword_only_inputs


def _backward(ctx: FunctionCtx, grad: torch.Tensor) -> tuple[Any, ...]:
    x, x_scale, *packed = ctx.saved_tensors
    needs_x, _, _, needs_x_scale, *_ = ctx.needs_input_grad
    dtype = _gradients.working_type(x.dtype, grad.dtype)
    if ctx.activation is not None:
        sums = linear(x, packed, ctx.weight_type, x_scale, None, _gradients.sum_type(grad.dtype), **ctx.options)
        grad = _gradients.before_activation(grad, ctx.activation, sums)
    rows = math.prod(x.shape[:-1])
    scaled_grad = _times_weights(grad.reshape(rows, grad.shape[-1]).to(dtype), packed, ctx.weight_type)
    by_rows = None if x_scale is None else x_scale.reshape(-1, 1)
    scaled = _gradients.Scaled(x.reshape(rows, x.shape[-1]), x_scale, by_rows)
    x_grad, x_scale_grad = scaled.gradients(scaled_grad, needs_x, needs_x_scale)
    return None if x_grad is None else x_grad.view(x.shape), [None] * len(packed), None, x_scale_grad, None, None


def _times_weights(left: torch.Tensor, packed: list[torch.Tensor], weight_type: str) -> torch.Tensor:
    """`left @ weights.dequantize()`. The kernels multiply only by the transpose, so the identity reads it out."""
    settings = json.loads(weight_type)
    # The bias is the last buffer.
    buffers, unbiased = packed[:-1] if settings["bias"] else packed, json.dumps(settings | {"bias": False})
    columns = torch.arange(settings["shape"][-1], device=left.device)
    parts = []
    for chosen in columns.split(_DECODED_COLUMNS):
        identity_rows = (chosen.unsqueeze(1) == columns).to(left.dtype)
        parts.append(matmul(left, linear(identity_rows, buffers, unbiased, None, None, None).T))
    return torch.cat(parts, dim=1)


torch.library.register_autograd("warploom::linear", _backward, setup_context=_save_for_backward)


class Linear(torch.nn.Module):
    """`activation(x_scale * x @ weights.dequantize().T + bias)`. Gradients reach `x` and `x_scale`.

    The packed weights are buffers of bytes, so `to` moves them and never casts them. `accumulator` is the type of the
    sums: "f32", "f16" or "i32". `x_layout` has a first kernel arrange `x` as "inter-warp" or "intra-warp". With
    `split_f32`, float32 activations go to the tensor cores as three bfloat16 each.
    """

    accumulator = "f32"
    x_layout = "none"
    split_f32 = False

    def __init__(
        self,
        weights: Weights,
        *,
        activation: str | None = None,
        accumulator: str = accumulator,
        x_layout: str = x_layout,
        split_f32: bool = split_f32,
        device: torch.device | str | None = None,
    ) -> None:
        super().__init__()
        self.out_features, self.in_features = self._features_of(weights)
        self.activation, self.accumulator, self.x_layout, self.split_f32 = activation, accumulator, x_layout, split_f32
        self._weight_type = weights._packed.type_json()
        buffers = {f"packed_{index}": buffer for index, buffer in enumerate(weights._packed.buffers())}
        self._packed_names = tuple(buffers)
        for name, buffer in buffers.items():
            # The copy is aligned, as Python's bytes need not be.
            self.register_buffer(name, torch.frombuffer(buffer, dtype=torch.uint8).to(device, copy=True))

    @staticmethod
    def _features_of(weights: Weights) -> torch.Size:
        if len(weights.shape) != 2:
            raise ValueError(f"these weights are a stack of {weights.shape[0]} matrices, and a layer has one")
        return weights.shape

    @classmethod
    def from_float(cls, layer: torch.nn.Linear, format: str, *, group: int | None = None) -> "Linear":
        """The layer as `Weights.quantize` rounds it, on the same device."""
        return cls(Weights.quantize(layer.weight, format, group=group, bias=layer.bias), device=layer.weight.device)

    def forward(
        self,
        x: torch.Tensor,
        x_scale: torch.Tensor | None = None,
        *,
        out_dtype: torch.dtype | None = None,
        out: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """`x` is [..., K], and `x_scale` has one value, or one for each row. The result has x's type by default."""
        # Reading a buffer as an attribute would take ten times as long.
        packed = [self._buffers[name] for name in self._packed_names]
        # The usual call skips the operator's frames, and its second look at each buffer.
        if out is None and not torch.compiler.is_compiling() and not needs_dispatcher((x, x_scale), {}):
            weights = _parse(self._weight_type)
            options = self.activation, self.accumulator, self.x_layout, self.split_f32
            if (y := _device.shortcut.linear(x, packed, weights, x_scale, None, out_dtype, options)) is not None:
                return y
        return linear(
            x,
            packed,
            self._weight_type,
            x_scale,
            self.activation,
            out_dtype,
            accumulator=self.accumulator,
            x_layout=self.x_layout,
            split_f32=self.split_f32,
            out=out,
        )

    def get_extra_state(self) -> torch.Tensor:
        """A tensor, so that safetensors can hold a state dict."""
        return torch.tensor(list(self._weight_type.encode()), dtype=torch.uint8)

    def set_extra_state(self, state: torch.Tensor) -> None:
        self._weight_type = self._checked_type(state)

    def _load_from_state_dict(
        self, state_dict: Mapping[str, torch.Tensor], prefix: str, *args: object, **kwargs: object
    ) -> None:
        # PyTorch overwrites the buffers before it calls `set_extra_state`.
        if (state := state_dict.get(f"{prefix}_extra_state")) is not None:
            self._checked_type(state)
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def _checked_type(self, state: torch.Tensor) -> str:
        """A state's type. It may differ from the layer's only in `peak`, which bounds the weights' values."""
        weight_type = _native.current_type_json(bytes(state.tolist()).decode())
        if _describe(weight_type) != _describe(self._weight_type):
            raise ValueError(f"the state is of weights {_in_words(weight_type)}, not {_in_words(self._weight_type)}")
        found, own = json.loads(weight_type), json.loads(self._weight_type)
        for key in found | own:
            if key != "peak" and found.get(key) != own.get(key):
                raise ValueError(f"`{key}` is {found.get(key)} in the state, but {own.get(key)} in the layer")
        return weight_type

    def extra_repr(self) -> str:
        return _in_words(self._weight_type)


def _in_words(weight_type: str) -> str:
    (_, *shape), format = _describe(weight_type)
    return f"{shape} in {format}"
