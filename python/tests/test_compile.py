import json
import pickle
import subprocess
import sys
import threading

import pytest

import warploom

IOTA = """
tt.func public @iota(%out: !tt.ptr<i32> {tt.divisibility = 16 : i32}) {
  %range = tt.make_range {start = 0 : i32, end = 256 : i32} : tensor<256xi32>
  %base = tt.splat %out : !tt.ptr<i32> -> tensor<256x!tt.ptr<i32>>
  %pointers = tt.addptr %base, %range : tensor<256x!tt.ptr<i32>>, tensor<256xi32>
  tt.store %pointers, %range : tensor<256x!tt.ptr<i32>>
  tt.return
}"""


def test_a_kernel_has_ptx_and_a_launch_description():
    kernel = warploom.compile(IOTA, target="sm_90", num_warps=8)
    assert ".target sm_90a" in kernel.ptx and ".entry iota" in kernel.ptx and ".reqntid 256" in kernel.ptx
    assert (kernel.name, kernel.target, kernel.num_warps, kernel.num_ctas) == ("iota", "sm_90", 8, 1)
    assert (kernel.shared_memory, kernel.global_scratch_size, kernel.dependent_launch) == (0, 0, False)
    assert json.loads(kernel.launch_json)["params"][0]["divisibility"] == 16


@pytest.mark.parametrize("target", warploom.TARGETS)
def test_every_target_compiles(target):
    assert f".target {target}" in warploom.compile(IOTA, target).ptx


def test_the_default_target_is_the_modules_own_or_else_hopper():
    layout = "#ttg.blocked<{sizePerThread = [2], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>"
    body = IOTA.replace("xi32>", "xi32, #row>").replace("<i32>>", "<i32>, #row>")
    comment = '// ttg.target = "cuda:120"\n'
    attributes = '"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, "ttg.target"="cuda:80"'
    ttgir = f"{comment}#row = {layout}\nmodule attributes {{{attributes}}} {{{body}}}"
    assert ".target sm_80" in warploom.compile(ttgir).ptx
    assert [warploom.compile(text, None).target for text in (IOTA, comment + IOTA)] == ["sm_90", "sm_90"]
    with pytest.raises(warploom.CompileError, match="laid out for sm_80, not sm_90"):
        warploom.compile(ttgir, "sm_90")
    with pytest.raises(warploom.CompileError, match=r"^broken.ttgir:8:"):
        warploom.compile(ttgir.replace("tt.store %pointers", "tt.store %missing"), file_name="broken.ttgir")


def test_dependent_launch_is_reported_only_where_there_is_one():
    assert warploom.compile(IOTA, "sm_90", dependent_launch=True).dependent_launch
    assert not warploom.compile(IOTA, "sm_80", dependent_launch=True).dependent_launch


def test_a_refusal_has_its_place_and_survives_pickling():
    with pytest.raises(warploom.CompileError, match=r"^broken.ttir:6:") as caught:
        warploom.compile(IOTA.replace("tt.store %pointers", "tt.store %missing"), file_name="broken.ttir")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.line, copy.message, str(copy)) == (6, caught.value.message, str(caught.value))
    assert "missing" in copy.message and "broken.ttir" not in copy.message


def test_bad_options_are_named():
    with pytest.raises(ValueError, match="sm_80"):
        warploom.compile(IOTA, "sm_61")
    with pytest.raises(warploom.CompileError, match="power of two") as caught:
        warploom.compile(IOTA, num_warps=3)
    assert caught.value.line is None and not isinstance(caught.value, warploom.ResourceError)


def test_a_shortage_says_what_runs_out():
    with pytest.raises(warploom.ResourceError) as caught:
        warploom.compile(IOTA, num_warps=64)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.resource, copy.required, copy.limit, str(copy)) == ("threads", 2048, 1024, str(caught.value))


def test_other_threads_run_during_a_compilation():
    stores = "  tt.store %pointers, %range : tensor<256x!tt.ptr<i32>>\n" * 200
    text, done = IOTA.replace("  tt.return", stores + "  tt.return"), []

    def work():
        for _ in range(50):
            done.append(warploom.compile(text))
            if overtaken:
                return

    # With so long an interval, a thread keeps the interpreter until it lets go of it.
    interval, overtaken = sys.getswitchinterval(), False
    sys.setswitchinterval(1000)
    try:
        worker = threading.Thread(target=work)
        worker.start()
        overtaken = len(done) < 50
        worker.join()
    finally:
        sys.setswitchinterval(interval)
    assert overtaken


def test_compiling_imports_no_other_package():
    code = "import sys, warploom; assert not {'triton', 'torch', 'numpy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
