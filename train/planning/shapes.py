"""The sizes of a model's parts in bytes, read from its architecture without any weights."""

import copy
import tomllib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from transformers.quantizers.quantizers_utils import should_convert_module

from fixloop.config import TrainSettings
from fixloop.errors import BadInput
from fixloop.models.local.batch import CachedLayer, cached_layers
from fixloop.models.local.loading import import_bitsandbytes
from fixloop.models.local.miniature import decoder_layers
from fixloop.train.kernels.projections import gated_parts
from fixloop.train.kernels.trial import obstacle
from fixloop.train.planning.architecture import add_adapters, frozen_matrices, is_norm
from fixloop.train.planning.quantisation import Quantisation, quantisation

_NO_LIMIT = 2**24


@dataclass(frozen=True)
class Layer:
    """The sizes of one decoder layer. The first three fields are bytes per token."""

    kept: int
    """Activations saved for the backward pass, without keys and values."""
    keys: int
    work: int
    """Temporary memory in the backward pass."""
    matrix: int
    """The largest matrix, dequantised."""
    window: int
    groups: int
    """Query heads for each key head."""
    wide: bool
    """Its heads are too large for FlashAttention, so a GPU repeats its keys for each query head."""


@dataclass(frozen=True)
class Shapes:
    quantisation: Quantisation
    weights: int
    parameters: int
    adapter_parameters: int
    adapted_matrices: int
    frozen_matrices: tuple[str, ...]
    layers: tuple[Layer, ...]
    cached: tuple[CachedLayer, ...]
    vocabulary: int
    hidden: int
    token: int
    """Bytes per token outside the layers."""
    logits: int
    """Bytes per row of logits, with their gradient."""
    context: int
    obstacle: str | None


def read_config(folder: Path) -> Any:
    try:
        return transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:  # Each configuration checks its fields, with errors of its own.
        raise BadInput(f"Cannot read {folder / 'config.json'}: {error}") from error


def packaged_config(model: str) -> Any:
    known = tomllib.loads(Path(__file__).with_name("architectures.toml").read_text())
    return transformers.AutoConfig.for_model(**known[model]) if model in known else None


def context(config: Any) -> int:
    """The most tokens that the model takes."""
    return getattr(config.get_text_config(), "max_position_embeddings", None) or _NO_LIMIT


def measure(config: Any, settings: TrainSettings, dtype: torch.dtype) -> Shapes:
    import_bitsandbytes()  # Before PEFT does, and not under the meta device.
    fallback, config = _obstacle(config, settings), copy.deepcopy(config)
    text, size = config.get_text_config(), dtype.itemsize
    stored = getattr(config, "quantization_config", None)  # A loaded model's is no longer a dict.
    stored = stored if stored is None or isinstance(stored, dict) else stored.to_dict()
    rounding, is_quantised = quantisation(stored, settings.precision), settings.precision == "nf4"
    with torch.device("meta"):
        try:
            base = transformers.AutoModelForCausalLM.from_config(config)
        except ValueError as error:
            raise BadInput(f"A {config.model_type} model is no causal language model.") from error
        total, head = base.num_parameters(), base.get_output_embeddings()
        kinds = torch.nn.Linear, transformers.Conv1D
        quantised = sum(
            module.weight.numel()
            for name, module in base.named_modules()
            if is_quantised and isinstance(module, kinds) and module is not head
            if should_convert_module(name, list(rounding.skipped))
        )
        tuned = add_adapters(base, settings)
    layers, adapted = decoder_layers(base), _adapted(base).values()
    windows = getattr(text, "layer_types", None) or ["sliding_attention"] * len(layers)
    window = getattr(text, "sliding_window", None) or _NO_LIMIT
    per_layer = len(layers) * (getattr(text, "hidden_size_per_layer_input", 0) or 0)
    plain = fallback is not None
    capped = bool(getattr(text, "final_logit_softcapping", None))
    sizes = Shapes(
        quantisation=rounding,
        weights=int(quantised * rounding.bytes_a_weight) + (total - quantised) * size,
        parameters=total,
        adapter_parameters=tuned.get_nb_trainable_parameters()[0],
        adapted_matrices=len(adapted),
        frozen_matrices=frozen_matrices(base),
        layers=tuple(
            _layer(layer, text, settings, size, window if "sliding" in kind else _NO_LIMIT, plain)
            for layer, kind in zip(layers, windows, strict=False)
        ),
        cached=cached_layers(base),
        vocabulary=text.vocab_size,
        hidden=text.hidden_size * size,
        token=text.hidden_size * (4 + 2 * size) + per_layer * size,
        logits=text.vocab_size * (12 + capped * size),
        context=context(config),
        obstacle=fallback,
    )
    if not settings.target_modules:
        return sizes
    # A layer's widths are read from its adapters, so it is sized as if it had them all.
    whole = measure(config, settings.model_copy(update={"target_modules": ()}), dtype)
    return replace(sizes, layers=whole.layers)


def _obstacle(config: Any, settings: TrainSettings) -> str | None:
    if settings.method == "sft":
        return obstacle(config)
    return f"{settings.method.upper()} runs the model's own forward pass"


def _adapted(module: Any) -> dict[str, Any]:
    kind = peft.tuners.lora.LoraLayer
    return {name: part for name, part in module.named_modules() if isinstance(part, kind)}


def _layer(
    layer: Any, text: Any, settings: TrainSettings, size: int, window: int, plain: bool
) -> Layer:
    hidden, adapted = text.hidden_size, list(_adapted(layer).values())
    named = {name.rpartition(".")[2]: module for name, module in _adapted(layer).items()}
    query = named["o_proj"].in_features if "o_proj" in named else hidden
    attention = getattr(layer, "self_attn", None)
    key = query // (groups := getattr(attention, "num_key_value_groups", 1))
    inner = max((max(m.in_features, m.out_features) for m in adapted), default=hidden)
    gated = next(filter(None, map(gated_parts, layer.modules())), None)
    inner = gated[0][-1].in_features if gated else inner
    routed = getattr(text, "num_experts_per_tok", None) or getattr(text, "top_k_experts", None) or 0
    expert = getattr(text, "moe_intermediate_size", None) or getattr(text, "intermediate_size", 0)
    # A norm keeps its input, and the model's own does so in float32.
    widths = {"q_norm": query, "k_norm": key, "v_norm": key}
    norms = [name.rpartition(".")[2] for name, m in layer.named_modules() if is_norm(m)]
    kept = (4 if plain else size) * sum(widths.get(name, hidden) for name in norms)
    # The inputs of attention and the MLP, the queries and the result, and the gate and up values.
    kept += size * (2 * hidden + 2 * query + (2 if gated and not plain else 4) * inner)
    kept += size * (routed * (4 * expert + 2 * hidden) + settings.rank * len(adapted))
    kept += sum(module.in_features for module in adapted) if settings.dropout else 0
    if settings.method != "sft" and size < 4:  # PEFT copies each input to float32.
        kept += 4 * sum(module.in_features for module in adapted)
    return Layer(
        kept=kept,
        keys=2 * key * size,
        # Autograd frees what a plain layer kept as it goes back, which leaves room for half.
        work=size * max(4 * inner + 2 * hidden, 6 * query) // (2 if plain else 1),
        matrix=size * max((m.in_features * m.out_features for m in adapted), default=0),
        window=window,
        groups=groups,
        wide=getattr(attention, "head_dim", 0) > 256,
    )
