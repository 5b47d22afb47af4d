"""The steps of an export, and the checks that come before the slow ones."""

import json
import shutil
from pathlib import Path
from typing import Any, Literal

from fixloop.errors import BadInput
from fixloop.models.chat import Chat, Style
from fixloop.models.convert.gguf import GGUF, GgufType, find_converter, write_gguf
from fixloop.models.factory import episode_of
from fixloop.models.identity import adapter_digest, base_for, locate_model
from fixloop.models.local.precision import trained_on_nf4
from fixloop.storage.store import MANIFEST, Manifest, Record, open_input, open_output, write_whole
from fixloop.storage.textfiles import read_text
from fixloop.train.card import write_card
from fixloop.train.export.ollama import MODELFILE, modelfile

_SETTINGS = ("*.json", "*.jinja", "*.txt", "*.model", "LICENSE*")
_NOT_COPIED = (MANIFEST, "model.safetensors.index.json", "generation_config.json")
_MUCH_ROUNDING = 0.25


class ExportSettings(Record):
    base: Literal["nf4", "original"] = "nf4"
    """What to merge into: the NF4-rounded weights, or the originals. By default, training's."""
    dtype: Literal["bfloat16", "float16", "float32"] | None = None
    """By default the base's dtype, or float32 if that would lose much of the adapter."""
    gguf: GgufType | None = None


class Exported(Record):
    merged_modules: int
    rounding: float | None
    """The merged weights' rounding error, relative to the size of the adapter's change."""
    calls: str
    files: dict[str, int]

    def describe(self) -> str:
        size = sum(self.files.values()) / 2**30
        merged = f"Merged {self.merged_modules} modules. The files take {size:.2f} GiB."
        if not self.rounding:
            return merged
        is_much = self.rounding > _MUCH_ROUNDING
        advice = " To avoid it, export to a new folder with --dtype float32." if is_much else ""
        return f"{merged} Rounding error: {self.rounding:.1%} of the adapter's change.{advice}"


def export(
    adapter: Path,
    folder: Path,
    settings: ExportSettings,
    model: str | None = None,
    llama_cpp: Path | None = None,
) -> Exported:
    """Exports an adapter.

    `model` locates its base, and `llama_cpp` is a checkout to convert with.
    """
    trained = open_input(adapter, "adapter")
    if "base" not in settings.model_fields_set and not trained_on_nf4(adapter):
        settings = settings.model_copy(update={"base": "original"})
    identity = {"adapter": adapter_digest(adapter), **settings.model_dump(exclude={"gguf"})}
    lora = _read_object(adapter / "adapter_config.json")
    model = model or str(lora.get("base_model_name_or_path"))
    converter = settings.gguf and find_converter(llama_cpp, settings.gguf)
    weights = _base_of(trained, base_for(model, adapter))
    with open_output(folder, "export", identity) as output:
        from fixloop.models.convert.merge import merge
        from fixloop.models.local.loading import load_tokenizer
        from fixloop.train.export.precision import safe_dtype

        tokenizer, style = load_tokenizer(weights), Style.load(adapter)
        chat = Chat(tokenizer, calls=style.calls if style else "auto")
        dtype = settings.dtype or safe_dtype(weights, adapter, lora, folder, settings.base)
        modules, rounding = merge(weights, adapter, lora, folder, settings.base, dtype)
        _copy_settings(weights, folder, chat, dtype)
        if converter and settings.gguf:
            file = write_gguf(converter, folder, settings.gguf, chat.template)
            start = chat.decode(tokenizer.encode(""))
            write_whole(folder / MODELFILE, modelfile(file.name, chat, start).encode())
        # A finished export may gain other GGUF types. The card names the last.
        made = sorted(folder.glob(GGUF.format("*")), key=lambda path: path.stat().st_mtime)
        facts = identity | {"gguf": made and made[-1].name}
        write_card(folder, model, weights, chat, trained.settings, trained.result or {}, facts)
        files = {f.name: f.stat().st_size for f in sorted(folder.iterdir()) if f.name != MANIFEST}
        result = Exported(merged_modules=modules, rounding=rounding, calls=chat.calls, files=files)
        functions, episode = (trained.result or {}).get("functions"), episode_of(trained)
        output.finish(result.model_dump() | {"functions": functions, "episode": episode})
    return result


def _base_of(trained: Manifest, model: str) -> Path:
    try:
        weights, found = locate_model(model)
    except BadInput as error:
        raise BadInput(f"{error} If the adapter's base has moved, give --model.") from error
    if found != trained.settings["model"]:
        raise BadInput(
            f"The adapter was not trained on {model} as it is now: its weights, tokenizer or "
            "template differ. Download the revision in the adapter's card, and give it as --model."
        )
    if "quantization_config" in _read_object(weights / "config.json"):
        raise BadInput(
            f"{model} is stored quantised, and merging into that would lose the adapter. "
            "Serve the adapter beside it, or train on the full-precision model."
        )
    return weights


def _copy_settings(weights: Path, folder: Path, chat: Chat, dtype: str | None) -> None:
    """Copies the config and tokenizer, unchanged where possible, to keep the base's template."""
    for file in {file for pattern in _SETTINGS for file in weights.glob(pattern)}:
        if file.name not in _NOT_COPIED and file.is_file():
            shutil.copyfile(file, folder / file.name)
    config = _read_object(weights / "config.json")
    if dtype:
        for table in (config, *(value for value in config.values() if isinstance(value, dict))):
            table |= {key: dtype for key in ("dtype", "torch_dtype") if key in table}
        write_whole(folder / "config.json", json.dumps(config, indent=2).encode())
    # A server stops only at the tokens named here, and a base need not name the end of a call.
    own = weights / "generation_config.json"
    generation = _read_object(own) if own.is_file() else {}
    ends = generation.get("eos_token_id", config.get("eos_token_id"))
    listed = [end for end in (ends if isinstance(ends, list) else [ends]) if end is not None]
    generation["eos_token_id"] = list(dict.fromkeys([*listed, *sorted(chat.stop_tokens)]))
    generation.pop("_from_model_config", None)
    write_whole(folder / own.name, json.dumps(generation, indent=2).encode())


def _read_object(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(read_text(path)))
    except (ValueError, TypeError) as error:
        raise BadInput(f"{path} is damaged: {error}") from error
