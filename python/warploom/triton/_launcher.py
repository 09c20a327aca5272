"""Puts Warploom's native launcher in the place of Triton's, for the kernels that Warploom compiled."""

import ctypes
import functools
import json
import operator
import sys
from collections.abc import Callable, Iterable, Iterator
from types import FunctionType, SimpleNamespace
from typing import Any

import triton
from triton.backends.nvidia.driver import CudaLauncher
from triton.knobs import HookChain

from .. import _native
from . import _options

_FIRST_VERSION_WITH_A_PLAN = 3


class _TorchScratch:
    """PyTorch's allocator knows of its CUDA graphs, and costs them nothing.

    The public wrappers of these two calls switch devices, which takes longer than a launch.
    """

    def __init__(self, torch: Any) -> None:
        self.native = torch._C

    def allocate(self, size: int, stream: int) -> int:
        return int(self.native._cuda_cudaCachingAllocator_raw_alloc(size, stream))

    def free(self, address: int, _stream: int) -> None:
        self.native._cuda_cudaCachingAllocator_raw_delete(address)


class _DriverScratch:
    def allocate(self, size: int, stream: int) -> int:
        address = ctypes.c_uint64()
        _call_driver("cuMemAllocAsync", ctypes.byref(address), ctypes.c_size_t(size), ctypes.c_void_p(stream))
        return address.value

    def free(self, address: int, stream: int) -> None:
        _call_driver("cuMemFreeAsync", ctypes.c_uint64(address), ctypes.c_void_p(stream))


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _call_driver(function: str, *args: Any) -> None:
    if status := getattr(_driver(), function)(*args):
        raise RuntimeError(f"{function} failed with CUDA error {status} on a kernel's scratch memory")


def _scratch_allocator() -> _TorchScratch | _DriverScratch:
    """It gives memory for one launch, in the order of its stream, so that no other stream and no other graph shares it.

    The user's allocator is not asked: it may be missing, or sized for the kernels that the user knows to need it.
    """
    torch = sys.modules.get("torch")
    return _TorchScratch(torch) if torch and torch.cuda.is_initialized() else _DriverScratch()


class _Launch:
    """One kernel's native launcher, with an entrance for each way in which Triton and its users call theirs."""

    def __init__(self, source: Any, metadata: Any) -> None:
        types = tuple(source.signature.values())
        self.native = _native.Launcher(
            metadata.warploom_launch,
            types,
            device=triton.runtime.driver.active.get_current_device(),
            cooperative=bool(metadata.launch_cooperative_grid),
            tf32_flag=_options.DESCRIPTORS_MAY_ROUND,
            scratch=_scratch_allocator(),
            hook_chain=HookChain,
        )
        # The path to each in the arguments, counted from their end.
        self.fp8_descriptors = list(_descriptor_paths(types, "fp8")) if _options.capability(metadata) >= 90 else []
        self.direct: Callable[..., None] = self.checked if self.fp8_descriptors else self.native

    def checked(self, *args: Any) -> None:
        for path in self.fp8_descriptors:
            descriptor: Any = functools.reduce(lambda outer, index: outer[index], path, args)
            # Triton's launcher fails on it too. Our kernel would trap, which ends the whole CUDA context.
            if descriptor.padding == "nan":
                raise ValueError("TMA cannot pad 8-bit floats with NaN; pad with zero, and mask with tl.where")
        self.native(*args)

    def flat(self, x: int, y: int, z: int, stream: int, function: int, *rest: Any) -> None:
        _cooperative, _pdl, _scratch, _profile_scratch, *sizes_hooks_and_args = rest
        self.direct(x, y, z, stream, function, *sizes_hooks_and_args)

    def annotated(self, x: int, y: int, z: int, stream: int, function: int, *rest: Any) -> None:
        _cooperative, _pdl, *sizes_and_hooks, _scratch, _profile_scratch, _annotations, _signature, args = rest
        self.direct(x, y, z, stream, function, *sizes_and_hooks, *args)


class _DirectLauncher(CudaLauncher):  # type: ignore[misc]
    """It leaves out Triton's `__call__`, which would ask the user's allocator for scratch memory."""

    # Python calls what the property gives, so a launch passes through no frame of its own.
    __call__ = property(operator.attrgetter("direct"))


def _descriptor_paths(types: Iterable[Any], element: str = "") -> Iterator[tuple[int, ...]]:
    types = list(types)
    for index, kind in enumerate(types, -len(types)):
        if isinstance(kind, tuple):
            yield from ((index, *path) for path in _descriptor_paths(kind, element))
        elif kind.startswith(f"tensordesc<{element}"):
            yield (index,)


def _is_ours(metadata: Any) -> bool:
    return hasattr(metadata, "warploom_launch")


def is_needed(source: Any, metadata: Any) -> bool:
    """Whether only this module's launcher can run the kernel."""
    if not _is_ours(metadata):
        return False
    has_plan: bool = json.loads(metadata.warploom_launch)["version"] >= _FIRST_VERSION_WITH_A_PLAN
    return has_plan or metadata.global_scratch_size > 0 or any(_descriptor_paths(source.signature.values()))


def _without_c_launcher(init: Any) -> Any:
    """Triton 3.6's constructor has gcc build a launcher for each signature, which takes longer than compiling a kernel.

    This is the same function, with a stand-in for that step that no other thread sees.
    """
    if "compile_module_from_src" not in getattr(init, "__globals__", ()):
        return init
    names = {**init.__globals__, "compile_module_from_src": lambda *_, **__: SimpleNamespace(launch=None)}
    return FunctionType(init.__code__, names, argdefs=init.__defaults__, closure=init.__closure__)


@functools.cache
def install() -> None:
    """This is never undone: a kernel gets its launcher when it is first launched, which may be after `disable`."""
    tritons_init = CudaLauncher.__init__

    @functools.wraps(tritons_init)
    def init(launcher: Any, source: Any, metadata: Any) -> None:
        if not _is_ours(metadata):
            tritons_init(launcher, source, metadata)
        else:
            _without_c_launcher(tritons_init)(launcher, source, metadata)
            launch = _Launch(source, metadata)
            # Triton's native call has two forms, of which the later has annotations.
            launcher.launch = launch.annotated if hasattr(launcher, "arg_annotations") else launch.flat
            # A subclass keeps its own `__call__`, which ends in `launch`.
            if type(launcher) is CudaLauncher:
                launcher.__class__ = _DirectLauncher
                launcher.direct = launch.direct

    CudaLauncher.__init__ = init
