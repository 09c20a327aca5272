"""A mixture of experts whose weights are quantized stacks."""

import json
from collections.abc import Callable

import torch

from .. import _native
from . import _device
from ._linear import Linear, _describe
from ._operands import describable, layout_of, name_of
from ._operator import operator
from ._weights import Weights


def _result(
    x: torch.Tensor,
    _packed: list[torch.Tensor],
    weight_type: str,
    _ends: torch.Tensor,
    gather: torch.Tensor | None,
    _scatter: torch.Tensor | None,
    _row_weights: torch.Tensor | None,
) -> torch.Tensor:
    (_, rows, _), _ = _describe(weight_type)
    return x.new_empty(((x if gather is None else gather).shape[0], rows))


@operator(fake=_result)
def grouped_linear(
    x: torch.Tensor,
    packed: list[torch.Tensor],
    weight_type: str,
    ends: torch.Tensor,
    gather: torch.Tensor | None,
    scatter: torch.Tensor | None,
    row_weights: torch.Tensor | None,
) -> torch.Tensor:
    """What `Experts` calls: `grouped_matmul_stacked` for packed weights. `scatter` must name every row once."""
    y = _result(x, packed, weight_type, ends, gather, scatter, row_weights)
    x = describable(x)
    problem = _native.grouped_linear(
        x=layout_of(x),
        type_json=weight_type,
        y=layout_of(y),
        gathered=None if gather is None else len(gather),
        scatters=scatter is not None,
        row_weights=None if row_weights is None else name_of(row_weights.dtype),
    )
    others = [tensor.contiguous() for tensor in (*packed, ends, gather, scatter, row_weights) if tensor is not None]
    _device.run(problem, [x, *others], y)
    return y


class Stack(Linear):
    """One layer of every expert. It holds its weights and its state as a `Linear` does."""

    @staticmethod
    def _features_of(weights: Weights) -> torch.Size:
        if json.loads(weights._packed.type_json())["stored_columns"] is not None:
            raise ValueError("the experts were quantized with act-order, which the grouped kernel does not take")
        return weights.shape[-2:]

    def multiply(
        self,
        x: torch.Tensor,
        ends: torch.Tensor,
        *,
        gather: torch.Tensor | None = None,
        scatter: torch.Tensor | None = None,
        row_weights: torch.Tensor | None = None,
    ) -> torch.Tensor:
        packed = [getattr(self, name) for name in self._packed_names]
        return grouped_linear(x, packed, self._weight_type, ends, gather, scatter, row_weights)


class Experts(torch.nn.Module):
    """For each token, the weighted sum of `down[e](activation(up[e](x)))` over the experts `e` that it was routed to.

    `up` is a stack of [experts, N, hidden], usually of each expert's gate and up layers joined. `activation` makes the
    input of `down` from its result, row by row. Nothing waits for the GPU, so a CUDA graph can capture a call.
    """

    def __init__(
        self,
        up: Weights,
        down: Weights,
        activation: Callable[[torch.Tensor], torch.Tensor],
        *,
        device: torch.device | str | None = None,
    ) -> None:
        super().__init__()
        if up.shape[:-2] != down.shape[:-2]:
            raise ValueError(f"`up` is {list(up.shape)} and `down` is {list(down.shape)}, so their experts differ")
        self.num_experts = up.shape[:-2].numel()
        self.up, self.down, self.activation = Stack(up, device=device), Stack(down, device=device), activation

    def forward(
        self, hidden_states: torch.Tensor, top_k_index: torch.Tensor, top_k_weights: torch.Tensor
    ) -> torch.Tensor:
        """The arguments are [tokens, hidden], and twice [tokens, k]. An index that is no expert's adds nothing."""
        fits = hidden_states.dim() == top_k_index.dim() == 2 and len(hidden_states) == len(top_k_index)
        if not fits or top_k_weights.shape != top_k_index.shape:
            shapes = [list(tensor.shape) for tensor in (hidden_states, top_k_index, top_k_weights)]
            raise ValueError(f"the arguments must be [tokens, hidden], [tokens, k] and [tokens, k], not {shapes}")
        tokens, top_k = top_k_index.shape

        # Each choice of an expert for a token becomes a row, and the rows are sorted by expert. Those of no expert
        # come after the last end, where the kernel writes zeros.
        choices = top_k_index.flatten()
        experts, order = torch.where(choices < 0, self.num_experts, choices).sort()
        all_experts = torch.arange(self.num_experts, dtype=experts.dtype, device=experts.device)
        ends = torch.searchsorted(experts, all_experts, right=True, out_int32=True)

        inner = self.activation(self.up.multiply(hidden_states, ends, gather=order.int() // top_k))
        results = self.down.multiply(inner, ends, scatter=order.int(), row_weights=top_k_weights.flatten()[order])
        # The kernel could add them up too, but atomically, so that the last bits would vary from call to call.
        return results.view(tokens, top_k, self.down.out_features).sum(1)

    def extra_repr(self) -> str:
        return f"{self.num_experts} experts"
