import subprocess
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("triton", minversion="3.6")

from torch._inductor import async_compile, config
from torch._inductor.runtime.triton_heuristics import CachingAutotuner

import simulated_inductor
import warploom.triton

# In the form that Inductor writes. The worker needs a driver too.
SOURCE = """
import sys
sys.path.insert(0, {folder!r})
import triton
import triton.language as tl
from torch._inductor.runtime import triton_heuristics
from simulated_gpu import SimulatedGpu
from simulated_inductor import HOPPER

if not isinstance(triton.runtime.driver._active, SimulatedGpu):
    SimulatedGpu().install()

ALIGNED = {{(0,): [["tt.divisibility", 16]]}}

@tl.core.extern
def unlisted_max(a, b, _semantic=None):
    forms = {{(tl.int32, tl.int32): ("__nv_max", tl.int32)}}
    return tl.core.extern_elementwise("", "", [a, b], forms, is_pure=True, _semantic=_semantic)

@triton_heuristics.template(
    num_stages=3,
    num_warps=4,
    triton_meta=dict(signature=dict(x="*fp32"), device=HOPPER, constants={{}}, configs=[ALIGNED]),
    inductor_meta=dict(kernel_name="kernel", grid_type="FixedGrid", fixed_grid=[1, 1, 1], store_cubin={store_cubin}),
)
@triton.jit
def kernel(x):
    {body}
"""
PLAIN = "tl.store(x, 1.0)"
REFUSED = "tl.store(x, unlisted_max(3, tl.load(x).to(tl.int32)))"
DESCRIPTOR = "tl.make_tensor_descriptor(x, [16, 32], [32, 1], [16, 32]).store([0, 0], tl.zeros([16, 32], tl.float32))"


@pytest.fixture
def inductor(gpu, monkeypatch, tmp_path):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "inductor"))
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "triton"))
    simulated_inductor.install(monkeypatch.setattr)
    torch.compiler.reset()


def test_a_compiled_function_follows_the_back_end_past_every_cache(gpu, inductor):
    def compiled_by_warploom():
        torch.compiler.reset()
        function = torch.compile(lambda x: torch.softmax(x.tanh(), -1), options=simulated_inductor.OPTIONS)
        torch.testing.assert_close(function(x), torch.softmax(x.tanh(), -1))
        return "Warploom" in gpu.launches[-1].files[".ttgir"].read_text()

    x = torch.randn(4, 50, generator=torch.Generator().manual_seed(0))
    warploom.triton.enable(strict=True)
    assert compiled_by_warploom()
    warploom.triton.disable()
    assert not compiled_by_warploom()
    warploom.triton.enable(strict=True)
    assert compiled_by_warploom()


def test_workers_follow_the_back_end_and_report(inductor, monkeypatch, caplog):
    def compile_in_worker(body, store_cubin=False):
        source = SOURCE.format(folder=str(Path(__file__).parent), body=body, store_cubin=store_cubin)
        (result,) = async_compile.AsyncCompile().triton("kernel", source).result().compile_results
        return result

    monkeypatch.setattr(CachingAutotuner, "_make_launchers", lambda _: None)
    with config.patch(compile_threads=2):
        async_compile.AsyncCompile.wait_pool_ready(600)
        tritons = compile_in_worker(PLAIN)
        warploom.triton.enable()
        ours = compile_in_worker(PLAIN)
        assert ours.kernel.hash != tritons.kernel.hash and warploom.triton.stats().compiled == 1

        # The static launcher is for kernels without a plan.
        assert type(ours).__name__ == "StaticTritonCompileResult"
        assert "tensor_maps" in compile_in_worker(DESCRIPTOR).kernel.metadata.warploom_launch
        assert warploom.triton.stats() == warploom.triton.Stats(compiled=2, fallbacks=())

        compile_in_worker(REFUSED)
        assert "__nv_max" in caplog.text
        compile_in_worker(DESCRIPTOR, store_cubin=True)
        assert "C++ wrapper" in warploom.triton.stats().fallbacks[-1].reason

        warploom.triton.enable(strict=True)
        with pytest.raises(Exception, match="CompileError.*__nv_max"):
            compile_in_worker(REFUSED)
        warploom.triton.disable()
        assert compile_in_worker(PLAIN).kernel.hash == tritons.kernel.hash


def test_inductor_may_be_imported_after_enabling():
    code = """
import sys, warploom
warploom.triton.enable()
assert "torch._inductor" not in sys.modules
from torch._inductor import compile_fx, async_compile
assert type(async_compile._worker_compile_triton).__module__.startswith("warploom")
from torch._inductor.runtime.triton_compat import triton_key
assert "warploom" in triton_key()
"""
    subprocess.run([sys.executable, "-c", code], check=True)
