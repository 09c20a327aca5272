"""The guide for Triton users works as it is printed."""

import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("triton", minversion="3.6")

import simulated_gpu

ROOT = Path(__file__).resolve().parents[2]


@pytest.mark.skipif(simulated_gpu.TOOL is None, reason="needs the warploom command")
def test_the_commands_of_the_guide_print_what_it_shows(fresh_back_end):
    tools = Path(simulated_gpu.TOOL).parent
    subprocess.run([sys.executable, ROOT / "tests/docs.py", tools, ROOT / "docs/guide-triton.md"], check=True)
