"""Transformers models of one or two blocks, with random weights."""

import copy

import torch
import transformers

from warploom.torch import Weights

_DECODER = dict(hidden_size=64, intermediate_size=128, num_attention_heads=2, num_key_value_heads=2, head_dim=32)
CONFIGS = {
    "llama": dict(_DECODER, tie_word_embeddings=False),
    "qwen2": dict(_DECODER, tie_word_embeddings=True),
    "gpt2": dict(n_embd=64, n_head=2, n_positions=32),
    "mixtral": dict(_DECODER, num_local_experts=4, num_experts_per_tok=2),
    "qwen2_moe": dict(_DECODER, num_experts=4, num_experts_per_tok=2, moe_intermediate_size=64,
                      shared_expert_intermediate_size=128),
    "gpt_oss": dict(_DECODER, num_local_experts=4, num_experts_per_tok=2),
}
TOKENS = torch.tensor([[5, 17, 80, 3, 42]])


def build(name, dtype=torch.half, **changes):
    sizes = dict(vocab_size=96, num_hidden_layers=1, bos_token_id=None, eos_token_id=None) | CONFIGS[name] | changes
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(name, **sizes), dtype=dtype)
    # Transformers' own weights are so small that a wrong layer would hardly show in the logits, and its biases are 0.
    for key, parameter in model.named_parameters():
        if parameter.dim() > 1 or key.endswith("bias"):
            parameter.data.normal_(std=0.15)
    return model.eval()


def rounded(model, names, format, group=None):
    """A copy in floats, in which the named modules have the values that quantizing gives them."""
    model = copy.deepcopy(model)
    for module in map(model.get_submodule, names):
        is_transposed = getattr(module, "is_transposed", False) or type(module).__name__ == "Conv1D"
        for key, parameter in module.named_parameters():
            if not key.endswith("bias"):
                weight = parameter.data.mT if is_transposed else parameter.data
                weight.copy_(Weights.quantize(weight, format, group=group).dequantize())
    return model


def logits(model):
    with torch.no_grad():
        return model(TOKENS.to(model.device)).logits.float().cpu()


def error(found, wanted):
    assert found.shape == wanted.shape
    return float((found - wanted).norm() / wanted.norm())
