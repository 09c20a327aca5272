"""Finding the modules of a model that have weight matrices, and deciding which of them can become ours."""

import copy
import dis
import functools
import inspect
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

import torch

from ._experts import Experts
from ._linear import Linear
from ._weights import Weights

# Classes that compute `x @ W + bias` and nothing else, and whether they store W as [K, N]. A subclass may do anything.
_LINEAR_CLASSES = {
    "torch.nn.modules.linear.Linear": False,
    "transformers.models.falcon.modeling_falcon.FalconLinear": False,
    "transformers.pytorch_utils.Conv1D": True,
}
# Packed weights are padded to a multiple of this along both sides.
_SMALLEST_SIDE = 64


@dataclass(frozen=True)
class Matrix:
    """The parameters of a module that become one `Weights`."""

    weight: str
    bias: str
    is_transposed: bool = False
    child: str = ""
    """Which module inside the replacement holds them, if not the replacement itself."""

    def oriented(self, weight: torch.Tensor) -> torch.Tensor:
        """From the order in which the module has the weight to [..., N, K], or back."""
        return weight.mT if self.is_transposed else weight


@dataclass
class Site:
    """A module that has weight matrices."""

    name: str
    module: torch.nn.Module
    matrices: list[Matrix]
    obstacle: str | None = None
    """Why the module must stay as it is."""
    objection: str | None = None
    """Why it should not be quantized here. If a checkpoint has it quantized already, it still becomes ours."""

    def parameters_of(self, matrix: Matrix) -> tuple[torch.Tensor, torch.Tensor | None]:
        """The weight as [..., N, K], and the bias."""
        return matrix.oriented(getattr(self.module, matrix.weight)), getattr(self.module, matrix.bias, None)

    def replacement(self, weights: list[Weights], device: torch.device | str) -> torch.nn.Module:
        if len(weights) == 1:
            return Linear(weights[0], device=device).train(self.module.training)
        # Models differ in how they gate, so that is left to the original module, less its weights.
        original = copy.copy(self.module)
        original._parameters = {}
        activation = functools.partial(type(original)._apply_gate, original) if original.has_gate else original.act_fn
        return Experts(weights[0], weights[1], activation, device=device).train(self.module.training)


def qualified(module: str, member: str) -> str:
    return ".".join(filter(None, (module, member)))


def survey(model: torch.nn.Module, skip: Iterable[str], head: bool) -> list[Site]:
    patterns, names = [skip] if isinstance(skip, str) else list(skip), [name for name, _ in model.named_modules()]
    for pattern in patterns:
        if not any(_is_within(name, pattern) for name in names):
            raise ValueError(f"`skip` has {pattern!r}, which names no module of the model")

    partners, sites = _tied_parameters(model), []
    for name, module in model.named_modules():
        matrices, obstacle = _matrices_of(module)
        if matrices:
            site = Site(name, module, matrices)
            skipped = "`skip` names it" if any(_is_within(name, pattern) for pattern in patterns) else None
            site.obstacle = skipped or obstacle or _obstacle(model, site, partners)
            site.objection = _objection(model, site, head)
            sites.append(site)
    return sites


def _is_within(name: str, pattern: str) -> bool:
    """A pattern names a module by its whole name or by its last parts, and takes in all that is inside it."""
    return fnmatchcase(f".{name}.", f"*.{pattern}.*")


def _matrices_of(module: torch.nn.Module) -> tuple[list[Matrix], str | None]:
    """A module's matrices, and why modules like it cannot be replaced."""
    kind, parameters = type(module), dict(module.named_parameters(recurse=False))
    if (is_transposed := _LINEAR_CLASSES.get(f"{kind.__module__}.{kind.__name__}")) is not None:
        has_weight = "weight" in parameters
        return [Matrix("weight", "bias", is_transposed)], None if has_weight else "its weight is no plain parameter"

    # Transformers gives these attributes to the modules of experts that have its common interface.
    if all(hasattr(module, name) for name in ("has_gate", "is_transposed", "_apply_gate")):
        names = {"up": "gate_up_proj" if module.has_gate else "up_proj", "down": "down_proj"}
        matrices = [Matrix(name, f"{name}_bias", module.is_transposed, child) for child, name in names.items()]
        others = set(module.state_dict()) - {name for matrix in matrices for name in (matrix.weight, matrix.bias)}
        is_plain = not others and not getattr(module, "has_post_expert_norm", False)
        if is_plain and set(names.values()) <= set(parameters):
            return matrices, None

    weights = [name for name, parameter in parameters.items() if parameter.dim() >= 2]
    matrices = [Matrix(name, "bias" if name == "weight" else f"{name}_bias") for name in weights]
    if isinstance(module, torch.nn.Embedding):
        return matrices, "it is an embedding, whose rows are looked up and not multiplied"
    return matrices, f"it is a {kind.__name__}, which is not known to be a plain linear layer"


