"""Spares a warm launch two steps of Triton's own, which together cost more than following a launch plan."""

import inspect
from typing import Any

from triton import knobs
from triton.compiler import CompiledKernel
from triton.runtime import jit

_tritons_launch_metadata = CompiledKernel.launch_metadata
_tritons_cache_key: Any = getattr(jit, "compute_cache_key", lambda: None)


def _launch_metadata(self: Any, grid: Any, stream: Any, *args: Any) -> Any:
    """It is only for hooks. Triton makes it even if the chains of hooks are empty."""
    before, after = knobs.runtime.launch_enter_hook, knobs.runtime.launch_exit_hook
    if type(before) is type(after) is knobs.HookChain and not before.calls and not after.calls:
        return None
    return _tritons_launch_metadata(self, grid, stream, *args)


def _cache_key(kernel_key_cache: dict[Any, Any], specialization: list[Any], options: dict[str, Any]) -> Any:
    """Triton prints the options to look the key up. Hashing them is quicker, where they can be hashed."""
    try:
        inputs = *specialization, None, *options.items()
        key = kernel_key_cache.get(inputs)
    except TypeError:
        return _tritons_cache_key(kernel_key_cache, specialization, options)
    if key is None:
        key = kernel_key_cache[inputs] = _tritons_cache_key(kernel_key_cache, specialization, options)
    return key


def take(is_on: bool) -> None:
    """It leaves alone a function that another library has put there since, or that a later Triton calls otherwise."""
    replacements: list[tuple[Any, str, Any, Any]] = [
        (CompiledKernel, "launch_metadata", _tritons_launch_metadata, _launch_metadata),
        (jit, "compute_cache_key", _tritons_cache_key, _cache_key),
    ]
    for owner, name, tritons, ours in replacements:
        is_called_alike = list(inspect.signature(tritons).parameters) == list(inspect.signature(ours).parameters)
        if is_called_alike and getattr(owner, name) in (tritons, ours):
            setattr(owner, name, ours if is_on else tritons)
