"""What Triton's launcher must do in addition for Warploom's kernels: supply scratch memory, and check descriptors.

Kernels that need neither keep Triton's launcher as it is.
"""

import ctypes
import functools
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from triton.backends.nvidia.driver import CudaLauncher
from triton.runtime import _allocation

from . import _options


class _Scratch:
    """Memory for one launch, in the order of its stream, so that no other stream and no other graph shares it.

    Both sources align to 256 bytes or more, which is more than any kernel asks for.
    """

    def __init__(self, stream: int | None) -> None:
        self.stream = stream or 0
        self.address = 0
        # PyTorch's allocator knows of its CUDA graphs, and costs them nothing.
        self.torch = sys.modules.get("torch")

    def allocate(self, size: int, _alignment: int, _stream: int | None) -> "_Scratch":
        if size and self.torch:
            self.address = self.torch.cuda.caching_allocator_alloc(size, stream=self.stream)
        elif size:
            address = ctypes.c_uint64()
            _call_driver("cuMemAllocAsync", ctypes.byref(address), ctypes.c_size_t(size), ctypes.c_void_p(self.stream))
            self.address = address.value
        return self

    def data_ptr(self) -> int:
        return self.address

    def free(self) -> None:
        if self.address and self.torch:
            self.torch.cuda.caching_allocator_delete(self.address)
        elif self.address:
            _call_driver("cuMemFreeAsync", ctypes.c_uint64(self.address), ctypes.c_void_p(self.stream))


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _call_driver(function: str, *args: Any) -> None:
    if status := getattr(_driver(), function)(*args):
        raise RuntimeError(f"{function} failed with CUDA error {status} on a kernel's scratch memory")


class _Launcher(CudaLauncher):  # type: ignore[misc]
    fp8_descriptors: list[tuple[int, ...]]
    """The path to each in the arguments, counted from their end: what comes before them differs between releases."""

    def __call__(self, x: int, y: int, z: int, stream: int | None, *args: Any) -> None:
        for path in self.fp8_descriptors:
            descriptor: Any = functools.reduce(lambda outer, index: outer[index], path, args)
            # Triton's launcher fails on it too. Our kernel would trap, which ends the whole CUDA context.
            if descriptor.padding == "nan":
                raise ValueError("TMA cannot pad 8-bit floats with NaN; pad with zero, and mask with tl.where")
        # The user's allocator is not asked: it may be missing, or sized for the kernels that the user knows to need it.
        scratch = _Scratch(stream)
        users = _allocation._allocator.set(scratch.allocate)
        try:
            super().__call__(x, y, z, stream, *args)
        finally:
            _allocation._allocator.reset(users)
            scratch.free()


def _descriptor_paths(types: Iterable[Any], element: str = "") -> Iterator[tuple[int, ...]]:
    types = list(types)
    for index, kind in enumerate(types, -len(types)):
        if isinstance(kind, tuple):
            yield from ((index, *path) for path in _descriptor_paths(kind, element))
        elif kind.startswith(f"tensordesc<{element}"):
            yield (index,)


def is_needed(source: Any, metadata: Any) -> bool:
    """Whether only this module's launcher can launch the kernel."""
    is_ours = hasattr(metadata, "warploom") and metadata.warploom_refusal is None
    return is_ours and (metadata.global_scratch_size > 0 or any(_descriptor_paths(source.signature.values())))


@functools.cache
def install() -> None:
    """This is never undone: a kernel gets its launcher when it is first launched, which may be after `disable`."""
    tritons_init = CudaLauncher.__init__

    @functools.wraps(tritons_init)
    def init(launcher: Any, source: Any, metadata: Any) -> None:
        tritons_init(launcher, source, metadata)
        if type(launcher) is CudaLauncher and is_needed(source, metadata):
            launcher.__class__ = _Launcher
            has_tma = _options.capability(metadata) >= 90
            launcher.fp8_descriptors = list(_descriptor_paths(source.signature.values(), "fp8")) if has_tma else []

    CudaLauncher.__init__ = init
