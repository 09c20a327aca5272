"""Kernels whose values depend on memory order, on ptxas or on the hardware. With no GPU they are simulated."""

import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton", minversion="3.6")

import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

import warploom.triton
from test_triton import copy_block
from test_triton_options import powers_of_two

sys.path.append(str(Path(__file__).parents[2] / "bench"))
from everyday_kernels import one_loop_matmul


def accumulate(a, b, c_in, c_out, T, B: tl.constexpr):
    at = tl.arange(0, B)[:, None] * B + tl.arange(0, B)[None, :]
    for t in range(T):
        tl.store(c_out + at, tl.load(c_in + at) + tl.dot(tl.load(a + t * B * B + at), tl.load(b + t * B * B + at)))


def add_and_norm(x, residual_in, residual_out, y, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    value = tl.load(x + i).to(tl.float32) + tl.load(residual_in + i)
    tl.store(residual_out + i, value)
    tl.store(y + i, value * tl.rsqrt(tl.sum(value * value) / B))


def thin_dot(a, b, c, K):
    m, n, k = tl.arange(0, 16), tl.arange(0, 64), tl.arange(0, 128)
    acc = tl.zeros((16, 64), tl.float32)
    for k0 in range(0, K, 128):
        acc = tl.dot(tl.load(a + m[:, None] * K + k0 + k[None, :]), tl.load(b + n[None, :] * K + k0 + k[:, None]), acc)
    tl.store(c + m[:, None] * 64 + n[None, :], acc)


@pytest.fixture(autouse=True)
def strict(device):
    torch.manual_seed(0)
    warploom.triton.enable(strict=True)
    with torch.device(device):
        yield


def whole(*shape, dtype=torch.float32):
    return torch.randint(-3, 4, shape).to(dtype)


def test_a_persistent_matmul_with_sixteen_columns_in_a_tile():
    """ptxas 12.8 and 12.9 can delete a wgmma whose result only selects read."""
    a, b, c = whole(256, 64, dtype=torch.half), whole(64, 64, dtype=torch.half), whole(256, 64, dtype=torch.half)
    one_loop_matmul[(4,)](a, b, c, 256, 64, 64, 64, 16, 16, num_warps=4)
    assert torch.equal(c.double(), a.double() @ b.double().T)


def test_a_loop_that_sums_in_place():
    a, b, c = whole(4, 64, 64, dtype=torch.half), whole(4, 64, 64, dtype=torch.half), whole(64, 64)
    expected = c + (a.double() @ b.double()).sum(0)
    triton.jit(accumulate)[(1,)](a, b, c, c, 4, 64)
    assert torch.equal(c.double(), expected)


def test_a_residual_in_place(device):
    rows = 16384 if device == "cuda" else 2
    x, residual, y = (whole(rows, 4096, dtype=dtype) for dtype in (torch.bfloat16, torch.float32, torch.bfloat16))
    total = x + residual
    triton.jit(add_and_norm)[(rows,)](x, residual, residual, y, 4096, num_warps=8)
    assert torch.equal(residual, total)
    torch.testing.assert_close(y, (total * total.square().mean(1, True).rsqrt()).bfloat16())


def test_a_thin_fp8_dot_sums_in_f32():
    """On an H100 Triton is off by 8e-6, and the short accumulator of wgmma by 0.25."""
    a, b = (torch.rand(rows, 16384).to(torch.float8_e4m3fn) for rows in (16, 64))
    c, expected = whole(16, 64), a.double() @ b.double().T
    triton.jit(thin_dot)[(1,)](a, b, c, 16384)
    assert (c - expected).norm() / expected.norm() < 2e-5


def test_subnormal_powers_without_reflect_ftz():
    x, y = torch.tensor([-130.0, -149, -126, 3]), torch.ones(8)
    triton.jit(powers_of_two)[1,](x, y, 4, enable_reflect_ftz=False)
    assert y.tolist() == 2 * [2.0**-130, 2.0**-149, 2.0**-126, 8]


def copied(source):
    out = torch.ones(16, 32, dtype=source.base.dtype)
    triton.jit(copy_block)[1,](source, TensorDescriptor.from_tensor(out, [16, 32]))
    return out


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64], ids=str)
def test_a_descriptor_from_the_host_pads_with_nan(dtype):
    values = whole(10, 24, dtype=dtype)
    for padding, fill in [("nan", torch.nan), ("zero", 0)]:
        found = copied(TensorDescriptor.from_tensor(values, [16, 32], padding))
        wanted = torch.nn.functional.pad(values, (0, 8, 0, 6), value=fill)
        torch.testing.assert_close(found, wanted, rtol=0, atol=0, equal_nan=True)


@pytest.mark.skipif(not hasattr(TensorDescriptor, "round_f32_to_tf32"), reason="this Triton cannot round to tf32")
def test_a_descriptor_from_the_host_rounds_to_tf32():
    # Between 1 and 2, f16 has the numbers of tf32. Every eighth of these is a tie.
    values = 1 + torch.arange(16 * 32).view(16, 32) / 2**13
    found = copied(TensorDescriptor.from_tensor(values, [16, 32], round_f32_to_tf32=True))
    assert torch.equal(found, values.half().float())
