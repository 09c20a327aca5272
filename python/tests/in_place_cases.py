"""PyTorch functions that update tensors in place and mix types, so that one buffer is read and written in two layouts.

Each update moves its values far, so that a read which comes after the write is far off. The arithmetic is in f32,
where eager and compiled code round alike.
"""

import torch
from torch.nn import functional

F64, F32, F16, BF16, FP8 = torch.float64, torch.float32, torch.float16, torch.bfloat16, torch.float8_e4m3fn
CASES = {}
"""Each function, and what makes its arguments from a `Draw`."""


class Draw:
    """Seeded tensors of multiples of 1/4 between -4 and 4, or of whole numbers, which every type holds exactly."""

    def __init__(self, device, rows, columns):
        self.device, self.rows, self.columns = device, rows, columns
        self.generator = torch.Generator(device).manual_seed(0)

    def __call__(self, dtype, *shape):
        whole = torch.randint(-16, 17, shape or (self.rows, self.columns), device=self.device, generator=self.generator)
        return (whole / 4 if dtype.is_floating_point else whole).to(dtype)

    def row(self, dtype):
        return self(dtype, self.columns)

    def narrow(self, dtype):
        """Rows that are short enough for a reduction with no loop."""
        return self(dtype).view(-1, 512).clone()

    def half_of_the_rows(self):
        return torch.randperm(self.rows, device=self.device, generator=self.generator)[:self.rows // 2]


def case(*dtypes, arguments=None):
    def register(function):
        CASES[function] = arguments or (lambda draw: [draw(dtype) for dtype in dtypes])
        return function
    return register


@case(F32, F32)
def change_since_last(previous, x):
    change = (x - previous).bfloat16()
    previous.copy_(x)
    return change


@case(F32, BF16)
def swap(wide, narrow):
    old = wide.bfloat16()
    wide.copy_(narrow)
    narrow.copy_(old)


@case(F32, F32, BF16, BF16)
def sgd_with_master_weights(master, momentum, weights, gradient):
    momentum.mul_(0.5).add_(gradient)
    master.sub_(momentum, alpha=0.25)
    weights.copy_(master)


@case(BF16, F32, F32, BF16)
def adamw(weights, mean, square, gradient):
    mean.lerp_(gradient.float(), 0.25)
    square.abs_().mul_(0.5).addcmul_(gradient.float(), gradient.float(), value=0.5)
    weights.copy_(weights.float() * 0.75 - mean / (square.sqrt() + 0.125))


@case(F32, BF16, F16)
def lion(weights, momentum, gradient):
    weights.sub_((momentum.float() * 0.75 + gradient.float() * 0.25).sign())
    momentum.copy_(momentum.float() * 0.5 + gradient.float() * 0.5)


@case(F32, BF16)
def moving_average(average, weights):
    drift = (weights - average).half()
    average.lerp_(weights.float(), 0.5)
    return drift


@case(F32, BF16)
def quantize_with_error_feedback(error, gradient):
    total = error + gradient
    codes = total.floor()
    error.copy_(total - codes)
    return codes.to(torch.int8)


@case(F32, F16)
def running_maximum(best, x):
    improved = x > best
    best.copy_(torch.maximum(best, x))
    return improved


@case(torch.int64, torch.int8)
def counters(counts, steps):
    before = counts.to(torch.int8)
    counts.add_(steps)
    return before


@case(F64, F16)
def sums_in_f64(total, x):
    before = total.half()
    total.add_(x)
    return before


@case(F32, BF16, BF16)
def gated_state(state, gate, x):
    keep = gate.float().sigmoid()
    state.mul_(keep).add_((1 - keep) * x)
    return state.tanh().bfloat16()


@case(arguments=lambda draw: [draw(F32), draw(BF16), draw.row(BF16)])
def residual_and_rms_norm(residual, x, weight):
    residual.add_(x)
    return (residual * residual.square().mean(-1, keepdim=True).add(1e-6).rsqrt() * weight).bfloat16()


@case(arguments=lambda draw: [draw.narrow(F32), draw.narrow(F16)])
def residual_and_layer_norm_over_the_input(residual, x):
    residual.add_(x)
    x.copy_(functional.layer_norm(residual, residual.shape[-1:]))


@case(F32)
def softmax_over_the_logits(logits):
    shifted = (logits - logits.amax(-1, keepdim=True)).bfloat16()
    logits.copy_(logits.softmax(-1) * 1024)
    return shifted


@case(arguments=lambda draw: [draw.narrow(F32)])
def scale_rows_and_keep_the_old(x):
    old = x.to(FP8)
    x.div_(x.abs().amax(-1, keepdim=True))
    return old


@case(arguments=lambda draw: [draw(BF16), draw.row(F32)])
def centre_columns_and_track_their_mean(x, running_mean):
    mean = x.float().mean(0)
    running_mean.lerp_(mean, 0.5)
    x.copy_(x - mean)


@case(F32)
def clip_by_the_global_maximum(gradient):
    unclipped = gradient.bfloat16()
    gradient.mul_(1 / gradient.abs().max())
    return unclipped


@case(arguments=lambda draw: [draw.narrow(F32), draw.narrow(BF16)])
def running_sums(total, x):
    before = total.half()
    total.copy_((total + x).cumsum(-1))
    return before


@case(arguments=lambda draw: [draw(BF16), draw(F32, draw.rows // 2, draw.columns), draw.half_of_the_rows()])
def evict_from_a_kv_cache(cache, new, slots):
    evicted = cache[slots].float()
    cache.index_copy_(0, slots, new.bfloat16())
    return evicted


@case(arguments=lambda draw: [draw(FP8), draw(BF16, draw.rows // 2, draw.columns)])
def append_to_an_fp8_kv_cache(cache, new):
    cache[-len(new):] = new.to(FP8)
    return cache.float().sum(-1)


@case(arguments=lambda draw: [draw(BF16), draw(F32, draw.rows, draw.columns // 2)])
def rotate_halves(x, angles):
    low, high = x.float().chunk(2, -1)
    x.copy_(torch.cat([low * angles.cos() - high * angles.sin(), high * angles.cos() + low * angles.sin()], -1))


@case(F32)
def even_columns_take_the_odd(x):
    gap = (x[:, ::2] - x[:, 1::2]).bfloat16()
    x[:, ::2].add_(x[:, 1::2])
    return gap


@case(arguments=lambda draw: [draw(F32), draw(BF16, draw.columns, draw.rows)])
def add_a_transpose(x, y):
    old = x.T.bfloat16().contiguous()
    x.add_(y.T)
    return old


@case(arguments=lambda draw: [draw(F32).T, draw(F16, draw.columns, draw.rows)])
def update_a_transposed_view(x, y):
    gap = y - x.half()
    x.copy_(y)
    return gap


@case(F32)
def flip_signs_as_bits(x):
    old = x.half()
    x.view(torch.int32).bitwise_xor_(-2**31)
    return old


@case(arguments=lambda draw: [[draw(dtype), draw.narrow(dtype), draw.row(dtype)] for dtype in (F32, BF16, BF16)])
def foreach_sgd(masters, weights, gradients):
    torch._foreach_add_(masters, gradients, alpha=-0.5)
    torch._foreach_copy_(weights, masters)


@case(arguments=lambda draw: [[draw(dtype), draw.row(dtype)] for dtype in (F32, F16)])
def foreach_moving_average(averages, weights):
    drifts = torch._foreach_sub(weights, averages)
    torch._foreach_add_(averages, drifts, alpha=0.5)
    return [drift.bfloat16() for drift in drifts]


@case(arguments=lambda draw: [draw(F32), draw(F16, draw.rows, 64).round(), draw(F16, 64, draw.columns).round()])
def accumulate_a_matmul(total, a, b):
    before = total.bfloat16()
    total.add_(a @ b)
    return before
