"""What the backward passes of `matmul` and `linear` share."""

from dataclasses import dataclass

import torch

_SCALE_BLOCK = 128
"""The elements along one dimension that share a scale, where neither all nor none do."""


def working_type(factor: torch.dtype, result: torch.dtype) -> torch.dtype:
    """The type in which the backward pass multiplies. Eight bits would not hold a gradient."""
    return next((dtype for dtype in (factor, result) if dtype.itemsize > 1), torch.bfloat16)


def sum_type(dtype: torch.dtype) -> torch.dtype:
    return torch.float64 if dtype == torch.float64 else torch.float32


def before_activation(grad: torch.Tensor, activation: str, sums: torch.Tensor) -> torch.Tensor:
    """The gradient of `sums`, from that of their activation."""
    grad, aten = grad.to(sums.dtype), torch.ops.aten
    match activation:
        case "relu":
            return aten.threshold_backward(grad, sums, 0)
        case "silu":
            return aten.silu_backward(grad, sums)
        case _:
            return aten.gelu_backward(grad, sums, approximate="tanh" if activation == "gelu_tanh" else "none")


def summed_like(grad: torch.Tensor, tensor: torch.Tensor) -> torch.Tensor:
    """The gradient of a tensor that was broadcast. It may also have had a batch of one that the result lacks."""
    shape = tensor.shape[-grad.dim():]
    return grad.sum_to_size(shape).reshape(tensor.shape).to(tensor.dtype)


@dataclass
class Scaled:
    """A factor of a product, with any scales."""

    factor: torch.Tensor
    scale: torch.Tensor | None
    oriented: torch.Tensor | None
    """The scales, with their last dimensions along those of the factor."""

    def is_one_matrix(self) -> bool:
        return self.factor.dim() == 2 and (self.oriented is None or self.oriented.dim() <= 2)

    def value(self) -> torch.Tensor:
        if self.oriented is None:
            return self.factor
        return self.factor.to(sum_type(self.factor.dtype)) * self._scale_of_each_element()

    def gradients(
        self, grad: torch.Tensor, needs_factor: bool, needs_scale: bool
    ) -> tuple[torch.Tensor | None, torch.Tensor | None]:
        """Those of the factor and of the scales, from that of `value`."""
        if self.scale is None:
            return summed_like(grad, self.factor), None
        dtype = sum_type(self.factor.dtype)
        grad, factor_grad, scale_grad = grad.to(dtype), None, None
        if needs_factor:
            factor_grad = summed_like(grad * self._scale_of_each_element(), self.factor)
        if needs_scale:
            scale_grad = grad * self.factor.to(dtype)
            for dim in self._blocked_dimensions():
                scale_grad = _sums_of_blocks(scale_grad, dim)
            scale_grad = summed_like(scale_grad, self._matrices()).reshape(self.scale.shape)
        return factor_grad, scale_grad

    def _matrices(self) -> torch.Tensor:
        return torch.atleast_2d(self.oriented)

    def _blocked_dimensions(self) -> list[int]:
        return [dim for dim in (-2, -1) if self._matrices().shape[dim] not in (1, self.factor.shape[dim])]

    def _scale_of_each_element(self) -> torch.Tensor:
        scale = self._matrices().to(sum_type(self.factor.dtype))
        for dim in self._blocked_dimensions():
            scale = scale.repeat_interleave(_SCALE_BLOCK, dim).narrow(dim, 0, self.factor.shape[dim])
        return scale


def _sums_of_blocks(values: torch.Tensor, dim: int) -> torch.Tensor:
    lines = values.transpose(dim, -1)
    whole_blocks = torch.nn.functional.pad(lines, (0, -lines.shape[-1] % _SCALE_BLOCK))
    return whole_blocks.unflatten(-1, (-1, _SCALE_BLOCK)).sum(-1).transpose(dim, -1)
