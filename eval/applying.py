"""`fix --apply`: writes a patch into the user's own folder."""

import shutil
from pathlib import Path

from fixloop.errors import BadInput
from fixloop.patch import apply, changed_paths
from fixloop.tree import File, Tree, read_tree


def apply_to(repo: Path, tree: Tree, patch: str) -> None:
    """`tree` is what was read from `repo`. Nothing is written if a file has changed since."""
    patched = apply(tree, patch)
    paths = changed_paths(tree, patched)
    folders = {str(parent) for path in paths for parent in Path(path).parents}
    # Also what the agent was never shown, such as an ignored file at the place of a new one.
    found = read_tree(repo, skip=lambda path: path not in folders and path not in paths)
    known = {repo / path for path in (*paths, *folders)}
    for path in sorted({*paths, *found}):
        is_folder = (repo / path).is_dir() and not (repo / path).is_symlink()
        hides_more = path in paths and is_folder and {*(repo / path).rglob("*")} - known
        if found.get(path) != tree.get(path) or hides_more:
            raise BadInput(
                f"{repo / path} is not as the agent saw it, so nothing was applied. "
                "Apply the patch by hand, or run the command again."
            )
    for path in paths:
        if path not in patched:
            (repo / path).unlink()
    for path in paths:
        if path in patched:
            _write(repo / path, patched[path], tree.get(path))


def _write(target: Path, file: File, old: File | None) -> None:
    """Through a file beside it, so that an interruption leaves no source half written."""
    target.parent.mkdir(parents=True, exist_ok=True)
    part = target.with_name(f".{target.name}.part")
    part.unlink(missing_ok=True)
    if file.mode == "120000":
        part.symlink_to(file.data.decode(errors="surrogateescape"))
    else:
        part.write_bytes(file.data)
        is_same = old and old.mode == file.mode
        part.chmod(target.stat().st_mode if is_same else int(file.mode[-3:], 8))
    if target.is_dir() and not target.is_symlink():
        shutil.rmtree(target)  # The patch has removed its files.
    part.replace(target)
