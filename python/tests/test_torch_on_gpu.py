import pytest

torch = pytest.importorskip("torch")
if not torch.cuda.is_available():
    pytest.skip("needs a GPU", allow_module_level=True)

import grouped_cases
import warploom.torch


@pytest.fixture(autouse=True)
def seeded(monkeypatch, tmp_path):
    monkeypatch.setenv("WARPLOOM_CACHE", str(tmp_path))
    torch.manual_seed(0)


def draw(*shape, dtype=torch.bfloat16):
    return torch.randn(shape, device="cuda").to(dtype)


def assert_near(found, wanted, tolerance=5e-3):
    assert found.shape == wanted.shape
    assert (found.double() - wanted).norm() <= tolerance * wanted.norm()


@pytest.mark.parametrize("m, n, k", [(256, 512, 256), (1, 200, 4096), (77, 131, 93), (0, 8, 8), (8, 8, 0)])
def test_matmul(m, n, k):
    x, w, bias = draw(m, k), draw(n, k), draw(n)
    y = warploom.torch.matmul(x, w.T, bias, alpha=0.5, activation="relu")
    assert_near(y, (0.5 * x.double() @ w.double().T + bias).relu())


def test_matmul_of_views_and_batches():
    a, b = draw(40, 3, 73).transpose(0, 1)[..., 1:], draw(72, 100)[:, ::2]
    assert_near(warploom.torch.matmul(a, b, out_dtype=torch.float32), a.double() @ b.double(), 1e-5)


def test_matmul_with_scales():
    a, b = draw(64, 256, dtype=torch.float8_e4m3fn), draw(96, 256, dtype=torch.float8_e4m3fn).T
    a_scale, b_scale = draw(64, 1, dtype=torch.float32), draw(96, dtype=torch.float32)
    y = warploom.torch.matmul(a, b, a_scale=a_scale, b_scale=b_scale, out_dtype=torch.bfloat16)
    assert_near(y, (a.double() * a_scale) @ (b.double() * b_scale))


def test_a_tuned_matmul_on_a_side_stream_and_in_a_graph():
    a, b, graph = draw(16, 8192), draw(8192, 128), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with warploom.torch.autotune():
        with torch.cuda.stream(torch.cuda.Stream()):
            assert_near(warploom.torch.matmul(a, b), a.double() @ b.double())
        with torch.cuda.graph(graph):
            y = warploom.torch.matmul(a, b, activation="relu")
    a.copy_(draw(16, 8192))
    graph.replay()
    assert_near(y, (a.double() @ b.double()).relu())


@pytest.mark.parametrize("format, group", [("uint4", 128), ("int8", None), ("mxfp4", None), ("nf4", None)])
@pytest.mark.parametrize("rows", [(1,), (3, 70)], ids=str)
def test_linear(format, group, rows):
    x, bias = draw(*rows, 512), draw(200)
    weights = warploom.torch.Weights.quantize(draw(200, 512), format, group=group, bias=bias)
    y = warploom.torch.Linear(weights).cuda()(x)
    assert_near(y, x.double() @ weights.dequantize().cuda().double().T + bias, 1e-2)


def test_the_shards_of_a_compiled_linear_add_up():
    x, bias = draw(5, 512), draw(200)
    weights = warploom.torch.Weights.quantize(draw(200, 512), "uint4", group=128, bias=bias)
    first, second = (warploom.torch.Linear(weights.select_columns(at, at + 256), device="cuda") for at in (0, 256))
    y = torch.compile(lambda x: first(x[:, :256]) + second(x[:, 256:]), fullgraph=True)(x)
    assert_near(y, x.double() @ weights.dequantize().cuda().double().T + bias, 1e-2)


@pytest.mark.parametrize("swiglu", [False, True])
@pytest.mark.parametrize("kind", grouped_cases.KINDS)
def test_grouped_lists(kind, swiglu):
    args, wanted = grouped_cases.case(kind, swiglu, "cuda")
    assert_near(getattr(warploom.torch, f"grouped_matmul{kind}{'_swiglu' * swiglu}")(*args), wanted, 1e-2)


