"""Runs these tests under LLVM's lit and FileCheck: `lit tests/lit [-D bin=FOLDER]`, with FileCheck on the PATH."""

import os
from pathlib import Path

import lit.formats

here = Path(__file__).resolve().parent
tools = Path(lit_config.params.get("bin", here.parents[1] / "target" / "debug")).resolve()
if not (tools / "warploom-opt").exists():
    lit_config.fatal(f"{tools} has no warploom-opt; run `cargo build`, or name its folder with -D bin=FOLDER")

config.name = "warploom"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.test_source_root = str(here)
config.test_exec_root = str(tools / "lit")
config.environment["PATH"] = os.pathsep.join([str(tools), config.environment["PATH"]])
