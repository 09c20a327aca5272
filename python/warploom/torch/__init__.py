"""The matmul library as PyTorch operators, which are also `torch.ops.warploom.*`.

They run on their tensors' GPU in its current stream.
"""

try:
    import torch as _torch  # noqa: F401
except ImportError as error:
    raise ImportError("warploom.torch needs PyTorch: pip install torch") from error

from ._checkpoint import Checkpoint
from ._convert import Report, convert, load_model
from ._device import autotune, configure, prepare
from ._experts import Experts
from ._grouped_lists import (
    grouped_matmul,
    grouped_matmul_fp8,
    grouped_matmul_fp8_swiglu,
    grouped_matmul_mxfp4,
    grouped_matmul_mxfp4_swiglu,
    grouped_matmul_quant,
    grouped_matmul_quant_int4,
    grouped_matmul_quant_int4_swiglu,
    grouped_matmul_quant_swiglu,
    grouped_matmul_swiglu,
)
from ._grouped_stack import grouped_matmul_stacked
from ._linear import Linear
from ._matmul import matmul
from ._parallel import ColumnParallel, ExpertParallel, RowParallel, shard
from ._weights import Weights

__all__ = [
    "Checkpoint",
    "ColumnParallel",
    "ExpertParallel",
    "Experts",
    "Linear",
    "Report",
    "RowParallel",
    "Weights",
    "autotune",
    "configure",
    "convert",
    "grouped_matmul",
    "grouped_matmul_fp8",
    "grouped_matmul_fp8_swiglu",
    "grouped_matmul_mxfp4",
    "grouped_matmul_mxfp4_swiglu",
    "grouped_matmul_quant",
    "grouped_matmul_quant_int4",
    "grouped_matmul_quant_int4_swiglu",
    "grouped_matmul_quant_swiglu",
    "grouped_matmul_stacked",
    "grouped_matmul_swiglu",
    "load_model",
    "matmul",
    "prepare",
    "shard",
]
