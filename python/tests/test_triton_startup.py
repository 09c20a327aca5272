"""The variable WARPLOOM, each time in a new process."""

import os
import site
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("triton", minversion="3.6")

import warploom.triton

START = Path(warploom.__file__).parent.parent / "warploom_startup.pth"
COMPILER = "import triton; print(triton.backends.backends['nvidia'].compiler.__name__)"


@pytest.fixture(autouse=True)
def installed(fresh_back_end, monkeypatch, tmp_path):
    """Python reads .pth files only in site-packages. A package elsewhere gets its line run by `sitecustomize`."""
    if START.parent not in map(Path, site.getsitepackages()):
        (tmp_path / "sitecustomize.py").write_text(START.read_text())
        monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{START.parent}", prepend=":")


def run(code, **variables):
    return subprocess.run([sys.executable, "-c", code], env=os.environ | variables, capture_output=True, text=True)


def output(code, **variables):
    done = run(code, **variables)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize("value, compiler", [("1", "Backend"), ("strict", "StrictBackend"), ("0", "CUDABackend")])
def test_the_variable_chooses_the_compiler(value, compiler):
    assert output(COMPILER, WARPLOOM=value) == compiler


def test_the_program_may_import_the_back_end_first():
    assert output(f"import warploom.triton; {COMPILER}", WARPLOOM="strict") == "StrictBackend"


def test_an_unknown_value_is_reported():
    done = run(COMPILER, WARPLOOM="yes")
    assert done.stdout.strip() == "CUDABackend" and "WARPLOOM=yes is ignored" in done.stderr


def test_a_program_without_triton_loads_two_small_modules():
    without, with_it = (set(output("import sys; print(*sys.modules)", WARPLOOM=value).split()) for value in ["", "1"])
    assert with_it - without == {"warploom", "warploom._startup"}


def test_an_old_triton_is_reported_and_still_imports_unless_strict(tmp_path):
    (tmp_path / "triton.py").write_text("__version__ = '3.5.1'")
    code = f"import sys; sys.path.insert(0, {str(tmp_path)!r}); import triton"
    lenient, strict = run(code, WARPLOOM="1"), run(code, WARPLOOM="strict")
    assert lenient.returncode == 0 and "needs Triton 3.6" in lenient.stderr
    assert strict.returncode == 1 and "RuntimeError: WARPLOOM=strict" in strict.stderr


def test_enable_and_disable_reach_spawned_workers(tmp_path):
    script = tmp_path / "parent.py"
    script.write_text("""
import multiprocessing

def compiler():
    import triton
    return triton.backends.backends["nvidia"].compiler.__name__

if __name__ == "__main__":
    import warploom.triton
    for switch in [warploom.triton.enable, warploom.triton.disable]:
        switch()
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(pool.apply(compiler))
""")
    assert subprocess.check_output([sys.executable, script], text=True).split() == ["Backend", "CUDABackend"]


@pytest.mark.parametrize("first", ["triton", "torch._inductor.async_compile", "torch._inductor.runtime.triton_compat"])
def test_the_variable_reaches_inductor_whichever_module_imports_triton(first):
    pytest.importorskip("torch")
    code = f"""
import {first}
from torch._inductor import async_compile
from torch._inductor.runtime.triton_compat import triton_key
print(type(async_compile._worker_compile_triton).__name__, "warploom" in triton_key())
"""
    assert output(code, WARPLOOM="1") == "_Task True"
