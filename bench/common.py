"""What the benchmark scripts share. Importing it makes the modules of tests/corpus importable."""

import argparse
import fnmatch
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
CORPUS = ROOT / "tests" / "corpus"
sys.path.insert(0, str(CORPUS))

from cases import CASES, Case  # noqa: E402


class Shape(NamedTuple):
    m: int
    n: int
    k: int

    @classmethod
    def parse(cls, text: str) -> "Shape":
        return cls(*map(int, text.split("x")))

    def __str__(self) -> str:
        return f"{self.m}x{self.n}x{self.k}"


class Tile(NamedTuple):
    block: Shape
    warps: int
    stages: int

    @classmethod
    def parse(cls, text: str) -> "Tile":
        block, warps, stages = text.split(":")
        return cls(Shape.parse(block), int(warps), int(stages))

    def __str__(self) -> str:
        return f"{self.block}:{self.warps}:{self.stages}"

    @property
    def bundled_ttir(self) -> Path:
        return ROOT / "bench" / "kernels" / f"matmul_bf16_{self.block}.ttir"


SHAPES = [Shape.parse(text) for text in "8192x8192x8192 4096x4096x4096 2048x28672x4096 2048x4096x14336".split()]
TILES = [Tile.parse(text)
         for text in "128x256x64:8:3 128x256x64:8:4 128x128x64:4:4 64x128x64:4:5 64x64x128:4:5".split()]


def draw_case(name: str, seed: int = 0) -> Case:
    make: Callable[[np.random.Generator], Case] = CASES[name]
    return make(np.random.default_rng(seed))


def case_names(patterns: list[str], target: int) -> list[str]:
    """The cases that match a pattern and run on the target."""
    matching = [name for name in CASES if any(fnmatch.fnmatch(name, pattern) for pattern in patterns)]
    return [name for name in matching if draw_case(name).runs_on(target)]


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tool", type=existing_file, default=str(ROOT / "target" / "release" / "warploom"),
                        help="the warploom command (default: the release build)")
    return parser


def existing_file(text: str) -> Path:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"{text} does not exist; `cargo build --release` makes the default")
    return Path(text).resolve()
