"""Lets the Triton kernels of vLLM and SGLang be imported without their native code and their many dependencies.

The modules that hold the kernels and launch them are the libraries' own files. Every other module of the two packages
is empty, but for the few answers that those need: the platform, and the defaults of environment variables.
"""

import enum
import fnmatch
import logging
import sys
from collections.abc import Callable, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType, SimpleNamespace
from typing import NoReturn

import torch
import triton

PACKAGES = ["vllm", "sglang"]
UNCHANGED_MODULES = [
    "vllm.model_executor.layers.fused_moe.fused_moe",
    "vllm.model_executor.layers.mamba.ops.*",
    "vllm.triton_utils.allocation",
    "vllm.utils.math_utils",
    "vllm.v1.attention.ops.triton_*",
    "sglang.kernels.numerics",
    "sglang.kernels.ops.attention.*_attention",
    "sglang.kernels.ops.attention.score_mod",
    "sglang.kernels.ops.moe.fused_moe_triton_kernels",
]


def always(answer: object) -> Callable[..., object]:
    return lambda *_, **__: answer


def answers(dependent_launch: bool) -> dict[str, object]:
    """What the unchanged modules import from the others, by name, as it is on this GPU."""
    gpu = torch.cuda.get_device_properties(0)
    capability = 10 * gpu.major + gpu.minor
    yes, no = always(True), always(False)
    vllm = {
        "current_platform": SimpleNamespace(
            is_cuda=yes, is_cuda_alike=yes, is_rocm=no, is_xpu=no, is_cpu=no, fp8_dtype=always(torch.float8_e4m3fn),
            has_device_capability=lambda least: capability >= least,
            is_device_capability=lambda exact: capability == exact,
            is_device_capability_family=lambda family: gpu.major == family // 10),
        "get_max_shared_memory_bytes": always(gpu.shared_memory_per_block_optin),
        "triton": triton, "tl": triton.language, "HAS_TRITON": True,
        "init_logger": logging.getLogger,
        "direct_register_custom_op": always(None),
        "MoEActivation": enum.Enum("MoEActivation", ["SILU"]),
        "VLLM_BATCH_INVARIANT": False,
        "KVQuantMode": enum.IntEnum("KVQuantMode", ["NONE", "FP8_PER_TENSOR", "INT8_PER_TOKEN_HEAD",
                                                    "FP8_PER_TOKEN_HEAD", "INT4_PER_TOKEN_HEAD"], start=0),
        "use_tensor_descriptor": no, "resolve_moe_use_td": no, "warn_if_moe_use_td_ineffective": always(None),
        "enable_swap_ab": no,  # only for tiles of fewer than 64 rows
    }
    sglang = {
        "is_cuda": yes, "is_hip": no, "is_sm90_supported": always(gpu.major == 9),
        "is_arch_support_pdl": always(dependent_launch and gpu.major >= 9),
        "current_arch": always(SimpleNamespace(props=gpu, is_sm=lambda major, minor=gpu.minor: (
            capability == 10 * major + minor), is_sm_at_least=lambda major: gpu.major >= major)),
        "envs": SimpleNamespace(SGLANG_USE_AITER=SimpleNamespace(get=no)),
        "get_moe_padding_size": always(0),
        "is_batch_invariant_mode_enabled": no,
    }
    return {**vllm, **sglang}


class Absent(type):
    """A name that may be imported and may annotate. Any other use fails, so that none changes a launch unseen."""

    def __call__(cls, *_: object, **__: object) -> NoReturn:
        raise NotImplementedError(f"{cls.__name__} has no stand-in")

    def __bool__(cls) -> bool:
        cls()


class StandIns(MetaPathFinder, Loader):
    def __init__(self, answers: dict[str, object]) -> None:
        self.answers = answers

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name.partition(".")[0] not in PACKAGES:
            return None
        real = PathFinder.find_spec(name, path)
        is_unchanged = any(fnmatch.fnmatch(name, pattern) for pattern in UNCHANGED_MODULES)
        if is_unchanged or (real is None and name in PACKAGES):
            return real
        stand_in = ModuleSpec(name, self)
        stand_in.submodule_search_locations = list(real.submodule_search_locations or []) if real else []
        return stand_in

    def exec_module(self, module: ModuleType) -> None:
        def look_up(name: str) -> object:
            if name.startswith("__"):
                raise AttributeError(name)
            return self.answers.get(name, Absent(f"{module.__name__}.{name}", (), {}))

        vars(module)["__getattr__"] = look_up


def install(*, dependent_launch: bool = True) -> None:
    sys.meta_path.insert(0, StandIns(answers(dependent_launch)))
