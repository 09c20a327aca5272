"""One kernel's way through Triton's stages: by Warploom if it can, and otherwise by Triton."""

import functools
import json
import re
import tempfile
from collections.abc import Callable, Iterator
from itertools import dropwhile
from typing import Any

from triton import knobs
from triton._C.libtriton import ir
from triton.backends.compiler import Language
from triton.backends.nvidia import compiler as nvidia
from triton.compiler import CompiledKernel
from triton.runtime.errors import OutOfResources, PTXASError

from .. import _native
from .._errors import CompileError, ResourceError
from . import _autotune, _dumps, _options

Metadata = dict[str, Any]
Stage = Callable[[Any, Metadata], Any]

_OUR_STAGES = ["ttgir", "llir", "ptx", "cubin"]
_TTGIR_HEADER = "// Warploom's TTGIR, after its last pass. Triton's own tools do not know all of its ops.\n"
_NO_LLVM_IR = "; Warploom writes PTX straight from TTGIR, so there is no LLVM IR.\n"
_VERSION = re.compile(r"^\.version (\d+)\.(\d+)", re.MULTILINE)


class TooLarge(ResourceError, OutOfResources):  # type: ignore[misc]
    """The refusal that autotuners know: they skip the configuration, as they do when Triton's kernel is too large."""

    def __init__(self, rendered: str, message: str, line: int | None, resource: str, required: int, limit: int) -> None:
        # The constructors of the two bases take different arguments, so neither can call the other.
        OutOfResources.__init__(self, required, limit, resource)
        self.args, self.message, self.line, self.resource = (rendered,), message, line, resource

    def __str__(self) -> str:
        return str(self.args[0])


class Compilation:
    """Triton fixes the list of stages before it runs any, so each stage stays, and the first one decides for all."""

    def __init__(self, backend: Any, tritons: dict[str, Stage], options: Any, language: Any) -> None:
        self.backend = backend
        self.tritons = tritons
        self.options = options
        self.language = language
        self.outputs: dict[str, str | bytes] = {}

    def stages(self) -> dict[str, Stage]:
        return {name: functools.partial(self.run, name) for name in _OUR_STAGES if name in self.tritons}

    def run(self, stage: str, module: Any, metadata: Metadata) -> Any:
        if "warploom" not in metadata:
            _autotune.leave_front_end()
            self.decide(stage, module, metadata)
        return self.outputs[stage] if self.outputs else self.tritons[stage](module, metadata)

    def decide(self, stage: str, module: Any, metadata: Metadata) -> None:
        try:
            if reason := next(self.obstacles(stage), None):
                raise CompileError(reason)
            self.compile(module, metadata)
            metadata.update(warploom=_native.VERSION, warploom_refusal=None)
        except CompileError as refusal:
            if not self.backend.strict:
                metadata.update(warploom=_native.VERSION, warploom_refusal=str(refusal))
            elif isinstance(refusal, ResourceError):
                shortage = refusal.resource, refusal.required, refusal.limit
                raise TooLarge(str(refusal), refusal.message, refusal.line, *shortage) from None
            else:
                raise

    def obstacles(self, first_stage: str) -> Iterator[str]:
        """What was asked for that only Triton's own passes can give."""
        if self.language != Language.TRITON:
            yield "the kernel is written in Gluon"
        # What the user does before the first of our stages, in the last one or after it still runs.
        names = list(dropwhile(lambda name: name not in _OUR_STAGES, self.tritons))[:len(_OUR_STAGES)]
        if names != _OUR_STAGES:
            yield f"the stages {', '.join(_OUR_STAGES)} have become {', '.join(names)}"
        if first_stage != "ttgir":
            yield "the source is not TTIR"
        for name in _OUR_STAGES[:-1]:
            if not (_is_tritons(self.tritons[name]) and _is_tritons(getattr(self.backend, f"make_{name}"))):
                yield f"the stage {name} has been replaced, and Warploom would skip it"
        yield from _options.obstacles(self.options)

    def compile(self, module: Any, metadata: Metadata) -> None:
        options = self.options
        target = _native.target_for_capability(_options.capability(options))
        if target is None:
            raise CompileError(f"there is no target for {options.arch}; the oldest is sm_75")
        name, settings = module.get_entry_func_name(), _module_settings(options)
        ttir = _text_with(settings, module)
        if reason := _options.library_obstacle(options, ttir):
            raise CompileError(reason)
        if self.backend.bare_launcher and "!tt.tensordesc" in ttir:
            raise CompileError(f"{self.backend.bare_launcher} cannot launch Warploom's kernels with tensor descriptors")
        # More warps would lower the number of blocks that fit on an SM, which these options count on.
        limits_registers = options.maxnreg is not None or "maxrregcount" in (options.ptx_options or "")
        keeps_warps = limits_registers or options.launch_cooperative_grid
        least_shared = getattr(options, "min_shared_mem", None) or 0
        keywords: dict[str, Any] = dict(
            target=target,
            num_warps=options.num_warps,
            num_stages=max(options.num_stages, 1),
            num_ctas=options.num_ctas,
            specialize=not (keeps_warps or self.backend.bare_launcher),
            dependent_launch=options.launch_pdl,
            # Reserving shared memory is a way to limit the programs on an SM, which packing would undo.
            launch_plan=self.backend.follows_plan and not least_shared,
            file_name=f"{name}.ttir",
        )
        kernel = _native.compile(ttir, **keywords, keep_ttgir=True, dump_passes=_dumps.printer_for(name))
        ptx = _with_directives(kernel.ptx, options)
        if knobs.nvidia.dump_nvptx:
            print(ptx)
        try:
            cubin = self.tritons["cubin"](ptx, metadata)
        except PTXASError as error:
            raise CompileError(f"ptxas refused Warploom's PTX: {error}") from error

        self.outputs = {"ttgir": f"{_TTGIR_HEADER}{kernel.ttgir}", "llir": _NO_LLVM_IR, "ptx": ptx, "cubin": cubin}
        launch = json.loads(kernel.launch_json)
        launch["shared"] = max(kernel.shared_memory, least_shared)
        metadata.update(
            warploom_launch=json.dumps(launch),
            warploom_request=json.dumps({"settings": settings, "keywords": keywords}),
            name=kernel.name,
            num_warps=kernel.num_warps,
            shared=launch["shared"],
            launch_pdl=kernel.dependent_launch,
            global_scratch_size=kernel.global_scratch_size,
            global_scratch_align=kernel.global_scratch_align,
            profile_scratch_size=0,
            profile_scratch_align=1,
            # The compiler has checked that tensor memory suffices, and the launcher passes descriptors in parts.
            tmem_size=0,
            tensordesc_meta=[],
        )


