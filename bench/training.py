#!/usr/bin/env python3
"""Check and time Inductor's kernels for a training step of three Transformers models, under Warploom and under Triton.

    pip install ./python transformers
    training.py [--models llama gemma2 gpt2]
    training.py --device sim

Each model has its published widths, two layers and random bf16 weights. Warploom is in strict mode. Each model and
compiler has a process of its own. All compile at once, and then each has the GPU to itself for tuning and timing. In
the simulator, the models are tiny, nothing is timed, and results are compared with those of the TTIR's interpreter.
"""

import fcntl
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple
from unittest import mock

import torch

import warploom.triton
from drop_in import TOLERANCE, argument_parser, in_own_process, start_workers, worst_error
from timing import microseconds_by_kernel

# By Transformers' model type: Llama 3 8B, Gemma 2 2B and GPT-2 large.
WIDTHS = {
    "llama": dict(vocab_size=128256, hidden_size=4096, intermediate_size=14336, num_attention_heads=32,
                  num_key_value_heads=8, head_dim=128),
    "gemma2": dict(vocab_size=256000, hidden_size=2304, intermediate_size=9216, num_attention_heads=8,
                   num_key_value_heads=4, head_dim=256),
    "gpt2": dict(vocab_size=50257, hidden_size=1280, num_attention_heads=20),
}
TINY_WIDTHS = dict(vocab_size=81, hidden_size=32, intermediate_size=64, num_attention_heads=2, num_key_value_heads=1,
                   head_dim=16)
# Inductor decides by timing whether to pad a matmul, so two processes could get different kernels. A graph from its
# cache would not count in `stats`.
OPTIONS: dict[str, Any] = {"shape_padding": False, "fx_graph_cache": False}
CHECKSUMS = 65521  # a prime, so that a column of a weight is spread over all of them
LONG_MICROSECONDS = 20


class Measurement(NamedTuple):
    results: list[list[float]]
    """The checksums of the loss and of each gradient."""
    microseconds: dict[str, float]
    compiled_by_warploom: int


def checksums(tensor: torch.Tensor) -> list[float]:
    """Gradients take gigabytes, so only these sums leave their process. Every element is in one of them."""
    count = min(CHECKSUMS, tensor.numel())
    padded = torch.nn.functional.pad(tensor.flatten(), (0, -tensor.numel() % count))
    return list(padded.view(-1, count).sum(0, dtype=torch.float32).tolist())


def training_step(name: str, on_gpu: bool, options: dict[str, Any]) -> Callable[[], list[torch.Tensor]]:
    """A function that gives the loss and the gradients, for the same tokens and the same dropout each time."""
    # Importing it may start CUDA, after which a process cannot fork.
    from transformers import AutoConfig, AutoModelForCausalLM

    widths = WIDTHS[name] if on_gpu else {key: TINY_WIDTHS[key] for key in WIDTHS[name]}
    config = AutoConfig.for_model(name, **widths, num_hidden_layers=2 if on_gpu else 1, use_cache=False,
                                  bos_token_id=None, eos_token_id=None)
    torch.manual_seed(0)
    with torch.device("cuda" if on_gpu else "cpu"):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).train()
        tokens = torch.randint(config.vocab_size, (4, 1024) if on_gpu else (2, 16))
    # Transformers cannot tell this from the name of GPT-2's class, and would warn from inside the graph.
    model.loss_type = "ForCausalLM"
    compiled = torch.compile(model, options=options)

    def step() -> list[torch.Tensor]:
        torch.manual_seed(0)
        model.zero_grad()
        loss = compiled(input_ids=tokens, labels=tokens).loss
        loss.backward()
        return [loss.detach(), *(parameter.grad for parameter in model.parameters())]

    return step


def run_untuned(step: Callable[[], object]) -> None:
    """Compiles every configuration of every kernel, and leaves Inductor's choice among them to the next step."""
    from torch._inductor.runtime.triton_heuristics import CachingAutotuner

    inductors_run = CachingAutotuner.run

    def run_first_configuration(kernel: CachingAutotuner, *arguments: object, **keywords: object) -> object:
        with mock.patch.object(kernel, "launchers", kernel.launchers[:1]):
            return inductors_run(kernel, *arguments, **keywords)

    with mock.patch.object(CachingAutotuner, "run", run_first_configuration):
        step()
    torch.cuda.synchronize()


