"""Reads a git checkout that an agent has worked in, and so cannot be trusted.

Git only resolves a revision and prints objects, and neither runs a filter, hook or driver. The
work itself is read from the disk, so the index, attributes and exclude files cannot hide any of it.
Only a file that a sparse checkout leaves off the disk is read from the index, as a commit would be.
"""

import hashlib
import io
import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import cast

from fixloop.audit.shortcuts.imports import imported_names
from fixloop.errors import BadInput
from fixloop.judge.restoring import is_hook
from fixloop.source.git import run_git, start_git
from fixloop.source.tree import File, Mode, Tree, check_size, in_clutter, read_tree, write_tree
from fixloop.storage.scratch import scratch

_ENVIRONMENTS = ("pyvenv.cfg", "conda-meta")
_SUBMODULE = "160000"


def root_of(folder: Path) -> Path:
    if not folder.is_dir():
        raise BadInput(f"{folder} is not a folder.")
    for place in (folder.resolve(), *folder.resolve().parents):
        if (place / ".git").exists():
            return place
    raise BadInput(f"{folder} is not in a git checkout. Run `git init` and commit the base first.")


def read_change(folder: Path, base: str) -> tuple[Tree, Tree]:
    """The files beneath `folder`: as they are at `base`, and as they are on the disk."""
    root = root_of(folder)
    committed = read_commit(root, base)
    prefix = "".join(f"{part}/" for part in folder.resolve().relative_to(root).parts)
    old = {p.removeprefix(prefix): file for p, file in committed.items() if p.startswith(prefix)}
    tracked = {*old, *(str(parent) for path in old for parent in PurePosixPath(path).parents)}
    imported, ignored = set[str](), set[str]()
    with _ignore_rules(committed) as is_ignored:

        def skip(path: str) -> bool:
            if path in tracked:
                return False
            place = folder / path
            if not place.is_dir():
                steers = path.endswith(".py") or is_hook(path)
                return not steers and is_ignored(prefix + path, False)
            installed = any((place / marker).exists() for marker in _ENVIRONMENTS)
            if installed or path.endswith(".egg-info"):
                return True
            if place.name in imported or not is_ignored(prefix + path, True):
                return False
            ignored.add(place.name)
            return True

        new = read_tree(folder, skip)
        # An ignored folder is part of the work once changed code starts to import from it.
        while ignored and (more := (_new_imports(old, new) & ignored) - imported):
            imported |= more
            new = read_tree(folder, skip)
    absent = {p.removeprefix(prefix): f for p, f in _sparse(root).items() if p.startswith(prefix)}
    new = {**absent, **new}
    return {p: new[p] if p in new and _same(f, new[p]) else f for p, f in old.items()}, new


def _sparse(root: Path) -> Tree:
    """The files that a sparse checkout leaves out. They are not deleted."""
    failure = f"Cannot read the sparse checkout in {root}"
    setting = ["config", "--type=bool", "--default=false", "core.sparseCheckout"]
    if _git(root, setting, failure).strip() != b"true":
        return {}
    listing = _git(root, [f"--work-tree={root}", "ls-files", "-tsz", "--full-name"], failure)
    blobs = []
    for entry in listing.split(b"\0")[:-1]:
        about, _, raw_path = entry.partition(b"\t")
        (tag, mode, object_id, _), path = about.decode().split(), os.fsdecode(raw_path)
        is_absent = tag == "S" and not os.path.lexists(root / path)
        if is_absent and mode != _SUBMODULE and not in_clutter(path):
            blobs.append((path, mode, object_id))
    return _read_blobs(root, blobs, failure)


def _new_imports(old: Tree, new: Tree) -> set[str]:
    changed = (path for path, file in new.items() if file != old.get(path))
    return {n for path in changed for n in imported_names(new, path) - imported_names(old, path)}