def compile_again(kernel: Any) -> _native.Kernel:
    """Warploom's side of a kernel that Triton holds, which may have come from the cache."""
    if not isinstance(kernel, CompiledKernel):
        raise TypeError(f"expected the kernel that a launch or `warmup` returns, not {type(kernel).__name__}")
    if not hasattr(kernel.metadata, "warploom_request"):
        reason = getattr(kernel.metadata, "warploom_refusal", "Warploom was not enabled")
        raise ValueError(f"Triton compiled {kernel.name}: {reason}")
    if "ttir" not in kernel.asm:
        raise ValueError(f"the TTIR of {kernel.name} was not kept; compile it without TRITON_STORE_BINARY_ONLY")
    request, context = json.loads(kernel.metadata.warploom_request), ir.context()
    ir.load_dialects(context)
    with tempfile.NamedTemporaryFile("w", suffix=".ttir", encoding="utf-8") as file:
        print(kernel.asm["ttir"], file=file, flush=True)
        module = ir.parse_mlir_module(file.name, context)
    module.context = context
    return _native.compile(_text_with(request["settings"], module), **request["keywords"])


def _is_tritons(function: Any) -> bool:
    """It goes by the code, since a wrapper may copy the name and the module of what it wraps."""
    return hasattr(function, "__code__") and function.__code__.co_filename == nvidia.__file__


def _module_settings(options: Any) -> list[str]:
    """The options that Warploom reads from the attributes of a module, as the names of those that are true."""
    settings = {
        "warploom.keep_subnormals": not options.enable_reflect_ftz,
        "warploom.no_fp_fusion": not options.enable_fp_fusion,
        "warploom.no_line_info": knobs.compilation.disable_line_info,
        "warploom.tf32_descriptor_flag": _options.DESCRIPTORS_MAY_ROUND,
    }
    return [name for name, is_on in settings.items() if is_on]


def _text_with(settings: list[str], module: Any) -> str:
    """Triton's own passes ignore these attributes."""
    for name in settings:
        module.set_attr(name, ir.builder(module.context).get_bool_attr(True))
    return str(module)


def _with_directives(ptx: str, options: Any) -> str:
    """The PTX, with the register limit and the version that were asked for."""
    if options.maxnreg is not None:
        ptx = ptx.replace("\n.reqntid ", f"\n.maxnreg {options.maxnreg}\n.reqntid ", 1)
    if options.ptx_version is not None and (declared := _VERSION.search(ptx)):
        major, minor = divmod(options.ptx_version, 10)
        if (major, minor) < (int(declared[1]), int(declared[2])):
            raise CompileError(f"ptx_version is {options.ptx_version}, and Warploom's kernel needs `{declared[0]}`")
        ptx = ptx.replace(declared[0], f".version {major}.{minor}", 1)
    return ptx
