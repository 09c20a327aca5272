"""Having `from_pretrained` build a model and load all of it but the layers that become ours.

A quantizer is Transformers' way to change a model between building it on the meta device and loading its weights.
"""

import copy
import os
from collections.abc import Callable, Iterable
from contextvars import ContextVar

import torch
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedConfig, PreTrainedModel
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.quantizers import HfQuantizer, register_quantization_config, register_quantizer
from transformers.utils import cached_file
from transformers.utils.quantization_config import QuantizationConfigMixin

from ._checkpoint import Checkpoint
from ._convert import METHOD, Quantize
from ._layer_loader import LayerLoader

_HUB_OPTIONS = "cache_dir", "force_download", "local_files_only", "proxies", "revision", "subfolder", "token"
# `Checkpoint` reads these beside config.json, and Transformers does not download them.
_SETTINGS_FILES = "quantize_config.json", "quantization_config.json", "quant_config.json", "hf_quant_config.json"

_before_loading: ContextVar[Callable[[torch.nn.Module, list[str]], None]] = ContextVar("before_loading")


@register_quantization_config(METHOD)
class _Config(QuantizationConfigMixin):
    def __init__(self, has_own_names: bool = False, **_: object) -> None:
        self.quant_method, self.has_own_names = METHOD, has_own_names


@register_quantizer(METHOD)
class _Quantizer(HfQuantizer):
    is_trainable = False

    def is_serializable(self) -> bool:
        return True

    def validate_environment(self, **_: object) -> None:
        if _before_loading.get(None) is None:
            raise ValueError("this model has Warploom's layers; load it with `warploom.torch.load_model`")

    def update_weight_conversions(self, conversions: list[object], *_: object) -> list[object]:
        return [] if self.quantization_config.has_own_names else conversions

    def _process_model_before_weight_loading(
        self, model: torch.nn.Module, checkpoint_files: list[str] | None, **_: object
    ) -> None:
        _before_loading.get()(model, checkpoint_files or [])


def load_around_layers(
    name_or_path: str | os.PathLike[str],
    model_class: type[PreTrainedModel] | None,
    options: dict[str, object],
    skip: Iterable[str],
    head: bool,
    quantize: Quantize | None,
) -> tuple[torch.nn.Module, LayerLoader]:
    """The model on the CPU, and the loader that has yet to finish each of its sites."""
    for option, instead in ("device_map", "`device`, or `shard`"), ("quantization_config", "`format`"):
        if option in options:
            raise ValueError(f"`load_model` takes no `{option}`; use {instead}")
    hub_options = {key: options[key] for key in _HUB_OPTIONS if key in options}
    config = copy.deepcopy(options.get("config")) or AutoConfig.from_pretrained(
        name_or_path, trust_remote_code=options.get("trust_remote_code"), **hub_options
    )
    # With the checkpoint's own settings, Transformers would hand the model to the library that quantized it.
    settings = _remove_quantization(config)
    own_config = _Config(has_own_names=any(each.get("quant_method") == METHOD for each in settings))
    loaders = []

    def before_loading(model: torch.nn.Module, files: list[str]) -> None:
        checkpoint = Checkpoint(files[0]) if files and files[0].endswith(".safetensors") else None
        if checkpoint and checkpoint.layers() and not own_config.has_own_names:
            for file in _SETTINGS_FILES:
                cached_file(name_or_path, file, _raise_exceptions_for_missing_entries=False, **hub_options)
            checkpoint = Checkpoint(files[0])
        conversions = get_model_conversion_mapping(model, options.get("key_mapping"))
        conversions = [] if own_config.has_own_names else conversions
        loaders.append(LayerLoader(model, checkpoint, conversions, skip, head, quantize))

    token = _before_loading.set(before_loading)
    try:
        own_options = dict(config=config, quantization_config=own_config, output_loading_info=True)
        model, info = (model_class or AutoModelForCausalLM).from_pretrained(name_or_path, **options | own_options)
    finally:
        _before_loading.reset(token)
    model.hf_quantizer.remove_quantization_config(model)

    # Transformers gives random values to what it does not find, which here may be a layer in a form that was not read.
    (loader,) = loaders
    if missing := sorted(info["missing_keys"]) if settings or loader.quantized else None:
        raise ValueError(f"the quantized checkpoint has nothing that can be read as {missing[0]} ({len(missing)} such)")
    return model, loader


def _remove_quantization(config: PreTrainedConfig) -> list[dict[str, object]]:
    removed = [vars(each).pop("quantization_config", None) for each in (config, config.get_text_config(decoder=True))]
    return [dict(settings) for settings in removed if settings]
