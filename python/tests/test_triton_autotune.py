"""An autotuner's configurations are compiled side by side, and all else stays as under Triton."""

import threading

import pytest

triton = pytest.importorskip("triton", minversion="3.6")

import numpy as np
import triton.language as tl
from triton.backends.nvidia.compiler import CUDABackend
from triton.tools.tensor_descriptor import TensorDescriptor

import warploom.triton
from simulated_gpu import Array
from test_triton import copy_block, double, vectors


@pytest.fixture
def assemblers(gpu, monkeypatch):
    """The thread of each call of ptxas."""
    def make_cubin(*args):
        threads.append(threading.current_thread())
        return tritons(*args)

    threads, tritons = [], CUDABackend.make_cubin
    monkeypatch.setattr(CUDABackend, "make_cubin", make_cubin)
    monkeypatch.setenv("WARPLOOM_COMPILE_THREADS", "3")
    warploom.triton.enable(strict=True)
    return threads


def tuner(function=double, sizes=(64, 32, 16), **options):
    return triton.autotune([triton.Config({"N": size}) for size in sizes], key=[], **options)(triton.jit(function))


def test_all_configurations_are_in_ptxas_at_once_and_are_compiled_once(assemblers, monkeypatch):
    def meet_first(*args):
        all_three.wait()
        return counting(*args)

    all_three, counting = threading.Barrier(3, timeout=60), CUDABackend.make_cubin
    monkeypatch.setattr(CUDABackend, "make_cubin", meet_first)
    x, y = vectors()
    tuner()[1,](x, y)
    assert np.array_equal(y.values, 2 * x.values) and len(assemblers) == len(set(assemblers)) == 3


def test_pruned_configurations_are_not_compiled(assemblers):
    tuner(prune_configs_by={"early_config_prune": lambda configs, *_, **__: configs[:2]})[1,](*vectors())
    assert len(assemblers) == 2 and threading.main_thread() not in assemblers


def picky(x, y, N: tl.constexpr):
    tl.static_assert(N != 32)
    tl.store(y + tl.arange(0, N), 1.0)


def test_errors_are_skipped_or_raised_as_under_triton(assemblers):
    errors = []
    tuner(picky, post_hook=lambda _, exception: errors.append(exception))[1,](*vectors())
    assert [isinstance(error, triton.compiler.errors.CompileTimeAssertionFailure) for error in errors] == [0, 1, 0]
    with pytest.raises(triton.CompilationError, match="power of 2"):
        tuner(picky, sizes=(64, 48))[1,](*vectors())


def test_a_configurations_hook_comes_before_its_compilation(assemblers):
    def with_rows(rows):
        def set_blocks(args):
            args["source"].block_shape = args["out"].block_shape = [rows, 32]

        return triton.Config({}, num_warps=rows // 8, pre_hook=set_blocks)

    source, out = (TensorDescriptor.from_tensor(Array(fill((16, 32), "f4")), [1, 4]) for fill in (np.ones, np.zeros))
    kernel = triton.autotune([with_rows(16), with_rows(8)], key=[])(triton.jit(copy_block))[1,](source, out)
    assert "tensor_maps" in kernel.metadata.warploom_launch
    assert out.base.values.all() and len(assemblers) == 2 and threading.main_thread() not in assemblers


@pytest.mark.parametrize("reason", ["one thread", "a hook", "disabled"])
def test_when_configurations_are_compiled_in_turn(assemblers, monkeypatch, reason):
    if reason == "one thread":
        monkeypatch.setenv("WARPLOOM_COMPILE_THREADS", "1")
    elif reason == "a hook":
        monkeypatch.setattr(triton.knobs.runtime, "jit_cache_hook", lambda **_: False)
    else:
        warploom.triton.disable()
    tuner(sizes=(64, 32))[1,](*vectors())
    assert assemblers == 2 * [threading.main_thread()]
