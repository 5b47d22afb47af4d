"""Reads a test module as if its conftest files and helper modules were written into it."""

import ast
from collections.abc import Container, Hashable, Iterator
from functools import lru_cache
from pathlib import PurePosixPath

from fixloop.data_gen.reproducers.slicing.names import assign, binds, clone, needs
from fixloop.runtime.testrun import is_test_file
from fixloop.source.syntax import Function, parse
from fixloop.source.tree import Tree


class Module:
    """The top-level statements that a test can see. Callers must not change them."""

    def __init__(self, path: str, sources: dict[str, bytes]) -> None:
        self._sources = sources
        self.slices: dict[Hashable, tuple[str, ...]] = {}
        """The scripts that have been cut from its tests. They are forgotten with it."""
        self._read: set[str] = set()
        above = [str(folder / "conftest.py") for folder in reversed(PurePosixPath(path).parents)]
        self.statements = [s for file in (*above, path) for s in self._flatten(file)]
        self._binders: dict[str, list[int]] = {}
        for place, statement in enumerate(self.statements):
            for name in binds(statement):
                extends = name in needs(statement) or name == "*" or _is_dotted_import(statement)
                self._binders[name] = [*(self._binders.get(name, []) if extends else []), place]

    def lookup(self, name: str) -> ast.stmt | None:
        return self.statements[self._binders[name][-1]] if name in self._binders else None

    def definitions(self, wanted: set[str]) -> list[ast.stmt]:
        """The imports, helpers and constants that the wanted names depend on."""
        places: set[int] = set()
        queue = [*wanted, "*"]
        for name in queue:
            for place in {*self._binders.get(name, ())} - places:
                places.add(place)
                queue += needs(self.statements[place])
        return [self.statements[place] for place in sorted(places)]

    def _flatten(self, path: str) -> Iterator[ast.stmt]:
        module = parse(self._sources[path]) if path in self._sources else None
        if module is None or path in self._read:
            return
        self._read.add(path)
        for statement in module.body:
            if isinstance(statement, ast.ImportFrom) and (
                helper := imported_file(self._sources, path, statement)
            ):
                yield from self._flatten(helper)
                for name in statement.names:
                    yield from (
                        assign(name.asname, ast.Name(name.name, ast.Load())) if name.asname else ()
                    )
            else:
                statement = without_docstrings(statement)
                if isinstance(statement, Function):
                    drop_annotations(statement)
                yield from one_name_each(statement, path)


def imported_file(files: Container[str], path: str, statement: ast.ImportFrom) -> str | None:
    """The file among `files` that an import in the file `path` refers to, if any."""
    parts = statement.module.split(".") if statement.module else []
    folders = list(PurePosixPath(path).parents)
    for folder in folders[statement.level - 1 : statement.level] or folders:
        place = folder.joinpath(*parts)
        for file in (f"{place}.py", f"{place}/__init__.py"):
            if file in files:
                return file
    return None


def module_of(tree: Tree, path: str) -> Module:
    suite = (p for p in tree if p.endswith(".py") and (p == path or is_test_file(p)))
    return _module(path, tuple((p, tree[p].data) for p in suite))


@lru_cache(maxsize=64)
def _module(path: str, sources: tuple[tuple[str, bytes], ...]) -> Module:
    return Module(path, dict(sources))


def one_name_each(statement: ast.stmt, path: str) -> list[ast.stmt]:
    """Splits an import, and makes it absolute."""
    if isinstance(statement, ast.Import):
        return [ast.Import([name]) for name in statement.names]
    if not isinstance(statement, ast.ImportFrom):
        return [statement]
    package = path.removeprefix("src/").split("/")[: -statement.level] if statement.level else []
    module = ".".join(filter(None, [*package, statement.module]))
    return [ast.ImportFrom(module, [name], 0) for name in statement.names]


def _is_dotted_import(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Import) and "." in statement.names[0].name


def without_docstrings(statement: ast.stmt) -> ast.stmt:
    statement = clone(statement)
    for node in ast.walk(statement):
        if isinstance(node, Function | ast.ClassDef) and ast.get_docstring(node) is not None:
            node.body = node.body[1:] or [ast.Pass()]
    return statement


def drop_annotations(function: Function) -> None:
    """Removes a function's annotations, whose names a reproducer would have to import."""
    function.returns = None
    for argument in function.args.args:
        argument.annotation = None
