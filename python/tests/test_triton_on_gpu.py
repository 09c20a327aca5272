"""What the simulated driver cannot show: Triton's native launcher, PyTorch's allocator, streams and graphs."""

from concurrent.futures import ThreadPoolExecutor

import pytest

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton", minversion="3.6")
if not torch.cuda.is_available():
    pytest.skip("needs a GPU", allow_module_level=True)

import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

import warploom.triton
from test_triton import add_blocks, is_ours, matmul, number_planes, refused

SIZE = 1024
product = triton.jit(matmul)


@pytest.fixture(autouse=True)
def strict():
    warploom.triton.enable(strict=True)
    yield
    warploom.triton.disable()


def factors():
    return torch.randint(-3, 4, (2, SIZE, SIZE), device="cuda").half()


def multiply(a, b, **options):
    c = torch.empty(SIZE, SIZE, device="cuda")
    product[SIZE // 128, SIZE // 128](a, b, c, SIZE, SIZE, 128, 128, 64, num_warps=8, **options)
    return c


def is_product(c, a, b):
    return torch.equal(c.double(), a.double() @ b.double())


@pytest.mark.parametrize("options", [{}, {"launch_pdl": True}, {"maxnreg": 168}], ids=str)
def test_launches_in_a_row(options):
    inputs = [factors() for _ in range(8)]
    results = [multiply(a, b, **options) for a, b in inputs]
    assert all(is_product(c, a, b) for c, (a, b) in zip(results, inputs))


def test_a_tensor_that_the_gpu_cannot_reach_is_refused():
    a, b = factors()
    assert is_product(multiply(a, b.cpu().pin_memory()), a, b)
    with pytest.raises(ValueError, match="cannot be accessed from Triton"):
        multiply(a, b.cpu())
    b.untyped_storage().resize_(0)
    with pytest.raises(ValueError, match="cannot be accessed from Triton"):
        multiply(b, b)


def test_threads_on_streams_of_their_own():
    def work(_):
        with torch.cuda.stream(torch.cuda.Stream()):
            inputs = [factors() for _ in range(8)]
            results = [multiply(a, b) for a, b in inputs]
            return all(is_product(c, a, b) for c, (a, b) in zip(results, inputs))

    multiply(*factors())
    with ThreadPoolExecutor(3) as threads:
        assert all(threads.map(work, range(3)))


def test_a_graph_keeps_its_tensor_maps():
    inputs, graph = factors(), torch.cuda.CUDAGraph()
    multiply(*inputs)
    with torch.cuda.graph(graph):
        c = multiply(*inputs)
    for _ in range(3):
        multiply(*factors())
        inputs.copy_(factors())
        graph.replay()
        assert is_product(c, *inputs)


def test_a_graph_keeps_its_scratch_memory():
    kernel, graph = triton.jit(number_planes), torch.cuda.CUDAGraph()
    x, other = torch.zeros(2, 300, 512, device="cuda")
    kernel[300,](other)
    with torch.cuda.graph(graph):
        kernel[300,](x)
    for _ in range(3):
        kernel[300,](other)
        x.zero_()
        graph.replay()
        assert (x.T == torch.arange(1, 301, device="cuda")).all()


def row_sums(x, sums, N: tl.constexpr):
    tl.store(sums + tl.program_id(0), tl.sum(tl.load(x + N * tl.program_id(0) + tl.arange(0, N))))


def test_a_row_has_the_same_bits_in_any_grid():
    kernel, x = triton.jit(row_sums), torch.randn(100_003, 128, device="cuda")
    few, all_rows = torch.zeros(2, len(x) + 1, device="cuda")
    kernel[3,](x, few, 128)
    assert "row_sums__packed" in kernel[len(x),](x, all_rows, 128).asm["ptx"]
    assert torch.equal(few[:3], all_rows[:3]) and not few[3:].any() and all_rows[-1] == 0
    torch.testing.assert_close(all_rows[:-1], x.sum(1))
    with pytest.raises(ValueError, match="cpu tensor"):
        kernel[3,](x.cpu(), few, 128)


def test_descriptors_from_the_host():
    values = torch.randint(100, (3, 48, 32), device="cuda").float()
    left, right, out = (TensorDescriptor.from_tensor(matrix, [16, 32]) for matrix in values)
    assert is_ours(triton.jit(add_blocks)[3,](left, 2.0, right, out))
    assert torch.equal(values[2], 2 * values[0] + values[1])


def test_a_refused_kernel_runs_through_triton():
    warploom.triton.enable()
    x, y = torch.ones(2, 64, device="cuda")
    assert not is_ours(triton.jit(refused)[1,](x, y, 64))
    assert y.tolist() == [3] * 64
