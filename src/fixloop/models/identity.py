"""Finds a model's files and hashes their content, without importing torch."""

import hashlib
import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from fixloop.errors import BadInput, NoSuchModel, OutOfReach
from fixloop.storage.store import digest, digest_files

_FILES = ["*.json", "*.safetensors", "*.jinja", "*.txt", "*.model"]


def locate_model(model: str) -> tuple[Path, str]:
    """The model's folder, downloaded if need be, and a hash of its weights and settings.

    A Hub model's name may end in `@REVISION`.
    """
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    folder = Path(model) if Path(model).is_dir() else _download(model)
    weights = sorted(folder.glob("*.safetensors"))
    if not (weights and (folder / "config.json").is_file()):
        raise BadInput(f"{model} is not a model: it needs config.json and .safetensors weights.")
    rest = [file for glob in ("config.json", "tokenizer*", "*.jinja") for file in folder.glob(glob)]
    return folder, digest(*map(_sha256, weights + sorted(rest)))


def locate_settings(model: str) -> Path:
    """A folder with the model's configuration and tokenizer. No weights are downloaded."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    folder = Path(model) if Path(model).is_dir() else _download(model, "*.safetensors")
    if not (folder / "config.json").is_file():
        raise BadInput(f"{model} is not a model: it has no config.json.")
    return folder


def commit_of(folder: Path) -> str | None:
    """The revision of a downloaded model: Hugging Face's cache names a snapshot for its commit."""
    return folder.name if re.fullmatch(r"[0-9a-f]{40}", folder.name) else None


def hub_name(model: str) -> str:
    """The model's name without its `@REVISION`."""
    return model if Path(model).is_dir() else model.partition("@")[0]


def base_for(model: str, adapter: Path | str | None) -> str:
    """`model`, or `model@COMMIT` if it has changed on the Hub since `adapter` was trained on it."""
    stored = {}
    if adapter and not Path(model).is_dir():
        with suppress(OSError, ValueError):  # Whoever loads the adapter reports damage.
            stored = json.loads(Path(adapter, "adapter_config.json").read_bytes())
    if not isinstance(stored, dict) or stored.get("base_model_name_or_path") != model:
        return model
    if not (commit := stored.get("revision")):
        return model
    with suppress(NoSuchModel, OutOfReach):  # Offline, the cache may hold that commit alone.
        if commit_of(locate_settings(model)) == commit:
            return model
    return f"{model}@{commit}"


def _sha256(path: Path) -> str:
    """A file's SHA-256. Hugging Face's cache names large files by it, which saves reading them."""
    if re.fullmatch(r"[0-9a-f]{64}", name := path.resolve().name):
        return name
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _download(model: str, *ignored: str) -> Path:
    from huggingface_hub import errors, snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    if not os.isatty(2):
        disable_progress_bars()
    try:
        name, _, revision = model.partition("@")
        files: dict[str, Any] = {"allow_patterns": _FILES, "ignore_patterns": ["*/*", *ignored]}
        return Path(snapshot_download(name, revision=revision or None, **files))
    except (errors.HFValidationError, errors.HfHubHTTPError) as error:
        raise NoSuchModel(
            f"{model} is neither a folder nor a model that can be read on Hugging Face. "
            f"Check the name, or run `hf auth login` if it is gated. ({str(error).splitlines()[0]})"
        ) from error
    except Exception as error:  # The HTTP client has errors of its own, which are no OSError.
        raise OutOfReach(f"Cannot download {model}: {error}") from error


def adapter_digest(adapter: Path) -> str:
    files = [adapter / "adapter_config.json", adapter / "adapter_model.safetensors"]
    for file in files:
        if not file.is_file():
            raise BadInput(f"{adapter} is not a finished PEFT adapter: it has no {file.name}.")
    return digest_files(*files)
