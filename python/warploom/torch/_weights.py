import ctypes
import os

import torch

from .. import _native
from ._operands import name_of


class Weights:
    """A quantized layer of [N, K] and any bias, packed for the kernels. It is in host memory, and needs no GPU.

    Make it with `load` or `quantize`. Data that does not fit its format raises ValueError.
    """

    def __init__(self, packed: _native.Weights) -> None:
        (matrices, *shape), self._format = _native.describe_weights(packed.type_json())
        if matrices != 1:
            raise ValueError(f"these weights are a stack of {matrices} matrices, and a layer has one")
        self._packed, self._shape = packed, torch.Size(shape)

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], layer: str, *, format: str | None = None, expert: int | None = None
    ) -> "Weights":
        """The layer whose tensors start with `layer`, from a safetensors file or a folder of them.

        The format is detected unless it is given, by the name that `warploom linear --format` takes. `expert` picks
        one matrix of a stack, with its bias.
        """
        packed = _native.Weights.load(path, layer, format)
        (matrices, *_), _ = _native.describe_weights(packed.type_json())
        if expert is None:
            if matrices != 1:
                raise ValueError(f"{layer} is a stack of {matrices} matrices; choose one with `expert`")
            return cls(packed)
        if not 0 <= expert < matrices:
            raise ValueError(f"`expert` is {expert}, but those of {layer} are from 0 to {matrices - 1}")
        return cls(packed.select_matrices(expert, expert + 1))

    @classmethod
    def quantize(
        cls, weight: torch.Tensor, format: str, *, group: int | None = None, bias: torch.Tensor | None = None
    ) -> "Weights":
        """Rounds floats of [N, K] to the nearest codes.

        "mxfp4", "mxfp8", "nvfp4", "nf4" and "ternary" have their own scales. "int2", "int4", "int8" and "e4m3" get a
        scale of the weight's type for each `group` along K, or for each row. "uint2", "uint4" and "uint8" get a
        zero too.
        """
        values = weight.detach().cpu().contiguous()
        data = bytes((ctypes.c_char * values.nbytes).from_address(values.data_ptr()))
        biases = [] if bias is None else bias.tolist()
        return cls(_native.Weights.quantize(data, name_of(values.dtype), list(values.shape), format, group, biases))

    @property
    def shape(self) -> torch.Size:
        return self._shape

    def select_rows(self, start: int, stop: int) -> "Weights":
        """Some output features: one rank's part of a column-parallel layer."""
        return Weights(self._packed.select_rows(start, stop))

    def select_columns(self, start: int, stop: int) -> "Weights":
        """Some input features: one rank's part of a row-parallel layer. Only a part that starts at 0 keeps the bias."""
        return Weights(self._packed.select_columns(start, stop))

    def dequantize(self) -> torch.Tensor:
        """As float32, on the CPU."""
        return torch.frombuffer(self._packed.dequantize(), dtype=torch.float32).view(self.shape)

    def __repr__(self) -> str:
        return f"<Weights {list(self.shape)} in {self._format}>"
