"""Functions that work in place match eager under `torch.compile`, whichever configuration Inductor's tuner picks.

On a GPU the tensors are large enough for races to show; use `pytest -n`. Elsewhere the simulator finds them.
"""

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("triton", minversion="3.6")

from torch._inductor.runtime.triton_heuristics import CachingAutotuner
from torch._inductor.select_algorithm import AlgorithmSelectorCache, TritonTemplateCaller
from torch.utils._pytree import tree_leaves

import simulated_inductor
import warploom.triton
from in_place_cases import CASES, Draw, accumulate_a_matmul

# Below 2^17 elements, Inductor gives a thread so few that every type has the same layout.
SHAPES = {"cuda": (8192, 2048), "cpu": (64, 2048)}
MODES = {
    "default": dict(options={}, dynamic=False),
    "max-autotune": dict(options={"max_autotune_pointwise": True}, dynamic=False),
    "dynamic": dict(options={}, dynamic=True),
}
# So many tests share the matmul templates, and so many the functions under the C++ wrapper.
SHARES = 4


class Tuner:
    """Stands in for Inductor's autotuner: every kernel is launched in its configuration number `turn`."""

    def __init__(self, monkeypatch):
        self.turn, self.turns = 0, 0
        inductors_run = CachingAutotuner.run

        def run(kernel, *args, **options):
            if not hasattr(kernel, "every_launcher"):
                if not kernel.launchers:
                    kernel.precompile()
                kernel.every_launcher = kernel.launchers
            self.turns = max(self.turns, len(kernel.every_launcher))
            kernel.launchers = [kernel.every_launcher[self.turn % len(kernel.every_launcher)]]
            return inductors_run(kernel, *args, **options)

        monkeypatch.setattr(CachingAutotuner, "run", run)


@pytest.fixture
def tuner(device, monkeypatch, tmp_path):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "inductor"))
    if device == "cpu":
        simulated_inductor.install(monkeypatch.setattr)
    warploom.triton.enable(strict=True)
    yield Tuner(monkeypatch)
    assert warploom.triton.stats().compiled > 0


def compile_for(device, function, options, dynamic=False):
    torch.compiler.reset()
    # With a kernel from a cache, Inductor would not ask which template to use.
    options = {"compile_threads": 1, "fx_graph_cache": False, **options}
    if device == "cpu":
        options = simulated_inductor.OPTIONS | options
    return torch.compile(function, options=options, dynamic=dynamic, fullgraph=True)


def outcome(function, make_arguments, device):
    """The arguments after a call, and its results."""
    arguments = make_arguments(Draw(device, *SHAPES[device]))
    return [tensor for tensor in tree_leaves([arguments, function(*arguments)]) if tensor is not None]


def assert_matches(found, wanted, what):
    for index, (ours, eagers) in enumerate(zip(found, wanted, strict=True)):
        assert ours.dtype == eagers.dtype
        # A result that is a little off in f32 may round to the next number of a narrower type.
        relative = max(torch.finfo(ours.dtype).eps, 1e-5) if ours.dtype.is_floating_point else 0
        wrong = int((~torch.isclose(ours.double(), eagers.double(), rtol=relative, atol=2e-5)).sum())
        assert wrong == 0, f"{what}: {wrong} of {ours.numel()} elements of tensor {index} are wrong"


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
def test_each_launch_configuration(device, tuner, function, mode):
    wanted, compiled = outcome(function, CASES[function], device), compile_for(device, function, **MODES[mode])
    while tuner.turn < max(tuner.turns, 1):
        assert_matches(outcome(compiled, CASES[function], device), wanted, f"configuration {tuner.turn}")
        tuner.turn += 1


@pytest.mark.parametrize("share", range(SHARES))
def test_each_matmul_template(device, tuner, monkeypatch, share):
    templates, inductors_choice = [], AlgorithmSelectorCache.__call__

    def choose(cache, name, choices, *args, **options):
        templates[:] = [choice for choice in choices if isinstance(choice, TritonTemplateCaller)]
        return inductors_choice(cache, name, [templates[index % len(templates)]], *args, **options)

    monkeypatch.setattr(AlgorithmSelectorCache, "__call__", choose)
    make_arguments, index = CASES[accumulate_a_matmul], share
    wanted = outcome(accumulate_a_matmul, make_arguments, device)
    while index == share or index < len(templates):
        compiled = compile_for(device, accumulate_a_matmul, {"max_autotune": True, "benchmark_epilogue_fusion": False})
        assert_matches(outcome(compiled, make_arguments, device), wanted, f"template {index}")
        index += SHARES


@pytest.mark.skipif(not torch.cuda.is_available(), reason="the C++ wrapper needs a GPU")
@pytest.mark.parametrize("turn", [0, 1, -1])
@pytest.mark.parametrize("share", range(SHARES))
def test_the_cpp_wrapper(device, tuner, share, turn):
    """The configuration is built into the wrapper, which is slow to compile. So several functions share one."""
    functions = list(CASES)[share::SHARES]

    def together(*arguments):
        return [function(*own) for function, own in zip(functions, arguments)]

    def make_arguments(draw):
        return [CASES[function](draw) for function in functions]

    tuner.turn = turn
    found = outcome(compile_for(device, together, {"cpp_wrapper": True}), make_arguments, device)
    assert_matches(found, outcome(together, make_arguments, device), [function.__name__ for function in functions])
