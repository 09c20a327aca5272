#!/usr/bin/env python3
"""Quantize a layer of a public model with two libraries, and check that `warploom linear` computes what they do.

    pip install torch transformers bitsandbytes compressed-tensors
    examples/real_layer.py target/release/warploom

It downloads the model from Hugging Face, and needs no GPU.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from bitsandbytes.functional import dequantize_4bit, quantize_4bit
from compressed_tensors.compressors import BaseCompressor
from compressed_tensors.quantization import QuantizationArgs, QuantizationScheme
from compressed_tensors.quantization.utils import calculate_qparams
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from safetensors.torch import load_file, save_file

# The tensors of a layer, and the values that its library unpacks them to.
Quantized = tuple[dict[str, torch.Tensor], torch.Tensor]


def nf4(weight: torch.Tensor) -> Quantized:
    packed, state = quantize_4bit(weight, blocksize=64, quant_type="nf4", compress_statistics=True)
    parts = {f"weight.{name}": tensor for name, tensor in state.as_dict(packed=True).items()}
    return parts | {"weight": packed}, dequantize_4bit(packed, state)


def int4(weight: torch.Tensor) -> Quantized:
    args = QuantizationArgs(num_bits=4, symmetric=False, strategy="group", group_size=64)
    groups = weight.unflatten(1, (-1, 64))
    scale, zero = calculate_qparams(groups.amin(-1), groups.amax(-1), args)
    compressor = BaseCompressor.get_value_from_registry("pack-quantized")
    scheme = QuantizationScheme(targets=["Linear"], weights=args)
    tensors = compressor.compress({"weight": weight, "weight_scale": scale, "weight_zero_point": zero}, scheme)
    return dict(tensors), compressor.decompress(tensors, scheme)["weight"]


def distance(found: torch.Tensor, wanted: torch.Tensor) -> float:
    return float((found.double() - wanted.double()).norm() / wanted.double().norm())


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("warploom", type=lambda text: Path(text).resolve(), help="the command")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--layer", default="model.layers.0.self_attn.k_proj")
    options = parser.parse_args()

    with safe_open(hf_hub_download(options.model, "model.safetensors"), "pt") as model:
        weight = model.get_tensor(f"{options.layer}.weight").float()
    x = torch.randn(4, weight.shape[1], generator=torch.Generator().manual_seed(0)).half()
    has_failed = False
    for library, quantize in ("bitsandbytes", nf4), ("compressed-tensors", int4):
        tensors, values = quantize(weight)
        with tempfile.TemporaryDirectory() as name:
            folder, layer = Path(name), ["--weights", "layer", "--layer", options.layer]
            named = {f"{options.layer}.{part}": tensor.contiguous() for part, tensor in tensors.items()}
            save_file(named, folder / "layer")
            save_file({"x": x}, folder / "x")
            subprocess.run([options.warploom, "pack", *layer, "--unpack", "--out", "plain"], cwd=folder, check=True)
            subprocess.run([options.warploom, "linear", *layer, "--args", "x", "--out", "y"], cwd=folder, check=True)
            loaded, y = load_file(folder / "plain")[f"{options.layer}.weight"], load_file(folder / "y")["y"]
            errors = distance(loaded, values), distance(y, x.double() @ values.double().T)
            loss = distance(y, x.float() @ weight.T)
        print(f"{library}: weights off by {errors[0]:.1e} and y by {errors[1]:.1e}; quantizing costs {loss:.1e}")
        has_failed |= not (errors[0] < 1e-6 and errors[1] < 2e-3)
    return has_failed


if __name__ == "__main__":
    sys.exit(main())
