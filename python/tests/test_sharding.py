"""Two processes that share layers. They talk through a file and the loopback, and use one GPU or the fake driver."""

import copy
import datetime
import os

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("transformers", minversion="5.17")

import torch.distributed as dist

from staging import choose_device
from tiny_models import build, error, logits, rounded
from warploom.torch import ColumnParallel, Linear, RowParallel, Weights, convert, shard


def check_layers(device):
    torch.manual_seed(0)
    weights = Weights.quantize(torch.randn(80, 192).half(), "uint4", group=64, bias=10 * torch.randn(80))
    layer, x = Linear(weights, device=device), torch.randn(2, 3, 192).half()
    wanted = x.float() @ weights.dequantize().T + weights.bias
    # Half of the columns is one and a half groups.
    for sharded, given, part in [
        (ColumnParallel(layer), x, wanted.chunk(2, -1)[dist.get_rank()]),
        (ColumnParallel(layer, gather=True), x, wanted),
        (RowParallel(layer), x.chunk(2, -1)[dist.get_rank()], wanted),
        (RowParallel(layer, split=True), x, wanted),
    ]:
        assert sharded.part.in_features * sharded.part.out_features == 80 * 192 // 2
        assert error(sharded(given.to(device)).float().cpu(), part) < 2e-3

    assert ColumnParallel(Linear(weights, accumulator="f16")).part.accumulator == "f16"
    with pytest.raises(RuntimeError, match="a sharded layer has no gradients"):
        ColumnParallel(layer)(x.to(device).requires_grad_()).sum().backward()
    with pytest.raises(ValueError, match="79 output features cannot be divided evenly among 2"):
        ColumnParallel(Linear(weights.select_rows(0, 79)))
    with pytest.raises(ValueError, match="relu, which must come after the sum"):
        RowParallel(Linear(weights, activation="relu"))


def check_model(device, name, sharded_count, skip=(), plan=None, **changes):
    model = build(name, **changes).to(device)
    original = copy.deepcopy(model)
    converted = convert(model, "uint4", group=32, skip=skip, progress=False).converted
    report = shard(model, plan=plan)
    assert len(report.converted) == sharded_count, report
    assert error(logits(model), logits(rounded(original, converted, "uint4", 32))) < 5e-3
    with pytest.raises(ValueError, match="sharded already"):
        shard(model, plan=plan)
    return report


def check_models(device):
    # With biases, and with layers of floats beside quantized ones.
    check_model(device, "qwen2", 8, skip=["v_proj", "down_proj"])
    for experts in 2, 4:
        report = check_model(device, "mixtral", 6, num_local_experts=experts)
        assert report.converted["model.layers.0.mlp.experts"] == "by expert"
    one_head = check_model(device, "llama", 4, num_key_value_heads=1)
    assert "heads of `k_proj` cannot be divided" in one_head.left["model.layers.0.self_attn.o_proj"]
    plan = {"*.c_fc": "colwise", "*.mlp.c_proj": "rowwise", "*.c_attn": "colwise"}
    assert "needs the styles" in check_model(device, "gpt2", 2, plan=plan).left["transformer.h.0.attn.c_attn"]

    for plan, cause in [(None, "nothing to shard"), ({"*": "rows"}, "the style 'rows'")]:
        with pytest.raises(ValueError, match=cause):
            shard(torch.nn.Sequential(torch.nn.Linear(4, 4)), plan=plan)


def work(rank, store):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", f"file://{store}", datetime.timedelta(minutes=5), world_size=2, rank=rank)
    device = choose_device(setattr)
    check_layers(device)
    check_models(device)
    dist.destroy_process_group()


def test_two_processes_give_the_results_of_one(tmp_path, monkeypatch):
    # This skips the test if there is no driver.
    choose_device(monkeypatch.setattr)
    torch.multiprocessing.spawn(work, (tmp_path / "store",), nprocs=2)


def test_sharding_needs_a_process_group():
    with pytest.raises(ValueError, match="init_process_group"):
        shard(build("llama"))
