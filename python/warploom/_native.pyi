from collections.abc import Sequence
from os import PathLike
from typing import final

from .torch._operands import Layout

VERSION: str

@final
class Kernel:
    @property
    def ptx(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def target(self) -> str: ...
    @property
    def num_warps(self) -> int: ...
    @property
    def num_ctas(self) -> int: ...
    @property
    def shared_memory(self) -> int: ...
    @property
    def global_scratch_size(self) -> int: ...
    @property
    def global_scratch_align(self) -> int: ...
    @property
    def dependent_launch(self) -> bool: ...
    @property
    def launch_json(self) -> str: ...
    @property
    def dot_instructions(self) -> list[str]: ...
    @property
    def warnings(self) -> list[str]: ...
    @property
    def remarks(self) -> list[str]: ...

def compile(
    text: str,
    target: str | None = None,
    *,
    num_warps: int = 4,
    num_stages: int = 3,
    num_ctas: int = 1,
    specialize: bool = True,
    dependent_launch: bool = False,
    launch_plan: bool = False,
    file_name: str = "<source>",
) -> Kernel: ...
def targets() -> list[str]: ...
def target_for_capability(capability: int) -> str | None: ...

@final
class Launcher:
    def __init__(
        self,
        launch_json: str,
        types: tuple[object, ...],
        *,
        device: int,
        cooperative: bool,
        tf32_flag: bool,
        scratch: object,
        hook_chain: type,
    ) -> None: ...
    def __call__(self, x: int, y: int, z: int, stream: int | None, function: int, *rest: object) -> None: ...

@final
class Problem: ...

@final
class Library:
    def __init__(self, ordinal: int) -> None: ...
    def prepare(self, problem: Problem, tune: bool) -> int: ...
    def run(
        self,
        problem: Problem,
        stream: int,
        inputs: list[tuple[int, int]],
        output: tuple[int, int],
        workspace: tuple[int, int],
    ) -> None: ...

def matmul(
    *,
    a: Layout,
    b: Layout,
    y: Layout,
    a_scale: Layout | None,
    b_scale: Layout | None,
    bias: Layout | None,
    alpha: float,
    beta: float,
    activation: str | None,
    precision: str,
    fast_accumulation: bool,
    batch_invariant: bool,
) -> Problem: ...

@final
class Weights:
    @staticmethod
    def from_buffers(type_json: str, buffers: list[bytes]) -> Weights: ...
    @staticmethod
    def join(layers: list[Weights]) -> Weights: ...
    @staticmethod
    def stack(layers: list[Weights]) -> Weights: ...
    @staticmethod
    def quantize(
        values: bytes, dtype: str, shape: list[int], format: str, group: int | None, bias: list[float]
    ) -> Weights: ...
    def select_matrices(self, start: int, stop: int) -> Weights: ...
    def select_rows(self, start: int, stop: int) -> Weights: ...
    def select_columns(self, start: int, stop: int) -> Weights: ...
    def dequantize(self) -> bytearray: ...
    def bias(self) -> list[float]: ...
    def buffers(self) -> list[bytearray]: ...
    def type_json(self) -> str: ...

@final
class Checkpoint:
    def __init__(self, path: str | PathLike[str]) -> None: ...
    def layers(self) -> list[str]: ...
    def other_tensors(self) -> list[str]: ...
    def tensor(self, name: str) -> tuple[str, list[int], bytearray]: ...
    def load(self, layer: str, format: str | None, expert: int | None) -> Weights: ...

def describe_weights(type_json: str) -> tuple[list[int], str]: ...
def current_type_json(type_json: str) -> str: ...
def linear(*, x: Layout, type_json: str, y: Layout, x_scale: Layout | None, activation: str | None) -> Problem: ...
def grouped_linear(
    *, x: Layout, type_json: str, y: Layout, gathered: int | None, scatters: bool, row_weights: str | None
) -> Problem: ...
def grouped_lists(
    operator: str,
    layouts: list[list[Layout | None]],
    out_dtype: str,
    gating: str | None,
    limit: float | None,
    w_block: Sequence[int] | None,
    x_block: int | None,
) -> Problem: ...
def grouped_stack(
    *,
    x: Layout,
    w: Layout,
    y: Layout,
    extras: list[Layout | None],
    w_block: Sequence[int] | None,
    x_block: int | None,
    codes: str | None,
    gating: str | None,
    limit: float | None,
    gathered: int | None,
    scatter: bool | None,
    row_weights: str | None,
) -> Problem: ...
