"""Each of Triton's options and settings is honoured, or sends the kernel to Triton with a reason."""

import dataclasses
import functools
import re
import runpy
import shutil
import sys
from pathlib import Path

import pytest

triton = pytest.importorskip("triton", minversion="3.6")

import numpy as np
import triton.language as tl
from triton.backends.nvidia import compiler as nvidia
from triton.tools.compile import CompileArgs, compile_kernel

import test_triton
import warploom.triton
from simulated_gpu import Array
from test_triton import double, is_ours, matmul, matrices, vectors
from warploom.triton import _options

LIBDEVICE = Path(nvidia.__file__).parent / "lib" / "libdevice.10.bc"


def powers_of_two(x, y, N: tl.constexpr):
    index = tl.arange(0, N)
    tl.store(y + index, tl.exp2(tl.load(x + index)))
    tl.store(y + N + index, tl.extra.libdevice.exp2(tl.load(x + index)))


def multiply_add(x, y, N: tl.constexpr):
    index = tl.arange(0, N)
    tl.store(y + index, tl.load(x + index) * tl.load(x + N + index) + tl.load(y + index))


def compiled(function=double, **options):
    return triton.jit(function).warmup(*vectors(), 64, grid=(1,), **options)


def refusal(function=double, **options):
    with pytest.raises(warploom.CompileError) as caught:
        compiled(function, **options)
    return str(caught.value)


@pytest.fixture(autouse=True)
def strict(gpu):
    warploom.triton.enable(strict=True)


def test_every_option_of_this_triton_is_classified():
    names = {field.name for field in dataclasses.fields(nvidia.CUDAOptions)}
    assert names <= _options.HONOURED_OPTIONS ^ _options.TRITONS_OPTIONS.keys()


def test_an_unknown_option_goes_to_triton_unless_it_has_its_default(monkeypatch):
    later = dataclasses.make_dataclass("Later", [("novel", int, 0)], bases=(nvidia.CUDAOptions,), frozen=True)
    monkeypatch.setattr(nvidia, "CUDAOptions", later)
    warploom.triton.enable()
    assert is_ours(compiled(novel=0)) and not is_ours(compiled(novel=1))
    assert [fallback.reason for fallback in warploom.triton.stats().fallbacks] == [
        "Warploom does not know the option novel=1"]


@pytest.mark.parametrize(("name", "value"), [
    ("DISABLE_MMA_V3", "1"), ("USE_IR_LOC", "ttgir"), ("LLVM_EXTRACT_DI_LOCAL_VARIABLES", "1"),
    ("LLVM_PASS_PLUGIN_PATH", "plugin.so"), ("TRITON_ENABLE_ASAN", "1")])
