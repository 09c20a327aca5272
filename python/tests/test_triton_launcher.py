"""The native launcher, against a GPU or `runtime/tests/fake_driver/run`, with kernels that this file loads."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import pytest

triton = pytest.importorskip("triton", minversion="3.6")

import numpy as np
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

import warploom.triton
from simulated_gpu import Array, SimulatedGpu
from test_driver import NON_BLOCKING, STRICTEST_CAPTURE, driver  # noqa: F401
from test_triton import copy_block, matmul, matrices, number_planes
from warploom import _native
from warploom.triton import _launcher, _shortcuts

MULTIPROCESSOR_COUNT, CAPABILITY_MAJOR, CAPABILITY_MINOR = 16, 75, 76


class DriverGpu(SimulatedGpu):
    def __init__(self, cuda):
        self.cuda = cuda
        super().__init__()
        self.edit = lambda ptx: ptx

    def attribute(self, number):
        return self.cuda.get("cuDeviceGetAttribute", number, 0).value or 0

    def load_binary(self, name, *_):
        ptx = self.edit(self.kernels[-1][".ptx"].read_text())
        module = self.cuda.get("cuModuleLoadDataEx", ptx.encode(), 0, None, None)
        return module.value, self.cuda.get("cuModuleGetFunction", module, name.encode()).value, 32, 0, 1024

    def upload(self, values):
        return OnDevice(self.cuda, values)


class OnDevice(Array):
    def __init__(self, cuda, values):
        super().__init__(values)
        self.cuda, self.size = cuda, ctypes.c_size_t(values.nbytes)
        self.host = self.values.ctypes.data_as(ctypes.c_void_p)
        self.address = cuda.get("cuMemAlloc_v2", self.size)
        cuda.call("cuMemcpyHtoDAsync_v2", self.address, self.host, self.size, None)

    def data_ptr(self):
        return self.address.value

    def download(self):
        self.cuda.call("cuMemcpyDtoHAsync_v2", self.host, self.address, self.size, None)
        self.cuda.call("cuCtxSynchronize")
        return self.values


@pytest.fixture
def gpu(driver, fresh_back_end, monkeypatch):  # noqa: F811
    native, gpu = _native.Launcher, DriverGpu(driver)
    if (gpu.attribute(CAPABILITY_MAJOR), gpu.attribute(CAPABILITY_MINOR)) != (9, 0):
        pytest.skip("needs a Hopper")
    gpu.install(monkeypatch.setattr)
    monkeypatch.setattr(_native, "Launcher", native)
    monkeypatch.setattr(_launcher, "_driver", lambda: driver.library)
    warploom.triton.enable(strict=True)
    return gpu


def spell(out, nested, half: tl.float16, brain: tl.bfloat16, double: tl.float64, N: tl.constexpr, flag, wide, missing):
    """Each program writes all the scalars, and its own number."""
    out += N * tl.program_id(0)
    scalars = (nested[0], nested[1][0], nested[1][1], half, brain, double, flag, wide, tl.program_id(0))
    for index in tl.static_range(N):
        tl.store(out + index, tl.cast(scalars[index], tl.float64))


SCALARS = (-7, (1, 2.5)), 0.333, 1.999, 0.1, 9, True, 2**63 + 2**11, None
# f16 rounds to the nearest, and bf16 towards zero.
SPELLED = [-7, 1, 2.5, 1364 / 4096, 255 / 128, 0.1, 1, 2**63 + 2**11]


def without_stores(entry):
    def edit(ptx):
        before, header, after = ptx.partition(f".entry {entry}(")
        body, end, rest = after.partition("\n}")
        kept = [line for line in body.splitlines() if "st.global" not in line]
        return before + header + "\n".join(kept) + end + rest

    return edit


@pytest.mark.parametrize("is_large", [False, True])
def test_each_kind_of_argument_reaches_the_entry_that_the_grid_picks(gpu, is_large):
    programs = 256 * gpu.attribute(MULTIPROCESSOR_COUNT) + 3 if is_large else 3
    gpu.edit = without_stores("spell" if is_large else "spell__packed")
    out = gpu.upload(np.zeros((programs + 1, 9)))
    triton.jit(spell)[programs,](out, *SCALARS)
    assert out.download().tolist() == [*([*SPELLED, program] for program in range(programs)), [0] * 9]


def test_tensor_maps_follow_the_arguments_of_each_launch(gpu):
    product = triton.jit(matmul)
    for depth in (128, 64, 128):
        *arrays, want = matrices(128, 128, depth)
        a, b, c = (gpu.upload(array.values) for array in arrays)
        # The second launch has the very arguments of the first.
        for _ in range(2):
            c.values[...] = 0
            gpu.cuda.call("cuMemcpyHtoDAsync_v2", c.address, c.host, c.size, None)
            kernel = product[1, 1](a, b, c, 128, depth, 128, 128, 64, num_warps=8)
            assert np.array_equal(c.download(), want) and "tensor_maps" in kernel.metadata.warploom_launch


def test_descriptors_pad_and_round_as_each_launch_says(gpu):
    copy, values = triton.jit(copy_block), 1 + np.arange(10 * 24, dtype=np.float32).reshape(10, 24) / 2**13
    cases = [(dict(padding="nan"), values, np.nan), ({}, values, 0)]
    if hasattr(TensorDescriptor, "round_f32_to_tf32"):
        cases.append((dict(round_f32_to_tf32=True), values.astype(np.float16), 0))
    for settings, wanted, fill in cases:
        source = TensorDescriptor.from_tensor(gpu.upload(values), [16, 32])
        vars(source).update(settings)
        out = TensorDescriptor.from_tensor(gpu.upload(np.ones((16, 32), np.float32)), [16, 32])
        copy[1,](source, out)
        padded = np.pad(wanted, [(0, 6), (0, 8)], constant_values=fill)
        assert np.array_equal(out.base.download(), padded, equal_nan=True)


def fill_rows(x, rows):
    tile = tl.full([16, 32], 1, tl.float32)
    tl.make_tensor_descriptor(x, [rows, 32], [32, 1], [16, 32]).store([0, 0], tile)


@pytest.mark.parametrize("rows", [0, 3])
def test_a_store_through_a_planned_map_writes_only_its_rows(gpu, rows):
    x = gpu.upload(np.zeros((16, 32), np.float32))
    assert "tensor_maps" in triton.jit(fill_rows)[1,](x, rows).metadata.warploom_launch
    assert (x.download().T == (np.arange(16) < rows)).all()


def test_a_kernel_that_makes_its_own_maps_gets_scratch_memory(gpu):
    x = gpu.upload(np.zeros((3, 512), np.float32))
    assert triton.jit(number_planes)[3,](x).metadata.global_scratch_size > 0
    assert (x.download().T == [1, 2, 3]).all()


def test_hooks_empty_grids_and_wrong_arguments_are_as_under_triton(gpu, monkeypatch):
    calls, out = [], gpu.upload(np.zeros((1, 9)))
    monkeypatch.setattr(triton.knobs.runtime, "launch_enter_hook", lambda info: calls.append(info.get()["name"]))
    monkeypatch.setattr(triton.knobs.runtime, "launch_exit_hook", lambda _: calls.append("exit"))
    kernel = triton.jit(spell)[0,](out, *SCALARS)
    assert calls == ["spell", "exit"] and not out.download().any()

    launch = kernel[1, 1, 1]
    with pytest.raises(ValueError, match=r"cannot be accessed from Triton \(cpu tensor\?\)"):
        launch(Array(np.zeros(9)), *SCALARS)
    with pytest.raises(TypeError, match="data_ptr"):
        launch("out", *SCALARS)
    with pytest.raises(TypeError, match="expected 9 arguments"):
        launch(out, *SCALARS[1:])
    with pytest.raises(RuntimeError, match="65535"):
        kernel[1, 65536, 1](out, *SCALARS)
    with pytest.raises(OverflowError):
        launch(out, (2**31, (1, 2.5)), *SCALARS[1:])


def test_hooks_that_are_added_to_tritons_chains_are_called(gpu, monkeypatch):
    calls, out = [], gpu.upload(np.zeros((1, 9)))
    kernel = triton.jit(spell)
    kernel[1,](out, *SCALARS)
    for side in "enter", "exit":
        chain = getattr(triton.knobs.runtime, f"launch_{side}_hook")
        monkeypatch.setattr(chain, "calls", [lambda info, side=side: calls.append((side, info.get()["name"]))])
    kernel[1,](out, *SCALARS)
    assert calls == [("enter", "spell"), ("exit", "spell")]


def test_the_first_launch_of_a_packed_entry_can_be_captured(gpu):
    cuda, programs = gpu.cuda, 256 * gpu.attribute(MULTIPROCESSOR_COUNT)
    gpu.edit = without_stores("spell")
    out, stream = gpu.upload(np.zeros((programs, 9))), cuda.get("cuStreamCreate", NON_BLOCKING)
    launch = triton.jit(spell).warmup(out, *SCALARS, grid=(1,))[programs, 1, 1]
    graph = ctypes.c_void_p()
    cuda.call("cuCtxSynchronize")
    cuda.call("cuStreamBeginCapture_v2", stream, STRICTEST_CAPTURE)
    launch(out, *SCALARS, stream=stream.value)
    cuda.call("cuStreamEndCapture", stream, ctypes.byref(graph))
    assert not out.download().any()
    cuda.call("cuGraphLaunch", cuda.get("cuGraphInstantiateWithFlags", graph, ctypes.c_uint64(0)), stream)
    cuda.call("cuStreamSynchronize", stream)
    assert out.download().tolist() == [[*SPELLED, program] for program in range(programs)]


def check_programs(x):
    tl.device_assert(tl.load(x + tl.program_id(0)) >= 0, "negative")
    tl.store(x + tl.program_id(0), 1)


def test_a_kernel_that_asserts_keeps_a_thread_block_for_each_program(gpu):
    x = gpu.upload(np.zeros(3, np.int32))
    for debug in False, True:
        kernel = triton.jit(check_programs)[3,](x, debug=debug)
        assert ("packed" in kernel.metadata.warploom_launch) != debug


def test_each_set_of_options_finds_its_own_kernel(gpu):
    x, function = gpu.upload(np.zeros(3, np.int32)), triton.jit(check_programs)
    # A dictionary cannot be hashed.
    sets = [{}, {"num_warps": 2}, {"num_warps": 8}, {"num_stages": 2}, {"extern_libs": {}}]
    first, again = ([function[3,](x, **options) for options in sets] for _ in range(2))
    assert triton.runtime.jit.compute_cache_key is _shortcuts._cache_key
    assert first == again and len(set(first)) == len(sets)


def test_a_new_thread_and_a_caller_of_the_inner_launch_follow_the_plan(gpu):
    *arrays, want = matrices(128, 128, 64)
    a, b, c = (gpu.upload(array.values) for array in arrays)
    args = a, b, c, 128, 64, 128, 128, 64
    kernel = triton.jit(matmul).warmup(*args, grid=(1,), num_warps=8)
    launcher, sizes_and_hooks = kernel.run, (kernel.packed_metadata, None, None, None)
    if hasattr(launcher, "arg_annotations"):
        rest = *sizes_and_hooks, None, None, launcher.arg_annotations, launcher.kernel_signature, args
    else:
        rest = None, None, *sizes_and_hooks, *args
    with ThreadPoolExecutor(1) as thread:
        thread.submit(launcher.launch, 1, 1, 1, 0, kernel.function, False, False, *rest).result()
    assert np.array_equal(c.download(), want)
