"""Triton's CUDA back end with Warploom in the middle, and how it takes the place of Triton's own.

It goes into Triton's table of back ends. The hook for inspecting stages stays free for the user, and would not change
the cache keys in Triton 3.6.
"""

import dataclasses
import functools
import hashlib
import operator
import traceback
from collections import defaultdict
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import triton
from triton.backends import backends
from triton.backends.nvidia.compiler import CUDABackend
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction

from .. import _native
from . import _autotune, _launcher, _outcomes, _shortcuts
from ._stages import Compilation, Stage

for_cpp_wrapper = ContextVar("for_cpp_wrapper", default=False)
"""Whether Inductor will launch the kernel from C++."""

inductor_wants_plan = ContextVar("inductor_wants_plan", default=False)
"""Whether Inductor asks for a kernel that is worth taking from its static launcher."""

_AHEAD_OF_TIME_TOOL = str(Path(triton.__file__).parent / "tools" / "compile.py")


def _is_called_from(file: str) -> bool:
    return any(frame.f_code.co_filename == file for frame, _ in traceback.walk_stack(None))


def _jit_is_compiling() -> bool:
    """Whether a `JITFunction` asks for its own kernel. Its hooks are called from elsewhere, and may compile others."""
    callers = (frame.f_code for frame, _ in traceback.walk_stack(None))
    nearest = next((code.co_name for code in callers if code.co_filename == triton.runtime.jit.__file__), None)
    return nearest in ("_do_compile", "async_compile")


@functools.cache
def _build_digest() -> str:
    """Two builds of one version may differ, so the key has the code itself."""
    digest = hashlib.sha256()
    for path in [Path(_native.__file__), *sorted(Path(__file__).parent.glob("*.py"))]:
        digest.update(path.read_bytes())
    return digest.hexdigest()


class Backend(CUDABackend):  # type: ignore[misc]
    strict = False

    @classmethod
    def cache_key(cls) -> str:
        # A strict compilation must not find a kernel that went to Triton earlier.
        return f"warploom-{_native.VERSION}-{_build_digest()}-{'strict' if cls.strict else 'lenient'}"

    @functools.cached_property
    def bare_launcher(self) -> str | None:
        """The name of the kernel's launcher, if it is one that supplies neither scratch memory nor more warps.

        Such a launcher also passes descriptors in another way than in parts.
        """
        if for_cpp_wrapper.get():
            return "Inductor's C++ wrapper"
        # The tool tells the compiler nothing, and cannot be wrapped: it may be the main program that called `enable`.
        if _is_called_from(_AHEAD_OF_TIME_TOOL):
            return "The C code of triton.tools.compile"
        return None

    @functools.cached_property
    def follows_plan(self) -> bool:
        """Whether `_launcher` will launch the kernel. Any other caller of `triton.compile` may want only its code."""
        is_launched_here = inductor_wants_plan.get() or _jit_is_compiling()
        return is_launched_here and not self.bare_launcher

    def hash(self) -> str:
        has_hook = triton.knobs.runtime.add_stages_inspection_hook is not None
        modes = {"bare": self.bare_launcher, "plan": self.follows_plan, "hook": has_hook}
        return "-".join([super().hash(), self.cache_key(), *(mode for mode, is_on in modes.items() if is_on)])

    def add_stages(self, stages: dict[str, Stage], options: Any, language: Any) -> None:
        super().add_stages(stages, options, language)
        stages.update(Compilation(self, dict(stages), options, language).stages())

    def pack_metadata(self, metadata: Any) -> Any:
        # Of a back end's methods, only this one also sees the kernels that come from the cache.
        if hasattr(metadata, "warploom"):
            _outcomes.record([_outcomes.Outcome(metadata.hash, metadata.name, metadata.warploom_refusal)])
        return super().pack_metadata(metadata)


class StrictBackend(Backend):
    strict = True


def _keep_apart(owner: type, name: str, empty: Callable[[Any], Any], backend: type[Backend] | None) -> None:
    """Makes an attribute that is a cache in memory the back end's own, so that it sees nothing that another put there.

    Emptying the caches would not do: that unloads kernels which a CUDA graph may still launch. Each launch reads them,
    so reading one that exists runs no Python.
    """
    own_name = f"{name}_of_{backend.__name__}" if backend else name
    made_at_first_use = functools.cached_property(empty)
    made_at_first_use.__set_name__(owner, own_name)
    setattr(owner, own_name, made_at_first_use)
    if backend:
        setattr(owner, name, property(operator.attrgetter(own_name), lambda it, cache: setattr(it, own_name, cache)))


_TRITONS_OWN = backends["nvidia"]
_CACHES: list[tuple[type, str, Callable[[Any], Any]]] = [
    (JITFunction, "device_caches", lambda function: defaultdict(function.create_binder)),
    (Autotuner, "cache", lambda _: {}),
]


def selected() -> type[Backend] | None:
    compiler = backends["nvidia"].compiler
    return compiler if issubclass(compiler, Backend) else None


def select(backend: type[Backend] | None) -> None:
    _launcher.install()
    _autotune.install(selected)
    _shortcuts.take(backend is not None)
    backends["nvidia"] = dataclasses.replace(_TRITONS_OWN, compiler=backend or _TRITONS_OWN.compiler)
    for owner, name, empty in _CACHES:
        _keep_apart(owner, name, empty, backend)
