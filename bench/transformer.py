#!/usr/bin/env python3
"""Check a small transformer's loss and gradients under torch.compile(mode="max-autotune") and Warploom, against eager.

    transformer.py [--dtype bfloat16 float32]
    transformer.py --device sim

Warploom is in strict mode, and every matmul is one of Inductor's Triton templates. A template that Inductor drops is a
failure, unless it needs too much shared memory under Triton too. In the simulator, the model is tiny, and one template
of each matmul is compiled and run.
"""

import copy
import sys
import tempfile
import time
import traceback
from pathlib import Path

import torch
from torch.nn import functional

import dropped_templates
import warploom.triton
from drop_in import argument_parser, last_words, start_workers, worst_error

# Against float64, the compiled model may be this many times as far off as the eager one.
SLACK = 3
START = time.perf_counter()


def progress(text: str) -> None:
    print(f"{time.perf_counter() - START:4.0f} s  {text}: {warploom.triton.stats().compiled} kernels", flush=True)


class Layer(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm, self.mlp_norm = torch.nn.LayerNorm(width), torch.nn.RMSNorm(width, eps=1e-6)
        self.qkv, self.out = torch.nn.Linear(width, 3 * width, bias=False), torch.nn.Linear(width, width)
        self.up, self.down = torch.nn.Linear(width, 4 * width), torch.nn.Linear(4 * width, width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        batch, length, width = x.shape
        q, k, v = self.qkv(self.attention_norm(x)).view(batch, length, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        positions = torch.arange(length, device=x.device)
        scores = (q @ k.mT / q.shape[-1] ** 0.5).masked_fill(positions[:, None] < positions, -torch.inf)
        x = x + self.out((scores.softmax(-1) @ v).transpose(1, 2).reshape(batch, length, width))
        return x + self.down(functional.gelu(self.up(self.mlp_norm(x))))


class Transformer(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, vocabulary: int, width: int, heads: int, layers: int) -> None:
        super().__init__()
        self.embedding, self.head = torch.nn.Embedding(vocabulary, width), torch.nn.Linear(width, vocabulary)
        self.layers = torch.nn.Sequential(*(Layer(width, heads) for _ in range(layers)))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        logits = self.head(self.layers(self.embedding(tokens[:, :-1])))
        return functional.cross_entropy(logits.flatten(0, 1).float(), tokens[:, 1:].flatten())


def loss_and_gradients(model: torch.nn.Module, tokens: torch.Tensor, report: bool = False) -> list[torch.Tensor]:
    model.zero_grad()
    loss = model(tokens)
    if report:
        progress("ran forward")
    loss.backward()
    if report:
        progress("ran backward")
    return [loss.detach().clone(), *(parameter.grad.clone() for parameter in model.parameters())]


def check(dtype: torch.dtype, on_gpu: bool) -> tuple[bool, str]:
    torch.manual_seed(0)
    torch.compiler.reset()
    device, vocabulary = ("cuda", 1024) if on_gpu else ("cpu", 80)
    model = (Transformer(vocabulary, 256, 4, 2) if on_gpu else Transformer(vocabulary, 64, 2, 1)).to(device, dtype)
    tokens = torch.randint(vocabulary, (8, 129) if on_gpu else (2, 33), device=device)
    exact = loss_and_gradients(copy.deepcopy(model).double(), tokens)
    eager = worst_error(loss_and_gradients(model, tokens), exact)

    # Otherwise a template that fails, or is slower than cuBLAS, would go unseen.
    options = {**torch._inductor.list_mode_options("max-autotune"), "max_autotune_gemm_backends": "TRITON",
               "autotune_num_choices_displayed": 0}
    if on_gpu:
        torch._inductor.async_compile.AsyncCompile.wait_pool_ready()
    else:
        import simulated_inductor

        options |= {**simulated_inductor.OPTIONS, "triton.cudagraphs": False, "coordinate_descent_tuning": False}
    progress("ran eagerly")
    compiled, start = torch.compile(model, options=options), time.perf_counter()
    # The third step replays CUDA graphs.
    errors = [worst_error(loss_and_gradients(compiled, tokens, not step), exact) for step in range(3 if on_gpu else 1)]
    passed = all(error <= SLACK * eager for error in errors)
    return passed, f"error {max(errors):.1e}, eager's {eager:.1e}, in {time.perf_counter() - start:.0f} s"


def main() -> bool:
    parser = argument_parser(__doc__)
    parser.add_argument("--dtype", nargs="+", default=["bfloat16"], choices=["bfloat16", "float16", "float32"])
    options = parser.parse_args()
    warploom.triton.enable(strict=True)
    if options.device == "sim":
        import simulated_inductor
        from simulated_gpu import SimulatedGpu

        SimulatedGpu().install()
        simulated_inductor.install()
    else:
        start_workers()

    results = []

    def report(passed: bool, detail: str) -> None:
        results.append(passed)
        print(f"{'ok  ' if passed else 'FAIL'} {detail}", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        journal = Path(folder, "dropped.jsonl")
        dropped_templates.watch(journal)
        for dtype in options.dtype:
            try:
                passed, detail = check(getattr(torch, dtype), options.device == "gpu")
            except Exception as error:
                traceback.print_exc()
                passed, detail = False, last_words(error)
            report(passed, f"{dtype:9} {detail}")
        for verdict in dropped_templates.verdicts(journal):
            report(*verdict)
    compiled = warploom.triton.stats().compiled
    print(f"Warploom compiled {compiled} kernels")
    print(f"{sum(results)} passed, {results.count(False)} failed", flush=True)
    return not all(results) or compiled == 0


if __name__ == "__main__":
    sys.exit(main())
