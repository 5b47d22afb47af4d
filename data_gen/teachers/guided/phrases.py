"""The guided teacher's stock sentences, terse or explained."""

import tomllib
from dataclasses import dataclass
from importlib.resources import files

_PHRASES = tomllib.loads((files("fixloop.data_gen") / "templates" / "thoughts.toml").read_text())


@dataclass(frozen=True)
class Phrases:
    terse: bool

    def __call__(self, key: str, /, **facts: object) -> str:
        terse, explained = _PHRASES[key]
        return str((terse if self.terse else explained).format(**facts))
