"""The tool that searches the project's text."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import re2

from fixloop.agent.tools.files import matches
from fixloop.agent.tools.output import Refusal, clip
from fixloop.agent.tools.state import ToolState
from fixloop.agent.tools.tool import Tool
from fixloop.runtime.testrun import is_test_file
from fixloop.source.tree import File, Tree

MATCHES = 8
PAGE, LAST_PAGE = 30, 100
MOST_COUNTED = 30_000
"""A regex search stops after this many hits, since counting them is slow."""

_Found = Iterator[tuple[int, str, bool]]
"""A file's matching lines: each one's number and text, and whether the match stops mid-word."""


class _Hit(NamedTuple):
    """A matching line. Matches that end a word sort first, and source before tests and prose."""

    is_partial: bool
    is_prose: bool
    is_test: bool
    path: str
    number: int
    line: str

    def __str__(self) -> str:
        return f"{self.path}:{self.number}: {self.line.strip()}"


class _Literal:
    def __init__(self, query: str) -> None:
        self._query = query
        # Other text may be stored in another encoding, or be shown as an escape.
        is_plain = query.isascii() and not {"\\", "\r"} & {*query}
        self._raw = query.encode() if is_plain else b""
        self._to_line_end = re.compile(re.escape(self._raw) + b".*")

    def find(self, file: File) -> _Found:
        if self._raw in file.data:
            for number, line in enumerate(file.lines, 1):
                if self._query in line:
                    after = line.partition(self._query)[2][:1]
                    yield number, line, after.isalnum() or after == "_"

    def count(self, file: File) -> int:
        if self._raw and file.data.isascii():
            return len(self._to_line_end.findall(file.data))
        return sum(1 for _ in self.find(file))


class _Regex:
    """A pattern for RE2, which takes linear time whatever the pattern, and so needs no timer."""

    def __init__(self, query: str) -> None:
        options = re2.Options()
        options.log_errors, options.never_nl, options.never_capture = False, True, True
        try:
            re2.compile(query.encode(), options)  # Alone first: an error quotes the pattern.
            self._pattern = re2.compile(b"(?m)" + query.encode(), options)
        except re2.error as error:
            cause = clip(error.args[0].decode(errors="replace"))
            raise Refusal(f"query is not an RE2 regular expression: {cause}") from error

    def find(self, file: File) -> _Found:
        data = file.data.replace(b"\r\n", b"\n") if file.data.isascii() else file.text.encode()
        start, number = 0, 1
        while start < len(data) and (found := self._pattern.search(data, start)):
            begin = data.rfind(b"\n", 0, found.start()) + 1
            if begin == len(data):  # After the last newline, where there is no line.
                return
            number += data.count(b"\n", start, begin)
            end = data.find(b"\n", begin) + 1 or len(data)
            yield number, data[begin:end].decode(), False
            start, number = end, number + 1

    def count(self, file: File) -> int:
        return sum(1 for _ in self.find(file))


def search_code(tree: Tree, query: str, file_pattern: str | None = None) -> str:
    """The first few hits of a literal search."""
    lines, count = _search(tree, query, file_pattern, False, MATCHES)
    rest = [f"[{count - MATCHES} more]"] if count > MATCHES else []
    return "\n".join([*lines, *rest]) or "No matches."


def search_page(
    tree: Tree,
    query: str,
    file_pattern: str | None = None,
    regex: bool | None = None,
    page: int | None = None,
) -> str:
    """One page of hits, and how many remain."""
    if not 1 <= (page := 1 if page is None else page) <= LAST_PAGE:
        raise Refusal(f"page must be from 1 to {LAST_PAGE}. For more, narrow the search.")
    lines, count = _search(tree, query, file_pattern, bool(regex), page * PAGE)
    if not count:
        if file_pattern and not any(matches(path, file_pattern) for path in tree):
            return "No matches. No file fits file_pattern."
        if not regex and any(mark in query for mark in ("\\", "|", ".*", "^")):
            return "No matches. The query was taken literally: regex is not set."
        return "No matches."
    if not (lines := lines[(page - 1) * PAGE :]):
        raise Refusal(f"page must be from 1 to {-(-count // PAGE)}.")
    if (remaining := count - page * PAGE) > 0:
        more = "more, at least" if regex and count > MOST_COUNTED else "more"
        lines.append(f"[{remaining} {more}: ask for page {page + 1}, or narrow the search]")
    return "\n".join(lines)


def _search(
    tree: Tree, query: str, file_pattern: str | None, regex: bool, most: int
) -> tuple[list[str], int]:
    """The best hits, up to `most`, and the number of all hits."""
    if not query.strip() or "\n" in query:
        raise Refusal("query must be a text within one line.")
    sought = _Regex(query) if regex else _Literal(query)
    paths = (path for path in tree if not file_pattern or matches(path, file_pattern))
    best, count = list[_Hit](), 0
    for rank in sorted((not path.endswith(".py"), is_test_file(path), path) for path in paths):
        if regex and count > MOST_COUNTED:
            break
        if not (file := tree[rank[2]]).is_text:
            continue
        if len(best) == most and not best[-1].is_partial:  # No later hit sorts before these.
            count += sought.count(file)
        elif hits := [_Hit(partial, *rank, n, line) for n, line, partial in sought.find(file)]:
            best, count = sorted(best + hits)[:most], count + len(hits)
    return [clip(str(hit)) for hit in best], count


def _handle(state: ToolState, query: str, **options: Any) -> str:
    return (search_page if state.is_full else search_code)(state.workspace.tree, query, **options)


SEARCH_CODE = Tool(
    name="search_code",
    kind="read",
    description="Find lines that hold a text.",
    handler=_handle,
    required={"query": str},
    optional={"file_pattern": str},
)
PAGED_SEARCH = replace(SEARCH_CODE, optional={"file_pattern": str, "regex": bool, "page": int})
