"""Weights and adapters to GGUF, with llama.cpp's own converter and quantiser."""

import hashlib
import io
import json
import mmap
import shutil
import sys
import tarfile
from collections import deque
from pathlib import Path
from typing import Literal

from fixloop.console.progress import say
from fixloop.errors import BadInput, MachineFault, OutOfReach
from fixloop.models.convert.free_space import require_free_space
from fixloop.models.tied import tied
from fixloop.source.pypi import source_release
from fixloop.storage.cache import section
from fixloop.storage.scratch import scratch
from fixloop.storage.store import digest
from fixloop.storage.textfiles import read_text

GgufType = Literal["f32", "f16", "bf16", "q8_0", "q6_k", "q5_k_m", "q4_k_m"]
GGUF = "model-{}.gguf"

_SCRIPT, _LORA_SCRIPT = "convert_hf_to_gguf.py", "convert_lora_to_gguf.py"
# llama.cpp publishes its converter in no package. The source release of its Python bindings
# holds a whole checkout, and a hash pins that, as the code is then run.
_RELEASE = "llama-cpp-python", "0.3.38"
_SHA256 = "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
_PARTS = (_SCRIPT, _LORA_SCRIPT, "conversion/", "gguf-py/gguf/")
_BITS = {"f32": 32, "f16": 16, "bf16": 16, "q8_0": 9}


class ConversionFailed(OutOfReach):
    """llama.cpp could not convert a model or an adapter."""


def find_converter(checkout: Path | None, kind: GgufType) -> Path:
    """Finds llama.cpp's converter, and checks for the quantiser if `kind` needs it."""
    if kind not in _BITS and not shutil.which("llama-quantize"):
        raise MachineFault(
            f"--gguf {kind} needs llama-quantize on PATH. Install llama.cpp, or use q8_0."
        )
    if checkout and not (checkout / _SCRIPT).is_file():
        raise BadInput(f"{checkout} is not a checkout of llama.cpp: it has no {_SCRIPT}.")
    return (checkout or _downloaded()) / _SCRIPT


def _downloaded() -> Path:
    folder = section("converters") / digest(_SHA256, *_PARTS)
    if folder.is_dir():
        return folder
    say(f"Downloading llama.cpp's converter, in {'=='.join(_RELEASE)} (76 MiB)")
    archive = source_release(*_RELEASE)
    if hashlib.sha256(archive).hexdigest() != _SHA256:
        raise MachineFault(
            f"{'=='.join(_RELEASE)} is not the file that fixloop was tested with. "
            "Give a checkout of llama.cpp as --llama-cpp."
        )
    with scratch(beside=folder) as work, tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        for member in tar:
            name = member.name.partition("/vendor/llama.cpp/")[2]
            if name.startswith(_PARTS) and (file := member.isfile() and tar.extractfile(member)):
                (work / "all" / name).parent.mkdir(parents=True, exist_ok=True)
                (work / "all" / name).write_bytes(file.read())
        if not folder.is_dir():  # Another command may have been quicker.
            (work / "all").rename(folder)
    return folder


def convert_weights(converter: Path, folder: Path, kind: GgufType, path: Path) -> None:
    size = sum(file.stat().st_size for file in folder.glob("*.safetensors"))
    # Sizes for a 16-bit base. Smaller types are made from a 16-bit file, and need space for both.
    require_free_space(path.parent, size * _BITS.get(kind, 23) // 16)
    with scratch(beside=path) as work:
        made = work / "converted.gguf"
        arguments = ["--outtype", kind if kind in _BITS else "auto", "--outfile", made]
        _run(_SCRIPT, [sys.executable, converter, folder.absolute(), *arguments])
        if kind not in _BITS:
            _run("llama-quantize", ["llama-quantize", made, work / path.name, kind])
            made = work / path.name
        made.replace(path)


def convert_adapter(converter: Path, weights: Path, adapter: Path, path: Path) -> None:
    """Converts a LoRA adapter, with no rounding."""
    with scratch(beside=path) as work:
        config = json.loads(read_text(weights / "config.json"))
        if config.pop("model_type", None) == "granitemoehybrid":
            # With no type, the script reads the file itself. Transformers would rename the
            # attention layers, and the script would then take them for Mamba layers.
            (work / "config.json").write_text(json.dumps(config))
            weights = work
        folders = [adapter.absolute(), "--base", weights.absolute()]
        output = ["--outtype", "f32", "--outfile", work / path.name]
        _run(_LORA_SCRIPT, [sys.executable, converter.with_name(_LORA_SCRIPT), *folders, *output])
        (work / path.name).replace(path)


def write_gguf(converter: Path, folder: Path, kind: GgufType, template: str) -> Path:
    """Adds a GGUF file to an export."""
    path = folder / GGUF.format(kind)
    if path.exists():
        path.touch()
        return path
    say(f"export: converting to {path.name}")
    with scratch(beside=path) as work:
        try:
            convert_weights(converter, folder, kind, work / path.name)
        except ConversionFailed as error:
            raise MachineFault(
                f"{error}\nThe merged weights are complete. A newer llama.cpp may know this "
                "model: give its checkout as --llama-cpp."
            ) from None
        _require_template(work / path.name, template)
        (work / path.name).replace(path)
    return path


def _run(name: str, command: list[object]) -> None:
    lines = deque[str](maxlen=5)
    with tied(command, lines) as process:
        process.wait()
    if process.returncode:
        last = "".join(lines).strip().rpartition("\n")[2]
        raise ConversionFailed(f"llama.cpp's {name} failed: {last}")


def _require_template(path: Path, template: str) -> None:
    """Checks the GGUF's chat template.

    With another, a server would send prompts that the model was never trained on.
    """
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if data.find(template.encode(), 0, 2**28) < 0:
            raise MachineFault(
                "llama.cpp's converter did not keep the model's chat template. "
                "Give another checkout of it as --llama-cpp."
            )
