"""Calls the libraries with no GPU, and keeps what Triton compiles for each launch. No kernel runs."""

import contextlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from triton.runtime.jit import JITFunction

import stand_ins
from census_figures import GPUS
from inference import TILINGS, pin_autotuners
from stand_ins import always

# isort: split
from simulated_gpu import SimulatedGpu


def pretend_to_have_a_gpu(capability: int) -> None:
    """Tensors on PyTorch's `meta` device stand for those on the GPU. Where a library reads a value, it gets 1."""
    SimulatedGpu(capability, GPUS[capability].multiprocessors).install()
    real_item = torch.Tensor.item
    torch.Tensor.item = lambda tensor: 1 if tensor.is_meta else real_item(tensor)
    torch.Tensor.__bool__ = lambda tensor: bool(tensor.item())
    torch.Tensor.is_cuda = property(lambda tensor: tensor.is_meta)
    torch.equal = always(False)
    torch.cuda.is_available = torch.cuda.is_bf16_supported = always(True)
    torch.cuda.device_count, torch.cuda.current_device = always(1), always(0)
    torch.cuda.device = always(contextlib.nullcontext())
    torch.accelerator.current_accelerator = always(torch.device("cuda"))
    # On the `meta` device, PyTorch would only work out the shapes of these, and not launch their kernels.
    torch.library.wrap_triton = lambda kernel: kernel
    torch.library.CustomOpDef.__call__ = lambda op, *arguments, **keywords: op._init_fn(*arguments, **keywords)
    os.environ["TORCHDYNAMO_DISABLE"] = "1"


class Recorder:
    """Making one changes Triton and PyTorch for the rest of the process."""

    def __init__(self, capability: int) -> None:
        pretend_to_have_a_gpu(capability)
        stand_ins.install()
        pin_autotuners(TILINGS[0])
        self.launched: dict[str, Any] = {}
        run = JITFunction.run

        def compile_only(function: JITFunction, *arguments: object, warmup: bool, **keywords: object) -> object:
            if warmup:
                return run(function, *arguments, warmup=True, **keywords)
            name = function.__name__.strip("_")
            if name not in self.launched:
                self.launched[name] = run(function, *arguments, warmup=True, **keywords)
            return self.launched[name]

        JITFunction.run = compile_only

    def record(self, call: Callable[[], object], folder: Path) -> None:
        """Writes the first launch of each kernel as NAME.ttir, NAME.cubin and NAME.json."""
        self.launched.clear()
        call()
        if not self.launched:
            raise LookupError("it launched no Triton kernel")
        folder.mkdir(parents=True)
        for name, kernel in self.launched.items():
            (folder / f"{name}.ttir").write_text(kernel.asm["ttir"])
            (folder / f"{name}.cubin").write_bytes(kernel.asm["cubin"])
            (folder / f"{name}.json").write_text(json.dumps(kernel.metadata._asdict(), default=str))
