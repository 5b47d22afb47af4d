"""The definitions in a project's source, and the searches that find each."""

import ast
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import PurePosixPath
from threading import Lock
from typing import Any, Literal, NamedTuple

from cachetools import LRUCache, cached

from fixloop.agent.tools.search_code import search_code, search_page
from fixloop.data_gen.context import is_shown
from fixloop.runtime.testrun import is_test_file
from fixloop.source.syntax import Function, parse, words
from fixloop.source.tree import File, Tree
from fixloop.storage.memo import remembered

_FEW_HITS = 3


class Definition(NamedTuple):
    name: str
    kind: Literal["def", "class", "value"]
    path: str
    first: int
    last: int

    def is_listed_in(self, text: str) -> bool:
        return f"\n{self.path}:{self.first}:" in f"\n{text}"


def definitions(tree: Tree) -> dict[str, list[Definition]]:
    found = defaultdict(list)
    for path, file in tree.items():
        if path.endswith(".py") and file.is_text and not is_test_file(path):
            for definition in _in_file(path, file.data):
                found[definition.name].append(definition)
    return found


# By hash: each task has its own version of a file, which the key would keep alive.
@cached(LRUCache(512), key=lambda path, source: (path, hash(source)), lock=Lock())
def _in_file(path: str, source: bytes) -> tuple[Definition, ...]:
    def within(node: ast.AST) -> Iterator[Definition]:
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.stmt | ast.ExceptHandler):
                continue
            place = path, child.lineno, child.end_lineno or child.lineno
            match child:
                case ast.ClassDef(name):
                    yield Definition(name, "class", *place)
                case ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
                    yield Definition(name, "def", *place)
                case ast.Assign([ast.Name(name), *_], value) if not isinstance(value, ast.Constant):
                    yield Definition(name, "value", *place)
            if not isinstance(child, Function):
                yield from within(child)

    module = parse(source)
    return tuple(within(module)) if module else ()


def searches(
    tree: Tree, context: str, wanted: Definition, is_full: bool
) -> Iterator[dict[str, Any]]:
    """Search arguments that list the definition, simplest first, using only words in context."""
    name, stem = wanted.name, PurePosixPath(wanted.path).stem
    query = f"{name} =" if wanted.kind == "value" else f"{wanted.kind} {name}"
    tries: list[dict[str, Any]] = [{"query": query}, {"query": f"{query}("}, {"query": name}]
    if is_full:  # A bare name does not tell which kind of definition it has.
        pattern = rf"\b{name}\s*[:=]" if wanted.kind == "value" else rf"(def|class) {name}\b"
        tries.insert(0, {"query": pattern, "regex": True})
    if is_shown(wanted.path, context):
        tries.append({"query": query, "file_pattern": wanted.path})
    elif stem in words(context):
        tries.append({"query": query, "file_pattern": f"{stem}.py"})
    for arguments in tries:
        hits = (search_page if is_full else search_code)(tree, **arguments)
        if wanted.is_listed_in(hits) and (
            arguments["query"] != name or hits.count("\n") < _FEW_HITS
        ):
            yield arguments


def names_read(file: File, lines: Collection[int]) -> set[str]:
    """The names and attributes that the code on these lines reads."""
    read = _reads(file.data)
    return {name for line in lines for name in read.get(line, ())}


@remembered
def _reads(source: bytes) -> dict[int, list[str]]:
    module, found = parse(source), dict[int, list[str]]()
    for node in ast.walk(module) if module else ():
        match node:
            case ast.Name(name, ast.Load()) | ast.Attribute(_, name, ast.Load()):
                found.setdefault(node.end_lineno or node.lineno, []).append(name)
    return found


def names_used(code: str) -> list[str]:
    """The identifiers in lines of code, without the prose of their comments and strings."""
    prose = r'(?s)""".*?(?:"""|\[docstring|\Z)|\'\'\'.*?(?:\'\'\'|\[docstring|\Z)|#[^\n]*'
    return words(re.sub(rf"""{prose}|"[^"\n]*"|'[^'\n]*'""", " ", code))
