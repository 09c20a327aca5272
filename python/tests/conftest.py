import pytest


@pytest.fixture
def fresh_back_end(monkeypatch, tmp_path):
    """An empty cache and no kernels counted. Warploom is off again afterwards."""
    import warploom.triton
    from warploom.triton import _outcomes

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "triton"))
    monkeypatch.setattr(_outcomes, "_outcomes", {})
    yield
    warploom.triton.disable()


@pytest.fixture
def gpu(fresh_back_end, monkeypatch):
    """A simulated Hopper."""
    import simulated_gpu

    if simulated_gpu.TOOL is None:
        pytest.skip("needs the warploom command, on PATH or named by WARPLOOM_COMMAND")
    return simulated_gpu.SimulatedGpu().install(monkeypatch.setattr)


@pytest.fixture
def device(fresh_back_end, request):
    """Where PyTorch's tensors go: on the GPU if there is one, and otherwise on the CPU, for the simulated one."""
    import torch

    if torch.cuda.is_available():
        return "cuda"
    request.getfixturevalue("gpu")
    return "cpu"
