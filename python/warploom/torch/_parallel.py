"""Tensor parallelism: each process of a `torch.distributed` group holds a part of each layer."""

from collections import defaultdict
from collections.abc import Mapping
from fnmatch import fnmatchcase

import torch
import torch.distributed as dist

from ._convert import Report
from ._experts import Experts, Stack
from ._linear import Linear
from ._weights import Weights


class _Sharded(torch.nn.Module):
    """`part` is this process's share of a module. All processes of the group must make the same calls."""

    def __init__(self, size: int, what: str, group: dist.ProcessGroup | None) -> None:
        super().__init__()
        self.group, self.processes = group, dist.get_world_size(group)
        if size % self.processes:
            raise ValueError(f"{size} {what} cannot be divided evenly among {self.processes} processes")
        self.start = dist.get_rank(group) * size // self.processes
        self.stop = self.start + size // self.processes

    def _share(self, x: torch.Tensor) -> torch.Tensor:
        """Autograd knows nothing of the other processes, so its gradients would lack their parts."""
        share = self.part(x)
        if share.requires_grad:
            share.register_hook(_refuse_gradients)
        return share

    def _summed(self, share: torch.Tensor) -> torch.Tensor:
        dist.all_reduce(share, group=self.group)
        return share


class ColumnParallel(_Sharded):
    """Computes this process's share of a layer's output features, which are rows of its [N, K] weights.

    With `gather`, the processes exchange their shares, and each returns all of them.
    """

    def __init__(
        self, layer: Linear | torch.nn.Linear, group: dist.ProcessGroup | None = None, *, gather: bool = False
    ) -> None:
        super().__init__(layer.out_features, "output features", group)
        self.gather = gather
        if isinstance(layer, Linear):
            weights = Weights.from_layer(layer).select_rows(self.start, self.stop)
            self.part = _layer_like(layer, weights)
        else:
            rows = slice(self.start, self.stop)
            self.part = _float_layer(layer.weight[rows], None if layer.bias is None else layer.bias[rows])

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        share = self._share(x)
        if not self.gather:
            return share
        shares = [torch.empty_like(share) for _ in range(self.processes)]
        dist.all_gather(shares, share, group=self.group)
        return torch.cat(shares, dim=-1)


class RowParallel(_Sharded):
    """Multiplies this process's share of a layer's input features, and adds up the results of all the processes.

    It takes that share, as a `ColumnParallel` layer gives it. With `split`, it takes all the features instead.
    """

    def __init__(
        self, layer: Linear | torch.nn.Linear, group: dist.ProcessGroup | None = None, *, split: bool = False
    ) -> None:
        super().__init__(layer.in_features, "input features", group)
        self.split = split
        # Only the first share has the bias, so that the sum has it once.
        if not isinstance(layer, Linear):
            self.part = _float_layer(layer.weight[:, self.start:self.stop], layer.bias if self.start == 0 else None)
        elif layer.activation is None:
            weights = Weights.from_layer(layer).select_columns(self.start, self.stop)
            self.part = _layer_like(layer, weights)
        else:
            raise ValueError(f"the layer applies {layer.activation}, which must come after the sum; apply it outside")

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self._summed(self._share(x[..., self.start:self.stop] if self.split else x))


class ExpertParallel(_Sharded):
    """Runs this process's share of the experts, and adds up the results of all the processes."""

    def __init__(self, experts: Experts, group: dist.ProcessGroup | None = None) -> None:
        super().__init__(experts.num_experts, "experts", group)
        up, down = (Weights.from_layer(it).select_matrices(self.start, self.stop) for it in (experts.up, experts.down))
        self.part = Experts(up, down, experts.activation, device=_device_of(experts))

    def forward(
        self, hidden_states: torch.Tensor, top_k_index: torch.Tensor, top_k_weights: torch.Tensor
    ) -> torch.Tensor:
        return self._summed(self.part(hidden_states, top_k_index - self.start, top_k_weights))


def _refuse_gradients(_grad: torch.Tensor) -> None:
    raise RuntimeError("a sharded layer has no gradients")


def _layer_like(layer: Linear, weights: Weights) -> Linear:
    return Linear(
        weights,
        activation=layer.activation,
        accumulator=layer.accumulator,
        x_layout=layer.x_layout,
        split_f32=layer.split_f32,
        device=_device_of(layer),
    )


def _device_of(module: torch.nn.Module) -> torch.device:
    return next(module.buffers()).device


