"""Whole models. Those that run need a GPU, or `runtime/tests/fake_driver/run`. Nothing is downloaded."""

import copy
import json
import logging
import pickle
import weakref

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers", minversion="5.17")

from safetensors.torch import load_file, save_file

from staging import choose_device
from tiny_models import CONFIGS, TOKENS, build, error, logits, rounded
from warploom.torch import Experts, Linear, Weights, convert, load_model

TOLERANCE = 5e-3
ATTENTION = [f"model.layers.0.self_attn.{letter}_proj" for letter in "qkvo"]
MLP = [f"model.layers.0.mlp.{word}_proj" for word in ("gate", "up", "down")]
EXPERTS = "model.layers.0.mlp.experts"
CONVERTED = {
    "llama": ATTENTION + MLP,
    "qwen2": ATTENTION + MLP,
    "gpt2": [f"transformer.h.0.{name}" for name in ("attn.c_attn", "attn.c_proj", "mlp.c_fc", "mlp.c_proj")],
    "mixtral": [*ATTENTION, EXPERTS],
    "qwen2_moe": [*ATTENTION, EXPERTS, *(name.replace("mlp.", "mlp.shared_expert.") for name in MLP)],
    "gpt_oss": [*ATTENTION, EXPERTS],
}


@pytest.fixture
def device(monkeypatch):
    return choose_device(monkeypatch.setattr)


@pytest.fixture
def warnings(caplog, monkeypatch):
    """What Transformers warns of, such as tensors that it missed or did not expect."""
    monkeypatch.setattr(logging.getLogger("transformers"), "propagate", True)
    return caplog


def load(folder, *args, device="cpu", **options):
    return load_model(folder, *args, device=device, progress=False, **options)


def assert_same_state(found, wanted):
    torch.testing.assert_close(dict(found.state_dict()), dict(wanted.state_dict()), rtol=0, atol=0)


@pytest.mark.parametrize("name", CONFIGS)
def test_a_converted_model_has_the_logits_of_its_dequantized_weights(name, device):
    model = build(name).to(device)
    original, wanted = logits(model), logits(rounded(model, CONVERTED[name], "uint4", 32))
    report = convert(model, "uint4", group=32, progress=False)
    assert sorted(report.converted) == sorted(CONVERTED[name])
    assert error(logits(model), wanted) < TOLERANCE < error(original, wanted) / 10


@pytest.mark.parametrize("name", ["llama", "mixtral"])
def test_a_converted_model_can_be_pickled_and_generates(name, device):
    model = build(name).to(device)
    reference = rounded(model, [*CONVERTED[name], "lm_head"], "int8")
    convert(model, "int8", head=True, progress=False)
    model = pickle.loads(pickle.dumps(model))
    found, wanted = (it.generate(TOKENS.to(device), max_new_tokens=3, do_sample=False) for it in (model, reference))
    assert isinstance(model.lm_head, Linear) and torch.equal(found, wanted)


@pytest.mark.parametrize("name", ["llama", "mixtral"])
def test_a_converted_model_traces_whole(name):
    model = build(name)
    convert(model, "int4", progress=False)
    program = torch.export.export(model, (TOKENS,), dict(use_cache=False, return_dict=False))
    graph = program.module().print_readable(False)
    calls = graph.count("warploom.linear"), graph.count("warploom.grouped_linear")
    assert calls == {"llama": (7, 0), "mixtral": (4, 2)}[name]


def test_the_report_says_what_was_left_and_why(capsys):
    report = convert(build("qwen2_moe", num_hidden_layers=2), "nf4", skip=["layers.*.self_attn.k_proj", "1.mlp"])
    assert "Converting layers: 100%" in capsys.readouterr().err
    for name, cause in [
        ("model.embed_tokens", "an embedding"),
        ("model.layers.0.self_attn.k_proj", "`skip` names it"),
        ("model.layers.1.mlp.shared_expert.up_proj", "`skip` names it"),
        ("model.layers.0.mlp.gate", "not known to be a plain linear layer"),
        ("model.layers.0.mlp.shared_expert_gate", "fewer than 64"),
        ("lm_head", "`head=True`"),
    ]:
        assert cause in report.left[name]
    assert "\n  model.layers.*.self_attn.q_proj (2): nf4 with f32 scales by 64\n" in str(report)
    assert "is also model.embed_tokens.weight" in convert(build("qwen2"), "nf4", head=True).left["lm_head"]