def read_commit(root: Path, revision: str) -> Tree:
    """A commit's files, with those of each submodule that is checked out."""
    name = f"{revision}^{{tree}}"
    failure = f"{root} has no revision {revision!r}. Commit the base, or name another with --base"
    tree_id = _git(root, ["rev-parse", "--verify", "--quiet", "--end-of-options", name], failure)
    failure = f"Cannot read {revision!r} in {root}"
    listing = _git(root, ["ls-tree", "-rzl", "--full-tree", tree_id.decode().strip()], failure)
    tree: dict[str, File] = {}
    blobs, size = [], 0
    for entry in listing.split(b"\0")[:-1]:
        about, _, raw_path = entry.partition(b"\t")
        (mode, _, object_id, length), path = about.decode().split(), os.fsdecode(raw_path)
        if mode == _SUBMODULE and (root / path / ".git").exists():
            tree |= {f"{path}/{p}": file for p, file in read_commit(root / path, object_id).items()}
        elif mode != _SUBMODULE and not in_clutter(path):
            if not length.isdigit():
                raise BadInput(
                    f"{failure}: {path} is missing. Fetch it, if this is a partial clone."
                )
            blobs.append((path, mode, object_id))
            size += int(length)
    check_size(root, len(blobs), size)
    return tree | _read_blobs(root, blobs, failure)


def _read_blobs(root: Path, blobs: list[tuple[str, str, str]], failure: str) -> dict[str, File]:
    """Reads files from git's objects. Each of `blobs` is a path, a mode and an object id."""
    tree = {}
    wanted = "".join(f"{object_id}\n" for *_, object_id in blobs).encode()
    stream = io.BytesIO(_git(root, ["cat-file", "--batch"], failure, wanted))
    for path, mode, _ in blobs:
        if not (length := stream.readline().split()[-1]).isdigit():
            raise BadInput(f"{failure}: {path} is missing. Fetch it, if this is a partial clone.")
        tree[path] = File(stream.read(int(length) + 1)[:-1], cast(Mode, mode))
    return tree


def _same(committed: File, on_disk: File) -> bool:
    """Whether git's own conversions explain the difference: line endings, modes and LFS."""
    if (committed.mode == "120000") != (on_disk.mode == "120000"):
        return False
    if committed.data.startswith(b"version https://git-lfs") and committed.data != on_disk.data:
        return hashlib.sha256(on_disk.data).hexdigest().encode() in committed.data
    return committed.data in (on_disk.data, on_disk.data.replace(b"\r\n", b"\n"))


@contextmanager
def _ignore_rules(committed: Tree) -> Iterator[Callable[[str, bool], bool]]:
    """Yields a function that says whether the base commit's .gitignore files ignore a path.

    It asks git in an empty repository that holds only those files.
    """
    rules = {p: f for p, f in committed.items() if PurePosixPath(p).name == ".gitignore"}
    with scratch() as folder:
        write_tree(rules, folder)
        run_git("init", "-q", "--template=", cwd=folder, failure="Cannot read the ignore rules.")
        arguments = ["check-ignore", "--no-index", "--stdin", "-znv"]
        with start_git(*arguments, cwd=folder, stderr=subprocess.DEVNULL) as git:

            def is_ignored(path: str, is_folder: bool) -> bool:
                assert git.stdin and git.stdout
                if is_folder and not (folder / path).is_symlink():
                    (folder / path).mkdir(parents=True, exist_ok=True)
                git.stdin.write(os.fsencode(f"./{path}\0"))
                git.stdin.flush()
                answer = b""
                while answer.count(b"\0") < 4:
                    if not (more := os.read(git.stdout.fileno(), 2**16)):
                        raise BadInput(f"Git cannot tell whether {path!r} is ignored.")
                    answer += more
                return answer.split(b"\0")[2][:1] not in (b"", b"!")

            yield is_ignored


def _git(root: Path, arguments: list[str], failure: str, stdin: bytes = b"") -> bytes:
    git_dir = f"--git-dir={root.absolute() / '.git'}"
    return run_git(git_dir, *arguments, stdin=stdin, failure=f"{failure}.")
