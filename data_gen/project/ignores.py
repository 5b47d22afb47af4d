"""Asks git which of a folder's files it would not ignore."""

import os
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from fixloop.errors import BadInput
from fixloop.source.git import GitError, create, run_git
from fixloop.storage.scratch import scratch

# Disable fsmonitor, so that listing files runs no command from the checkout's git config.
_LIST = ["-c", "core.fsmonitor=false", "ls-files", "-z", "--cached"]
_UNTRACKED = ["--others", "--exclude-standard"]


def not_ignored(folder: Path) -> set[str]:
    """Files and their folders, under every rule: .gitignore, info/exclude and the global excludes.

    A nested repository or a submodule is listed under its own rules.
    """
    folder = folder.resolve()
    in_checkout = any((place / ".git").exists() for place in [folder, *folder.parents])
    paths = _listed(folder) if in_checkout else []
    if not paths and not (folder / ".git").exists():
        # Not a checkout, or one that ignores the whole folder. Apply the folder's own rules.
        with scratch() as empty:
            paths = _listed(folder, f"--git-dir={create(empty).folder}", "--work-tree=.")
    for path in list(paths):
        if (folder / path).is_dir() and not (folder / path).is_symlink():
            paths += [f"{path}/{inner}" for inner in not_ignored(folder / path)]
    return {*paths, *(str(parent) for path in paths for parent in PurePosixPath(path).parents)}


def tracked(repository: Path, patterns: Sequence[str]) -> list[str]:
    return _listed(repository, which=["--", *patterns])


def _listed(folder: Path, *options: str, which: Sequence[str] = _UNTRACKED) -> list[str]:
    try:
        listing = run_git("-C", str(folder), *options, *_LIST, *which, strict=True, trusted=True)
    except GitError as error:
        raise BadInput(
            f"Cannot tell which files git ignores in {folder}, so none was copied. {error}"
        ) from error
    paths = (path.rstrip("/") for path in os.fsdecode(listing).split("\0"))
    return [path for path in paths if path not in ("", ".")]
