"""Running PyTorch's operators on the fake driver where there is no GPU."""

import ctypes

import torch

from test_driver import Driver
from warploom import _native
from warploom.torch import _device
from warploom.torch._operands import buffer_of


def choose_device(patch):
    """The GPU if there is one. Otherwise the CPU, and each operator copies its tensors to the fake driver and back."""
    if torch.cuda.is_available():
        return "cuda"
    driver = Driver()
    driver.call("cuCtxSetCurrent", driver.get("cuDevicePrimaryCtxRetain", 0))
    library = _native.Library(0)

    def copy_bytes(function, to, source, size):
        if size:
            driver.call(function, ctypes.c_void_p(to), ctypes.c_void_p(source), ctypes.c_size_t(size), None)

    def upload(tensor):
        # The copy is aligned like the original.
        (host, size), offset = buffer_of(tensor), tensor.data_ptr() % 16
        address = driver.get("cuMemAlloc_v2", ctypes.c_size_t(size + 16)).value + offset
        copy_bytes("cuMemcpyHtoDAsync_v2", address, host, size)
        return address, size

    def run(problem, inputs, output):
        workspace = torch.empty(_device.prepare_call(library, problem, may_tune=False), dtype=torch.uint8)
        inputs, result = [upload(tensor) for tensor in inputs if tensor is not None], upload(output)
        library.run(problem, 0, inputs, result, upload(workspace))
        copy_bytes("cuMemcpyDtoHAsync_v2", output.data_ptr(), *result)

    patch(_device, "run", run)
    return "cpu"
