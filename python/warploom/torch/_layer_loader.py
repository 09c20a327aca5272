"""Reading a model's linear layers from its checkpoint one by one, while Transformers reads all the rest."""

import operator
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch

from ._checkpoint import Checkpoint
from ._convert import Converted, Quantize, quantize_site
from ._sources import Source, find_sources
from ._survey import Matrix, Site, qualified, survey
from ._weights import Weights


class LayerLoader:
    """Made while the model is still on the meta device. It takes out the parameters that it will read itself."""

    def __init__(
        self,
        model: torch.nn.Module,
        checkpoint: Checkpoint | None,
        conversions: list[object],
        skip: Iterable[str],
        head: bool,
        quantize: Quantize | None,
    ) -> None:
        self.sites = survey(model, skip, head)
        self._model, self._checkpoint, self._quantize = model, checkpoint, quantize
        self.quantized = set(checkpoint.layers() if checkpoint else [])
        if quantize is None and not self.quantized:
            raise ValueError("the checkpoint has no quantized layer that is known; give a `format` to quantize floats")

        tensors = checkpoint.other_tensors() if checkpoint else []
        self._sources = find_sources(self.quantized, tensors, model.state_dict(), conversions, model.base_model_prefix)
        for site in self.sites:
            for matrix in site.matrices:
                # A converted model was saved with the names of its own stacks.
                if matrix.child and (stack := qualified(site.name, matrix.child)) in self.quantized:
                    self._sources[qualified(site.name, matrix.weight)] = Source([[stack]])

        own = [site for site in self.sites if self._will_read(site)]
        # Transformers would take the codes of such a layer for its weights.
        placed = {name for source in self._sources.values() for name in source.all_names()} & self.quantized
        if unread := placed.difference(*map(self._names_of, own)):
            raise ValueError(f"the checkpoint has the quantized layer {min(unread)}, but not the rest of its module")
        self._own_names = {site.name for site in own}
        self._ties: dict[str, str] = {}
        self._take_out(own)

    def finish(self, site: Site, device: torch.device | str) -> Converted | str:
        """Once Transformers has read the rest: the module's replacement, or why it stays with its floats."""
        is_own, names = site.name in self._own_names, self._names_of(site)
        if is_own and not self.quantized.isdisjoint(names):
            reason = site.obstacle or (None if self.quantized >= names else "only a part of it is quantized")
            outcome = reason or self._read_quantized(site, device)
            if isinstance(outcome, Converted):
                return outcome
            self._read_floats(site)
            return f"{outcome}; it was dequantized"
        if is_own:
            self._read_floats(site)
        if self._quantize is None:
            return site.obstacle or "the checkpoint has it in floats, and no `format` was given"
        return quantize_site(site, self._quantize, device)

    def _source_of(self, site: Site, parameter: str) -> Source:
        return self._sources.get(qualified(site.name, parameter), Source([]))

    def _names_of(self, site: Site) -> set[str]:
        return {name for matrix in site.matrices for name in self._source_of(site, matrix.weight).all_names()}

    def _will_read(self, site: Site) -> bool:
        """Floats that are not read here are read by Transformers, and can still be quantized afterwards."""
        for matrix in site.matrices:
            names = self._source_of(site, matrix.weight).all_names()
            if not names:
                return False
            # A quantized layer brings its own bias.
            needs_bias = site.parameters_of(matrix)[1] is not None and not self.quantized.issuperset(names)
            if needs_bias and not self._source_of(site, matrix.bias).names:
                return False
        will_be_quantized = self._quantize is not None and not site.obstacle and not site.objection
        return will_be_quantized or not self.quantized.isdisjoint(self._names_of(site))

    def _take_out(self, sites: list[Site]) -> None:
        """Leaves plain tensors on the meta device, which Transformers initializes for nothing, and does not load."""
        model, taken = self._model, set()
        for site in sites:
            members = [member for matrix in site.matrices for member in (matrix.weight, matrix.bias)]
            taken |= {qualified(site.name, it) for it in members if getattr(site.module, it, None) is not None}

        # Transformers cannot tie what it does not see. So what is tied to a quantized embedding is tied here.
        for target, source in list(model.all_tied_weights_keys.items()):
            if source in taken and target not in taken:
                self._ties[target] = source
            if source in taken or target in taken:
                del model.all_tied_weights_keys[target]
        for name in taken | set(self._ties):
            _set_tensor(model, name, model.get_parameter(name).detach())

        # Nor should it warn of the tensors that it leaves. It may have renamed them, and they may lack the prefix.
        names = {name for site in sites for name in (site.name, *self._names_of(site))}
        bare_names = {name.removeprefix(f"{model.base_model_prefix}.") for name in names}
        patterns = {r"(^|\.){}([._]|$)".format(re.sub(r"\d+", r"\\d+", re.escape(name))) for name in bare_names}
        model._keys_to_ignore_on_load_unexpected = patterns.union(model._keys_to_ignore_on_load_unexpected or ())

    def _read_quantized(self, site: Site, device: torch.device | str) -> Converted | str:
        """A layer that cannot be read is an error. Experts that do not go together are only a reason to leave them."""
        assert self._checkpoint is not None
        weights = []
        for matrix in site.matrices:
            source = self._source_of(site, matrix.weight)
            layers = {name: self._checkpoint.load(name) for name in source.all_names()}
            try:
                weights.append(source.assemble(layers, Weights.join, Weights.stack))
            except ValueError as error:
                return str(error)
            self._check(site, matrix, weights[-1].shape, weights[-1].bias)
        try:
            return Converted.of(site, weights, device)
        except ValueError as error:
            return str(error)

    def _read_floats(self, site: Site) -> None:
        assert self._checkpoint is not None
        for matrix in site.matrices:
            source = self._source_of(site, matrix.weight)
            pieces = {name: self._floats(name, matrix) for name in source.all_names()}
            weight, bias = source.assemble(pieces, _Floats.join, _Floats.stack)
            if bias_names := self._source_of(site, matrix.bias).all_names():
                bias = self._checkpoint.tensor(bias_names[0])
            self._check(site, matrix, weight.shape, bias)

            has_bias = site.parameters_of(matrix)[1] is not None
            if not has_bias and bias is not None and bias.any():
                raise ValueError(f"the checkpoint has a bias for {site.name}, which has none")
            self._restore(qualified(site.name, matrix.weight), matrix.oriented(weight))
            if has_bias:
                self._restore(qualified(site.name, matrix.bias), bias)

    def _floats(self, name: str, matrix: Matrix) -> "_Floats":
        assert self._checkpoint is not None
        if name not in self.quantized:
            return _Floats(matrix.oriented(self._checkpoint.tensor(name)), None)
        weights = self._checkpoint.load(name)
        return _Floats(weights.dequantize(), weights.bias)

    def _check(self, site: Site, matrix: Matrix, shape: torch.Size, bias: torch.Tensor | None) -> None:
        wanted, wanted_bias = site.parameters_of(matrix)
        name, source = qualified(site.name, matrix.weight), self._source_of(site, matrix.weight).all_names()[0]
        if shape != wanted.shape:
            raise ValueError(f"{name} needs weights of {list(wanted.shape)}, but {source} gives {list(shape)}")
        if wanted_bias is not None and (bias is None or bias.shape != wanted_bias.shape):
            raise ValueError(f"{name} needs a bias of {list(wanted_bias.shape)}, which {source} does not have")

    def _restore(self, name: str, values: torch.Tensor) -> None:
        dtype = operator.attrgetter(name)(self._model).dtype
        parameter = torch.nn.Parameter(values.to(dtype).contiguous())
        _set_tensor(self._model, name, parameter)
        for target in [target for target, source in self._ties.items() if source == name]:
            _set_tensor(self._model, target, parameter)
            self._model.all_tied_weights_keys[target] = name


class _Floats(NamedTuple):
    weight: torch.Tensor
    """[..., N, K]"""
    bias: torch.Tensor | None

    @classmethod
    def join(cls, pieces: list["_Floats"]) -> "_Floats":
        return cls._combine(pieces, torch.cat)

    @classmethod
    def stack(cls, pieces: list["_Floats"]) -> "_Floats":
        return cls._combine(pieces, torch.stack)

    @classmethod
    def _combine(cls, pieces: list["_Floats"], combine: Callable[[list[torch.Tensor]], torch.Tensor]) -> "_Floats":
        biases = [weight.new_zeros(len(weight)) if bias is None else bias for weight, bias in pieces]
        has_bias = any(piece.bias is not None for piece in pieces)
        return cls(combine([piece.weight for piece in pieces]), combine(biases) if has_bias else None)


def _set_tensor(model: torch.nn.Module, name: str, tensor: torch.Tensor) -> None:
    """Puts a parameter in the place of a plain tensor, or the other way round."""
    module, _, member = name.rpartition(".")
    delattr(model.get_submodule(module), member)
    setattr(model.get_submodule(module), member, tensor)
