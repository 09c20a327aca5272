#!/usr/bin/env python3
"""Check a small transformer's loss and gradients under torch.compile(mode="max-autotune") and Warploom, against eager.

    transformer.py [--dtype bfloat16 float32]
    transformer.py --device sim

Warploom is in strict mode, and every matmul is one of Inductor's Triton templates. In the simulator, the model is tiny,
and one template of each matmul is compiled and run.
"""

import copy
import logging
import sys
import time

import torch
from torch.nn import functional

import warploom.triton
from drop_in import argument_parser, last_words, worst_error

# Against float64, the compiled model may be this many times as far off as the eager one.
SLACK = 3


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


class Refusals(logging.Handler):
    """Inductor logs a template that does not compile, and goes on without it."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.reasons: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        text = self.format(record)
        if "CompileError" in text:
            self.reasons.append(" ".join(text.rpartition("CompileError")[2].split())[:300])


def loss_and_gradients(model: torch.nn.Module, tokens: torch.Tensor) -> list[torch.Tensor]:
    model.zero_grad()
    loss = model(tokens)
    loss.backward()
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
    options = {**torch._inductor.list_mode_options("max-autotune"), "max_autotune_gemm_backends": "TRITON"}
    if not on_gpu:
        import simulated_inductor

        options |= {**simulated_inductor.OPTIONS, "triton.cudagraphs": False, "coordinate_descent_tuning": False}
    compiled, start = torch.compile(model, options=options), time.perf_counter()
    # The third step replays CUDA graphs.
    errors = [worst_error(loss_and_gradients(compiled, tokens), exact) for _ in range(3 if on_gpu else 1)]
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

    refusals, succeeded, failed = Refusals(), 0, 0
    logging.getLogger("torch._inductor.select_algorithm").addHandler(refusals)
    for dtype in options.dtype:
        try:
            passed, detail = check(getattr(torch, dtype), options.device == "gpu")
        except Exception as error:
            passed, detail = False, last_words(error)
        succeeded, failed = succeeded + passed, failed + (not passed)
        print(f"{'ok  ' if passed else 'FAIL'} {dtype:9} {detail}", flush=True)
    for reason in dict.fromkeys(refusals.reasons):
        failed += 1
        print(f"FAIL template {reason}")
    compiled = warploom.triton.stats().compiled
    print(f"Warploom compiled {compiled} kernels\n{succeeded} passed, {failed} failed")
    return failed > 0 or compiled == 0


if __name__ == "__main__":
    sys.exit(main())
