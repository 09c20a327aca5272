"""Looking at a compiled kernel: source lines, IR, dumps and explanations."""

import inspect
import json
import re

import pytest

triton = pytest.importorskip("triton", minversion="3.6")

import triton.language as tl

import warploom.triton
from test_triton import double, matmul, matrices, refused, vectors


@pytest.fixture(autouse=True)
def enabled(gpu):
    warploom.triton.enable()


def compiled(function=double):
    return triton.jit(function).warmup(*vectors(), 64, grid=(1,))


def stray(x, y, N: tl.constexpr):
    values = tl.load(x + tl.arange(0, N))
    tl.store(y + 1 + tl.arange(0, N), values)


def test_the_simulator_blames_a_line_of_python():
    line_of_store = inspect.getsourcelines(stray)[1] + 2
    with pytest.raises(RuntimeError, match=rf"\(from .*test_triton_tools.py:{line_of_store}\)"):
        triton.jit(stray)[1,](*vectors(), 64)


def test_source_lines_can_be_turned_off(monkeypatch):
    assert b"test_triton.py" in compiled().asm["cubin"]
    monkeypatch.setenv("TRITON_DISABLE_LINE_INFO", "1")
    assert not re.search(r"\.(file|loc) ", compiled().asm["ptx"])


def test_ptxas_takes_any_file_name(tmp_path):
    source = tmp_path / "odd.ttir"
    source.write_text(compiled().asm["ttir"].replace("test_triton.py", r"caf\C3\A9 \22a\22\0A.reqntid 1\\"))
    kernel = triton.compile(str(source))
    assert kernel.metadata.warploom_refusal is None and b"caf%C3%A9 %22a%22%0A" in kernel.asm["cubin"]


def test_ttgir_is_the_ir_that_was_lowered_and_is_dumped(monkeypatch, tmp_path):
    monkeypatch.setenv("TRITON_KERNEL_DUMP", "1")
    monkeypatch.setenv("TRITON_DUMP_DIR", str(tmp_path / "dump"))
    ttgir = compiled().asm["ttgir"]
    assert "#ttg.blocked" in ttgir and '"cuda:90"' in ttgir and "test_triton.py" in ttgir
    assert [path.read_text() for path in tmp_path.glob("dump/*/double.ttgir")] == [ttgir]


@pytest.mark.parametrize("value, is_dumped", [("1", True), ("double", True), ("another", False), ("0", False)])
def test_mlir_enable_dump_prints_the_ir_before_each_pass(monkeypatch, capsys, value, is_dumped):
    monkeypatch.setenv("MLIR_ENABLE_DUMP", value)
    assert compiled().metadata.warploom_refusal is None
    assert ("IR Dump Before warploom-assign-layouts" in capsys.readouterr().err) == is_dumped


def test_explain_sees_the_kernel_as_it_was_compiled():
    a, b, c, _ = matrices(128, 128, 256)
    # The second comes from the cache on disk.
    for _ in range(2):
        kernel = triton.jit(matmul).warmup(a, b, c, 128, 256, 128, 128, 64, grid=(1,), num_warps=8, num_stages=4,
                                           enable_fp_fusion=False)
        assert warploom.triton._stages.compile_again(kernel).ptx == kernel.asm["ptx"]
    text = warploom.triton.explain(kernel)
    assert text.startswith("matmul for sm_90") and "4 stages" in text and "wgmma" in text
    assert "version" in json.loads(warploom.triton.explain(kernel, "json"))
    assert "<svg" in warploom.triton.explain(kernel, "html")


def test_explain_says_what_it_cannot_explain():
    with pytest.raises(ValueError, match="Triton compiled refused: (?s:.*)__nv_max"):
        warploom.triton.explain(compiled(refused))
    with pytest.raises(TypeError, match="not JITFunction"):
        warploom.triton.explain(triton.jit(double))
    with pytest.raises(ValueError, match="text, json or html"):
        warploom.triton.explain(compiled(), "pdf")
