"""Chooses the engine that decodes a local model, and checks that it is installed."""

import shutil
from collections.abc import Mapping
from typing import Any

from fixloop.config.eval import Decoding, EngineName
from fixloop.errors import OutOfReach

_PROGRAMS = {
    "vllm": (
        "vllm",
        "It pins its own torch, so install it apart: "
        "uv tool install 'vllm>=0.36' --with vllm-bnb-plugin",
    ),
    "llama.cpp": (
        "llama-server",
        "For a GPU, install it with: conda install -c conda-forge llama.cpp. "
        "For a CPU, a build from source is faster.",
    ),
}


def chosen_engine(settings: Decoding, begun: Mapping[str, Any] | None = None) -> EngineName:
    """The engine that was asked for, or else the one that began the output, or else the default."""
    first: EngineName | None = begun.get("engine", "builtin") if begun else None
    return settings.engine or first or "builtin"


def require_installed(engine: EngineName) -> None:
    if engine in _PROGRAMS and not shutil.which(_PROGRAMS[engine][0]):
        program, remedy = _PROGRAMS[engine]
        raise OutOfReach(f"The engine {engine} needs {program} on PATH. {remedy}")
