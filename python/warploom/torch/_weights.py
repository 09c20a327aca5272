import os
from collections.abc import Iterable

import torch

from .. import _native
from . import _codes
from ._operands import bytes_of, name_of


class Weights:
    """A quantized layer of [N, K], or a stack of [matrices, N, K], and any bias, packed for the kernels.

    It is in host memory, and needs no GPU. Make it with `load` or `quantize`, or from a `Checkpoint`. Data that does
    not fit its format raises ValueError.
    """

    def __init__(self, packed: _native.Weights) -> None:
        (self._matrices, *shape), self._format = _native.describe_weights(packed.type_json())
        self._packed, self._shape = packed, torch.Size(shape if self._matrices == 1 else [self._matrices, *shape])

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], layer: str, *, format: str | None = None, expert: int | None = None
    ) -> "Weights":
        """The layer whose tensors start with `layer`, from a safetensors file or a folder of them.

        The format is detected unless it is given, by the name that `warploom linear --format` takes. `expert` picks
        one matrix of a stack, with its bias. To read several layers, or a whole stack, open a `Checkpoint`.
        """
        weights = load_layer(_native.Checkpoint(path), layer, format, expert)
        if weights._matrices != 1:
            raise ValueError(f"{layer} is a stack of {weights._matrices} matrices; choose one with `expert`")
        return weights

    @classmethod
    def quantize(
        cls, weight: torch.Tensor, format: str, *, group: int | None = None, bias: torch.Tensor | None = None
    ) -> "Weights":
        """Rounds floats of [N, K] or [matrices, N, K] to the nearest codes.

        "mxfp4", "mxfp8", "nvfp4", "nf4" and "ternary" have their own scales. "int2", "int4", "int8" and "e4m3" get a
        scale of the weight's type for each `group` along K, or for each row. "uint2", "uint4" and "uint8" get a
        zero too.
        """
        dtype, biases = name_of(weight.dtype), [] if bias is None else bias.flatten().tolist()
        return cls(_native.Weights.quantize(bytes_of(weight), dtype, list(weight.shape), format, group, biases))

    @classmethod
    def from_codes(
        cls,
        codes: torch.Tensor,
        code: str | torch.Tensor,
        *,
        columns: int | None = None,
        scales: torch.Tensor | None = None,
        zeros: torch.Tensor | None = None,
        zeros_mode: str = "original",
        group: int | None = None,
        bias: torch.Tensor | None = None,
    ) -> "Weights":
        """Weights that are quantized already. `codes` has rows of bytes or of int32, filled from the lowest bits.

        `code` is a name such as "uint4", or a tensor with the value of each code. `columns` is K, if the rows end in
        padding. `scales` and `zeros` have a value for each `group` along K, or else one for each row. `zeros_mode` is
        "original", "rescale" or "quantized".
        """
        return cls(_codes.from_codes(codes, code, columns, scales, zeros, zeros_mode, group, bias))

    @classmethod
    def from_ternary(cls, buffer: torch.Tensor | bytes, columns: int, *, bias: torch.Tensor | None = None) -> "Weights":
        """A TQ2_0_g128 buffer whose rows have `columns` weights: the float16 scales of all blocks, then their codes."""
        return cls(_codes.from_ternary(buffer, columns, bias))

    @classmethod
    def from_layer(cls, layer: torch.nn.Module) -> "Weights":
        """A copy of what a `Linear`, or a stack in `Experts`, holds."""
        buffers = layer.state_dict()
        if "_extra_state" not in buffers or "packed_0" not in buffers:
            raise TypeError(f"this {type(layer).__name__} is not a quantized layer of Warploom's")
        weight_type = bytes_of(buffers.pop("_extra_state")).decode()
        return cls(_native.Weights.from_buffers(weight_type, [bytes_of(buffer) for buffer in buffers.values()]))

    @classmethod
    def join(cls, layers: Iterable["Weights"]) -> "Weights":
        """One layer with the output features of all, in order, such as Q, K and V."""
        return cls(_native.Weights.join([layer._packed for layer in layers]))

    @classmethod
    def stack(cls, layers: Iterable["Weights"]) -> "Weights":
        """One stack with the matrices of all, in order, such as the experts of a block."""
        return cls(_native.Weights.stack([layer._packed for layer in layers]))

    @property
    def shape(self) -> torch.Size:
        return self._shape

    @property
    def format(self) -> str:
        """In words, such as "int4 with f16 scales by 128"."""
        return self._format

    @property
    def bias(self) -> torch.Tensor | None:
        """[N] or [matrices, N], as float32 on the CPU."""
        values = self._packed.bias()
        return torch.tensor(values, dtype=torch.float32, device="cpu").view(self.shape[:-1]) if values else None

    def select_matrices(self, start: int, stop: int) -> "Weights":
        """Some matrices of a stack."""
        return Weights(self._packed.select_matrices(start, stop))

    def select_rows(self, start: int, stop: int) -> "Weights":
        """Some output features: one rank's part of a column-parallel layer."""
        return Weights(self._packed.select_rows(start, stop))

    def select_columns(self, start: int, stop: int) -> "Weights":
        """Some input features: one rank's part of a row-parallel layer. Only a part that starts at 0 keeps the bias."""
        return Weights(self._packed.select_columns(start, stop))

    def with_layout(self, layout: str, x_dtype: torch.dtype = torch.bfloat16) -> "Weights":
        """The same weights in the order "none", "inter-warp" or "intra-warp", as suits activations of `x_dtype`."""
        return Weights(_native.weights_with_layout(self._packed, layout, name_of(x_dtype)))

    def dequantize(self) -> torch.Tensor:
        """As float32, on the CPU."""
        return torch.frombuffer(self._packed.dequantize(), dtype=torch.float32).view(self.shape)

    def __repr__(self) -> str:
        return f"<Weights {list(self.shape)} in {self._format}>"


def load_layer(checkpoint: _native.Checkpoint, layer: str, format: str | None, expert: int | None) -> Weights:
    if expert is not None and expert < 0:
        raise ValueError(f"`expert` is {expert}, but experts are counted from 0")
    return Weights(checkpoint.load(layer, format, expert))