def test_layers_that_must_stay_as_they_are():
    class Doubled(torch.nn.Linear):
        def forward(self, x):
            return 2 * super().forward(x)

    class Peeking(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.seen, self.called = torch.nn.Linear(64, 64), torch.nn.Linear(64, 64)
            self.called.weight.data.fill_(1)

        def forward(self, x):
            return self.called(self.helper(x))

        def helper(self, x):
            return x @ self.seen.weight

    plain = {name: torch.nn.Linear(64, 64) for name in ("hooked", "infinite", "first", "second")}
    model = torch.nn.ModuleDict(plain | dict(doubled=Doubled(64, 64), peeking=Peeking()))
    model["encoder"] = torch.nn.TransformerEncoderLayer(64, 2, 64)
    model.hooked.register_forward_hook(lambda *_: None)
    model.infinite.weight.data[3, 0] = torch.inf
    model.second.weight = model.first.weight
    report = convert(model, "int4", progress=False)
    assert list(report.converted) == ["peeking.called"]
    for name, cause in [
        ("hooked", "hooks"),
        ("infinite", "row 3"),
        ("first", "also second.weight"),
        ("doubled", "a Doubled"),
        ("peeking.seen", "Peeking reads its `weight`"),
        ("encoder.linear1", "TransformerEncoderLayer reads"),
    ]:
        assert cause in report.left[name]
    assert "the model itself" in convert(torch.nn.Linear(64, 64), "int4", progress=False).left[""]


def test_bad_calls_change_nothing():
    model = build("llama")
    before = copy.deepcopy(model)
    for format, options, cause in [
        ("int3", {}, "int2, int4"),
        ("nf4", dict(group=8), "its own groups"),
        ("nf4", dict(skip=["mpl"]), "'mpl', which names no module"),
    ]:
        with pytest.raises(ValueError, match=cause):
            convert(model, format, **options)
    assert_same_state(model, before)
    with pytest.raises(ValueError, match="meta device; `load_model`"):
        convert(model.to("meta"), "nf4")


@pytest.mark.parametrize("name", CONFIGS)
def test_loading_floats_is_like_converting_and_the_result_can_be_saved(name, tmp_path, warnings):
    build(name).save_pretrained(tmp_path / "floats", max_shard_size="20KB")
    model = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "floats")
    assert (tmp_path / "floats/model.safetensors.index.json").exists()
    wanted = convert(model, "uint4", group=32, head=True, progress=False)
    loaded, report = load(tmp_path / "floats", "uint4", group=32, head=True)
    assert (report.converted, report.left.keys()) == (wanted.converted, wanted.left.keys())
    assert_same_state(loaded, model)
    torch.testing.assert_close(dict(loaded.named_buffers()), dict(model.named_buffers()))

    for index, source in enumerate([model, loaded]):
        source.save_pretrained(tmp_path / str(index), max_shard_size="20KB")
        again, report = load(tmp_path / str(index))
        assert report.converted == wanted.converted and not again.training
        assert_same_state(again, model)
        is_tied = getattr(again.lm_head, "weight", None) is again.get_input_embeddings().weight
        assert is_tied == (name in ("qwen2", "gpt2"))
    assert "LOAD REPORT" not in warnings.text


@pytest.mark.parametrize("name", ["llama", "gpt2", "mixtral", "gpt_oss"])
def test_loading_holds_the_floats_of_one_module_at_a_time(name, tmp_path, monkeypatch):
    build(name, num_hidden_layers=2).save_pretrained(tmp_path)
    quantize, alive, held = Weights.quantize, weakref.WeakSet(), []
    register = torch.nn.Module.register_parameter

    def spy_on_parameters(module, key, parameter):
        if parameter is not None and not parameter.is_meta and parameter.dim() > 1 and not key.endswith("bias"):
            alive.add(parameter.untyped_storage())
        register(module, key, parameter)

    def spy_on_quantize(*args, **options):
        held.append(len(alive))
        return quantize(*args, **options)

    monkeypatch.setattr(torch.nn.Module, "register_parameter", spy_on_parameters)
    monkeypatch.setattr(Weights, "quantize", spy_on_quantize)
    _, report = load(tmp_path, "int4")
    # A module of experts has two stacks.
    assert len(report.left) <= max(held) <= len(report.left) + 2


def test_a_checkpoint_of_the_base_model_loads(tmp_path, warnings):
    """As GPT-2's own does, whose names lack `transformer.`."""
    model = build("gpt2")
    model.transformer.save_pretrained(tmp_path)
    convert(model, "int8", progress=False)
    assert_same_state(load(tmp_path, "int8")[0], model)
    assert_same_state(load(tmp_path, "int8", model_class=transformers.AutoModel)[0], model.transformer)
    assert "LOAD REPORT" not in warnings.text


