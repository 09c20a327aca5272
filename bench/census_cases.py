"""The calls that the census records: those that the other scripts time, and more of them from eight public libraries.

A case is named after the function that it calls, as in `library_cases`. The tensors have shapes and no values.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

import inference_cases
import library_cases

DEVICE = "meta"
WIDTH = 4096


class Inputs(library_cases.Inputs):
    def fixed(self, *shape: int, dtype: torch.dtype = torch.bfloat16) -> Tensor:
        """A tensor that has no gradient."""
        return torch.empty(shape, dtype=dtype, device=self.device)

    def floats(self, *shape: int) -> Tensor:
        return self.fixed(*shape, dtype=torch.float32)

    def integers(self, *shape: int) -> Tensor:
        return self.fixed(*shape, dtype=torch.int32)

    def bytes(self, *shape: int) -> Tensor:
        return self.fixed(*shape, dtype=torch.uint8)

    def fp8(self, *shape: int) -> Tensor:
        return self.fixed(*shape, dtype=torch.float8_e4m3fn)

    def per_head(self, size: int, count: int) -> list[Tensor]:
        return [self.draw(self.batch, self.length, self.heads, size) for _ in range(count)]

    def heads_first(self, size: int = 128) -> list[Tensor]:
        return [self.draw(self.batch, self.heads, self.length, size) for _ in range(3)]

    def pages(self) -> list[Tensor]:
        """Caches of keys and values, with pages of 32 tokens."""
        return [self.fixed(1024, 32, 8, 128) for _ in range(2)]

    def angles(self) -> list[Tensor]:
        return [self.fixed(self.length, 128) for _ in range(2)]


Arguments = Callable[[Inputs], list[Any]]
TRITON_OPS = "bitsandbytes.backends.triton.ops"
NIBBLES = "conch.ops.quantization.bitsandbytes.functional"
ATTENTION = "torchao.prototype.attention.quantization"
BLOCKWISE = "torchao.prototype.blockwise_fp8_training.kernels"

MORE_CASES: dict[str, Arguments] = {
    "liger.dyt": lambda x: [x.matrix(), x.draw(1), x.vector(), x.vector()],
    "liger.modulated_rms_norm": lambda x: [x.matrix(), x.vector(), x.matrix(), x.matrix()],
    "liger.qwen2vl_mrope": lambda x: [*x.rope()[:2], *[x.fixed(3, x.batch, x.length, 128)] * 2, [16, 24, 24]],
    "liger.attn_res": lambda x: [x.draw(8, x.batch, x.length, WIDTH), x.vector(), x.vector()],
    "liger.mhc_pre": lambda x: [x.draw(x.rows, 4, WIDTH), x.draw(x.rows, 4, dtype=torch.float32)],
    "liger.multi_token_attention": lambda x: [x.draw(2, 8, 1024, 1024), x.draw(8, 8, 3, 3), None, 1, 1],
    "liger.fused_neighborhood_attention": lambda x: x.heads_first(64),

    "fla.ops.chunk_rwkv6": lambda x: [*x.per_head(64, 3), x.gate(64), x.draw(x.heads, 64)],
    "fla.ops.chunk_rwkv7": lambda x: x.per_head(64, 6),
    "fla.ops.chunk_abc": lambda x: x.per_head(64, 4),
    "fla.ops.parallel_based": lambda x: [*x.per_head(16, 2), *x.per_head(64, 1)],
    "fla.ops.parallel_stickbreaking_attn": lambda x: x.per_head(64, 3),
    "fla.ops.fused_recurrent_delta_rule": lambda x: [*x.qkv(), x.beta()],
    "fla.ops.fused_recurrent_rwkv6": lambda x: [*x.per_head(64, 3), x.gate(64), x.draw(x.heads, 64)],
    "fla.ops.fused_recurrent_hgrn": lambda x: [x.draw(x.batch, x.length, WIDTH) for _ in range(2)],
    "fla.modules.rotary.ops.rotary_embedding": lambda x: [*x.per_head(128, 1), *[x.fixed(x.length, 64)] * 2],
    "fla.modules.norm.fused_norm_gate.rms_norm_gated": lambda x: [*x.per_head(128, 2), x.draw(128), None],
    "fla.modules.fused_cross_entropy.ops.cross_entropy_loss": lambda x: [x.draw(x.rows, x.vocabulary), x.labels()],
    "fla.modules.token_shift.ops.token_shift": lambda x: [x.draw(x.batch, x.length, WIDTH)],
    "fla.modules.causal_conv1d.ops.causal_conv1d": lambda x: [x.draw(x.batch, x.length, WIDTH), x.draw(WIDTH, 4)],

    "cut_cross_entropy.cce_lse_forward.cce_lse_forward_kernel": lambda x: [
        x.fixed(x.rows, WIDTH), x.fixed(x.vocabulary, WIDTH)],
    "cut_cross_entropy.indexed_dot.indexed_neg_dot_forward_kernel": lambda x: [
        x.fixed(x.rows, WIDTH), x.fixed(x.vocabulary, WIDTH), x.labels()],
    "cut_cross_entropy.cce_backward.cce_backward_kernel": lambda x: [
        x.floats(x.rows), x.matrix(), x.draw(x.vocabulary, WIDTH), x.floats(x.rows), None, None, 2**-12, x.labels()],

    f"{TRITON_OPS}.quantize_blockwise": lambda x: [x.fixed(WIDTH, WIDTH), x.floats(256), 256],
    f"{TRITON_OPS}.dequantize_blockwise": lambda x: [
        x.bytes(WIDTH, WIDTH), x.floats(WIDTH * 16), x.floats(256), 256, torch.bfloat16],
    **{f"{TRITON_OPS}.quantize_4bit:{kind}": partial(lambda kind, x: [
        x.fixed(WIDTH, WIDTH), 64, kind, torch.uint8], kind) for kind in ["nf4", "fp4"]},
    **{f"{TRITON_OPS}.dequantize_4bit:{kind}": partial(lambda kind, x: [
        x.bytes(WIDTH * WIDTH // 2, 1), x.floats(WIDTH * 64), 64, kind, [WIDTH, WIDTH], torch.bfloat16], kind)
       for kind in ["nf4", "fp4"]},
    f"{TRITON_OPS}.optimizer_update_8bit_blockwise": lambda x: [
        "adam", *[x.fixed(WIDTH, WIDTH)] * 2, *[x.bytes(WIDTH, WIDTH)] * 2, 0.9, 0.99, 0.0, 0.0, 1e-8, 2, 1e-3,
        *[x.floats(256)] * 2, *[x.floats(WIDTH * 16)] * 2],
    f"{TRITON_OPS}.optimizer_update_32bit": lambda x: [
        "adam", *[x.fixed(WIDTH, WIDTH)] * 2, *[x.floats(WIDTH, WIDTH)] * 2, x.floats(1), 1.0, 1.0, 0.9, 0.99, 0.0, 0.0,
        1e-8, 0.1, 2, 1e-3, 1.0],

    "conch.ops.activation.silu_and_mul.silu_and_mul": lambda x: [x.fixed(x.rows, WIDTH)],
    "conch.ops.normalization.rms_norm.rms_norm": lambda x: [x.fixed(x.rows, WIDTH), x.fixed(WIDTH), 1e-6],
    "conch.ops.normalization.rms_norm.fused_add_rms_norm": lambda x: [
        *[x.fixed(x.rows, WIDTH)] * 2, x.fixed(WIDTH), 1e-6],
    "conch.ops.normalization.gemma_rms_norm.gemma_rms_norm": lambda x: [x.fixed(x.rows, WIDTH), x.fixed(WIDTH), 1e-6],
    "conch.ops.embedding.rotary_embedding.rotary_embedding": lambda x: [
        x.labels(), *[x.fixed(x.rows, WIDTH)] * 2, 128, x.fixed(x.length, 128)],
    "conch.ops.quantization.int8.scaled_int8_quant": lambda x: [x.fixed(x.rows, WIDTH), x.floats(1)],
    "conch.ops.quantization.gemm.scaled_gemm": lambda x: [
        x.fixed(x.rows, WIDTH, dtype=torch.int8), x.fixed(WIDTH, WIDTH, dtype=torch.int8).T, x.floats(x.rows, 1),
        x.floats(WIDTH, 1), torch.bfloat16],
    "conch.ops.quantization.gemm.mixed_precision_gemm": lambda x: [
        x.fixed(x.rows, WIDTH, dtype=torch.float16), x.integers(WIDTH // 8, WIDTH),
        x.fixed(WIDTH // 128, WIDTH, dtype=torch.float16), None, 4, 8, 128],
    f"{NIBBLES}.quantize_4bit": lambda x: [x.fixed(WIDTH, WIDTH)],
    "conch.ops.attention.paged_attention.paged_attention": lambda x: [
        x.fixed(64, 32, 128), *x.pages(), x.integers(64, 128), x.integers(64)],
    "conch.ops.attention.varlen_attention.varlen_attention": lambda x: [
        x.fixed(x.rows, 32, 128), *x.pages(), x.integers(9), 1024, x.integers(8), 4096, x.integers(8, 128), None, True],
    "conch.ops.vllm.reshape_and_cache.reshape_and_cache": lambda x: [
        *[x.fixed(x.rows, 8, 128)] * 2, *x.pages(), x.labels()],
    "conch.ops.vision.bev_pool.bev_pool": lambda x: [
        x.floats(x.rows, 64), x.integers(x.rows, 4), *[x.integers(1024)] * 2, 4, 1, 128, 128],

    f"{ATTENTION}.triton_qkv_quantization.triton_fp8_sdpa_quantize": Inputs.heads_first,
    f"{ATTENTION}.triton_hadamard_qkv_quantization.triton_fp8_hadamard_sdpa_quantize": Inputs.heads_first,
    f"{ATTENTION}.triton_rope_qkv_quantization.triton_fp8_rope_sdpa_quantize": lambda x: [
        *x.per_head(128, 3), *x.angles()],
    **{f"{BLOCKWISE}.triton_fp8_blockwise_{what}": lambda x: [x.fixed(x.rows, WIDTH)] for what in [
        "act_quant_lhs", "act_quant_rhs", "act_quant_transposed_lhs", "weight_quant_rhs"]},
    f"{BLOCKWISE}.triton_fp8_gemm_1x128_128x128": lambda x: [
        x.fp8(x.rows, WIDTH), x.fp8(WIDTH, WIDTH).T, x.floats(32, x.rows).T, x.floats(32, 32).T],
    "torchao.prototype.hqq.mixed_mm.triton_mixed_mm": lambda x: [
        x.fixed(x.rows, WIDTH), x.bytes(WIDTH // 2, WIDTH), *[x.fixed(WIDTH // 128, WIDTH)] * 2, 128],
    "torchao.prototype.quantized_training.int8_mm.scaled_int8_mm_cuda": lambda x: [
        x.fixed(x.rows, WIDTH, dtype=torch.int8), x.fixed(WIDTH, WIDTH, dtype=torch.int8).T, x.fixed(x.rows),
        x.fixed(WIDTH)],
    "torchao.prototype.mx_formats.kernels.triton_mx_block_rearrange": lambda x: [x.bytes(x.rows, 128)],
}


def call(name: str, arguments: Arguments) -> None:
    inputs = Inputs(DEVICE)
    library_cases.forward_and_backward(name, arguments(inputs), inputs)


def short(name: str) -> str:
    """The library and the function, without the modules between them."""
    return f"{name.partition('.')[0]}.{name.rpartition('.')[2]}".replace(":", "_")


CASES: dict[str, Callable[[], object]] = {
    **{name: partial(inference_cases.run, name, DEVICE) for name in inference_cases.CASES},
    **{short(name): partial(call, name, arguments) for name, arguments in (library_cases.CASES | MORE_CASES).items()},
}