def test_a_vector_of_scales_has_one_for_each_row_or_expert():
    # With these sizes, each could also be taken for blocks along K.
    x, w, ends = draw(4, 512), draw(2, 96, 512).mT, torch.tensor([2, 4], dtype=torch.int32, device="cuda")
    rows, experts, channels, bias = (draw(*shape, dtype=torch.float32) for shape in ([4], [2], [2, 96], [2, 96]))
    owner = torch.tensor([0, 0, 1, 1], device="cuda")
    plain = torch.einsum("mk,mkn->mn", x.double(), w.double()[owner]) * rows[:, None]
    stacked = warploom.torch.grouped_matmul_stacked
    assert_near(stacked(x, w, ends, x_scale=rows, w_scale=experts), plain * experts[owner, None])
    assert_near(stacked(x, w, ends, x_scale=rows, w_scale=channels, bias=bias), plain * channels[owner] + bias[owner])
    w8 = w.to(torch.float8_e4m3fn)
    listed = warploom.torch.grouped_matmul_fp8(x.chunk(2), w8.unbind(), [], rows.chunk(2), [])
    assert_near(listed, torch.einsum("mk,mkn->mn", x.double(), w8.double()[owner]) * rows[:, None])
    assert_near(warploom.torch.matmul(x, w[0], a_scale=rows), x.double() @ w[0].double() * rows[:, None])


def test_routed_experts_in_a_graph():
    x, w, router, graph = draw(10, 64), draw(3, 96, 64).mT, draw(20), torch.cuda.CUDAGraph()
    ends = torch.zeros(3, dtype=torch.int32, device="cuda")
    tokens = torch.randint(10, (20,), dtype=torch.int32, device="cuda")
    options = dict(sum_rows=10, out_dtype=torch.float32)
    with torch.cuda.graph(graph):
        y = warploom.torch.grouped_matmul_stacked(x, w, ends, tokens, tokens, router, **options)
    ends.copy_(torch.tensor([7, 7, 20]))
    graph.replay()
    results = torch.cat([x[tokens[:7]].double() @ w[0].double(), x[tokens[7:]].double() @ w[2].double()])
    assert_near(y, results.new_zeros(10, 96).index_add(0, tokens, results * router[:, None]), 1e-4)


def test_a_layer_trains_what_comes_before_it_under_autocast():
    weights = warploom.torch.Weights.quantize(draw(200, 512), "uint4", group=128)
    layer, exact = warploom.torch.Linear(weights, device="cuda"), weights.dequantize().cuda().double()

    def loss(x, w):
        with torch.autocast("cuda", torch.bfloat16):
            return layer(warploom.torch.matmul(x, w)).float().square().sum()

    x, w = draw(70, 64, dtype=torch.float32), draw(64, 512, dtype=torch.float32).requires_grad_()
    wanted = 2 * x.double().T @ (x.double() @ w.double() @ exact.T) @ exact
    for function in loss, torch.compile(loss, fullgraph=True, backend="aot_eager"):
        assert_near(torch.autograd.grad(function(x, w), w)[0], wanted, 2e-2)


def test_graphs_that_split_k_run_beside_each_other_and_beside_calls():
    inputs, b, graphs, results = draw(3, 16, 8192), draw(8192, 128), [], []
    warploom.torch.matmul(inputs[0], b)
    for a in inputs[:2]:
        graphs.append(torch.cuda.CUDAGraph())
        with torch.cuda.graph(graphs[-1]):
            results.append(warploom.torch.matmul(a, b))
    streams = [torch.cuda.Stream() for _ in graphs]
    for _ in range(50):
        for graph, stream in zip(graphs, streams):
            with torch.cuda.stream(stream):
                graph.replay()
        last = warploom.torch.matmul(inputs[2], b)
    torch.cuda.synchronize()
    assert_near(torch.stack([*results, last]), inputs.double() @ b.double())


def test_a_prepared_range_gives_the_bits_of_single_calls():
    x, w = draw(40, 256), draw(96, 256)
    wanted = [warploom.torch.matmul(x[:m], w.T) for m in (1, 17, 40)]
    warploom.torch.configure()
    with warploom.torch.prepare(range(41)):
        warploom.torch.matmul(x[:2], w.T)
    assert all(torch.equal(warploom.torch.matmul(x[:len(y)], w.T), y) for y in wanted)


def test_tuning_tries_the_callers_candidates(caplog):
    def wrong(a, b, *, out):
        torch.mm(a, b, out=out).add_(1)

    a, b = draw(32, 64), draw(48, 64).T
    warploom.torch.configure(candidates={"right": torch.mm, "wrong": wrong}, compile_budget=0)
    try:
        with caplog.at_level("DEBUG", "warploom"), warploom.torch.autotune():
            assert_near(warploom.torch.matmul(a, b), a.double() @ b.double())
    finally:
        warploom.torch.configure()
    assert "now right" in caplog.text and "right was passed over" not in caplog.text
    assert "wrong was passed over" in caplog.text