def rewrite(folder, change, settings):
    """Makes a quantized checkpoint of the floats in `folder`. Those then take the values that it has."""
    floats, quantized = load_file(folder / "model.safetensors"), {}
    for key in list(floats):
        quantized |= change(key, floats) or {key: floats[key]}
    save_file({key: tensor.clone() for key, tensor in floats.items()}, folder / "model.safetensors")
    (folder / "quantized").mkdir()
    save_file({key: tensor.contiguous() for key, tensor in quantized.items()}, folder / "quantized/model.safetensors")
    config = json.loads((folder / "config.json").read_text()) | {"quantization_config": settings}
    (folder / "quantized/config.json").write_text(json.dumps(config))
    return folder / "quantized", transformers.AutoModelForCausalLM.from_pretrained(folder)


def gptq(folder, wanted=lambda key: "layers" in key, act_order=False):
    def words(codes):
        shifted = codes.unflatten(0, (-1, 8)) << torch.arange(0, 32, 4)[:, None]
        return shifted.sum(1).int()

    def change(key, floats):
        if not key.endswith(".weight") or floats[key].dim() != 2 or len(floats[key]) % 8 or not wanted(key):
            return None
        (n, k), layer = floats[key].shape, key.removesuffix("weight")
        index = (torch.randperm(k) if act_order else torch.arange(k)) // 32
        codes, zeros = torch.randint(16, (k, n)), torch.randint(7, 10, (k // 32, n))
        scales = torch.randint(2, 6, (k // 32, n)).half() / 128
        floats[key] = ((codes - zeros[index]) * scales[index]).T.contiguous()
        parts = dict(qweight=words(codes), qzeros=words(zeros.T - 1).T, scales=scales, g_idx=index.int())
        return {layer + part: tensor for part, tensor in parts.items()}

    return rewrite(folder, change, dict(quant_method="gptq", bits=4, group_size=32, sym=False, desc_act=act_order))


def fp8(folder, wanted=lambda key: "layers" in key):
    def change(key, floats):
        if floats[key].dim() != 2 or not wanted(key):
            return None
        codes = (floats[key] * 8).to(torch.float8_e4m3fn)
        floats[key] = codes.half() / 8
        return {key: codes, f"{key}_scale_inv": torch.full([-(-size // 128) for size in codes.shape], 1 / 8)}

    return rewrite(folder, change, dict(quant_method="fp8", weight_block_size=[128, 128]))


def mxfp4(folder):
    def change(key, floats):
        if floats[key].dim() != 3:
            return None
        experts, k, n = floats[key].shape
        codes, scales = torch.randint(16, (experts, n, k // 32, 32)), torch.randint(121, 124, (experts, n, k // 32))
        values = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])[codes % 8] * (1 - codes // 8 * 2)
        floats[key] = (values * 2.0 ** (scales[..., None] - 127)).flatten(2).mT.half().contiguous()
        return {f"{key}_blocks": (codes[..., ::2] | codes[..., 1::2] << 4).byte(), f"{key}_scales": scales.byte()}

    return rewrite(folder, change, dict(quant_method="mxfp4"))


@pytest.mark.parametrize("name, make", [("qwen2", gptq), ("mixtral", gptq), ("qwen2_moe", fp8), ("gpt_oss", mxfp4)])
def test_a_quantized_checkpoint_keeps_its_values(name, make, tmp_path, device, warnings):
    build(name).save_pretrained(tmp_path)
    folder, reference = make(tmp_path)
    model, report = load(folder, device=device)
    assert set(report.converted) >= set([EXPERTS] if make is mxfp4 else CONVERTED[name])
    assert error(logits(model), logits(reference.to(device))) < TOLERANCE
    assert "LOAD REPORT" not in warnings.text


def test_a_format_is_for_the_layers_that_the_checkpoint_has_in_floats(tmp_path):
    build("gpt_oss").save_pretrained(tmp_path)
    folder, _ = mxfp4(tmp_path)
    assert "no `format` was given" in load(folder)[1].left[ATTENTION[0]]
    converted = load(folder, "int8")[1].converted
    assert converted[ATTENTION[0]].startswith("int8") and converted[EXPERTS].startswith("e2m1")


@pytest.mark.parametrize(
    "name, make, options, module, cause",
    [
        ("mixtral", lambda folder: gptq(folder, lambda key: "experts" in key, True), {}, EXPERTS, "act-order"),
        ("mixtral", lambda folder: gptq(folder, lambda key: "1.w3" in key), {}, EXPERTS, "only a part"),
        ("gpt_oss", mxfp4, dict(skip=["experts"]), EXPERTS, "`skip`"),
        ("qwen2", lambda folder: fp8(folder, lambda key: "embed" in key), {}, "model.embed_tokens", "an embedding"),
    ],
)
def test_what_cannot_become_ours_is_dequantized(name, make, options, module, cause, tmp_path):
    build(name).save_pretrained(tmp_path)
    folder, reference = make(tmp_path)
    model, report = load(folder, **options)
    assert cause in report.left[module] and report.left[module].endswith("it was dequantized")
    assert_same_state(model, reference)
    assert (model.lm_head.weight is model.model.embed_tokens.weight) == (name == "qwen2")


@pytest.mark.parametrize(
    "change, cause",
    [
        (lambda tensors, _: tensors.pop(f"{ATTENTION[0]}.bias"), r"q_proj.weight needs a bias of \[64\]"),
        (lambda tensors, _: tensors.pop(f"{MLP[0]}.scales"), "gate_proj.scales.*missing"),
        (lambda tensors, _: tensors.pop("model.norm.weight"), "nothing that can be read as model.norm.weight"),
        (lambda _, config: config.update(intermediate_size=256), r"needs weights of \[256, 64\].*\[128, 64\]"),
        (lambda _, config: config["quantization_config"].update(rotation="hadamard"), "rotation"),
    ],
)
def test_a_checkpoint_that_does_not_fit_its_model_is_refused(change, cause, tmp_path):
    build("qwen2").save_pretrained(tmp_path)
    folder, _ = gptq(tmp_path)
    tensors, config = load_file(folder / "model.safetensors"), json.loads((folder / "config.json").read_text())
    change(tensors, config)
    save_file({key: tensor.clone() for key, tensor in tensors.items()}, folder / "changed")
    (folder / "changed").replace(folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(ValueError, match=cause):
        load(folder)


def test_bad_loads_name_the_cause(tmp_path):
    model = build("llama")
    model.save_pretrained(tmp_path)
    for options, cause in [({}, "give a `format`"), (dict(group=32), "needs a `form"), (dict(device_map=0), "`shard`")]:
        with pytest.raises(ValueError, match=cause):
            load(tmp_path, **options)
    convert(model, "int4", progress=False)
    model.save_pretrained(tmp_path / "converted")
    with pytest.raises(ValueError, match="load it with `warploom.torch.load_model`"):
        transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "converted")


@pytest.mark.parametrize("tokens", [0, 3])
def test_experts_add_up_the_chosen_ones(tokens, device):
    torch.manual_seed(0)
    shapes = (3, 72, 40), (3, 40, 72)
    up, down = (Weights.quantize(torch.randn(shape) / 8, "int8", bias=torch.randn(shape[:2])) for shape in shapes)
    x, shares = torch.randn(tokens, 40).half(), torch.rand(tokens, 2)
    choices = torch.tensor([[2, 0], [-1, 2], [2, 3]])[:tokens]
    wanted = torch.zeros(tokens, 40)
    for token, slot in ((choices >= 0) & (choices < 3)).nonzero():
        expert = choices[token, slot]
        inner = (up.dequantize()[expert] @ x[token].float() + up.bias[expert]).relu()
        wanted[token] += shares[token, slot] * (down.dequantize()[expert] @ inner + down.bias[expert])
    experts = Experts(up, down, torch.relu, device=device)
    found = experts(x.to(device), choices.to(device), shares.to(device))
    torch.testing.assert_close(found.float().cpu(), wanted, rtol=0, atol=1e-2)
    with pytest.raises(ValueError, match=r"must be \[tokens, hidden\]"):
        experts(x[None], choices, shares)
    with pytest.raises(ValueError, match="their experts differ"):
        Experts(up, down.select_matrices(0, 2), torch.relu)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_experts_follow_their_routing_in_a_graph():
    model = build("mixtral").cuda()
    reference = rounded(model, [EXPERTS], "int8").get_submodule(EXPERTS)
    convert(model, "int8", progress=False)
    experts, graph = model.get_submodule(EXPERTS), torch.cuda.CUDAGraph()
    x, (shares, choices) = torch.randn(9, 64).half().cuda(), torch.rand(9, 4).cuda().topk(2)
    with torch.no_grad():
        experts(x, choices, shares)
        with torch.cuda.graph(graph):
            found = experts(x, choices, shares)
        choices.copy_(3 - choices)
        graph.replay()
        assert error(found.float(), reference(x, choices, shares).float()) < TOLERANCE
