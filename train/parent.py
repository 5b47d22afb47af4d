"""The adapter that a run starts from, and what the run inherits from it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fixloop.config import TrainSettings
from fixloop.config.reading import overlaid
from fixloop.config.train import ADAPTER_SHAPE
from fixloop.errors import BadInput
from fixloop.models.chat import Style
from fixloop.models.identity import adapter_digest
from fixloop.storage.store import Manifest, open_input
from fixloop.storage.textfiles import read_text


@dataclass(frozen=True)
class Parent:
    folder: Path
    manifest: Manifest
    digest: str

    @classmethod
    def open(cls, folder: Path) -> "Parent":
        return cls(folder, open_input(folder, "adapter"), adapter_digest(folder))

    @property
    def model(self) -> str:
        """The base's name, as training was given it."""
        file = self.folder / "adapter_config.json"
        try:
            return str(json.loads(read_text(file))["base_model_name_or_path"])
        except (ValueError, KeyError, TypeError) as error:
            raise BadInput(f"{file} is damaged: {error}") from error

    @property
    def functions(self) -> list[str]:
        return list((self.manifest.result or {}).get("functions", ()))

    def inherited(self, settings: TrainSettings) -> TrainSettings:
        """The settings with the adapter's shape and, unless they say, its precision and calls."""
        own = self.manifest.settings["train"]
        given = settings.model_dump(mode="json", exclude_unset=True)
        fields: dict[str, Any] = {key: own.get(key, []) for key in ADAPTER_SHAPE}
        for key, value in fields.items():
            if given.get(key, value) != value:
                raise BadInput(
                    f"{self.folder} has {key} {value or 'all'}, and training goes on with that. "
                    f"Leave out {key} {given[key]}."
                )
        fields["precision"] = given.get("precision", own.get("precision", "nf4"))
        if settings.calls == "auto" and (style := Style.load(self.folder)):
            fields["calls"] = style.calls
        return overlaid(TrainSettings, settings, fields)

    def check_base(self, model: str, revision: str) -> None:
        if self.manifest.settings["model"] != revision:
            raise BadInput(
                f"The adapter {self.folder} was trained on other weights than {model}'s."
            )
