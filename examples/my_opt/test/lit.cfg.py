"""Run with `lit test [-D bin=FOLDER]`, with FileCheck on the PATH."""

import os
from pathlib import Path

import lit.formats

here = Path(__file__).resolve().parent
tools = Path(lit_config.params.get("bin", here.parent / "target" / "debug")).resolve()

config.name = "my-opt"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.test_source_root = str(here)
config.test_exec_root = str(tools / "my-opt-lit")
config.environment["PATH"] = os.pathsep.join([str(tools), config.environment["PATH"]])
