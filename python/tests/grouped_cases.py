"""Arguments for the ten grouped operators, and their results in float64."""

import torch

KINDS = ["", "_quant", "_quant_int4", "_fp8", "_mxfp4"]
ROWS, K, N = [5, 0, 70], 128, 48
E2M1 = [0, 0.5, 1, 1.5, 2, 3, 4, 6]


def weights(kind, device):
    """A matrix as it is stored, its scale, and the values that they stand for."""
    scale = (torch.rand(N, device=device) + 0.5) / 32
    if kind in ("_quant_int4", "_mxfp4"):
        codes = torch.randint(16, (K, N), device=device)
        stored = (codes[0::2] + 16 * codes[1::2]).to(torch.uint8)
        if kind == "_quant_int4":
            return stored, scale, torch.where(codes < 8, codes, codes - 16).double() * scale
        exponents = torch.randint(120, 124, (K // 32, N), device=device)
        values = torch.tensor(E2M1 + [-value for value in E2M1], device=device)[codes]
        return stored, exponents.to(torch.uint8), values.double() * 2.0 ** (exponents - 127).repeat_interleave(32, 0)
    dtype = {"": torch.bfloat16, "_quant": torch.int8, "_fp8": torch.float8_e4m3fn}[kind]
    stored = torch.randint(-8, 8, (N, K), device=device).to(dtype).T
    return stored, scale, stored.double() * (scale if kind else 1)


def case(kind, swiglu, device):
    x = [torch.randn(rows, K, device=device).bfloat16() for rows in ROWS]
    w, w_scale, values = map(list, zip(*(weights(kind, device) for _ in range(len(x) * (1 + swiglu)))))
    bias = [None, *torch.randn(len(w) - 1, N, device=device)]
    x_scale = [torch.rand(rows, 1, device=device) for rows in ROWS]

    def product(index):
        group = index // (1 + swiglu)
        return x[group].double() * (x_scale[group] if kind else 1) @ values[index] + (bias[index] if index else 0)

    products = [product(index) for index in range(len(w))]
    if swiglu:
        products = [torch.nn.functional.silu(gate) * up for gate, up in zip(products[0::2], products[1::2])]
    if "quant" in kind:
        return (x, w, w_scale, [], x_scale, [None] * len(x), bias, None), torch.cat(products)
    return ((x, w, w_scale, x_scale, bias, None) if kind else (x, w, bias)), torch.cat(products)
