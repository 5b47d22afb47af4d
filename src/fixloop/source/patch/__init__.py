"""Patches between trees, exact to the byte, in the format that `git apply` reads."""

from fixloop.source.patch.apply import LeftOut, apply, apply_parts
from fixloop.source.patch.diff import changed_paths, diff
from fixloop.source.patch.line_endings import repair_line_endings
from fixloop.source.patch.parse import PatchError
from fixloop.source.patch.virtualenvs import without_virtualenvs

__all__ = [
    "LeftOut",
    "PatchError",
    "apply",
    "apply_parts",
    "changed_paths",
    "diff",
    "repair_line_endings",
    "without_virtualenvs",
]
