"""Writes `fix`'s patch for the user's own repository: as text, and without secret values."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from fixloop.errors import BadInput
from fixloop.source.patch import apply, changed_paths, diff
from fixloop.source.patch.diff import text_diff
from fixloop.source.secrets import Redacted
from fixloop.source.tree import OUTSIDE, Tree


@dataclass(frozen=True)
class Delivery:
    """The agent's patch in three forms: to show, to apply, and to save."""

    shown: str
    """The agent's patch with its masks, decoded for the terminal."""
    unmasked: str = ""
    """The patch with real values, for `apply_to` only: it may hold secrets."""
    patch: bytes = b""
    """The patch for `git apply`, in each file's own encoding. Empty if it would show a secret."""
    unidiff_zero: bool = False
    """Whether a secret leaves a hunk no context, so that git needs `--unidiff-zero`."""
    doubts: tuple[str, ...] = ()


def repository_prefix(folder: Path) -> str:
    """The folder's path in its git repository, from whose root `git apply` reads a patch."""
    place = folder.resolve()
    root = next((top for top in (place, *place.parents) if (top / ".git").exists()), place)
    return "".join(f"{part}/" for part in place.relative_to(root).parts)


def deliver(copy: Redacted, patch: str, prefix: str) -> Delivery:
    """Turns the agent's patch of a masked copy into a patch of the user's files."""
    masked = apply(copy.tree, patch)
    shown = "".join(
        _section(copy.tree, masked, path, prefix).decode(
            _encoding(masked, path), "backslashreplace"
        )
        for path in changed_paths(copy.tree, masked)
    )
    if outside := [p for p in changed_paths(copy.tree, masked) if p.startswith(f"{OUTSIDE}/")]:
        doubt = (
            f"the patch changes {outside[0]}, a copy from outside the project's folder "
            "(give the folder that holds both)"
        )
        return Delivery(shown, doubts=(doubt,))
    try:
        real = copy.unmask(masked)
    except BadInput as error:
        return Delivery(shown, doubts=(str(error).rstrip("."),))
    sections = []
    for path in changed_paths(copy.original, real):
        old, new = _secrets(copy.original, copy.tree, path), _secrets(real, masked, path)
        if len(new) > len(old):
            return Delivery(shown, doubts=(f"the patch copies a masked secret into {path}",))
        sections.append(
            _without({*old, *new}, partial(_section, copy.original, real, path, prefix))
        )
    unmasked = diff(copy.original, real)
    if not all(section for section, _ in sections):
        return Delivery(shown, unmasked)
    whole = b"".join(section for section, _ in sections)
    return Delivery(shown, unmasked, whole, any(context == 0 for _, context in sections))


def save_patch(delivery: Delivery, file: Path) -> None:
    """Writes the patch to `file`. With no patch to save, an earlier file stays as it is."""
    if not delivery.patch:
        return
    try:
        file.write_bytes(delivery.patch)
    except OSError as error:
        raise BadInput(f"Cannot save the patch as {file}: {error.strerror}.") from error


def _without(secrets: set[bytes], section_with: Callable[[int], bytes]) -> tuple[bytes, int]:
    """A file's diff and its number of context lines, reduced until no secret line is shown."""
    for context in (3, 2, 1, 0):
        section = section_with(context)
        lines = section.split(b"\n")
        if not secrets or not (b"GIT binary patch" in lines or secrets & {x[1:] for x in lines}):
            return section, context
    return b"", 0


def _section(old: Tree, new: Tree, path: str, prefix: str, context: int = 3) -> bytes:
    before, after = ({prefix + path: tree[path]} if path in tree else {} for tree in (old, new))
    return text_diff(before, after, context)


def _encoding(tree: Tree, path: str) -> str:
    return tree[path].encoding if path in tree else "utf-8"


def _secrets(real: Tree, masked: Tree, path: str) -> list[bytes]:
    """The real lines that a mask stands for."""
    if path not in real:
        return []
    shown = {*masked[path].data.split(b"\n")}
    return [line for line in real[path].data.split(b"\n") if line not in shown]
