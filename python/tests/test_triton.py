import contextvars
import copy
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

triton = pytest.importorskip("triton", minversion="3.6")

import numpy as np
import triton.language as tl
from triton.runtime.errors import OutOfResources
from triton.tools.tensor_descriptor import TensorDescriptor

import warploom.triton
from simulated_gpu import Array


def double(x, y, N: tl.constexpr):
    index = tl.arange(0, N)
    tl.store(y + index, 2 * tl.load(x + index))


@tl.core.extern
def unlisted_max(a, b, _semantic=None):
    """A function that libdevice has and Warploom lacks."""
    forms = {(tl.int32, tl.int32): ("__nv_max", tl.int32)}
    return tl.core.extern_elementwise("", "", [a, b], forms, is_pure=True, _semantic=_semantic)


def refused(x, y, N: tl.constexpr):
    index = tl.arange(0, N)
    tl.store(y + index, unlisted_max(tl.full([N], 3, tl.int32), tl.load(x + index).to(tl.int32)))


def matmul(a, b, c, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m, n, k = tl.program_id(0) * BM + tl.arange(0, BM), tl.program_id(1) * BN + tl.arange(0, BN), tl.arange(0, BK)
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        left = tl.load(a + m[:, None] * K + (start + k)[None, :])
        total = tl.dot(left, tl.load(b + (start + k)[:, None] * N + n[None, :]), total)
    tl.store(c + m[:, None] * N + n[None, :], total)


def add_blocks(left, scale, right, out):
    row = 16 * tl.program_id(0)
    out.store([row, 0], left.load([row, 0]) * scale + right.load([row, 0]))


def vectors():
    return Array(np.arange(64, dtype=np.float32)), Array(np.zeros(64, np.float32))


def matrices(m, n, k):
    draw = np.random.default_rng(0).integers
    a, b = draw(-3, 4, (m, k)).astype(np.float16), draw(-3, 4, (k, n)).astype(np.float16)
    return Array(a), Array(b), Array(np.full((m, n), np.nan, np.float32)), a.astype(np.float64) @ b.astype(np.float64)


def is_ours(kernel):
    return "Warploom" in kernel.asm["ttgir"]


def test_a_jit_kernel_runs_through_warploom(gpu):
    warploom.triton.enable(strict=True)
    x, y = vectors()
    assert is_ours(triton.jit(double)[1,](x, y, 64))
    assert np.array_equal(y.values, 2 * x.values)
    assert warploom.triton.stats() == warploom.triton.Stats(compiled=1, fallbacks=())


def test_a_launch_needs_no_c_compiler(gpu, monkeypatch):
    monkeypatch.setattr(triton.backends.nvidia.driver, "compile_module_from_src", None, raising=False)
    warploom.triton.enable(strict=True)
    x, y = vectors()
    triton.jit(double)[1,](x, y, 64)
    assert np.array_equal(y.values, 2 * x.values)


def test_each_back_end_has_its_own_caches(gpu):
    function, args = triton.jit(double), (*vectors(), 64)
    tritons = function.warmup(*args, grid=(1,))
    warploom.triton.enable()
    ours = function.warmup(*args, grid=(1,))
    assert is_ours(ours) and not is_ours(tritons) and ours.hash != tritons.hash
    warploom.triton.disable()
    assert function.warmup(*args, grid=(1,)) is tritons
    warploom.triton.enable()
    assert function.warmup(*args, grid=(1,)) is ours


def test_the_key_changes_with_the_version(gpu, monkeypatch):
    warploom.triton.enable()
    first = triton.jit(double).warmup(*vectors(), 64, grid=(1,))
    monkeypatch.setattr(warploom._native, "VERSION", "99.0.0")
    assert triton.jit(double).warmup(*vectors(), 64, grid=(1,)).hash != first.hash


def test_a_refused_kernel_goes_to_triton_unless_strict(gpu, caplog, monkeypatch):
    function, args = triton.jit(refused), (*vectors(), 64)
    warploom.triton.enable()
    assert not is_ours(function.warmup(*args, grid=(1,)))
    (fallback,) = warploom.triton.stats().fallbacks
    assert fallback.kernel == "refused" and "__nv_max" in fallback.reason and fallback.reason in caplog.text
    assert warploom.triton.stats().compiled == 0

    # As in a later process, which finds the kernel on disk.
    monkeypatch.setattr(warploom.triton._outcomes, "_outcomes", {})
    triton.jit(refused).warmup(*args, grid=(1,))
    assert warploom.triton.stats().fallbacks == (fallback,)

    warploom.triton.enable(strict=True)
    with pytest.raises(warploom.CompileError, match="__nv_max"):
        function.warmup(*args, grid=(1,))


def test_a_source_past_ttir_is_tritons(gpu, tmp_path):
    source = tmp_path / "double.ttgir"
    source.write_text(triton.jit(double).warmup(*vectors(), 64, grid=(1,)).asm["ttgir"])
    warploom.triton.enable()
    triton.compile(str(source))
    assert [fallback.reason for fallback in warploom.triton.stats().fallbacks] == ["the source is not TTIR"]


def test_autotuning_skips_what_does_not_fit(gpu):
    warploom.triton.enable(strict=True)
    a, b, c, want = matrices(128, 128, 256)
    huge, small = triton.Config(dict(BM=128, BN=128, BK=256), num_stages=8), triton.Config(dict(BM=64, BN=64, BK=64))
    crowded = triton.Config(dict(BM=64, BN=64, BK=64), num_warps=64)
    tuned = triton.autotune([huge, crowded, small], key=["N"])(triton.jit(matmul))
    tuned[lambda tile: (128 // tile["BM"], 128 // tile["BN"])](a, b, c, 128, 256)
    assert tuned.best_config == small and np.array_equal(c.values, want)
    assert not gpu.allocations

    with pytest.raises(OutOfResources, match="shared memory") as caught:
        tuned.fn.warmup(a, b, c, 128, 256, grid=(1,), **huge.all_kwargs())
    for error in [pickle.loads(pickle.dumps(caught.value)), copy.deepcopy(caught.value)]:
        assert isinstance(error, warploom.CompileError) and str(error) == str(caught.value)
        assert error.required > error.limit == 227 * 1024

    with pytest.raises(OutOfResources) as caught:
        tuned.fn.warmup(a, b, c, 128, 256, grid=(1,), **crowded.all_kwargs())
    assert (caught.value.name, caught.value.required, caught.value.limit) == ("threads", 2048, 1024)


def launch_add_blocks():
    values = np.arange(3 * 48 * 32, dtype=np.float32).reshape(3, 48, 32)
    left, right, out = (TensorDescriptor.from_tensor(Array(matrix), [16, 32]) for matrix in values)
    kernel = triton.jit(add_blocks)[3,](left, 2.0, right, out)
    assert np.array_equal(out.base.values, 2 * values[0] + values[1])
    return kernel


@pytest.mark.parametrize("capability", [80, 90])
def test_descriptors_from_the_host_need_no_allocator(gpu, capability):
    gpu.capability, gpu.stream = capability, 77
    warploom.triton.enable(strict=True)
    assert ("cp.async.bulk.tensor" in launch_add_blocks().asm["ptx"]) == (capability == 90)
    assert not gpu.launches[0].scratch


def copy_block(source, out):
    out.store([0, 0], source.load([0, 0]))


def launch_copy_block(values, **settings):
    source = TensorDescriptor.from_tensor(Array(values), [16, 32])
    vars(source).update(settings)  # Triton's own check of them needs PyTorch's types
    out = TensorDescriptor.from_tensor(Array(np.ones((16, 32), values.dtype)), [16, 32])
    triton.jit(copy_block)[1,](source, out)
    return out.base.values


@pytest.mark.parametrize("capability", [80, 90])
def test_a_descriptor_from_the_host_pads_as_each_launch_says(gpu, capability):
    gpu.capability = capability
    warploom.triton.enable(strict=True)
    values = np.arange(10 * 24, dtype=np.float16).reshape(10, 24)
    for padding, fill in [("nan", np.nan), ("zero", 0)]:
        wanted = np.pad(values, [(0, 6), (0, 8)], constant_values=fill)
        assert np.array_equal(launch_copy_block(values, padding=padding), wanted, equal_nan=True)


@pytest.mark.skipif(not hasattr(TensorDescriptor, "round_f32_to_tf32"), reason="this Triton cannot round to tf32")
@pytest.mark.parametrize("capability", [80, 90])
def test_a_descriptor_from_the_host_rounds_as_each_launch_says(gpu, capability):
    gpu.capability = capability
    warploom.triton.enable(strict=True)
    # Between 1 and 2, f16 has the numbers of tf32. Every eighth of these is a tie.
    values = 1 + np.arange(16 * 32, dtype=np.float32).reshape(16, 32) / 2**13
    assert np.array_equal(launch_copy_block(values, round_f32_to_tf32=True), values.astype(np.float16))
    assert np.array_equal(launch_copy_block(values), values)


def test_nan_padding_of_fp8_fails_before_the_launch(gpu):
    class Fp8:
        itemsize, is_floating_point = 1, True

        def __str__(self):
            return "float8_e5m2"

    warploom.triton.enable(strict=True)
    codes = Array(np.zeros((16, 32), np.uint8))
    codes.dtype = Fp8()
    descriptor = TensorDescriptor.from_tensor(codes, [16, 32], padding="nan")
    with pytest.raises(ValueError, match="cannot pad 8-bit floats with NaN"):
        triton.jit(copy_block)[1,](descriptor, descriptor)
    assert not gpu.launches


def write_then_read(first, second, out):
    tl.store(first + 4, 7.0)
    tl.debug_barrier()
    tl.store(out, tl.load(second))


@pytest.mark.parametrize("interprets", [False, True])
def test_the_simulated_gpu_shares_memory_between_views(gpu, interprets):
    gpu.interprets = interprets
    warploom.triton.enable(strict=True)
    x = Array(np.zeros(16, np.float32))
    triton.jit(write_then_read)[1,](x[:8], x[4:12], x[11:])
    assert x.values.tolist() == [7 * (at in (4, 11)) for at in range(16)]


def test_options_reach_the_compiler(gpu):
    warploom.triton.enable(strict=True)
    a, b, c, want = matrices(64, 64, 128)
    kernel = triton.jit(matmul)[1,](a, b, c, 64, 128, 64, 64, 32, num_warps=8, maxnreg=128, launch_pdl=True)
    assert np.array_equal(c.values, want) and gpu.launches[0].pdl and kernel.metadata.num_warps == 8
    assert "griddepcontrol.wait" in kernel.asm["ptx"] and ".maxnreg 128" in kernel.asm["ptx"]


def test_a_pointer_matmul_gets_more_warps_and_its_tensor_maps_from_the_host(gpu):
    warploom.triton.enable(strict=True)
    a, b, c, want = matrices(256, 128, 256)
    kernel = triton.jit(matmul)[2, 1](a, b, c, 128, 256, 128, 128, 64, num_warps=8)
    assert kernel.metadata.num_warps > 8 and "cp.async.bulk.tensor" in kernel.asm["ptx"]
    assert np.array_equal(c.values, want) and not gpu.launches[0].scratch


def test_a_direct_compile_keeps_tritons_abi(gpu):
    warploom.triton.enable(strict=True)
    a, b, c, want = matrices(128, 128, 256)
    planned = triton.jit(matmul).warmup(a, b, c, 128, 256, 128, 128, 64, grid=(1,), num_warps=8)
    kernel = triton.compile(planned.src, options=dict(num_warps=8))
    assert json.loads(kernel.metadata.warploom_launch)["version"] == 1 and kernel.metadata.global_scratch_size > 0
    kernel[1, 1, 1](a, b, c, 128, 256, 128, 128, 64)
    assert np.array_equal(c.values, want)


@pytest.mark.parametrize("in_background", [False, True])
def test_jit_gets_a_plan_and_a_compile_in_its_hook_gets_none(gpu, monkeypatch, in_background):
    def fill(x):
        tl.store(x + tl.program_id(0), 1)

    def export(**_):
        exported.append(triton.compile(triton.compiler.ASTSource(function, {"x": "*i32"})))

    function, exported, x = triton.jit(fill), [], Array(np.zeros(4, np.int32))
    monkeypatch.setattr(triton.knobs.runtime, "jit_post_compile_hook", export)
    warploom.triton.enable(strict=True)
    if in_background:
        with ThreadPoolExecutor(1) as thread, triton.AsyncCompileMode(thread):
            function.warmup(x, grid=(4,))
    assert "__packed" in function[4,](x).asm["ptx"]
    assert ["__packed" in kernel.asm["ptx"] for kernel in exported] == [False]


def number_planes(x):
    """Each program has a descriptor of its own, which the host cannot make."""
    plane = tl.make_tensor_descriptor(x + 512 * tl.program_id(0), [16, 32], [32, 1], [16, 32])
    plane.store([0, 0], tl.full([16, 32], 1 + tl.program_id(0), tl.float32))


def test_scratch_memory_is_not_the_users(gpu):
    def users_allocator(*_):
        raise AssertionError("the user's allocator was asked")

    def launch():
        triton.set_allocator(users_allocator)
        triton.jit(number_planes)[3,](x)

    gpu.stream = 77
    warploom.triton.enable(strict=True)
    x = Array(np.zeros((3, 512), np.float32))
    contextvars.copy_context().run(launch)
    assert (x.values.T == [1, 2, 3]).all() and gpu.launches[0].scratch and not gpu.allocations