def test_a_variable_for_tritons_passes_is_refused(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert name in refusal()


@pytest.mark.parametrize(("name", "value"), [
    ("DISABLE_MMA_V3", "0"), ("DISABLE_MMA_V5", "1"), ("DISABLE_LLVM_OPT", "disable-lsr"),
    ("DISABLE_PTXAS_OPT", "1"), ("TRITON_DISABLE_LINE_INFO", "1"), ("TRITON_F32_DEFAULT", "ieee")])
def test_other_variables_leave_the_kernel_to_warploom(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert is_ours(compiled())


@pytest.mark.parametrize("flushes", [True, False])
def test_reflect_ftz_decides_on_subnormal_powers(flushes):
    x, y = Array(np.float32([-130, -149, -126, 3])), Array(np.ones(8, np.float32))
    triton.jit(powers_of_two)[1,](x, y, 4, enable_reflect_ftz=flushes)
    subnormal = [0, 0] if flushes else [2.0**-130, 2.0**-149]
    assert y.values.tolist() == 2 * [*subnormal, 2.0**-126, 8]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_fp_fusion_decides_on_the_machine_code(dtype):
    def arithmetic(fuses):
        kernel = triton.jit(multiply_add).warmup(x, x, 1024, grid=(1,), enable_fp_fusion=fuses)
        # ptxas also spells a lone product or sum as a fused instruction, so only their number tells.
        return len(re.findall(r"\b[FDH](?:FMA|MUL|ADD)", kernel.asm["sass"]))

    x = triton.MockTensor(getattr(tl, dtype))
    assert arithmetic(fuses=False) == 2 * arithmetic(fuses=True) > 0


def test_the_ptx_version_is_declared_or_the_kernel_is_refused():
    assert ".version 8.4" in compiled(ptx_version=84).asm["ptx"].splitlines()
    assert "ptx_version is 70" in refusal(ptx_version=70)


def test_ptx_options_reach_ptxas_and_a_register_limit_keeps_the_warps():
    a, b, c, _ = matrices(128, 128, 256)
    kernel = triton.jit(matmul).warmup(a, b, c, 128, 256, 128, 128, 64, grid=(1,), num_warps=8,
                                       ptx_options="--maxrregcount=128")
    assert kernel.metadata.num_warps == 8
    assert "ptxas refused" in refusal(ptx_options="--no-such-option")


def test_another_libdevice_is_tritons_if_the_kernel_may_call_it(tmp_path):
    same, other = shutil.copy(LIBDEVICE, tmp_path / "same.bc"), tmp_path / "other.bc"
    other.write_bytes(LIBDEVICE.read_bytes() + bytes(4))
    assert is_ours(compiled(powers_of_two, extern_libs={"libdevice": str(same)}))
    assert is_ours(compiled(double, extern_libs={"libdevice": str(other)}))
    assert "other.bc as libdevice" in refusal(powers_of_two, extern_libs={"libdevice": str(other)})
    assert "other.bc as mine" in refusal(powers_of_two, extern_libs={"mine": str(other)})


def install_hook(monkeypatch, edit):
    def hook(_backend=None, stages=None, *_):
        # Later releases call it with no arguments too, for a cache key.
        return ("key", "hash") if stages is None else edit(stages)

    monkeypatch.setattr(triton.knobs.runtime, "add_stages_inspection_hook", hook)


@pytest.mark.parametrize("name", ["ttir", "ttgir", "llir", "ptx", "cubin"])
def test_a_replaced_stage_runs(monkeypatch, name):
    calls = []

    def replace(stages):
        tritons = stages[name]
        stages[name] = functools.wraps(tritons)(lambda *args: calls.append(name) or tritons(*args))

    warploom.triton.enable()
    compiled()
    install_hook(monkeypatch, replace)
    assert is_ours(compiled()) == (name in ("ttir", "cubin")) and calls == [name]
    assert all(f"stage {name}" in fallback.reason for fallback in warploom.triton.stats().fallbacks)


def test_a_hook_may_look_at_the_stages_but_not_add_one_among_ours(monkeypatch):
    def insert(stages):
        later = {name: stages.pop(name) for name in ["ptx", "cubin"]}
        stages.update(mine=lambda module, _: module, **later)

    install_hook(monkeypatch, insert)
    assert "ttgir, llir, mine, ptx" in refusal()
    install_hook(monkeypatch, len)
    assert is_ours(compiled())


AHEAD_OF_TIME = """
import triton, triton.language as tl, warploom.triton
from test_triton import matmul

warploom.triton.enable(strict=True)
product = triton.jit(matmul)

@triton.jit
def fill(x):
    tl.make_tensor_descriptor(x, [16, 32], [32, 1], [16, 32]).store([0, 0], tl.zeros([16, 32], tl.float32))
"""


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [str(Path(test_triton.__file__).parent), *sys.path])
    (tmp_path / "kernels.py").write_text(AHEAD_OF_TIME)
    return tmp_path / "kernels.py"


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
def test_the_ahead_of_time_tool_gets_a_kernel_that_its_c_code_can_launch(gpu, source, monkeypatch):
    kernels = []
    monkeypatch.setattr(triton.knobs.compilation, "listener", lambda **report: kernels.append(report))
    # The same kernel, with more warps and scratch memory, is in the cache.
    a, b, c, want = matrices(128, 128, 256)
    assert triton.jit(matmul).warmup(a, b, c, 128, 256, 128, 128, 64, grid=(1,), num_warps=8).metadata.num_warps > 8

    signature = "*fp16:16, *fp16:16, *fp32:16, i32:16, i32:16, 128, 128, 64"
    monkeypatch.setattr(sys, "argv", ["compile", str(source), "-n", "product", "-s", signature, "-w", "8",
                                      "-g", "1,1,1", "-o", str(source.with_name("out"))])
    warploom.triton.disable()
    runpy.run_module("triton.tools.compile", run_name="__main__")
    (stub,) = source.parent.glob("out.*.c")
    assert "gZ, 8 * 32," in stub.read_text() and kernels[-1]["metadata"]["warploom_refusal"] is None

    gpu.before_loading(None, None, None, kernels[-1]["metadata_group"], None)
    gpu.launch((1, 1, 1), 0, len(gpu.kernels) - 1, False, (8, 1), None, [a, b, c, 128, 256])
    assert np.array_equal(c.values, want)


def test_the_ahead_of_time_tool_takes_descriptors_where_they_need_no_scratch_memory(gpu, source):
    gpu.capability = 80
    _, files = compile_kernel(CompileArgs(str(source), "fill", "*fp32:16", "1,1,1", out_path=source.with_name("out")))
    assert len(files) == 2 and warploom.triton.stats() == warploom.triton.Stats(compiled=1, fallbacks=())