def _tied_parameters(model: torch.nn.Module) -> dict[str, str]:
    """For each parameter that has a second name, one such name."""
    names_by_tensor = defaultdict(list)
    for name, parameter in model.named_parameters(remove_duplicate=False):
        names_by_tensor[id(parameter)].append(name)
    pairs = [(names[0], other) for names in names_by_tensor.values() for other in names[1:]]
    # Transformers ties them only once it has loaded them.
    pairs += getattr(model, "all_tied_weights_keys", {}).items()
    return dict(pairs) | {second: first for first, second in pairs}


def _obstacle(model: torch.nn.Module, site: Site, partners: dict[str, str]) -> str | None:
    module = site.module
    if module is model:
        return "it is the model itself, which cannot be replaced in place; use `Linear.from_float`"
    for matrix in site.matrices:
        if partner := partners.get(qualified(site.name, matrix.weight)):
            return f"its weight is also {partner}, so a quantized copy would only take more memory"
    if module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module):
        return "it has hooks or a patched `forward`, which its replacement would lack"

    path = site.name.split(".")
    for depth in range(len(path)):
        owner: type = type(model.get_submodule(".".join(path[:depth])))
        for matrix in site.matrices:
            for member in matrix.weight, matrix.bias:
                if (path[-1], member) in _attribute_pairs(owner) and _leads_to(owner, path[depth:]):
                    return f"{owner.__name__} reads its `{member}` directly"
    return None


def _leads_to(owner: type, path: list[str]) -> bool:
    """Whether the class's code follows each step of this path of attributes. It cannot name an index of a list."""
    return all(step in _attribute_pairs(owner) for step in zip(path, path[1:]) if not any(map(str.isdigit, step)))


@functools.cache
def _attribute_pairs(kind: type) -> set[tuple[str, str]]:
    """Each `(a, b)` for which `.a.b` occurs in the class's `forward`, or in a method that can be reached from there.

    Some modules never call a layer, but hand its weight to a fused function, or ask for its type.
    """
    pairs: set[tuple[str, str]] = set()
    pending, seen = ["forward"], {"forward"}
    while pending:
        name = pending.pop()
        # A method may call the one that it overrides.
        for method in [vars(base)[name] for base in kind.__mro__ if name in vars(base)]:
            if not inspect.isfunction(method) or not inspect.isfunction(method := inspect.unwrap(method)):
                continue
            steps = [step for step in dis.get_instructions(method) if step.opname != "EXTENDED_ARG"]
            loads = [step.argval if step.opname == "LOAD_ATTR" else "" for step in steps]
            pairs.update(zip(loads, loads[1:]))
            pending += set(method.__code__.co_names) - seen
            seen.update(method.__code__.co_names)
    return pairs


def _objection(model: torch.nn.Module, site: Site, head: bool) -> str | None:
    if not head and hasattr(model, "get_output_embeddings") and site.module is model.get_output_embeddings():
        return "it is the output layer, where rounding costs the most accuracy; `head=True` converts it too"
    parent, _, own_name = site.name.rpartition(".")
    if own_name in ("gate", "router") and hasattr(model.get_submodule(parent), "experts"):
        return "it routes tokens to experts, and rounding would change its choices"
    for attribute in "_keep_in_fp32_modules", "_keep_in_fp32_modules_strict":
        if any(_is_within(site.name, pattern) for pattern in getattr(model, attribute, None) or ()):
            return "the model asks to keep it in float32"
    if any(min(getattr(site.module, matrix.weight).shape[-2:]) < _SMALLEST_SIDE for matrix in site.matrices):
        return f"it has fewer than {_SMALLEST_SIDE} inputs or outputs, so packing would save next to nothing"
    return None
