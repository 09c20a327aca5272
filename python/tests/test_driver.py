"""The native library, which PyTorch's operators call, against a GPU or `runtime/tests/fake_driver/run`."""

import ctypes

import numpy as np
import pytest

from warploom import _native

SIZE = 8
BYTES = 4 * SIZE * SIZE
SQUARE = _native.Layout("float32", (SIZE, SIZE), (SIZE, 1), 0)
NON_BLOCKING, STRICTEST_CAPTURE = 1, 0
NO_WORKSPACE = (0, 0)


class Driver:
    def __init__(self):
        try:
            self.library = ctypes.CDLL("libcuda.so")
        except OSError:
            pytest.skip("needs a CUDA driver")
        if self.library.cuInit(0) != 0:
            pytest.skip("needs a GPU")

    def call(self, name, *arguments):
        assert getattr(self.library, name)(*arguments) == 0, name

    def get(self, name, *arguments):
        """For a call that writes a handle or an address through its first argument."""
        result = ctypes.c_void_p()
        self.call(name, ctypes.byref(result), *arguments)
        return result

    def current(self):
        return self.get("cuCtxGetCurrent").value

    def upload(self, values):
        address, size = self.get("cuMemAlloc_v2", ctypes.c_size_t(BYTES)), ctypes.c_size_t(BYTES)
        self.call("cuMemcpyHtoDAsync_v2", address, values.ctypes.data_as(ctypes.c_void_p), size, None)
        return address.value, BYTES

    def download(self, buffer):
        values = np.empty((SIZE, SIZE), np.float32)
        host, address = values.ctypes.data_as(ctypes.c_void_p), ctypes.c_void_p(buffer[0])
        self.call("cuMemcpyDtoHAsync_v2", host, address, ctypes.c_size_t(BYTES), None)
        self.call("cuCtxSynchronize")
        return values


@pytest.fixture
def driver():
    """With the primary context current."""
    driver = Driver()
    driver.call("cuCtxPushCurrent_v2", driver.get("cuDevicePrimaryCtxRetain", 0))
    yield driver
    driver.get("cuCtxPopCurrent_v2")


def addmm():
    options = 1.0, 2.0, None, "exact", False, False
    return _native.matmul(a=SQUARE, b=SQUARE, y=SQUARE, a_scale=None, b_scale=None, bias=SQUARE, options=options)


def squares():
    return np.random.default_rng(0).integers(-3, 4, (3, SIZE, SIZE)).astype(np.float32)


def test_the_bias_may_be_the_output_and_a_factor_may_not(driver):
    a, b, c = values = squares()
    library, buffers = _native.Library(0), [driver.upload(square) for square in values]
    library.run(addmm(), 0, buffers, buffers[2], NO_WORKSPACE)
    assert (driver.download(buffers[2]) == a @ b + 2 * c).all()
    with pytest.raises(ValueError, match="`y` overlaps `b`"):
        library.run(addmm(), 0, buffers, buffers[1], NO_WORKSPACE)


def test_calls_leave_the_callers_context_current(driver):
    buffers = [driver.upload(square) for square in squares()]
    own = driver.get("cuCtxCreate_v4", None, 0, 0)
    library = _native.Library(0)
    assert driver.current() == own.value
    library.prepare(addmm(), False)
    assert driver.current() == own.value
    library.run(addmm(), 0, buffers, buffers[2], NO_WORKSPACE)
    assert driver.current() == own.value
    with pytest.raises(ValueError):
        library.run(addmm(), 0, buffers, buffers[0], NO_WORKSPACE)
    del library
    assert driver.current() == own.value
    driver.call("cuCtxDestroy_v2", own)