def measure(name: str, under_warploom: bool, on_gpu: bool) -> Measurement:
    if under_warploom:
        warploom.triton.enable(strict=True)
    if on_gpu:
        start_workers()
        options = OPTIONS
    else:
        import simulated_inductor
        from simulated_gpu import SimulatedGpu

        SimulatedGpu().install().interprets = not under_warploom
        simulated_inductor.install()
        options = OPTIONS | simulated_inductor.OPTIONS

    # The processes share this lock while they compile, and hold it alone while they tune and time.
    with open(__file__) as turn:
        fcntl.flock(turn, fcntl.LOCK_SH)
        step = training_step(name, on_gpu, options)
        run_untuned(step)
        fcntl.flock(turn, fcntl.LOCK_EX)
        results = [checksums(tensor) for tensor in step()]
        times = microseconds_by_kernel(step) if on_gpu else {}
    inductors_times = {kernel: times[kernel] for kernel in times if kernel.startswith("triton_")}
    return Measurement(results, inductors_times, warploom.triton.stats().compiled)


def compare_results(name: str, ours: Measurement, theirs: Measurement) -> bool:
    error = worst_error(list(map(torch.tensor, ours.results)), list(map(torch.tensor, theirs.results)))
    passed = error <= TOLERANCE and ours.compiled_by_warploom > 0
    print(f"{'ok  ' if passed else 'FAIL'} {name}: error {error:.1e} in the loss and {len(ours.results) - 1} "
          f"gradients, with {ours.compiled_by_warploom} kernels from Warploom", flush=True)
    return passed


def compare_speed(name: str, ours: dict[str, float], theirs: dict[str, float]) -> bool:
    """Whether both compilers' profiles have the same kernels."""
    if not ours or ours.keys() != theirs.keys():
        print(f"FAIL {name}: not timed: the profiles lack launches of {sorted(ours.keys() ^ theirs.keys()) or 'all'}")
        return False
    ratios = {kernel: theirs[kernel] / ours[kernel] for kernel in ours}
    print(f"{'Warploom':>9} {'Triton':>9}  ratio  microseconds in one step")
    for kernel in sorted(theirs, key=lambda kernel: -theirs[kernel]):
        print(f"{ours[kernel]:9.1f} {theirs[kernel]:9.1f} {ratios[kernel]:5.2f}x  {kernel}")
    our_total, their_total = sum(ours.values()), sum(theirs.values())
    print(f"{our_total:9.1f} {their_total:9.1f} {their_total / our_total:5.2f}x  all {len(ours)} kernels of {name}: "
          f"{our_total / their_total:.3f} of Triton's time")
    long_ratios = [ratios[kernel] for kernel in ours if max(ours[kernel], theirs[kernel]) > LONG_MICROSECONDS]
    if long_ratios:
        print(f"least of the {len(long_ratios)} over {LONG_MICROSECONDS} us: {min(long_ratios):.2f}x\n", flush=True)
    return True


def main() -> bool:
    parser = argument_parser(__doc__)
    parser.add_argument("--models", nargs="+", default=list(WIDTHS), choices=list(WIDTHS))
    options = parser.parse_args()
    on_gpu, start, failures = options.device == "gpu", time.perf_counter(), 0
    with ThreadPoolExecutor(2 * len(options.models)) as threads:
        pairs = {name: [threads.submit(in_own_process, partial(measure, name, under_warploom, on_gpu))
                        for under_warploom in [True, False]] for name in options.models}
        for name, pair in pairs.items():
            try:
                ours, theirs = (future.result() for future in pair)
            except RuntimeError as problem:
                print(f"FAIL {name} under {'Warploom' if pair[0].exception() else 'Triton'}: {problem}", flush=True)
                failures += 1
                continue
            agrees = compare_results(name, ours, theirs)
            is_timed = not on_gpu or compare_speed(name, ours.microseconds, theirs.microseconds)
            failures += not (agrees and is_timed)
    print(f"{len(pairs) - failures} passed, {failures} failed, in {time.perf_counter() - start:.0f} s")
    return failures > 0


if __name__ == "__main__":
    sys.exit(main())
