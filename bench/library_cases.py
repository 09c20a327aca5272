"""Calls of Liger-Kernel and flash-linear-attention, at a model's sizes or at sizes that the simulator can run."""

import importlib
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional


class Inputs:
    """Draws the same tensors each time, and keeps those that have a gradient."""

    def __init__(self, device: str) -> None:
        self.device, self.leaves = device, list[torch.Tensor]()
        self.generator = torch.Generator("cpu" if device == "meta" else device).manual_seed(0)
        self.is_full_size = full = device != "cpu"
        self.rows, self.width, self.vocabulary = (8192, 4096, 32000) if full else (6, 200, 1000)
        self.batch, self.length, self.heads, self.head = (4, 2048, 16, 128) if full else (1, 80, 1, 64)

    def draw(self, *shape: int, then: Callable[[torch.Tensor], torch.Tensor] | None = None,
             dtype: torch.dtype = torch.bfloat16, gradient: bool = True) -> torch.Tensor:
        values = torch.randn(shape, generator=self.generator, device=self.device)
        values = (then(values) if then else values).to(dtype).requires_grad_(gradient)
        self.leaves += [values] * gradient
        # Some kernels write over their input.
        return values.clone()

    def matrix(self) -> torch.Tensor:
        return self.draw(self.rows, self.width)

    def vector(self) -> torch.Tensor:
        return self.draw(self.width)

    def distribution(self, *, log: bool, gradient: bool = True) -> torch.Tensor:
        then = torch.log_softmax if log else torch.softmax
        return self.draw(self.rows // 2, self.vocabulary, then=lambda x: then(x, -1), dtype=torch.float32,
                         gradient=gradient)

    def labels(self) -> torch.Tensor:
        return torch.randint(self.vocabulary, (self.rows,), generator=self.generator, device=self.device)

    def qkv(self) -> list[torch.Tensor]:
        shape = self.batch, self.length, self.heads, self.head
        return [self.draw(*shape, then=lambda x: functional.normalize(x, dim=-1)) for _ in range(3)]

    def gate(self, *inner: int) -> torch.Tensor:
        return self.draw(self.batch, self.length, self.heads, *inner, then=lambda x: functional.logsigmoid(x) / 16,
                         dtype=torch.float32)

    def beta(self) -> torch.Tensor:
        return self.draw(self.batch, self.length, self.heads, then=torch.sigmoid)

    def group_norm(self, samples: int, channels: int, dtype: torch.dtype) -> list[Any]:
        x = self.draw(samples, channels, self.width, dtype=dtype)
        return [x, self.draw(channels, dtype=dtype), self.draw(channels, dtype=dtype), channels, channels // 2, 1e-6]

    def rope(self) -> list[torch.Tensor]:
        turned = [self.draw(self.batch, 2 * self.heads, self.length, self.head) for _ in range(2)]
        return turned + [self.draw(1, self.length, self.head, gradient=False) for _ in range(2)]


def function_of(name: str) -> Callable[..., Any]:
    """Imported late: flash-linear-attention looks at the GPU when it is imported."""
    name = name.partition(":")[0]
    library, _, rest = name.partition(".")
    if library == "liger":
        return getattr(importlib.import_module("liger_kernel.transformers.functional"), f"liger_{rest}")  # type: ignore[no-any-return]
    module, _, function = name.rpartition(".")
    return getattr(importlib.import_module(module), function)  # type: ignore[no-any-return]


CASES: dict[str, Callable[[Inputs], list[Any]]] = {
    "liger.rms_norm": lambda x: [x.matrix(), x.vector(), 1e-6],
    "liger.layer_norm": lambda x: [x.matrix(), x.vector(), x.vector(), 1e-6],
    "liger.fused_add_rms_norm": lambda x: [x.matrix(), x.matrix(), x.vector(), 1e-6],
    # The samples' gradients are added by atomics. In bfloat16, only a sum of two is the same in any order.
    "liger.group_norm:bfloat16": lambda x: x.group_norm(2, x.rows, torch.bfloat16),
    "liger.group_norm:float32": lambda x: x.group_norm(x.rows // 2, 4, torch.float32),
    "liger.poly_norm": lambda x: [x.matrix(), x.draw(3), x.draw()],
    "liger.relu_squared": lambda x: [x.matrix()],
    "liger.swiglu": lambda x: [x.matrix(), x.matrix()],
    "liger.geglu": lambda x: [x.matrix(), x.matrix()],
    "liger.softmax": lambda x: [x.matrix()],
    "liger.sparsemax": lambda x: [x.draw(x.rows, x.width, dtype=torch.float32)],
    "liger.rope": Inputs.rope,
    "liger.cross_entropy": lambda x: [x.draw(x.rows, x.vocabulary), x.labels()],
    "liger.kl_div": lambda x: [x.distribution(log=True), x.distribution(log=False, gradient=False)],
    "liger.jsd": lambda x: [x.distribution(log=True), x.distribution(log=True, gradient=False)],
    "liger.tvd": lambda x: [x.distribution(log=False), x.distribution(log=False, gradient=False)],
    "fla.ops.parallel_attn": Inputs.qkv,
    "fla.ops.chunk_simple_gla": Inputs.qkv,
    "fla.ops.parallel_simple_gla": lambda x: [*x.qkv(), x.gate()],
    "fla.ops.fused_recurrent_simple_gla": lambda x: [*x.qkv(), x.gate()],
    "fla.ops.chunk_gla": lambda x: [*x.qkv(), x.gate(x.head)],
    "fla.ops.chunk_delta_rule": lambda x: [*x.qkv(), x.beta()],
    "fla.ops.chunk_gated_delta_rule": lambda x: [*x.qkv(), x.gate(), x.beta()],
    "fla.ops.chunk_kda": lambda x: [*x.qkv(), x.gate(x.head), x.beta()],
    "fla.modules.norm.l2norm.l2norm": lambda x: [x.qkv()[0]],
    "fla.modules.norm.layernorm.layer_norm": lambda x: [x.matrix(), x.vector(), x.vector()],
}


def run(name: str, device: str) -> list[torch.Tensor]:
    inputs = Inputs(device)
    return forward_and_backward(name, CASES[name](inputs), inputs)


def forward_and_backward(name: str, arguments: list[Any], inputs: Inputs) -> list[torch.Tensor]:
    """The results of both passes."""
    outputs = function_of(name)(*arguments)
    outputs = [out for out in (outputs if isinstance(outputs, tuple) else [outputs]) if torch.is_tensor(out)]
    results = [out.detach().clone() for out in outputs]
    outputs = [out for out in outputs if out.requires_grad]
    torch.autograd.backward(outputs, [inputs.draw(*out.shape, dtype=out.dtype, gradient=False) for out in outputs])
    return results + [leaf.grad for leaf in inputs.leaves if leaf.grad is not None]
