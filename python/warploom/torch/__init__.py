"""The matmul library as PyTorch operators, which are also `torch.ops.warploom.*`.

They run on their tensors' GPU in its current stream, and take their workspace from PyTorch's allocator.
"""

try:
    import torch as _torch  # noqa: F401
except ImportError as error:
    raise ImportError("warploom.torch needs PyTorch: pip install torch") from error

from ._device import autotune
from ._linear import Linear
from ._matmul import matmul
from ._weights import Weights

__all__ = ["Linear", "Weights", "autotune", "matmul"]
