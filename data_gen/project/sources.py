"""Fetches a project's files: from a folder, a git URL, a PyPI source release or the samples."""

import re
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import VERSION_PATTERN

from fixloop.data_gen.project.ignores import not_ignored
from fixloop.data_gen.project.siblings import siblings
from fixloop.errors import BadInput
from fixloop.source.git import GitError, is_url, name_of, public_url, run_git
from fixloop.source.pypi import source_release
from fixloop.source.secrets import Redacted, Redactor, announce, check_keep, is_kept
from fixloop.source.secrets.names import is_for_credentials
from fixloop.source.tree import File, Tree, read_tree, unpack
from fixloop.storage.scratch import scratch

SAMPLES = Path(__file__).parents[1] / "samples"
_LARGEST_CREDENTIALS = 2**20
_BYPRODUCTS = ["*.egg-info", ".ipynb_checkpoints", ".history", "htmlcov"]
_BYPRODUCTS += ["*.py~", "*.py.orig", "*.py.rej", "*.py.bak", ".*.swp"]
_NOT_SOURCE = ("pyvenv.cfg", "conda-meta", "fixloop.json")


def fetch(source: str) -> tuple[str, Tree]:
    """Returns a fallback name for the project, and its files without secrets."""
    name, copy = copy_source(source)
    return name, copy.tree


def copy_source(source: str, keep: Sequence[str] = ()) -> tuple[str, Redacted]:
    """Like `fetch`, but also returns what was withheld.

    A release or a sample is public, and is copied whole.
    """
    if is_published(source):
        name, tree = _release(source) if source.startswith("pypi:") else _sample(source)
        return name, Redacted(tree, tree, Redactor())
    if Path(source).is_dir():
        return Path(source).resolve().name, _redacted(Path(source), keep)
    if not is_url(source):
        raise BadInput(f"{public_url(source)} is not a folder, a git URL or pypi:NAME==VERSION.")
    with scratch() as folder:
        try:
            run_git("clone", "--quiet", "--depth", "1", "--", source, str(folder), trusted=True)
        except GitError as error:
            raise BadInput(f"Cannot clone {describe(source)}: {error}") from error
        return name_of(source), _redacted(folder, keep, is_local=False)


def is_published(source: str) -> bool:
    return source.startswith(("pypi:", "sample:"))


def describe(source: str) -> str:
    """The source as a task set records it, without any password or local path."""
    if Path(source).is_dir() or source.startswith("file:"):
        return name_of(source)
    return public_url(source)


def copy_project(folder: Path, keep: Sequence[str] = ()) -> Redacted:
    """Copies a folder's files without its secrets, and reports what was withheld."""
    copy = _redacted(folder, keep)
    check_keep(keep, copy.tree)
    announce(copy.withheld)
    return copy


def _redacted(folder: Path, keep: Sequence[str], is_local: bool = True) -> Redacted:
    redactor = Redactor(keep)
    files = read_files(folder, redactor)
    if is_local and (more := siblings(folder, files, lambda other: read_files(other, redactor))):
        files = dict(sorted({**files, **more}.items()))
    redactor.learn_trees(files)
    tree = redactor.tree(files)
    return Redacted(tree, {path: files[path] for path in tree}, redactor)


def read_files(folder: Path, redactor: Redactor) -> Tree:
    """Reads a project's files, less ignored ones and backups or builds that repeat the source.

    `redactor` learns the values in ignored credential files, since they may recur in other files.
    """
    if not folder.is_dir():
        raise BadInput(f"{folder} is not a folder.")
    listed = not_ignored(folder)
    named = [kept for kept in redactor.keep if kept != "."]

    _learn_from_above(folder.resolve(), redactor)

    def skip(path: str) -> bool:
        place = folder / path
        is_ignored = path not in listed and not _is_built_module(place)
        if is_kept(path, named) or any(kept.startswith(f"{path}/") for kept in named):
            is_ignored = False
        if is_for_credentials(path) and (is_ignored or place.is_symlink()):
            with suppress(OSError):  # It is not copied either way.
                is_small = place.is_file() and place.stat().st_size < _LARGEST_CREDENTIALS
                if is_small and redactor.learn(path, File(place.read_bytes())) and is_ignored:
                    redactor.withheld.add(path)
        return is_ignored or _is_byproduct(place)

    return read_tree(folder, skip)


def _learn_from_above(folder: Path, redactor: Redactor) -> None:
    """Learns secrets from parent folders.

    A project in a subfolder may repeat a value from the .env at its repository's root.
    """
    root = next((top for top in (folder, *folder.parents) if (top / ".git").exists()), folder)
    for parent in folder.parents[: len(folder.parts) - len(root.parts)]:
        for place in sorted(parent.glob("*")):
            with suppress(OSError):
                is_file = is_for_credentials(place.name) and place.is_file()
                if is_file and place.stat().st_size < _LARGEST_CREDENTIALS:
                    redactor.learn(f"../{place.name}", File(place.read_bytes()))


def _is_byproduct(place: Path) -> bool:
    if any(fnmatchcase(place.name, pattern) for pattern in _BYPRODUCTS):
        return True
    if any((place / marker).exists() for marker in _NOT_SOURCE):
        return True
    is_package = (place / "__init__.py").exists()
    return place.name in ("build", "_build", "dist") and place.is_dir() and not is_package


def _is_built_module(place: Path) -> bool:
    """Whether this is a version file or compiled extension: needed, and no copy of the source."""
    source = place.with_name(place.name.partition(".")[0] + ".py")
    is_built = place.name == "_version.py" or (place.suffix == ".so" and not source.exists())
    return is_built and place.with_name("__init__.py").exists()


def _sample(source: str) -> tuple[str, Tree]:
    names = sorted(path.parent.name for path in SAMPLES.glob("*/pyproject.toml"))
    if (name := source.removeprefix("sample:")) not in names:
        raise BadInput(f"There is no sample {name!r}. Choose from: {', '.join(names)}.")
    return name, read_tree(SAMPLES / name, lambda path: _is_byproduct(SAMPLES / name / path))


def _release(source: str) -> tuple[str, Tree]:
    name, _, version = source.removeprefix("pypi:").partition("==")
    if not re.fullmatch(r"[\w.-]+", name) or not re.fullmatch(f"(?xi){VERSION_PATTERN}\n", version):
        raise BadInput(f"{source} must name one release, as in pypi:toolz==1.0.0.")
    name = canonicalize_name(name)
    files = unpack(source_release(name, version))
    inner = {path.partition("/")[2]: file for path, file in files.items() if "/" in path}
    return name, {path: file for path, file in sorted(inner.items()) if ".egg-info/" not in path}
