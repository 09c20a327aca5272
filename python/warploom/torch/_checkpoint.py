import os

import torch

from .. import _native
from ._weights import Weights, load_layer

# By the names of safetensors.
_DTYPES = {
    "BOOL": torch.bool, "U8": torch.uint8, "U16": torch.uint16, "U32": torch.uint32, "U64": torch.uint64,
    "I8": torch.int8, "I16": torch.int16, "I32": torch.int32, "I64": torch.int64,
    "F8_E4M3": torch.float8_e4m3fn, "F8_E5M2": torch.float8_e5m2, "F8_E8M0": torch.float8_e8m0fnu,
    "F16": torch.float16, "BF16": torch.bfloat16, "F32": torch.float32, "F64": torch.float64, "C64": torch.complex64,
}


class Checkpoint:
    """A safetensors file or a folder of them, and the configuration beside it.

    Only the headers are read at first, and then only what is asked for. The files are mapped, so nothing may rewrite
    them in place while this exists. Every error is a ValueError that names the file and the tensor.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._files, self._path = _native.Checkpoint(path), os.fspath(path)

    def layers(self) -> list[str]:
        """The names of the quantized layers. One whose format cannot be read is listed too, and `load` says why."""
        return self._files.layers()

    def other_tensors(self) -> list[str]:
        """The names of the tensors that belong to none of the `layers`: embeddings, norms and layers of floats."""
        return self._files.other_tensors()

    def load(self, layer: str, *, format: str | None = None, expert: int | None = None) -> Weights:
        """A quantized layer or a whole stack. With `expert`, only that matrix of the stack is read."""
        return load_layer(self._files, layer, format, expert)

    def tensor(self, name: str) -> torch.Tensor:
        """Any tensor, on the CPU, in the type that the file has."""
        dtype, shape, data = self._files.tensor(name)
        if dtype not in _DTYPES:
            raise ValueError(f'{self._path}: tensor "{name}": its type is {dtype}, which PyTorch does not have')
        if not data:
            return torch.empty(shape, dtype=_DTYPES[dtype], device="cpu")
        return torch.frombuffer(data, dtype=_DTYPES[dtype]).view(shape)

    def __repr__(self) -> str:
        return f"Checkpoint({self._path!r})"
