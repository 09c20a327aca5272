"""Which of Triton's options and settings Warploom honours. Any other that is in use sends the kernel to Triton.

The tables list what is allowed, so that what a later release of Triton adds is never ignored.
"""

import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from triton import knobs
from triton._C.libtriton import get_cache_invalidating_env_vars
from triton.backends.nvidia import compiler as nvidia
from triton.tools.tensor_descriptor import TensorDescriptor

DESCRIPTORS_MAY_ROUND = "round_f32_to_tf32" in TensorDescriptor.__dataclass_fields__
"""Whether each launch says, for each descriptor from the host, if its loads round to tf32."""

HONOURED_OPTIONS = frozenset({
    # By Triton's front end, which has made the TTIR accordingly.
    "allowed_dot_input_precisions", "debug", "default_dot_input_precision", "deprecated_fp8_dot_operand_dtypes",
    "max_num_imprecise_acc_default", "sanitize_overflow", "supported_fp8_dtypes",
    # By Warploom, in `_stages`.
    "arch", "enable_reflect_ftz", "launch_cooperative_grid", "launch_pdl", "maxnreg", "min_shared_mem", "num_ctas",
    "num_stages", "num_warps", "ptx_version",
    # By Triton's call of ptxas. Warploom itself fuses no multiplication with an addition.
    "enable_fp_fusion", "ptx_options",
    # Only for some values, which `obstacles` and `library_obstacle` know.
    "extern_libs", "ir_override",
    # It has an effect only together with `instrumentation_mode`.
    "fpsan_homomorphic_casts",
})

TRITONS_OPTIONS = {
    "backend_name": "the options are for another back end",
    "clc": "cluster launch control is on",
    "instrumentation_mode": "instrumentation is on",
    "sched4reg": "`sched4reg` asks for one of LLVM's schedulers",
    "warp_size": "a warp has not 32 threads",
}
"""Why each of these needs Triton's own compiler, unless it has its default."""

_HONOURED_VARIABLES = re.compile("|".join([
    # They reach the kernel through the options, the front end or the call of ptxas.
    "DISABLE_PTXAS_OPT", "TRITON_DEFAULT_FP_FUSION", "TRITON_F32_DEFAULT", "TRITON_FORCE_DISABLE_FP_FUSION",
    "TRITON_OVERRIDE_ARCH", "TRITON_PLUGIN_.*",
    # By Warploom, in `_stages`.
    "TRITON_DISABLE_LINE_INFO",
    # They turn off what Warploom never does.
    "DISABLE_LLVM_OPT",
    # They change what is printed, and not the kernel.
    "LLVM_ENABLE_TIMING", "LLVM_IR_ENABLE_DUMP", "MLIR_DISABLE_MULTITHREADING", "MLIR_DUMP_PATH",
    "MLIR_ENABLE_(DIAGNOSTICS|DUMP|TIMING)", "NVPTX_ENABLE_DUMP", "TRITON_DUMP_MIR", "TRITON_ENABLE_LLVM_DEBUG",
    "TRITON_LLVM_DEBUG_ONLY", "TRITON_PARTITION_SCHEDULING_.*DUMP.*",
    # They are for AMD's GPUs.
    "AMDGCN_.*", "TRITON_HIP_.*",
]))

# The compute capabilities on which each of these has an effect.
_VARIABLES_OF_SOME_GPUS = {
    "DISABLE_MMA_V3": range(90, 100),
    "DISABLE_MMA_V5": range(100, 120),
    "ALLOW_LHS_TMEM_LAYOUT_CONVERSION": range(100, 120),
    "TRITON_PREFER_TMEM_16x256_LAYOUT": range(100, 120),
}

_TRITONS_LIBDEVICE = Path(nvidia.__file__).parent / "lib" / "libdevice.10.bc"
# Triton takes most functions of the math dialect from libdevice too.
_LIBRARY_CALL = re.compile(r"= (tt\.extern_elementwise|math\.(?!abs|fma)\w+) ")


def capability(options: Any) -> int:
    """Such as 90. A kernel's metadata has its options too."""
    return int(options.arch.removeprefix("sm"))


def obstacles(options: Any) -> Iterator[str]:
    """What was asked for that only Triton's own compiler can give."""
    for field in dataclasses.fields(options):
        value = getattr(options, field.name)
        default = field.default_factory() if callable(field.default_factory) else field.default
        if field.name not in HONOURED_OPTIONS and value != default:
            yield TRITONS_OPTIONS.get(field.name, f"Warploom does not know the option {field.name}={value!r}")

    # Triton keys its cache by every environment variable that can change a kernel, and spells a false one "false".
    for name, value in get_cache_invalidating_env_vars().items():
        is_for_this_gpu = name not in _VARIABLES_OF_SOME_GPUS or capability(options) in _VARIABLES_OF_SOME_GPUS[name]
        # Source lines can point into the TTIR, which Triton still makes, and into no later stage.
        is_honoured = _HONOURED_VARIABLES.fullmatch(name) or (name, value) == ("USE_IR_LOC", "ttir")
        if value not in ("", "false") and is_for_this_gpu and not is_honoured:
            yield f"{name} is set, which acts on Triton's own compiler"

    if knobs.compilation.override or not (options.ir_override or ".ttir").endswith(".ttir"):
        yield "Triton's own IR may be overridden"
    # Triton 3.6 looks here as well as in the options.
    if knobs.compilation.instrumentation_mode or getattr(nvidia.CUDABackend, "instrumentation", None):
        yield TRITONS_OPTIONS["instrumentation_mode"]


def library_obstacle(options: Any, ttir: str) -> str | None:
    """Warploom links no bitcode. Its math functions stand in for Triton's own libdevice, and for no other library."""
    for name, path in options.extern_libs:
        is_tritons = nvidia.file_hash(path) == nvidia.file_hash(str(_TRITONS_LIBDEVICE))
        if not is_tritons and (call := _LIBRARY_CALL.search(ttir)):
            return f"extern_libs has {path} as {name}, and `{call[1]}` may call into it"
    return None
