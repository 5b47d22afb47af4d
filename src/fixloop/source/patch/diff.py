"""Writes the patch between two trees by comparing bytes. No git settings can hide a change."""

import base64
import difflib
import hashlib
import io
import os
import zlib
from collections.abc import Iterator

from fixloop.source.tree import File, Tree


def changed_paths(old: Tree, new: Tree) -> list[str]:
    changed = [path for path, file in new.items() if old.get(path) != file]
    return sorted([*changed, *(old.keys() - new.keys())])


def added_lines(old: Tree, new: Tree) -> list[str]:
    """The lines that `new` adds, stripped. A line that only moved within its file is left out."""
    added = []
    for path in changed_paths(old, new):
        if path in new and new[path].is_text:
            known = {line.strip() for line in old[path].lines} if path in old else set()
            added += [line for line in map(str.strip, new[path].lines) if line not in known]
    return added


def diff(old: Tree, new: Tree) -> str:
    """The patch from `old` to `new`.

    A change that is not valid UTF-8 is written as a binary patch.
    """
    return "".join(_section(*change) for change in _changes(old, new))


def text_diff(old: Tree, new: Tree, context: int = 3) -> bytes:
    """The patch in bytes, as `git diff --binary` writes it: text keeps its own encoding."""
    sections = (_section(*change, context, "surrogateescape") for change in _changes(old, new))
    return "".join(sections).encode(errors="surrogateescape")


def _changes(old: Tree, new: Tree) -> Iterator[tuple[str, File | None, File | None]]:
    for path in changed_paths(old, new):
        before, after = old.get(path), new.get(path)
        if before and after and (before.mode == "120000") != (after.mode == "120000"):
            yield from [(path, before, None), (path, None, after)]
        else:
            yield path, before, after


def split_lines(data: bytes) -> list[bytes]:
    """Lines with their endings. As in git, only a line feed ends one."""
    return io.BytesIO(data).readlines()


def _section(
    path: str, old: File | None, new: File | None, context: int = 3, errors: str = "strict"
) -> str:
    left, right = _quote(f"a/{path}"), _quote(f"b/{path}")
    header = f"diff --git {left} {right}\n"
    if new and not old:
        header += f"new file mode {new.mode}\n"
    elif old and not new:
        header += f"deleted file mode {old.mode}\n"
    elif old and new and old.mode != new.mode:
        header += f"old mode {old.mode}\nnew mode {new.mode}\n"
    before, after = old.data if old else b"", new.data if new else b""
    if before == after:
        return header
    if b"\0" not in before + after and (hunks := _hunks(before, after, context, errors)):
        tab = "\t" if " " in path else ""
        names = (left + tab if old else "/dev/null", right + tab if new else "/dev/null")
        return f"{header}--- {names[0]}\n+++ {names[1]}\n{hunks}"
    return f"{header}index {blob_id(old)}..{blob_id(new)}\nGIT binary patch\n{_literal(after)}\n"


def _hunks(before: bytes, after: bytes, context: int, errors: str) -> str | None:
    old, new = split_lines(before), split_lines(after)
    lines = difflib.diff_bytes(difflib.unified_diff, old, new, n=context)
    body = b"".join(
        line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
        for line in list(lines)[2:]
    )
    try:
        return body.decode(errors=errors)
    except UnicodeDecodeError:
        return None


def _literal(data: bytes) -> str:
    packed = zlib.compress(data)
    lines = [f"literal {len(data)}\n"]
    for start in range(0, len(packed), 52):
        chunk = packed[start : start + 52]
        size = chr(len(chunk) + (ord("A") - 1 if len(chunk) <= 26 else ord("a") - 27))
        lines.append(f"{size}{base64.b85encode(chunk, pad=True).decode()}\n")
    return "".join(lines)


def blob_id(file: File | None) -> str:
    if file is None:
        return "0" * 40
    return hashlib.sha1(b"blob %d\0" % len(file.data) + file.data).hexdigest()


def _quote(name: str) -> str:
    escaped = "".join(
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}"
        for byte in os.fsencode(name)
    )
    return name if escaped == name else f'"{escaped}"'
