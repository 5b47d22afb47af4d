"""Reads a project's lockfile: uv's, Poetry's, PDM's or pylock.toml."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from urllib.parse import parse_qs

from packaging.markers import Marker
from packaging.pylock import Pylock, PylockValidationError
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from fixloop.data_gen.project.manifests import Table, at, direct_url, read_toml
from fixloop.data_gen.project.requirements import name_of
from fixloop.errors import BadInput
from fixloop.source.tree import Tree

_NAMES = ("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml")


@dataclass(frozen=True)
class Locked:
    name: str
    pin: str | None
    """A requirement for exactly this release or commit. A package from a local path has none."""
    index: str | None = None
    marker: str = ""


@dataclass(frozen=True)
class Lockfile:
    path: str = ""
    packages: tuple[Locked, ...] = ()

    def pins(self, python: str) -> list[str]:
        """The pins. Of a package that is locked at several versions, those for this Python."""
        counts = Counter(package.name for package in self.packages)
        fitting = [p for p in self.packages if counts[p.name] > 1 and applies(p.marker, python)]
        settled = {package.name for package in fitting}
        chosen = fitting + [package for package in self.packages if package.name not in settled]
        return [package.pin for package in chosen if package.pin]

    def departures(self, pins: Iterable[str], required: Iterable[str]) -> list[str]:
        """The `pins` that are locked at another version, or `required` and not locked at all."""
        names = {*(package.name for package in self.packages), *map(name_of, required)}
        locked = [Requirement(package.pin) for package in self.packages if package.pin]
        kept = {(pin.name, pin.specifier) for pin in locked}
        found = [pin for pin in map(Requirement, pins) if pin.name in names and not pin.url]
        return [str(pin) for pin in found if self.path and (pin.name, pin.specifier) not in kept]


def read_lockfile(tree: Tree, folders: Iterable[str]) -> Lockfile:
    """The lockfile in the first of `folders` that has one. Each ends in a slash, or is empty."""
    paths = (folder + name for folder in folders for name in _NAMES)
    if not (path := next((path for path in paths if path in tree), None)):
        return Lockfile()
    try:
        packages = tuple(_packages(path, read_toml(tree, path)))
        for package in packages:
            Requirement(package.pin or package.name)
            if package.marker:
                Marker(package.marker)
    except (BadInput, PylockValidationError, AttributeError, KeyError, TypeError, ValueError) as e:
        cause = f"an entry has no {e}" if isinstance(e, KeyError) else str(e).partition("\n")[0]
        raise BadInput(
            f"The lockfile {path} is damaged: {cause}. Lock again, or use --pins."
        ) from e
    return Lockfile(path, packages)


def applies(marker: str, python: str) -> bool:
    """Whether a marker holds on this machine with that Python, and with no extra or group."""
    values = {"python_version": python, "python_full_version": f"{python}.99", "extra": ""}
    return not marker or Marker(marker).evaluate(values, context="lock_file")


def _packages(path: str, lock: Table) -> Iterator[Locked]:
    if path.endswith("pylock.toml"):
        Pylock.from_dict(lock)
        entries = map(_from_pylock, lock["packages"])
    else:
        read = _from_uv if path.endswith("uv.lock") else _from_poetry_or_pdm
        entries = map(read, lock.get("package", []))
    for entry in entries:
        name = canonicalize_name(entry["name"])
        if entry.get("path") or "${PROJECT_ROOT}" in (entry.get("url") or ""):
            pin = None
        elif url := direct_url(entry):
            pin = f"{name} @ {url}"
        else:
            pin = f"{name}=={entry['version']}"
        yield Locked(name, pin, entry.get("index"), entry.get("marker", ""))


def _from_uv(package: Table) -> Table:
    source = at(package, "source")
    entry = package | source | {"index": source.get("registry")}
    entry["path"] = any(key in source for key in ("path", "editable", "directory", "virtual"))
    entry["marker"] = " or ".join(f"({text})" for text in package.get("resolution-markers", []))
    if git := re.fullmatch(r"([^?#]+)\??([^#]*)#(\w+)", source.get("git", "")):
        folder = parse_qs(git[2]).get("subdirectory", [None])[0]
        entry |= {"git": git[1], "rev": git[3], "subdirectory": folder}
    return entry


def _from_poetry_or_pdm(package: Table) -> Table:
    source, marker = at(package, "source"), package.get("markers", package.get("marker", ""))
    kind = str(source.get("type", ""))
    key = {"legacy": "index", "directory": "path", "file": "path"}.get(kind, kind)
    markers = marker.values() if isinstance(marker, dict) else filter(None, [marker])
    return package | {
        key: source.get("url"),
        "rev": source.get("resolved_reference") or package.get("revision"),
        "subdirectory": source.get("subdirectory") or package.get("subdirectory"),
        "marker": " or ".join(f"({text})" for text in markers),
    }


def _from_pylock(package: Table) -> Table:
    vcs, archive = at(package, "vcs"), at(package, "archive")
    direct = vcs or archive or at(package, "directory")
    return package | {
        "git": vcs.get("url"),
        "rev": vcs.get("commit-id"),
        "url": archive.get("url"),
        "subdirectory": direct.get("subdirectory"),
        "path": direct and "url" not in direct,
    }
