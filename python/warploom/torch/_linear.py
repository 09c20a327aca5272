import functools
import json
import math
from collections.abc import Mapping

import torch

from .. import _native
from . import _device
from ._operands import describable, layout_of, optional_layout
from ._operator import operator
from ._weights import Weights

_describe = functools.lru_cache(maxsize=1024)(_native.describe_weights)


def _result(
    x: torch.Tensor,
    _packed: list[torch.Tensor],
    weight_type: str,
    _x_scale: torch.Tensor | None,
    _activation: str | None,
    out_dtype: torch.dtype | None,
) -> torch.Tensor:
    (_, rows, columns), _ = _describe(weight_type)
    fits = x.dim() > 0 and x.shape[-1] == columns
    torch._check_value(fits, lambda: f"`x` is {list(x.shape)}, but the weights have {columns} columns")
    return x.new_empty((*x.shape[:-1], rows), dtype=out_dtype)


@operator(fake=_result)
def linear(
    x: torch.Tensor,
    packed: list[torch.Tensor],
    weight_type: str,
    x_scale: torch.Tensor | None,
    activation: str | None,
    out_dtype: torch.dtype | None,
) -> torch.Tensor:
    """What `Linear` calls. `weight_type` is JSON that says all about the buffers in `packed`."""
    y = _result(x, packed, weight_type, x_scale, activation, out_dtype)
    rows = math.prod(x.shape[:-1])
    x = describable(x.reshape(rows, x.shape[-1]))
    x_scale = None if x_scale is None else x_scale.reshape(x_scale.numel(), 1)
    problem = _native.linear(
        x=layout_of(x),
        type_json=weight_type,
        y=layout_of(y.view(rows, y.shape[-1])),
        x_scale=optional_layout(x_scale),
        activation=activation,
    )
    _device.run(problem, [x, *(buffer.contiguous() for buffer in packed), x_scale], y)
    return y


class Linear(torch.nn.Module):
    """`activation(x_scale * x @ weights.dequantize().T + bias)`, for inference.

    The packed weights are buffers of bytes, so `to` moves them and never casts them.
    """

    def __init__(
        self, weights: Weights, *, activation: str | None = None, device: torch.device | str | None = None
    ) -> None:
        super().__init__()
        self.out_features, self.in_features = self._features_of(weights)
        self.activation = activation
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
        self, x: torch.Tensor, x_scale: torch.Tensor | None = None, *, out_dtype: torch.dtype | None = None
    ) -> torch.Tensor:
        """`x` is [..., K], and `x_scale` has one value, or one for each row. The result has x's type by default."""
        packed = [getattr(self, name) for name in self._packed_names]
        return linear(x, packed, self._weight_type, x_scale, self.activation, out_dtype)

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
