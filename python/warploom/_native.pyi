from collections.abc import Callable, Sequence
from datetime import timedelta
from os import PathLike
from typing import final

from torch import Tensor, dtype

VERSION: str

@final
class Kernel:
    @property
    def ptx(self) -> str: ...
    @property
    def ttgir(self) -> str | None: ...
    def explain(self, format: str = "text") -> str: ...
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
    keep_ttgir: bool = False,
    dump_passes: Callable[[str], object] | None = None,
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
class Layout:
    def __init__(self, dtype_name: str, shape: Sequence[int], strides: Sequence[int], address: int) -> None: ...
    @property
    def batches(self) -> int: ...
    @property
    def rows(self) -> int: ...
    @property
    def columns(self) -> int: ...
    @property
    def batch_stride(self) -> int: ...
    @property
    def leading(self) -> int: ...
    @property
    def column_major(self) -> bool: ...
    @property
    def alignment(self) -> int: ...

@final
class Problem: ...

@final
class Library:
    def __init__(
        self,
        ordinal: int,
        *,
        cublas: str | None = None,
        compile_budget: timedelta | None = None,
        cache_limit: int | None = None,
        candidates: Sequence[tuple[str, Callable[..., None]]] = (),
    ) -> None: ...
    def prepare_rows(self, problem: Problem, rows: Sequence[int], tune: bool) -> None: ...
    def prepare(self, problem: Problem, tune: bool) -> int: ...
    def run(
        self,
        problem: Problem,
        stream: int,
        inputs: list[tuple[int, int]],
        output: tuple[int, int],
        workspace: tuple[int, int],
    ) -> None: ...

_MatmulOptions = tuple[float, float, str | None, str, bool, bool]
_LinearOptions = tuple[str | None, str, str, bool]

@final
class Dispatcher:
    def __init__(self, signs: object) -> None: ...
    def is_needed(self, args: tuple[object, ...], kwargs: dict[str, object], /) -> bool: ...

@final
class WeightType:
    def __init__(self, json: str) -> None: ...

@final
class Shortcut:
    def __init__(self, host: object) -> None: ...
    def matmul(
        self,
        a: Tensor,
        b: Tensor,
        a_scale: Tensor | None,
        b_scale: Tensor | None,
        bias: Tensor | None,
        out: Tensor | None,
        out_dtype: dtype | None,
        options: _MatmulOptions,
        /,
    ) -> Tensor | None: ...
    def linear(
        self,
        x: Tensor,
        packed: list[Tensor],
        weights: WeightType,
        x_scale: Tensor | None,
        out: Tensor | None,
        out_dtype: dtype | None,
        options: _LinearOptions,
        /,
    ) -> Tensor | None: ...

def matmul(
    *,
    a: Layout,
    b: Layout,
    y: Layout,
    a_scale: Layout | None,
    b_scale: Layout | None,
    bias: Layout | None,
    options: _MatmulOptions,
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

def code_bits(code: str | list[float]) -> int: ...
def weights_from_codes(
    *,
    codes: bytes,
    code: str | list[float],
    shape: tuple[int, int],
    scales: bytes,
    scale_dtype: str | None,
    group: int | None,
    zeros: bytes,
    zeros_mode: str | None,
    bias: bytes,
) -> Weights: ...
def weights_from_ternary(buffer: bytes, columns: int, bias: bytes) -> Weights: ...
def weights_with_layout(weights: Weights, layout: str, x_dtype: str) -> Weights: ...
def describe_weights(type_json: str) -> tuple[list[int], str]: ...
def current_type_json(type_json: str) -> str: ...
def linear(
    *, x: Layout, weights: WeightType, y: Layout, x_scale: Layout | None, options: _LinearOptions
) -> Problem: ...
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