def _float_layer(weight: torch.Tensor, bias: torch.Tensor | None) -> torch.nn.Linear:
    """With copies, so that the whole tensors can be freed."""
    layer = torch.nn.Linear(weight.shape[1], weight.shape[0], bias=bias is not None, device="meta")
    layer.weight = torch.nn.Parameter(weight.detach().clone(), requires_grad=False)
    layer.bias = None if bias is None else torch.nn.Parameter(bias.detach().clone(), requires_grad=False)
    return layer


# The styles have Transformers' names. Layers of these two pass shares of the features to each other, inside one block.
_PAIRED = {"colwise": ColumnParallel, "rowwise": RowParallel}
# These take all the features and give all, so they can be sharded or not whatever their neighbours do.
_ALONE = {
    "colwise_gather_output": lambda layer, group: ColumnParallel(layer, group, gather=True),
    "rowwise_split_input": lambda layer, group: RowParallel(layer, group, split=True),
}
_WHOLE = "replicated_with_grad_allreduce"


def shard(
    model: torch.nn.Module, group: dist.ProcessGroup | None = None, *, plan: Mapping[str, str] | None = None
) -> Report:
    """Keeps only this process's share of the layers that `plan` names, and of all `Experts`.

    `plan` maps names, with `*` for any text, to "colwise", "rowwise", "colwise_gather_output" or "rowwise_split_input".
    A Transformers model has its own. Every process must then call the model with the same input.
    """
    if not dist.is_initialized() or dist.get_rank(group) < 0:
        raise ValueError("this process is in no such group; call `torch.distributed.init_process_group` first")
    if plan is None:
        plan = getattr(model, "tp_plan", None) or {}
    elif unknown := set(plan.values()) - {*_PAIRED, *_ALONE}:
        raise ValueError(f"`plan` has the style {min(unknown)!r}, but the styles are {', '.join([*_PAIRED, *_ALONE])}")
    if any(isinstance(module, _Sharded) for module in model.modules()):
        raise ValueError("the model is sharded already")
    units = _units(model, plan)
    if not units:
        raise ValueError("no layer of the model is named in its `tp_plan` or in `plan`, so there is nothing to shard")

    report = Report()
    for styles in units:
        try:
            parts = _parts(model, styles, group)
        except ValueError as error:
            report.left |= dict.fromkeys(styles, str(error))
            continue
        for name, part in parts.items():
            model.set_submodule(name, part)
        report.converted |= styles
    return report


def _units(model: torch.nn.Module, plan: Mapping[str, str]) -> list[dict[str, str]]:
    """The styles of the members that must be sharded together or not at all, by their names."""
    modules = {name: module for name, module in model.named_modules() if not isinstance(module, Stack)}
    alone, blocks = [], defaultdict[str, dict[str, str]](dict)
    for name in [*modules, *dict(model.named_parameters())]:
        style = next((style for pattern, style in plan.items() if fnmatchcase(name, pattern)), _WHOLE)
        if isinstance(modules.get(name), Experts):
            alone.append({name: "by expert"})
        elif style in _ALONE:
            alone.append({name: style})
        elif style != _WHOLE:
            blocks[name.rpartition(".")[0]][name] = style
    return [styles for styles in blocks.values() if not _PAIRED.keys().isdisjoint(styles.values())] + alone


def _parts(model: torch.nn.Module, styles: dict[str, str], group: dist.ProcessGroup | None) -> dict[str, _Sharded]:
    if not _PAIRED.keys().isdisjoint(styles.values()) and set(styles.values()) != set(_PAIRED):
        raise ValueError(f"its block needs the styles colwise and rowwise, and has {sorted(set(styles.values()))}")
    parts: dict[str, _Sharded] = {}
    for name, style in styles.items():
        block_name, _, member = name.rpartition(".")
        block = model.get_submodule(block_name)
        layer = getattr(block, member)
        if isinstance(layer, Experts):
            parts[name] = ExpertParallel(layer, group)
            continue
        if type(layer) not in (Linear, torch.nn.Linear):
            raise ValueError(f"`{member}` is a {type(layer).__name__}, which cannot be sharded")
        head_size, processes = getattr(block, "head_dim", 1), dist.get_world_size(group)
        if style == "colwise" and head_size > 1 and layer.out_features % (head_size * processes):
            heads = layer.out_features / head_size
            raise ValueError(f"the {heads:g} heads of `{member}` cannot be divided evenly among {processes} processes")
        parts[name] = (_PAIRED | _ALONE)[style](layer, group)
    return parts
