#!/usr/bin/env python3
"""Check and time a Transformers model of Llama 3 8B's shape with quantized layers, beside the same model in bf16.

    pip install './python[transformers]'
    generation.py [--format uint4 --group 128] [--head]

Nothing is downloaded. One block with random weights is converted, and each block of the model is a copy of it, in
memory of its own. The bf16 model has the dequantized weights. One sequence is decoded greedily after a prompt, in two
ways: eager, with a growing cache, and from a CUDA graph of one step, with a static cache. All but the linear layers is
Transformers' own code, with no fused kernels. A time is the median of five rounds by the host's clock.
"""

import argparse
import copy
import statistics
import sys
import time
from collections.abc import Callable

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AutoConfig, AutoModelForCausalLM, DynamicCache, StaticCache

import warploom.torch

LLAMA_8B = dict(vocab_size=128256, hidden_size=4096, intermediate_size=14336, num_attention_heads=32,
                num_key_value_heads=8, head_dim=128)
BLOCKS = 32
ROUNDS = 5

Decode = Callable[[], None]
"""Enqueues the steps of one round."""


def one_block_models(args: argparse.Namespace) -> tuple[torch.nn.Module, torch.nn.Module]:
    """The converted model, and one in float32 with exactly its weights."""
    torch.manual_seed(0)
    with torch.device(args.device):
        config = AutoConfig.for_model("llama", **LLAMA_8B, num_hidden_layers=1)
        converted = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    exact = copy.deepcopy(converted).float()
    report = warploom.torch.convert(converted, args.format, group=args.group, head=args.head, progress=False)
    for name in report.converted:
        weights = warploom.torch.Weights.from_layer(converted.get_submodule(name))
        exact.get_submodule(name).weight.copy_(weights.dequantize())
    return converted, exact


def deepened(model: torch.nn.Module) -> torch.nn.Module:
    model = copy.deepcopy(model)
    model.config.num_hidden_layers, blocks = BLOCKS, model.model.layers
    for index in range(1, BLOCKS):
        blocks.append(copy.deepcopy(blocks[0]))
        blocks[index].self_attn.layer_idx = index
    return model


def in_bf16(model: torch.nn.Module) -> torch.nn.Module:
    """As Transformers would load it, with the rotary frequencies in float32."""
    for parameter in model.parameters():
        parameter.data = parameter.data.bfloat16()
    return model


def logits(model: torch.nn.Module, prompt: torch.Tensor) -> torch.Tensor:
    """Of the prompt, whose last token is a step of decoding, so that the kernels for both are checked."""
    cache = DynamicCache(config=model.config)
    parts = [model(part, past_key_values=cache).logits for part in (prompt[:, :-1], prompt[:, -1:])]
    return torch.cat(parts, dim=1).float()


def worst_error(found: torch.Tensor, wanted: torch.Tensor) -> float:
    return float(((found - wanted).norm(dim=-1) / wanted.norm(dim=-1)).max())


def eager(model: torch.nn.Module, prompt: torch.Tensor, steps: int) -> Callable[[], Decode]:
    def start() -> Decode:
        cache = DynamicCache(config=model.config)
        token = model(prompt, past_key_values=cache).logits[:, -1:].argmax(-1)

        def decode() -> None:
            for _ in range(steps):
                token.copy_(model(token, past_key_values=cache).logits.argmax(-1))

        return decode

    return start


def from_graph(model: torch.nn.Module, prompt: torch.Tensor, steps: int) -> Callable[[], Decode]:
    length = prompt.shape[1] + steps
    cache = StaticCache(config=model.config, max_cache_len=length)
    token, position = prompt[:, :1].clone(), torch.zeros_like(prompt[:, :1])

    def prefill() -> None:
        cache.reset()
        token.copy_(model(prompt, past_key_values=cache).logits[:, -1:].argmax(-1))
        position.fill_(prompt.shape[1])

    def step() -> torch.Tensor:
        mask = (torch.arange(length, device=prompt.device) <= position).view(1, 1, 1, length)
        scores = model(token, attention_mask=mask, position_ids=position, past_key_values=cache).logits
        token.copy_(scores.argmax(-1))
        position.add_(1)
        return scores

    # The steps that are not captured also compile and load the kernels.
    prefill()
    wanted = [step() for _ in range(2)][-1]
    prefill()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        found = step()
    graph.replay()
    graph.replay()
    if not worst_error(found.float(), wanted.float()) < 1e-3:
        sys.exit("the graph's logits differ from those of the same steps without it")

    def decode() -> None:
        for _ in range(steps):
            graph.replay()

    def start() -> Decode:
        prefill()
        return decode

    return start


def tokens_a_second(start: Callable[[], Decode], steps: int) -> float:
    """`start` runs the prompt, which is not timed."""
    seconds = []
    for _ in range(ROUNDS):
        decode = start()
        torch.cuda.synchronize()
        began = time.perf_counter()
        decode()
        torch.cuda.synchronize()
        seconds.append(time.perf_counter() - began)
    return steps / statistics.median(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--format", default="uint4")
    parser.add_argument("--group", type=int, help="(default for uint4: 128)")
    parser.add_argument("--head", action="store_true", help="convert the output layer too")
    parser.add_argument("--prompt", type=int, default=128, help="the tokens before decoding")
    parser.add_argument("--steps", type=int, default=32, help="the tokens that each round decodes")
    parser.add_argument("--device", default="cuda")
    args = parser.parse_args()
    args.group = args.group or (128 if args.format == "uint4" else None)

    converted, exact = map(deepened, one_block_models(args))
    prompt = torch.randint(exact.config.vocab_size, (1, args.prompt), device=args.device)
    wanted = logits(exact, prompt)
    models = {"bf16": in_bf16(exact), args.format: converted}

    # Rounding the activations to bf16 is most of the error in both, so the bf16 model shows what is to be expected.
    errors = {name: worst_error(logits(model, prompt), wanted) for name, model in models.items()}
    print("The worst token's relative error in its logits, against float32 on the dequantized weights:")
    print(", ".join(f"{name} {error:.4f}" for name, error in errors.items()), flush=True)
    if not errors[args.format] <= 1.5 * errors["bf16"]:
        sys.exit("the converted model's logits are wrong")

    sizes = {name: sum(it.nbytes for it in model.state_dict().values()) / 1e9 for name, model in models.items()}
    print(f"{'':22}", *(f"{name:>8}" for name in models))
    print(f"{'GB of weights':22}", *(f"{size:8.2f}" for size in sizes.values()))
    for way, prepare in ("CUDA graph", from_graph), ("eager", eager):
        rates = [tokens_a_second(prepare(model, prompt, args.steps), args.steps) for model in models.values()]
        print(f"{f'Tokens/s, {way}':22}", *(f"{rate:8.1f}" for rate in rates), flush=True)


if __name__ == "__main__":
    # cuDNN's attention builds a plan for each new length, which would be most of an eager step.
    with torch.no_grad(), sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]):
        main()
