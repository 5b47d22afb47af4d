"""A miniature of a model: its own code and configuration, at a tiny size, with random weights.

Training and decoding each check their fast path on it. The real weights would make a poor check:
in half precision, rounding moves a deep model's results by more than many faults do, and a cheap
sequence never reaches the end of an attention window.
"""

import copy
import re
import warnings
from typing import Any

import accelerate
import torch
import transformers

VOCABULARY = 64
_MOST_PARAMETERS = 10**8
_FEWEST_LAYERS = 4
# The largest value of each setting. Windows and limits shrink, so that a few tokens reach them.
_CEILINGS = {
    r"vocab_size.*": VOCABULARY,
    r"pad_token_id": 0,
    r"hidden_size|.*(intermediate|ffn|mlp).*_(size|dim)": 64,
    r"head_dim": 32,
    r"num_attention_heads": 2,
    r".*window(_size)?|.*chunk_size|original_max_position_embeddings": 8,
    r".*(limit|softcapping)|clip_qkv": 0.5,
}


def declared_obstacle(config: Any) -> str | None:
    """What the configuration states that rules out running a sequence in parts, or None."""
    text = config.get_text_config()
    kinds = set(getattr(text, "layer_types", None) or ()) - {"full_attention", "sliding_attention"}
    if kinds:
        return f"it has {', '.join(sorted(kinds))} layers"
    if any(kind in str(getattr(text, "rope_parameters", "")) for kind in ("dynamic", "longrope")):
        return "its positions depend on the length of the whole sequence"
    return None


def decoder_layers(model: Any) -> list[Any]:
    parts = model.get_decoder().modules()
    stacks = (part for part in parts if isinstance(part, torch.nn.ModuleList))
    return list(max(stacks, key=len, default=()))


def miniature(config: Any) -> Any:
    """Builds the model on the CPU in float32, with as few layers as include one of each kind."""
    small = copy.deepcopy(config)
    vars(small).pop("quantization_config", None)
    # In place: a new configuration would check the widths of parts that the model lacks.
    text = small.get_text_config()
    usual_names = {own: usual for usual, own in text.attribute_map.items()}
    settings = text.to_dict()
    for key, value in _shrink(settings, usual_names, text.num_attention_heads).items():
        if value != settings[key]:
            setattr(text, key, value)
    with torch.device("cpu"), torch.random.fork_rng([]), warnings.catch_warnings(action="ignore"):
        with accelerate.init_empty_weights(include_buffers=False):
            model = transformers.AutoModelForCausalLM.from_config(small, dtype=torch.float32)
        _drop_repeated_layers(model)
        torch.default_generator.manual_seed(0)
        _draw_weights(model)
    return model.eval()


def _shrink(settings: dict[Any, Any], usual_names: dict[str, str], heads: int) -> dict[Any, Any]:
    small = dict(settings)
    for key, value in settings.items():
        name = str(usual_names.get(key, key))
        if isinstance(value, dict):
            small[key] = _shrink(value, usual_names, heads)
        elif name == "num_key_value_heads" and value:
            small[key] = 1 if value < heads else 2
        elif type(value) in (int, float):
            ceilings = (most for names, most in _CEILINGS.items() if re.fullmatch(names, name))
            small[key] = min([value, *ceilings])
    return small


def _drop_repeated_layers(model: Any) -> None:
    layers = decoder_layers(model)
    named = getattr(model.config.get_text_config(), "layer_types", None) or [None] * len(layers)
    kinds = [
        [name, *map(type, layer.modules())] for name, layer in zip(named, layers, strict=False)
    ]
    count = max(_FEWEST_LAYERS, *(kinds.index(kind) + 1 for kind in kinds))
    for stack in list(model.modules()):
        if isinstance(stack, torch.nn.ModuleList) and list(stack) == layers:
            del stack[count:]


def _draw_weights(model: Any) -> None:
    """Gives activations of about unit size. A vision or audio tower is not run, and gets zeros."""
    used = {*model.get_decoder().parameters(), *model.get_output_embeddings().parameters()}
    if sum(weight.numel() for weight in used) > _MOST_PARAMETERS:
        raise ValueError("its widths have unknown names")
    for module in model.modules():
        for name, old in list(module.named_parameters(recurse=False)):
            if old not in used:
                new = torch.zeros(()).expand(old.shape)
            elif old.dim() > 1:
                new = torch.randn(old.shape) * old.shape[-1] ** -0.5
            else:
                new = torch.empty(old.shape).uniform_(0.3, 0.9)
            setattr(module, name, torch.nn.Parameter(new))
