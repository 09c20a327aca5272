"""Registers functions as PyTorch operators, and calls them around the dispatcher where that would add nothing."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, ParamSpec

import torch
from torch.utils._device import DeviceContext
from torch.utils._pytree import tree_any_only, tree_map_only

from .. import _native

P = ParamSpec("P")

_AUTOCAST_TYPES = frozenset([torch.float32, torch.float16, torch.bfloat16])
_AUTOCAST_KEY = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastCUDA)
_FACTORS = 2
"""Each operator starts with the two factors of its product, or with two lists of them."""

_library = torch.library.Library("warploom", "FRAGMENT")


class _Signs(NamedTuple):
    """How `_native.Dispatcher` tells that something other than the operator's function has a part in a call."""

    modes: list[Callable[[], object]]
    """Each says whether something watches or transforms this thread's calls."""

    tensor_types: list[type]
    value_types: list[type]
    """Of the other arguments that the dispatcher passes on as they are."""

    is_grad_enabled: Callable[[], bool]
    is_autocast_enabled: Callable[[], bool]
    autocast_sources: Callable[[], frozenset[torch.dtype]]
    """The types that autocast converts just now."""


def _autocast_sources() -> frozenset[torch.dtype]:
    return _AUTOCAST_TYPES - {torch.get_autocast_dtype("cuda")}


needs_dispatcher = _native.Dispatcher(
    _Signs(
        modes=[
            torch._C._is_torch_function_mode_enabled,
            torch._C._len_torch_dispatch_stack,
            torch._C._are_functorch_transforms_active,
            torch._C._is_tracing,
            torch._C._autograd._profiler_enabled,
        ],
        tensor_types=[torch.Tensor, torch.nn.Parameter],
        value_types=[type(None), str, bool, int, float, torch.dtype],
        is_grad_enabled=torch.is_grad_enabled,
        is_autocast_enabled=torch.is_autocast_enabled,
        autocast_sources=_autocast_sources,
    )
).is_needed


def operator(
    *, fake: Callable[..., torch.Tensor], tags: Sequence[torch.Tag] = ()
) -> Callable[[Callable[P, torch.Tensor]], Callable[P, torch.Tensor]]:
    """Registers a function in `torch.ops.warploom`, and puts in its place a plain one that calls the operator.

    An operator either makes its result or writes to an argument. So a function with the keyword `out` becomes two:
    NAME, which lacks it, and NAME_out, which takes it first and returns nothing.
    """

    def register(function: Callable[P, torch.Tensor]) -> Callable[P, torch.Tensor]:
        name, parameters = function.__name__, dict(inspect.signature(function).parameters)
        has_out = parameters.pop("out", None) is not None
        making = _define(name, function, fake, inspect.Signature([*parameters.values()]), tags)
        _library.impl(name, functools.partial(_call_with_autocast, making), "AutocastCUDA")
        writing = _define_writing(name, function, fake, [*parameters.values()], tags) if has_out else None

        def dispatch(args: tuple[Any, ...], kwargs: dict[str, Any]) -> torch.Tensor:
            keywords = {key: value for key, value in kwargs.items() if key != "out"}
            out = kwargs.get("out")
            if out is None or writing is None:
                return making(*args, **keywords)
            if torch.is_grad_enabled() and tree_any_only(torch.Tensor, _requires_grad, (args, kwargs)):
                raise RuntimeError(f"{name} has no gradients with `out`, and an argument requires them")
            writing(out, *args, **keywords)
            return out

        def call(*args: P.args, **kwargs: P.kwargs) -> torch.Tensor:
            if torch.compiler.is_compiling():
                return dispatch(args, kwargs)
            if needs_dispatcher(args, kwargs):
                if _is_plain_but_for_a_default_device(args, kwargs):
                    with torch._C.DisableTorchFunction():
                        return call(*args, **kwargs)
                return dispatch(args, kwargs)
            result = function(*args, **kwargs)
            if kwargs and kwargs.get("out") is not None:
                # Autograd must learn that a tensor which it has saved was overwritten.
                torch.autograd.graph.increment_version(result)
            return result

        # `torch.compile` limits the recompilations of each code object, so the operators must not share one.
        call.__code__ = call.__code__.replace(co_name=name)
        return functools.wraps(function)(call)

    return register


def _define(
    name: str,
    function: Callable[..., Any],
    fake: Callable[..., Any],
    signature: inspect.Signature,
    tags: Sequence[torch.Tag],
    mutates: Sequence[str] = (),
) -> torch.library.CustomOpDef:
    def prototype() -> None: ...

    vars(prototype)["__signature__"] = signature.replace(return_annotation=None if mutates else torch.Tensor)
    schema = torch.library.infer_schema(prototype, mutates_args=mutates)
    registered = torch.library.custom_op(f"warploom::{name}", function, mutates_args=mutates, schema=schema, tags=tags)
    registered.register_fake(fake)
    return registered


def _define_writing(
    name: str,
    function: Callable[..., torch.Tensor],
    fake: Callable[..., torch.Tensor],
    parameters: list[inspect.Parameter],
    tags: Sequence[torch.Tag],
) -> torch.library.CustomOpDef:
    def with_out_first(make: Callable[..., torch.Tensor]) -> Callable[..., None]:
        def write(out: torch.Tensor, *args: object, **kwargs: object) -> None:
            make(*args, **kwargs, out=out)

        return write

    out = inspect.Parameter("out", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=torch.Tensor)
    signature = inspect.Signature([out, *parameters])
    return _define(f"{name}_out", with_out_first(function), with_out_first(fake), signature, tags, mutates=["out"])


def _call_with_autocast(making: Callable[..., torch.Tensor], *args: object, **kwargs: object) -> torch.Tensor:
    """As for `torch.mm`, factors of 16 or 32 bits take autocast's type. Scales and biases keep their precision."""
    sources, target = _autocast_sources(), torch.get_autocast_dtype("cuda")
    with torch._C._ExcludeDispatchKeyGuard(_AUTOCAST_KEY):
        factors = tree_map_only(torch.Tensor, lambda it: it.to(target) if it.dtype in sources else it, args[:_FACTORS])
        return making(*factors, *args[_FACTORS:], **kwargs)


def _requires_grad(tensor: torch.Tensor) -> bool:
    return bool(tensor.requires_grad)


def _is_plain_but_for_a_default_device(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """`torch.set_default_device` is a mode that sees every call, though it has no part in an operator's."""
    is_one_mode = torch._C._is_torch_function_mode_enabled() and torch._C._len_torch_function_stack() == 1
    if not is_one_mode or type(torch._C._get_function_stack_at(0)) is not DeviceContext:
        return False
    with torch._C.DisableTorchFunction():
        return not needs_dispatcher(args, kwargs)
