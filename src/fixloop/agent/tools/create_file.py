"""The tool that adds a file to the patch."""

from fixloop.agent.tools.edit_file_replace import EDIT_FILE_REPLACE
from fixloop.agent.tools.editing import require_right_to_edit, write
from fixloop.agent.tools.files import relative
from fixloop.agent.tools.output import Refusal, clip
from fixloop.agent.tools.state import ToolState
from fixloop.agent.tools.tool import Tool
from fixloop.errors import BadInput
from fixloop.source.tree import File, Tree, check_paths, in_clutter


def create_file(tree: dict[str, File], file_path: str, content: str) -> None:
    path, file = _new_file(tree, file_path, content)
    tree[path] = file


def _new_file(tree: Tree, file_path: str, content: str) -> tuple[str, File]:
    """The file and its path. An empty file counts as new, since it has no text to replace."""
    path = relative(file_path.strip())
    if (old := tree.get(path)) and (old.data or not content):
        raise Refusal(f"{path} exists. Change it with {EDIT_FILE_REPLACE.name}.")
    if file_path.rstrip().endswith("/") or any(other.startswith(f"{path}/") for other in tree):
        raise Refusal(f"{clip(path)} is a folder. Name a file.")
    if "\0" in content:
        raise Refusal("content holds a null character.")
    file = File(content.encode(), old.mode if old else "100644")
    above = {other: tree[other] for other in tree if path.startswith(f"{other}/")}
    try:
        check_paths({**above, path: file})
    except BadInput as error:
        raise Refusal(clip(str(error))) from error
    if in_clutter(path):
        raise Refusal(f"{clip(path)} is the path of a cache, which a patch cannot hold.")
    return path, file


def _handle(state: ToolState, file_path: str, content: str) -> str:
    require_right_to_edit(state)
    path, file = _new_file(state.workspace.tree, file_path, content)
    write(state, path, file)
    return f"Created {path}."


CREATE_FILE = Tool(
    name="create_file",
    kind="edit",
    description="Add a new file.",
    handler=_handle,
    required={"file_path": str, "content": str},
    apply=create_file,
)
