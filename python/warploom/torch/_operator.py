import functools
from collections.abc import Callable, Sequence
from typing import ParamSpec

import torch

P = ParamSpec("P")


def operator(
    *, fake: Callable[..., torch.Tensor], tags: Sequence[torch.Tag] = ()
) -> Callable[[Callable[P, torch.Tensor]], Callable[P, torch.Tensor]]:
    """Registers a function in `torch.ops.warploom`, and puts in its place a plain one that calls the operator."""

    def register(function: Callable[P, torch.Tensor]) -> Callable[P, torch.Tensor]:
        registered = torch.library.custom_op(f"warploom::{function.__name__}", function, mutates_args=(), tags=tags)
        registered.register_fake(fake)

        def call(*args: P.args, **kwargs: P.kwargs) -> torch.Tensor:
            return registered(*args, **kwargs)

        # `torch.compile` limits the recompilations of each code object, so the operators must not share one.
        call.__code__ = call.__code__.replace(co_name=function.__name__)
        return functools.wraps(function)(call)

    return register
