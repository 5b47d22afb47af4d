"""The tool that shows numbered lines of a file."""

from fixloop.agent.tools.files import open_file
from fixloop.agent.tools.folding import rows, rows_up_to, shapes
from fixloop.agent.tools.output import LINE_LENGTH, Refusal, clip
from fixloop.agent.tools.state import ToolState
from fixloop.agent.tools.tool import Tool
from fixloop.source.tree import Tree


def view_file(
    tree: Tree,
    most: int,
    file_path: str,
    start_line: int | None = None,
    end_line: int | None = None,
    width: int = LINE_LENGTH,
) -> str:
    """Numbered lines of a file, up to `most`.

    `start_line` alone shows the definition there, and `end_line` alone what leads up to it.
    """
    _, file = open_file(tree, file_path)
    lines = file.lines
    if not lines:
        return "The file is empty."
    start = 1 if start_line is None else start_line
    if not 1 <= start <= len(lines):
        raise Refusal(f"start_line must be from 1 to {len(lines)}.")
    if end_line is not None and end_line < start:
        raise Refusal("end_line is before start_line.")
    if start_line and not end_line and (shape := shapes(file.data).get(start)):
        shown = rows(shape._replace(last=min(shape.last, len(lines))), start, most)
    elif end_line and not start_line:
        shown = rows_up_to(shapes(file.data), min(end_line, len(lines)), (most + 1) // 2)
    else:
        end = min(end_line or len(lines), len(lines))
        stop = min(end, start + most - 1)
        shown = [*range(start, stop + 1), *([f"[continues to line {end}]"] if stop < end else [])]
    return "\n".join(
        row if isinstance(row, str) else f"{row}:{clip(lines[row - 1], width)}"
        for row in shown
        if isinstance(row, str) or row <= len(lines)
    )


def _handle(
    state: ToolState, file_path: str, start_line: int | None = None, end_line: int | None = None
) -> str:
    tree, width = state.workspace.tree, state.bounds.width
    return view_file(tree, state.view_lines, file_path, start_line, end_line, width)


VIEW_FILE = Tool(
    name="view_file",
    kind="read",
    description="Show numbered lines of a file.",
    handler=_handle,
    required={"file_path": str},
    optional={"start_line": int, "end_line": int},
)
