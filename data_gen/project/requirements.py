"""Reads lines and files of requirements."""

import json
import posixpath
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from fixloop.console.escaping import without_passwords
from fixloop.errors import BadInput
from fixloop.source.tree import Tree
from fixloop.storage.textfiles import read_text

_INCLUDE = re.compile(r"(?:-r|--requirement)[ =]*(?:\{tox_?(?:ini_?dir|root)\}/)?(\S+)")
_EGG = re.compile(r"(?:-e\s*|--editable[ =])?(\w+\+\w+://[^#\s]+)#(\S*?)&?egg=([^&\s]+)&?(\S*)")
_LOCAL = re.compile(r"(?:-e\s*)?([\w.-]+(?:\[.*\])?)\s*@\s*(?:file:|[./{])[^;]*(;.*)?")
_ITSELF = re.compile(r"(?:-e\s*)?\.(\[[\w, .-]+\])")


def name_of(requirement: str) -> str:
    return canonicalize_name(Requirement(requirement).name)


def text_of(tree: Tree, path: str) -> str:
    """A file's text, or "" if it is missing. `pip freeze >` writes UTF-16 on Windows."""
    data = tree[path].data if path in tree else b""
    return data.decode(json.detect_encoding(data), "backslashreplace").replace("\r\n", "\n")


def requirements_in(
    lines: Iterable[object], tree: Tree, project: str, inside: tuple[str, ...] = ()
) -> Iterator[str]:
    """Yields the requirements in `lines`. It follows `-r`, and skips options and bare paths.

    A named local path becomes its name.
    `inside` lists the files being read, to stop an include cycle.
    """
    for line in map(_bare, lines):
        if included := _INCLUDE.fullmatch(line):
            folder = posixpath.dirname(inside[-1]) if inside else ""
            if (path := posixpath.normpath(posixpath.join(folder, included[1]))) not in inside:
                further = text_of(tree, path).splitlines()
                yield from requirements_in(further, tree, project, (*inside, path))
        elif itself := _ITSELF.fullmatch(line):
            yield project + itself[1]
        elif requirement := _parsed(_standard(line)):
            yield requirement


def read_pins(path: Path) -> list[str]:
    """Reads the user's own requirements file, in which a line that cannot be used is an error."""
    pins = []
    for number, line in enumerate(map(_bare, read_text(path).splitlines()), 1):
        if requirement := _parsed(line):
            pins.append(requirement)
        elif line:
            raise BadInput(
                f"{path}, line {number}: {without_passwords(line)!r} is not a requirement. "
                "Write one like 'numpy==2.1.0' on each line, with no options."
            )
    return pins or ["pytest"]


def _bare(line: object) -> str:
    return re.sub(r"(^|\s)(#|--hash\b).*|\\$", "", str(line)).strip()


def _standard(line: str) -> str:
    if egg := _EGG.fullmatch(line):
        return f"{egg[3]} @ {egg[1]}#{egg[2]}{egg[4]}".removesuffix("#")
    local = _LOCAL.fullmatch(line)
    return local[1] + (local[2] or "") if local else line


def _parsed(line: str) -> str | None:
    try:
        requirement = Requirement(line)
    except InvalidRequirement:
        return None
    return None if (requirement.url or "").startswith(("file:", ".", "/")) else str(requirement)
