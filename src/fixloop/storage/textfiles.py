"""Reads the files that users bring, however an editor or a shell has saved them."""

import codecs
import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from fixloop.errors import BadInput

MAX_BYTES = 4 * 2**30
MAX_DEPTH = 100

_DECODER = json.JSONDecoder()
# Files that were joined with `cat` have a byte-order mark wherever one began.
_SPACE = re.compile(r"[\s\ufeff]*")
_SEPARATOR = re.compile(r"[\s,:]*")


@dataclass(frozen=True)
class Row:
    value: Any
    line: int
    key: str | None = None
    """Its key, if the file is one object that holds the rows by id."""


def read_text(path: Path, errors: str = "strict") -> str:
    """Reads UTF-8, UTF-16 or UTF-32, with or without a byte-order mark. Line endings are kept."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise BadInput(f"{path} is larger than {MAX_BYTES >> 30} GiB. Split it.")
        data = path.read_bytes()
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from error
    encoding = _encoding(data)
    try:
        return data.decode(encoding, errors).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise BadInput(
            f"{path}, line {line}: not valid {encoding.upper()} ({error.reason}). Save it as UTF-8."
        ) from error


def read_prose(path: Path) -> str:
    """Reads text for people, such as an issue, with any line endings turned into newlines."""
    return io.StringIO(read_text(path), newline=None).read().strip()


def read_lines(path: Path) -> Iterator[tuple[int, bytes]]:
    """Yields each non-blank line in UTF-8, with its number. A UTF-8 file is streamed."""
    with _as_utf8(path) as file:
        for number, line in enumerate(file, 1):
            if content := _content(line):
                yield number, content


def pick_lines(path: Path, places: Iterable[int]) -> Iterator[bytes]:
    """Yields the lines of `read_lines` that are at these places, from 0, in the order given."""
    with _as_utf8(path) as file:
        starts = [file.tell() - len(line) for line in file if _content(line)]
        for place in places:
            file.seek(starts[place])
            yield _content(file.readline())


def _as_utf8(path: Path) -> BinaryIO:
    with path.open("rb") as file:
        is_utf8 = _encoding(file.read(4)) == "utf-8"
    return path.open("rb") if is_utf8 else io.BytesIO(read_text(path).encode())


def _content(line: bytes) -> bytes:
    return line.removeprefix(codecs.BOM_UTF8).strip()


def _encoding(data: bytes) -> str:
    return json.detect_encoding(data).removesuffix("-sig")  # The callers drop the mark.


def read_rows(path: Path, errors: str = "strict") -> Iterator[Row]:
    """Reads rows from JSONL, a JSON list, or a JSON object by id, whatever the file's name."""
    text = read_text(path, errors)
    line, counted = 1, 0
    try:
        for start, key, value in _rows(text):
            line, counted = line + text.count("\n", counted, start), start
            if _is_too_deep(value):
                raise RecursionError
            yield Row(value, line, key)
    except json.JSONDecodeError as error:
        is_cut = error.msg.startswith("Unterminated") or not text[error.pos :].strip()
        line = text.count("\n", 0, min(error.pos, len(text.rstrip()))) + 1
        cause = "the file is cut short" if is_cut else error.msg.removesuffix(" at")
        raise BadInput(f"{path}, line {line}: not valid JSON: {cause}.") from error
    except RecursionError as error:
        raise BadInput(
            f"{path}, line {line} or the row after it: nested over {MAX_DEPTH} levels deep."
        ) from error
    except ValueError as error:
        raise BadInput(f"{path}, after line {line}: not valid JSON: {error}.") from error


def read_table(path: Path, column: str) -> Iterator[Row]:
    """Reads the rows of a CSV file as objects. The header is the first line that has `column`.

    The header shows whether commas, semicolons or tabs separate the cells. Keys are in lower case.
    """
    text = read_text(path)
    header = re.search(rf'(?im)^(?:.*[,;\t])?[ "]*{re.escape(column)}[ "]*(?:[,;\t].*|\r?$)', text)
    if not header:
        raise BadInput(f"{path} has no column named {column}.")
    csv.field_size_limit(MAX_BYTES)
    body = io.StringIO(text[header.start() :], newline="")
    separator = max(",;\t", key=header[0].count)
    is_padded = f"{separator} " in header[0]
    records = csv.reader(body, delimiter=separator, skipinitialspace=is_padded, strict=True)
    line = first = text.count("\n", 0, header.start()) + 1
    try:
        names = [name.strip().lower() for name in next(records)]
        if repeated := [name for name in names if name and names.count(name) > 1]:
            raise BadInput(f"{path}, line {line}: two columns are named {repeated[0]}.")
        line = first + records.line_num
        for cells in records:
            if any(map(str.strip, cells)):
                if len(cells) < len(names) or any(cells[len(names) :]):
                    raise csv.Error(f"{len(cells)} cells under {len(names)} columns")
                yield Row(dict(zip(names, cells, strict=False)), line)
            line = first + records.line_num
    except csv.Error as error:
        raise BadInput(f"{path}, line {line}: not valid CSV: {error}.") from error


def read_parquet(path: Path) -> Iterator[dict[str, Any]]:
    """Streams the rows of a Parquet file."""
    import pyarrow.parquet

    try:
        for batch in pyarrow.parquet.ParquetFile(path).iter_batches(batch_size=256):
            yield from batch.to_pylist()
    except (pyarrow.ArrowException, OSError) as error:
        raise BadInput(f"{path} is not valid Parquet: {error}") from error


def _rows(text: str) -> Iterator[tuple[int, str | None, Any]]:
    """Each row, with its offset and its key. `json.loads` would hide a repeated key."""
    at = _after(_SPACE, text, 0)
    while at < len(text):
        value, end = _DECODER.raw_decode(text, at)
        if isinstance(value, list):
            yield from ((start, None, row) for start, row in _members(text, at, end))
        elif isinstance(value, dict) and all(isinstance(row, dict) for row in value.values()):
            members = _members(text, at, end)
            for (start, key), (_, row) in zip(members, members, strict=True):
                yield start, key, row
        else:
            yield at, None, value
        at = _after(_SPACE, text, end)


def _members(text: str, start: int, end: int) -> Iterator[tuple[int, Any]]:
    """The items of a valid list, or the keys and values of a valid object in turn."""
    at = start + 1
    while (start := _after(_SEPARATOR, text, at)) < end - 1:
        value, at = _DECODER.raw_decode(text, start)
        yield start, value


def _after(skipped: re.Pattern[str], text: str, at: int) -> int:
    return found.end() if (found := skipped.match(text, at)) else at


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        nests = [each for each in level if isinstance(each, dict | list)]
        if not nests:
            return False
        level = [v for nest in nests for v in (nest.values() if isinstance(nest, dict) else nest)]
    return True
