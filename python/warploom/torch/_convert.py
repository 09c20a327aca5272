"""Turning the linear layers of a whole model into ours."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import torch

from ._survey import Site, survey
from ._weights import Weights

Quantize = Callable[[torch.Tensor, torch.Tensor | None], Weights]
"""From a weight of [..., N, K] and its bias."""

METHOD = "warploom"
"""The `quant_method` in the configuration of a converted model."""


@dataclass
class Report:
    """What became of each module that has weight matrices, by its name. Printing it gives a summary."""

    converted: dict[str, str] = field(default_factory=dict)
    """What each has become."""
    left: dict[str, str] = field(default_factory=dict)
    """Why each was left as it was."""

    def __str__(self) -> str:
        lines = [f"Converted {len(self.converted)} modules:", *_summary(self.converted)] if self.converted else []
        lines += [f"Left {len(self.left)} modules:", *_summary(self.left)] if self.left else []
        return "\n".join(lines) or "The model has no module to convert."


def _summary(remarks: dict[str, str]) -> list[str]:
    """One line for all the modules that have one remark, and whose names differ only in their numbers."""
    alike = defaultdict(list)
    for name, remark in remarks.items():
        alike[re.sub(r"(?<![^.])\d+(?![^.])", "*", name), remark].append(name)
    return [
        f"  {names[0]}: {remark}" if len(names) == 1 else f"  {pattern} ({len(names)}): {remark}"
        for (pattern, remark), names in alike.items()
    ]


def convert(
    model: torch.nn.Module,
    format: str,
    *,
    group: int | None = None,
    skip: Iterable[str] = (),
    head: bool = False,
    progress: bool = True,
) -> Report:
    """Quantizes the model's linear layers and experts, and puts ours in their place, each on the device that it was on.

    `format` and `group` are those of `Weights.quantize`. `skip` has names of modules to leave, with `*` for any text.
    The output layer of a Transformers model is left unless `head` is set.
    """
    quantize = quantizer(format, group)
    if any(parameter.is_meta for parameter in model.parameters()):
        raise ValueError("the model has weights on the meta device; `load_model` reads and converts them one by one")
    sites = survey(model, skip, head)
    return convert_sites(model, sites, lambda site: quantize_site(site, quantize, None), progress)


def load_model(
    name_or_path: str | os.PathLike[str],
    format: str | None = None,
    *,
    group: int | None = None,
    skip: Iterable[str] = (),
    head: bool = False,
    progress: bool = True,
    device: torch.device | str = "cuda",
    model_class: type | None = None,
    **options: object,
) -> tuple[torch.nn.Module, Report]:
    """A Transformers model with our layers, from a folder or from the Hugging Face hub.

    Layers that the checkpoint has quantized keep their values. Layers of floats are quantized as by `convert` if there
    is a `format`. They are read one at a time, so the floats never need to fit in memory together. `model_class` is
    `AutoModelForCausalLM` by default, and `options` go to its `from_pretrained`.
    """
    if format is None and group is not None:
        raise ValueError("`group` needs a `format`")
    quantize = None if format is None else quantizer(format, group)
    try:
        import transformers  # noqa: F401
    except ImportError as error:
        raise ImportError("warploom.torch.load_model needs Transformers: pip install transformers") from error
    from ._pretrained import load_around_layers

    # Without the device, this fails before the model is read.
    torch.empty(0, device=device)
    model, loader = load_around_layers(name_or_path, model_class, options, skip, head, quantize)
    report = convert_sites(model, loader.sites, lambda site: loader.finish(site, device), progress)
    return model.to(device), report


@dataclass(frozen=True)
class Converted:
    module: torch.nn.Module
    format: str

    @classmethod
    def of(cls, site: Site, weights: list[Weights], device: torch.device | str) -> "Converted":
        return cls(site.replacement(weights, device), "; ".join(dict.fromkeys(each.format for each in weights)))


def quantizer(format: str, group: int | None) -> Quantize:
    def quantize(weight: torch.Tensor, bias: torch.Tensor | None) -> Weights:
        return Weights.quantize(weight, format, group=group, bias=bias)

    # A wrong format is the caller's error, and no reason to leave one layer after another.
    quantize(torch.ones(1, 1, dtype=torch.float32, device="cpu"), None)
    return quantize


def quantize_site(site: Site, quantize: Quantize, device: torch.device | str | None) -> Converted | str:
    """The replacement of a module that has its floats, or why there is none."""
    if reason := site.obstacle or site.objection:
        return reason
    floats = [site.parameters_of(matrix) for matrix in site.matrices]
    try:
        weights = [quantize(weight, bias) for weight, bias in floats]
    except ValueError as error:
        return str(error)
    return Converted.of(site, weights, floats[0][0].device if device is None else device)


def convert_sites(
    model: torch.nn.Module, sites: list[Site], convert_one: Callable[[Site], Converted | str], progress: bool
) -> Report:
    """Empties `sites` as it goes, so that each module's floats are freed once it has been replaced."""
    report = Report()
    for _ in _steps(len(sites), progress):
        site = sites.pop(0)
        outcome = convert_one(site)
        if isinstance(outcome, str):
            report.left[site.name] = outcome
        else:
            model.set_submodule(site.name, outcome.module)
            report.converted[site.name] = outcome.format

    if report.converted and hasattr(model, "save_pretrained") and hasattr(model, "config"):
        model.config.quantization_config = {"quant_method": METHOD}
        # Transformers would otherwise save in the layout of the original checkpoint, cutting packed bytes like floats.
        model._weight_conversions = []
    return report


def _steps(count: int, progress: bool) -> Iterable[int]:
    try:
        from tqdm.auto import tqdm
    except ImportError:
        return range(count)
    steps: Iterable[int] = tqdm(range(count), desc="Converting layers", unit="layer", disable=not progress)
    return steps
