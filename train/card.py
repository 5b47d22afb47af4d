"""The model card: what an adapter or an export was made from, and how to run it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from fixloop import __version__
from fixloop.models.chat import Chat
from fixloop.models.identity import commit_of, hub_name
from fixloop.storage.store import digest, write_whole
from fixloop.storage.textfiles import read_text
from fixloop.train.planning.quantisation import quantisation

CARD = "README.md"


def write_card(
    folder: Path,
    model: str,
    weights: Path,
    chat: Chat,
    identity: Mapping[str, Any],
    result: Mapping[str, Any],
    export: Mapping[str, Any] | None = None,
) -> None:
    """Writes the model card. `identity` and `result` come from the adapter's manifest.

    The tool-call style is saved too, so that evaluation uses the same prompts as training.
    """
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    pages.filters["json"] = json.dumps
    stored = json.loads(read_text(weights / "config.json")).get("quantization_config")
    precision = identity["train"].get("precision", "nf4")
    page = pages.get_template("card.md.jinja").render(
        model=hub_name(model),
        revision=commit_of(weights),
        quantisation=quantisation(stored, precision).describe(),
        kind="QLoRA" if precision == "nf4" else "LoRA",
        identity=identity,
        result={
            key: value for key, value in result.items() if isinstance(value, int | float | str)
        },
        template=digest(chat.template),
        style=chat.style,
        end=chat.decode([chat.end_of_turn]),
        export=export,
        version=__version__,
    )
    chat.style.save(folder)
    write_whole(folder / CARD, page.encode())
