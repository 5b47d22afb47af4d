"""The tool that replaces one occurrence of a text in a file."""

import re
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from fixloop.agent.tools.editing import require_right_to_edit, write
from fixloop.agent.tools.files import open_file
from fixloop.agent.tools.nearest import nearest
from fixloop.agent.tools.output import Refusal, clip, without_middle
from fixloop.agent.tools.state import ToolState
from fixloop.agent.tools.tool import Tool
from fixloop.source.tree import File, Tree

_PLACES = 5
_MARGIN = 3


class _Edit(NamedTuple):
    path: str
    file: File
    line: int


class _NoSingleMatch(Refusal):
    def __init__(self, message: str, file: File, starts: list[int]) -> None:
        super().__init__(message)
        self.file, self.starts = file, starts


def edit_file_replace(tree: dict[str, File], file_path: str, old_str: str, new_str: str) -> None:
    """Replaces `old_str`, which must match once. The file keeps its encoding and line endings."""
    edit = _replaced(tree, file_path, old_str, new_str)
    tree[edit.path] = edit.file


def _replaced(tree: Tree, file_path: str, old_str: str, new_str: str) -> _Edit:
    path, file = open_file(tree, file_path)
    if not old_str:
        raise Refusal("old_str is empty.")
    text, old, new = file.source, old_str, new_str
    if "\r\n" in text:  # A view shows CRLF as a plain newline.
        old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    if old == new:
        raise Refusal("new_str is the same as old_str, so nothing would change.")
    pattern = r"(?:\r\n|(?<!\r)\n)".join(map(re.escape, old.split("\n")))
    # A lookahead, so that matches which overlap are all counted.
    spans = [found.span(1) for found in islice(re.finditer(f"(?=({pattern}))", text), _PLACES + 1)]
    starts = [text.count("\n", 0, start) + 1 for start, _ in spans]
    if not starts:
        said = f"old_str is not in {path}. Copy it exactly, without line numbers."
        raise _NoSingleMatch(said, file, [])
    if len(starts) > 1:
        places = ", ".join(map(str, starts[:_PLACES])) + " and more" * (len(starts) > _PLACES)
        said = f"old_str matches at lines {places}. Add text until it matches once."
        raise _NoSingleMatch(said, file, starts[:_PLACES])
    start, end = spans[0]
    new = new.replace("\n", _line_ending(text, start))
    try:
        return _Edit(path, file.with_source(text[:start] + new + text[end:]), starts[0])
    except UnicodeEncodeError as error:
        lacking = error.object[error.start]
        raise Refusal(
            f"{path} is in {file.encoding}, which has no {lacking!r}. Write {lacking!a}."
        ) from error


def _line_ending(text: str, at: int) -> str:
    """How the line at that offset ends or, if it does not, the line before."""
    end = text.find("\n", at) + 1 or text.rfind("\n") + 1
    return "\r\n" if text.endswith("\r\n", 0, end) else "\n"


def _handle(state: ToolState, file_path: str, old_str: str, new_str: str) -> str:
    require_right_to_edit(state)
    try:
        edit = _replaced(state.workspace.tree, file_path, old_str, new_str)
    except _NoSingleMatch as miss:
        if not state.is_full:
            raise
        raise Refusal(f"{miss}\n{_instead(state, miss, old_str)}") from miss
    write(state, edit.path, edit.file)
    if not state.is_full:
        return f"Edited line {edit.line}."
    around = range(edit.line - _MARGIN, edit.line + new_str.rstrip("\n").count("\n") + _MARGIN + 1)
    shown = _numbered(state, edit.file, around) or "The file is now empty."
    return f"Edited line {edit.line}.\n{shown}"


def _instead(state: ToolState, miss: _NoSingleMatch, old_str: str) -> str:
    """The places where the text matches or, if there are none, the lines that are most like it."""
    if miss.starts:
        length = old_str.rstrip("\n").count("\n")
        around = {n for start in miss.starts for n in range(start - 1, start + length + 2)}
        return _numbered(state, miss.file, around)
    if numbers := nearest(miss.file.lines, old_str):
        return f"The nearest match:\n{_numbered(state, miss.file, numbers)}"
    return "Nothing in the file is close to it."


def _numbered(state: ToolState, file: File, numbers: Iterable[int]) -> str:
    """Those of the lines that exist, as a view shows them."""
    lines, width = file.lines, state.bounds.width
    rows = [f"{n}:{clip(lines[n - 1], width)}" for n in sorted(numbers) if 0 < n <= len(lines)]
    return "\n".join(without_middle(rows, state.view_lines))


EDIT_FILE_REPLACE = Tool(
    name="edit_file_replace",
    kind="edit",
    description="Replace a text that occurs once.",
    handler=_handle,
    required={"file_path": str, "old_str": str, "new_str": str},
    apply=edit_file_replace,
)
