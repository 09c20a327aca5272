import pytest


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    """A simulated Hopper, with an empty cache and Warploom off."""
    import simulated_gpu
    import warploom.triton
    from warploom.triton import _outcomes

    if simulated_gpu.TOOL is None:
        pytest.skip("needs the warploom command, on PATH or named by WARPLOOM")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "triton"))
    monkeypatch.setattr(_outcomes, "_outcomes", {})
    yield simulated_gpu.SimulatedGpu().install(monkeypatch.setattr)
    warploom.triton.disable()
