"""Resolves the paths and globs that an agent passes to a tool."""

import posixpath
import re
from fnmatch import translate
from functools import lru_cache

from fixloop.agent.tools.output import Refusal, clip
from fixloop.sandbox import WORK
from fixloop.source.tree import File, Tree


def matches(path: str, pattern: str) -> bool:
    return bool(_compiled(pattern).match(path))


@lru_cache(maxsize=64)
def _compiled(pattern: str) -> re.Pattern[str]:
    if (pattern := relative(pattern)) in (".", WORK):
        return re.compile("")
    # fnmatch's star crosses folders, but `**/` must also match no folder at all.
    globs = {pattern.replace("**/", "*/"), pattern.replace("**/", "")}
    forms = (form for glob in globs for form in (glob, f"*/{glob}", f"{glob}/*"))
    return re.compile("|".join(map(translate, forms)))


def open_file(tree: Tree, file_path: str) -> tuple[str, File]:
    path = relative(file_path if file_path in tree else file_path.strip())
    if path not in tree:
        alike = [other for other in tree if posixpath.basename(other) == posixpath.basename(path)]
        hint = f" Did you mean {min(alike)}?" if alike else ""
        raise Refusal(f"There is no file {clip(file_path)}.{hint}")
    if not tree[path].is_text:
        raise Refusal(f"{path} is not a text file.")
    return path, tree[path]


def relative(path: str) -> str:
    """The path as a tree has it, though an agent may give it from the root or with `./`."""
    return posixpath.normpath(path).removeprefix(f"{WORK}/")
