"""One kernel's way through Triton's stages: by Warploom if it can, and otherwise by Triton."""

import functools
import re
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from triton import knobs
from triton.backends.compiler import Language
from triton.runtime.errors import OutOfResources, PTXASError
from triton.tools.tensor_descriptor import TensorDescriptor

from .. import _native
from .._errors import CompileError

Metadata = dict[str, Any]
Stage = Callable[[Any, Metadata], Any]

bare_launcher = ContextVar("bare_launcher", default=False)
"""Whether the kernel is for a launcher that supplies no scratch memory, and passes descriptors in another way."""

_SKIPPED = "// Warploom compiled this kernel from its TTIR straight to PTX.\n"
_OVERFLOW = re.compile(r"needs (\d+) bytes of shared memory, but \w+ has (\d+)")
_DESCRIPTOR_PARAMETER = re.compile(r"%[^\s:]+: !tt\.tensordesc<.*?(?=, %)")


class TooLarge(CompileError, OutOfResources):  # type: ignore[misc]
    """The refusal that autotuners know: they skip the configuration, as they do when Triton's kernel is too large."""

    def __init__(self, rendered: str, message: str, line: int | None, required: int, limit: int) -> None:
        OutOfResources.__init__(self, required, limit, "shared memory")
        self.args, self.message, self.line = (rendered,), message, line

    def __str__(self) -> str:
        return str(self.args[0])

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.message, self.line, self.required, self.limit)


class Compilation:
    """Triton fixes the list of stages before it runs any, so each stage stays, and the first one decides for all."""

    def __init__(self, tritons: dict[str, Stage], options: Any, language: Any, *, strict: bool) -> None:
        self.tritons = tritons
        self.options = options
        self.language = language
        self.strict = strict
        self.outputs: dict[str, str | bytes] = {}

    def stages(self) -> dict[str, Stage]:
        return {name: functools.partial(self.run, name) for name in ("ttgir", "llir", "ptx", "cubin")}

    def run(self, stage: str, module: Any, metadata: Metadata) -> Any:
        if "warploom" not in metadata:
            self.decide(stage, module, metadata)
        return self.outputs[stage] if self.outputs else self.tritons[stage](module, metadata)

    def decide(self, stage: str, module: Any, metadata: Metadata) -> None:
        try:
            if reason := self.obstacle(stage):
                raise CompileError(reason)
            self.compile(module, metadata)
            metadata.update(warploom=_native.VERSION, warploom_refusal=None)
        except CompileError as refusal:
            if not self.strict:
                metadata.update(warploom=_native.VERSION, warploom_refusal=str(refusal))
            elif sizes := _OVERFLOW.search(refusal.message):
                raise TooLarge(str(refusal), refusal.message, refusal.line, *map(int, sizes.groups())) from None
            else:
                raise

    def obstacle(self, first_stage: str) -> str | None:
        """What was asked for that only Triton's own passes can give."""
        overridden = knobs.compilation.override or not (self.options.ir_override or ".ttir").endswith(".ttir")
        obstacles = {
            "the kernel is written in Gluon": self.language != Language.TRITON,
            "the source is not TTIR": first_stage != "ttgir",
            "Triton's own IR may be overridden": overridden,
            "instrumentation is on": self.options.instrumentation_mode,
            "cluster launch control is on": getattr(self.options, "clc", False),
        }
        return next((reason for reason, holds in obstacles.items() if holds), None)

    def compile(self, module: Any, metadata: Metadata) -> None:
        options = self.options
        target = _native.target_for_capability(int(options.arch.removeprefix("sm")))
        if target is None:
            raise CompileError(f"there is no target for {options.arch}; the oldest is sm_75")
        ttir = str(module)
        if bare_launcher.get() and "!tt.tensordesc" in ttir:
            raise CompileError("Inductor's C++ wrapper cannot launch Warploom's kernels with tensor descriptors")
        # More warps would lower the number of blocks that fit on an SM, which these two options count on.
        keeps_warps = options.maxnreg is not None or options.launch_cooperative_grid
        kernel = _native.compile(
            _with_launchers_parameters(ttir),
            target,
            num_warps=options.num_warps,
            num_stages=max(options.num_stages, 1),
            num_ctas=options.num_ctas,
            specialize=not (keeps_warps or bare_launcher.get()),
            dependent_launch=options.launch_pdl,
            file_name=f"{module.get_entry_func_name()}.ttir",
        )
        ptx = kernel.ptx
        if options.maxnreg is not None:
            ptx = ptx.replace("\n.reqntid ", f"\n.maxnreg {options.maxnreg}\n.reqntid ", 1)
        try:
            cubin = self.tritons["cubin"](ptx, metadata)
        except PTXASError as error:
            raise CompileError(f"ptxas refused Warploom's PTX: {error}") from error

        self.outputs = {"ttgir": _SKIPPED, "llir": _SKIPPED, "ptx": ptx, "cubin": cubin}
        metadata.update(
            name=kernel.name,
            num_warps=kernel.num_warps,
            shared=max(kernel.shared_memory, getattr(options, "min_shared_mem", None) or 0),
            launch_pdl=kernel.dependent_launch,
            global_scratch_size=kernel.global_scratch_size,
            global_scratch_align=kernel.global_scratch_align,
            profile_scratch_size=0,
            profile_scratch_align=1,
            # The compiler has checked that tensor memory suffices, and the launcher passes descriptors in parts.
            tmem_size=0,
            tensordesc_meta=[],
        )


def _with_launchers_parameters(ttir: str) -> str:
    """Later releases of Triton pass one more flag behind the parts of a descriptor. `_launcher` sees that it is off."""
    if "round_f32_to_tf32" not in TensorDescriptor.__dataclass_fields__:
        return ttir

    def with_flags(header: re.Match[str]) -> str:
        return _DESCRIPTOR_PARAMETER.sub(lambda found: f"{found[0]}, %warploom.rounds.{found.start()}: i1", header[0])

    return re.sub(r"tt\.func public .*", with_flags, ttir)
