"""Applies a patch to a tree in memory. Hunks may have moved, but must match exactly."""

from typing import NamedTuple

from fixloop.source.patch.delta import expand
from fixloop.source.patch.diff import blob_id, split_lines
from fixloop.source.patch.parse import Change, PatchError, parse
from fixloop.source.tree import File, Tree, check_paths, in_clutter


class LeftOut(NamedTuple):
    """A part of a patch that was not applied, with the reason."""

    change: Change
    reason: str

    @property
    def path(self) -> str:
        return self.change.new or self.change.old or ""


def apply(tree: Tree, patch: str | bytes) -> Tree:
    """The patched tree. `apply_parts` also tells which parts of the patch were left out."""
    return apply_parts(tree, patch)[0]


def apply_parts(tree: Tree, patch: str | bytes) -> tuple[Tree, list[LeftOut]]:
    """The patched tree, and the parts that were left out. Raises BadInput if another part fails.

    `git diff` gives no content for a binary file or a submodule, and trees hold no caches.
    """
    result, left_out = dict(tree), []
    for change in parse(_encoded(patch) if isinstance(patch, str) else patch):
        source = tree if change.is_copy else result  # Git copies a file as it was before the patch.
        if reason := _why_left_out(change, source):
            left_out.append(LeftOut(change, reason))
            continue
        if change.old is not None and change.old not in source:
            raise PatchError(f"The patch changes {change.old}, which does not exist.")
        if change.new != change.old and change.new in result:
            raise PatchError(f"The patch creates {change.new}, which exists already.")
        old = None if change.old is None else source[change.old]
        data = _new_content(change, old)
        if change.new is None and change.hunks and data:
            raise PatchError(f"The patch deletes {change.old}, which has other content.")
        if change.old is not None and not change.is_copy:
            del result[change.old]
        if change.new is not None:
            result[change.new] = File(data, change.mode or (old.mode if old else "100644"))
    check_paths(result)
    return result, left_out


def _why_left_out(change: Change, tree: Tree) -> str | None:
    if change.omits == "submodule":
        return "a submodule or nested repository"
    if change.omits and not (change.new is None and change.old in tree):  # Deleting needs none.
        return "a binary file whose content is not in the patch"
    if change.old is not None and change.old not in tree and in_clutter(change.old):
        return "a cache file"
    return None


def _encoded(patch: str) -> bytes:
    try:
        return patch.encode(errors="surrogateescape")
    except UnicodeEncodeError as error:
        raise PatchError("The patch is not valid Unicode.") from error


def _new_content(change: Change, old: File | None) -> bytes:
    name = change.new or change.old
    if change.content is not None:
        if not blob_id(old).startswith(change.old_blob):
            raise PatchError(f"The binary patch of {name} was made for other content.")
        if change.is_delta:
            return expand(old.data if old else b"", change.content)
        return change.content
    lines = split_lines(old.data if old else b"")
    output: list[bytes] = []
    done = 0
    for number, hunk in enumerate(change.hunks, 1):
        size = len(hunk.old)
        starts = sorted(range(done, len(lines) - size + 1), key=lambda at: abs(at - hunk.start))
        start = next((at for at in starts if lines[at : at + size] == hunk.old), None)
        if start is None:
            raise PatchError(f"Hunk {number} does not match {name} near line {hunk.start + 1}.")
        output += lines[done:start] + hunk.new
        done = start + size
    return b"".join(output + lines[done:])
