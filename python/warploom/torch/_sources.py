"""Where a checkpoint has each parameter of a Transformers model. Their names may differ, and so may their division."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

from transformers import core_model_loading as loading

T = TypeVar("T")


class Source(NamedTuple):
    """The layers or tensors of a checkpoint that make up one parameter."""

    names: list[list[str]]
    """For each expert, those that are joined along N. A parameter that is stored whole has only one."""

    def all_names(self) -> list[str]:
        return [name for joined in self.names for name in joined]

    def assemble(self, pieces: dict[str, T], join: Callable[[list[T]], T], stack: Callable[[list[T]], T]) -> T:
        def combined(parts: list[T], combine: Callable[[list[T]], T]) -> T:
            return parts[0] if len(parts) == 1 else combine(parts)

        return combined([combined([pieces[name] for name in joined], join) for joined in self.names], stack)


def find_sources(
    layers: set[str],
    tensors: Iterable[str],
    parameters: dict[str, object],
    conversions: list[loading.WeightTransform],
    base_model_prefix: str,
) -> dict[str, Source]:
    """By the names of `parameters`. One that Transformers rearranges in any other way than experts has no source.

    Transformers can read such a parameter itself if it is stored in floats. If it is quantized, that is an error.
    """
    renamings = [it for it in conversions if isinstance(it, loading.WeightRenaming)]
    converters = [it for it in conversions if isinstance(it, loading.WeightConverter)]
    by_pattern = {pattern: converter for converter in converters for pattern in converter.source_patterns}

    def place(key: str) -> tuple[str, str | None]:
        """As Transformers places a tensor: its parameter, and the pattern of the converter that takes it."""
        target, pattern = loading.rename_source_key(key, renamings, converters, base_model_prefix, parameters)
        return (key, None) if target not in parameters and key in parameters else (target, pattern)

    sources: dict[str, Source] = {}
    pieces: dict[str, dict[int, dict[int, str]]] = defaultdict(lambda: defaultdict(dict))
    # A quantized layer stands for the tensor `NAME.weight`, or if it is a stack for the tensor `NAME`.
    keys_of_layers = [(name, key) for name in sorted(layers) for key in (f"{name}.weight", name)]
    for name, key in keys_of_layers + [(name, name) for name in tensors]:
        target, pattern = place(key)
        expert = re.search(r"\.(\d+)\.\w+\.weight$", key)
        if target in parameters and pattern is None:
            sources.setdefault(target, Source([[name]]))
        elif target in parameters and expert and _stacks_experts(by_pattern[pattern]):
            pieces[target][int(expert[1])][by_pattern[pattern].source_patterns.index(pattern)] = name
        elif target in parameters and name in layers:
            raise ValueError(f"Transformers rearranges {name} to get {target}, and cannot do so to a quantized layer")

    for target, experts in pieces.items():
        # A missing piece shows in the shape of the result.
        names = [[name for _, name in sorted(joined.items())] for _, joined in sorted(experts.items())]
        sources[target] = Source(names)
    return sources


def _stacks_experts(converter: loading.WeightConverter) -> bool:
    """Whether all it does is stack the matrices of experts, and perhaps join such stacks along N."""
    steps = [(type(step), getattr(step, "dim", None)) for step in converter.operations]
    stack, join = (loading.MergeModulelist, 0), (loading.Concatenate, 1)
    return len(converter.target_patterns) == 1 and steps in ([stack], [stack, join])
