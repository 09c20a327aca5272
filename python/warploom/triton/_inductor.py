"""Carries the choice of back end into `torch.compile`: to its caches, its launchers and its worker processes."""

import contextvars
import functools
import sys
from collections.abc import Callable
from typing import Any

from .._startup import INDUCTORS_COMPILER, after_import
from . import _backend, _launcher, _outcomes


def follow_selection() -> None:
    """Importing Inductor takes seconds, so that is left to the program."""
    compiling = sys.modules.get(INDUCTORS_COMPILER)
    if compiling is None:
        after_import(INDUCTORS_COMPILER, follow_selection)
    # With WARPLOOM set, that module may be importing Triton just now. Then `_startup` calls again when it has finished.
    elif hasattr(compiling, "AsyncCompile"):
        _install()
        _forget_keys()


@functools.cache
def _install() -> None:
    from torch._inductor.runtime import triton_compat

    tritons_key = triton_compat.triton_key

    def triton_key() -> str:
        """Inductor's caches of graphs and of timings take this for the version of the compiler."""
        backend = _backend.selected()
        return f"{tritons_key()}{backend.cache_key() if backend else ''}"

    triton_compat.triton_key = triton_key
    compiling: Any = sys.modules[INDUCTORS_COMPILER]
    compiling._worker_compile_triton = _Task(compiling._worker_compile_triton)
    _mind_launchers()


@functools.cache
def _mind_launchers() -> None:
    from torch._inductor.runtime.triton_heuristics import CachingAutotuner, StaticTritonCompileResult

    inductors_precompile = CachingAutotuner._precompile_config
    inductors_choice = StaticTritonCompileResult.can_statically_launch

    def precompile_config(autotuner: Any, *args: Any, **options: Any) -> Any:
        context = contextvars.copy_context()
        # A C++ wrapper, for which the cubin is stored, may allocate one block's scratch memory for the whole grid.
        context.run(_backend.for_cpp_wrapper.set, bool(autotuner.inductor_meta.get("store_cubin")))
        # Inductor sizes the programs of its pointwise kernels and reductions itself, so they need no packing.
        context.run(_backend.inductor_wants_plan.set, autotuner.heuristic_type.name in ("TEMPLATE", "USER_AUTOTUNE"))
        return context.run(inductors_precompile, autotuner, *args, **options)

    def can_statically_launch(kernel: Any, *args: Any, **options: Any) -> Any:
        """The static launcher follows no plan. It passes no scratch memory, or asks the user's allocator for it."""
        return None if _launcher.is_needed(kernel.src, kernel.metadata) else inductors_choice(kernel, *args, **options)

    CachingAutotuner._precompile_config = precompile_config
    StaticTritonCompileResult.can_statically_launch = staticmethod(can_statically_launch)


def _forget_keys() -> None:
    from torch._inductor import codecache, utils
    from torch.utils import _triton

    for remembered in (codecache.CacheBase.get_system, _triton.triton_hash_with_backend):
        remembered.cache_clear()
    utils.clear_caches()


class _Task:
    """What Inductor has a worker process call. It is pickled with the back end that is selected at that time."""

    def __init__(self, compile: Callable[..., Any]) -> None:
        self.compile = compile

    def __call__(self, *args: Any, **options: Any) -> Any:
        return self.compile(*args, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial, (_compile_in_worker, _backend.selected(), self.compile)


def _compile_in_worker(
    backend: type[_backend.Backend] | None, compile: Callable[..., Any], *args: Any, **options: Any
) -> Any:
    _backend.select(backend)
    _mind_launchers()
    with _outcomes.diverted() as outcomes:
        kernel, *rest = compile(*args, **options)
    kernel.warploom_report = _Report(outcomes)
    return kernel, *rest


class _Report:
    """Travels back with a worker's kernel. Unpickling it records the outcomes, and leaves None."""

    def __init__(self, outcomes: list[_outcomes.Outcome]) -> None:
        self.outcomes = outcomes

    def __reduce__(self) -> tuple[Any, ...]:
        return _outcomes.record, (self.outcomes,)
