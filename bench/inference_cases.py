"""Calls of the attention, expert and state-space kernels of vLLM, SGLang and flash-linear-attention.

Each goes through the library's own launching function, which picks the tiling. The imports are late, since the
libraries look at the GPU when they are imported.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
import triton.language as tl
from torch import Tensor

import library_cases

GROUP = 4  # query heads for each head of keys and values
SCALE_BLOCK = 128


class Inputs(library_cases.Inputs):
    def __init__(self, device: str) -> None:
        super().__init__(device)
        self.batch, self.length, self.heads, self.head = self.size((4, 4096, 32, 128), (2, 96, 4, 128))
        self.tokens = self.batch * self.length

    def size(self, full: tuple[int, ...], simulated: tuple[int, ...]) -> tuple[int, ...]:
        return full if self.is_full_size else simulated

    def unwritten(self, *shape: int, dtype: torch.dtype = torch.bfloat16) -> Tensor:
        return torch.full(shape, torch.nan, dtype=dtype, device=self.device)

    def integers(self, values: list[int] | range) -> Tensor:
        return torch.tensor(values, dtype=torch.int32, device=self.device)

    def starts(self, count: int, length: int) -> Tensor:
        """Where each of so many sequences starts, and where the last one ends."""
        return self.integers(range(0, count * length + 1, length))

    def shuffled(self, count: int) -> Tensor:
        return torch.randperm(count, generator=self.generator, device=self.device)

    def keys_and_values(self, *outer: int) -> list[Tensor]:
        return [self.draw(*outer, self.heads // GROUP, self.head) for _ in range(2)]


def vllm_prefill_attention(x: Inputs) -> list[Tensor]:
    from vllm.v1.attention.ops.triton_prefill_attention import context_attention_fwd

    q, (k, v) = x.draw(x.tokens, x.heads, x.head), x.keys_and_values(x.tokens)
    out = x.unwritten(*q.shape)
    context_attention_fwd(q, k, v, out, x.starts(x.batch, x.length), x.integers([x.length] * x.batch), x.length)
    return [out]


def vllm_unified_attention(x: Inputs) -> list[Tensor]:
    """The last quarter of each prompt, against a cache with pages of 16 tokens."""
    from vllm.v1.attention.ops.triton_unified_attention import unified_attention

    new, pages = x.length // 4, x.tokens // 16
    q, (k, v) = x.draw(x.batch * new, x.heads, x.head), x.keys_and_values(pages, 16)
    out, page_table = x.unwritten(*q.shape), x.shuffled(pages).int().view(x.batch, -1)
    unified_attention(q, k, v, out, x.starts(x.batch, new), new, x.integers([x.length] * x.batch), x.length,
                      softmax_scale=x.head**-0.5, causal=True, window_size=(-1, -1), block_table=page_table, softcap=0,
                      q_descale=None, k_descale=None, v_descale=None)
    return [out]


def sglang_encoder_attention(x: Inputs) -> list[Tensor]:
    """With heads of 64 and no causal mask, as in a vision encoder."""
    from sglang.kernels.ops.attention.prefill_attention import context_attention_fwd

    q, k, v = (x.draw(x.tokens, x.heads // 2, 64) for _ in range(3))
    out, lengths = x.unwritten(*q.shape), x.integers([x.length] * x.batch)
    context_attention_fwd(q, k, v, out, x.starts(x.batch, x.length), lengths, x.length, is_causal=False)
    return [out]


def sglang_extend_attention(x: Inputs) -> list[Tensor]:
    """The first half of each prompt is in the cache, where each token has a place of its own."""
    from sglang.kernels.ops.attention.extend_attention import extend_attention_fwd

    half = x.tokens // 2
    q, new, cached = x.draw(half, x.heads, x.head), x.keys_and_values(half), x.keys_and_values(half)
    out, starts = x.unwritten(*q.shape), x.starts(x.batch, x.length // 2)
    extend_attention_fwd(q, *new, out, *cached, starts, starts, x.shuffled(half), custom_mask=None, is_causal=True,
                         mask_indptr=None, max_len_extend=x.length // 2, k_scale=1.0, v_scale=1.0)
    return [out]


def sglang_decode_attention(x: Inputs) -> list[Tensor]:
    from sglang.kernels.ops.attention.decode_attention import decode_attention_fwd_grouped

    batch, splits = x.size((64, 8), (2, 2))
    q, cached = x.draw(batch, x.heads, x.head), x.keys_and_values(batch * x.length)
    out = x.unwritten(*q.shape)
    partial_sums = x.unwritten(batch, x.heads, splits, x.head, dtype=torch.float32)
    log_sums = x.unwritten(batch, x.heads, splits, dtype=torch.float32)
    decode_attention_fwd_grouped(q, *cached, out, x.starts(batch, x.length), x.shuffled(batch * x.length), partial_sums,
                                 log_sums, x.integers([splits] * batch), splits, x.head**-0.5, v_scale=1.0)
    return [out]


def expert_arguments(x: Inputs, experts: int, top_k: int, n: int, k: int, is_fp8: bool) -> dict[str, Any]:
    """The arguments that both libraries take, for the first product of a layer of experts."""
    tokens, experts, top_k, n, k = x.size((4096, experts, top_k, n, k), (40, 3, 2, 256, 512))
    # For bf16 this is the libraries' tuned tiling for an H100, and for fp8 their default.
    rows, columns, depth, group, warps, stages = (64, 128, 128, 32, 4, 3) if is_fp8 else (128, 256, 64, 1, 8, 4)
    config = {"BLOCK_SIZE_M": rows, "BLOCK_SIZE_N": columns, "BLOCK_SIZE_K": depth, "GROUP_SIZE_M": group,
              "num_warps": warps, "num_stages": stages}

    # The pairs of a token and an expert are sorted by expert, and each expert's are padded to whole tiles.
    weights, chosen = torch.rand(tokens, experts, generator=torch.Generator().manual_seed(0)).topk(top_k)
    pairs: list[int] = []
    expert_of_tile: list[int] = []
    for expert in range(experts):
        own = (chosen.flatten() == expert).nonzero().flatten().tolist()
        pairs += own + [chosen.numel()] * (-len(own) % rows)
        expert_of_tile += [expert] * -(-len(own) // rows)

    def scales(*shape: int) -> Tensor | None:
        return x.draw(*shape, then=torch.sigmoid, dtype=torch.float32) if is_fp8 else None

    dtype = torch.float8_e4m3fn if is_fp8 else torch.bfloat16
    return dict(
        A=x.draw(tokens, k, dtype=dtype), A_scale=scales(tokens, k // SCALE_BLOCK),
        B=x.draw(experts, n, k, dtype=dtype), B_scale=scales(experts, n // SCALE_BLOCK, k // SCALE_BLOCK),
        C=x.unwritten(tokens, top_k, n), topk_weights=weights.to(x.device), top_k=top_k, mul_routed_weight=False,
        sorted_token_ids=x.integers(pairs), expert_ids=x.integers(expert_of_tile),
        num_tokens_post_padded=x.integers([len(pairs)]), config=config, compute_type=tl.bfloat16,
        use_fp8_w8a8=is_fp8, block_shape=[SCALE_BLOCK] * 2 if is_fp8 else None,
        use_int8_w8a8=False, use_int8_w8a16=False, use_int4_w4a16=False, per_channel_quant=False)


MIXTRAL = 8, 2, 7168, 4096  # on each of four GPUs
QWEN3_30B = 128, 8, 1536, 2048


def vllm_experts(x: Inputs, model: tuple[int, int, int, int], is_fp8: bool) -> list[Tensor]:
    from vllm.model_executor.layers.fused_moe.fused_moe import invoke_fused_moe_triton_kernel

    arguments = expert_arguments(x, *model, is_fp8)
    invoke_fused_moe_triton_kernel(**arguments)
    return [arguments["C"]]


def sglang_experts(x: Inputs, model: tuple[int, int, int, int], is_fp8: bool) -> list[Tensor]:
    from sglang.kernels.ops.moe.fused_moe_triton_kernels import invoke_fused_moe_kernel

    arguments = expert_arguments(x, *model, is_fp8)
    # Of the chosen experts, only the number is read.
    chosen = torch.empty_like(arguments["topk_weights"], dtype=torch.int32)
    invoke_fused_moe_kernel(**arguments, bias=None, B_zp=None, topk_ids=chosen)
    return [arguments["C"]]


def vllm_mamba2(x: Inputs) -> list[Tensor]:
    from vllm.model_executor.layers.mamba.ops.ssd_combined import mamba_chunk_scan_combined_varlen

    batch, chunks, chunk, heads, groups = x.size((4, 8, 256, 128, 8), (1, 2, 128, 2, 1))
    tokens, head, state = batch * chunks * chunk, 64, 128
    values, out = x.draw(tokens, heads, head), x.unwritten(tokens, heads, head)
    steps = x.draw(tokens, heads, then=lambda step: step - 4)
    decay = x.draw(heads, then=lambda rate: -rate.exp(), dtype=torch.float32)
    into_state, from_state = x.draw(tokens, groups, state), x.draw(tokens, groups, state)
    states = mamba_chunk_scan_combined_varlen(
        values, steps, decay, into_state, from_state, chunk, x.starts(batch, chunks * chunk),
        x.starts(batch * chunks, chunk), last_chunk_indices=x.integers(range(chunks - 1, batch * chunks, chunks)),
        seq_idx=x.integers([index // chunks for index in range(batch * chunks)]), out=out,
        D=x.draw(heads, dtype=torch.float32), dt_softplus=True)
    return [out, states]


def fla_attention(x: Inputs) -> list[Tensor]:
    from fla.ops import parallel_attn

    return [parallel_attn(x.draw(x.batch, x.length, x.heads, x.head), *x.keys_and_values(x.batch, x.length))]


def fla_chunked(x: Inputs, name: str, gates: Callable[[Inputs], list[Tensor]]) -> list[Tensor]:
    import fla.ops

    x.heads //= 2
    return list(getattr(fla.ops, name)(*x.qkv(), *gates(x), output_final_state=True))


class Case(NamedTuple):
    run: Callable[[Inputs], list[Tensor]]
    has_autotuners: bool = False


CASES = {
    "vllm.prefill_attention": Case(vllm_prefill_attention),
    "vllm.unified_attention": Case(vllm_unified_attention),
    "vllm.experts": Case(partial(vllm_experts, model=MIXTRAL, is_fp8=False)),
    "vllm.experts_block_fp8": Case(partial(vllm_experts, model=QWEN3_30B, is_fp8=True)),
    "vllm.mamba2": Case(vllm_mamba2, True),
    "sglang.encoder_attention": Case(sglang_encoder_attention),
    "sglang.extend_attention": Case(sglang_extend_attention),
    "sglang.decode_attention": Case(sglang_decode_attention),
    "sglang.experts": Case(partial(sglang_experts, model=QWEN3_30B, is_fp8=False)),
    "sglang.experts_block_fp8": Case(partial(sglang_experts, model=MIXTRAL, is_fp8=True)),
    "fla.attention": Case(fla_attention),
    "fla.simple_gla": Case(partial(fla_chunked, name="chunk_simple_gla", gates=lambda x: [x.gate()]), True),
    "fla.gla": Case(partial(fla_chunked, name="chunk_gla", gates=lambda x: [x.gate(x.head)]), True),
    "fla.gated_delta_rule": Case(
        partial(fla_chunked, name="chunk_gated_delta_rule", gates=lambda x: [x.gate(), x.beta()]), True),
}


def run(name: str, device: str) -> list[Tensor]:
    with torch.no_grad():
        return CASES[name].run(Inputs(device))
