"""Reduces a test file to a pytest module with one case of one test, and what that needs.

It keeps using the suite's conftest files, helpers and data, but no other test module, since any
of those may be withheld. Like a slice, it is only a guess until it has been run.
"""

import ast
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice, product
from pathlib import PurePosixPath
from typing import Literal, get_args

from fixloop.data_gen.reproducers.slicing.inline import agreeing_rows, parameter_names
from fixloop.data_gen.reproducers.slicing.names import binds, clone, code, needs, text_of
from fixloop.data_gen.reproducers.slicing.suite import (
    drop_annotations,
    imported_file,
    without_docstrings,
)
from fixloop.runtime.pytest_modules import folder_for
from fixloop.runtime.testrun import function_of, is_test_file, is_test_module
from fixloop.source.parsing import parse_expression
from fixloop.source.syntax import Function, parse, words
from fixloop.source.tree import Tree

Extent = Literal["needed", "whole", "fixtures", "collection"]
"""What a module keeps: the definitions that its test needs, or all of the file's. `fixtures` is
`whole` with the fixtures requested in the test's body, so that a bug which breaks one fails it.
`collection` makes a test of a statement that runs as the file is imported, for the same reason."""
EXTENTS: tuple[Extent, ...] = get_args(Extent)

MOST_CASES, MOST_ENDS = 6, 3
_HOOK = re.compile(r"(?i)(async)?(set_?up|tear_?down).*|pytestmark|pytest_\w+|__\w+__|run|\*")
_CHECK = re.compile(r"(?i)assert|raises|warns")
_SMALL = 200


def reductions(
    tree: Tree, test: str, parameters: Mapping[str, str | None], extent: Extent
) -> list[str]:
    """Pytest modules for a test: for each likely case, the test up to each of its first checks."""
    path, *scope = function_of(test).split("::")
    statements = [*_flattened(tree, path, set())]
    folder = PurePosixPath(path).parent
    header = f"# {folder}/test_issue.py\n"
    if extent == "collection":
        return [header + source for source in _import_steps(tree, path, statements)]
    if not scope or not (found := _find(statements, scope)):
        return []
    classes, function = found
    others = {name: file for name, file in tree.items() if name != path}
    sources = []
    for case in islice(_cases(function, scope[-1], statements, parameters), MOST_CASES):
        for body in _beginnings(case.body):
            shown = _bare(case, body, extent)
            source = _module(statements, classes, function, shown, extent)
            # A line that names the folder hints at the bug's place, so it is a last resort.
            is_found = extent == "needed" and folder_for(source, others) == folder
            sources.append(source if is_found else header + source)
    return [*dict.fromkeys(sources)]


def _import_steps(tree: Tree, path: str, statements: Sequence[ast.stmt]) -> Iterator[str]:
    """A module for each step of a file's import that may call the project."""

    def steps(statement: ast.stmt) -> Iterator[ast.stmt]:
        if isinstance(statement, ast.ImportFrom):
            is_helper = is_test_file(imported_file(tree, path, statement) or "")
            yield from [statement] if is_helper and statement.names[0].name != "*" else []
        elif isinstance(statement, Function | ast.ClassDef) and _is_test(statement):
            marks = (mark for mark in statement.decorator_list if isinstance(mark, ast.Call))
            parts: list[ast.stmt] = [ast.Expr(given) for mark in marks for given in mark.args]
            for part in parts + (statement.body if isinstance(statement, ast.ClassDef) else []):
                yield from steps(part)
        elif isinstance(statement, Function):
            is_decorated = statement.decorator_list and not _takes_fixtures(statement)
            yield from [statement] if is_decorated else []
        elif any(isinstance(node, ast.Call | ast.ClassDef) for node in ast.walk(statement)):
            yield statement

    (empty,) = code("def test(): pass")
    assert isinstance(empty, Function)
    for at, statement in enumerate(statements):
        for step in steps(statement):
            shown = _bare(empty, [step], "needed")
            yield _module([*statements[:at], empty], [], empty, shown, "needed")


def _flattened(tree: Tree, path: str, read: set[str]) -> Iterator[ast.stmt]:
    """A file's statements, with those of each test module that it imports from in their place."""
    if path in read or path not in tree:
        return
    read.add(path)
    for statement in _statements(tree[path].data):
        if isinstance(statement, ast.ImportFrom):
            other = imported_file(tree, path, statement)
            if other and is_test_module(other):
                yield from _flattened(tree, other, read)
                (name,) = statement.names
                yield from code(f"{name.asname} = {name.name}") if name.asname else ()
                continue
        yield statement


@lru_cache(maxsize=64)
def _statements(source: bytes) -> tuple[ast.stmt, ...]:
    """A file's statements, with one name in each import."""
    found: list[ast.stmt] = []
    module = parse(source)
    for statement in module.body if module else []:
        match statement:
            case ast.Import(names):
                found += [ast.Import([name]) for name in names]
            case ast.ImportFrom(origin, names, level):
                found += [ast.ImportFrom(origin, [name], level) for name in names]
            case ast.Expr(ast.Constant()) | ast.If(ast.Compare(ast.Name("__name__"))):
                pass
            case _:
                found.append(without_docstrings(statement))
                for node in ast.walk(found[-1]):
                    if isinstance(node, Function) and _takes_fixtures(node):
                        drop_annotations(node)
    return tuple(found)


def _last(block: Sequence[ast.stmt], name: str) -> ast.stmt | None:
    return next((s for s in reversed(block) if name in binds(s)), None)


def _find(
    statements: Sequence[ast.stmt], scope: Sequence[str]
) -> tuple[list[ast.ClassDef], Function] | None:
    """A test's classes, with the bases that the file defines, and its function."""
    classes: list[ast.ClassDef] = []
    block = statements
    for name in scope[:-1]:
        if not isinstance(kind := _last(block, name), ast.ClassDef):
            return None
        family = [kind]
        for member in family:
            bases = (_last(statements, ast.unparse(base)) for base in member.bases)
            family += [b for b in bases if isinstance(b, ast.ClassDef) and b not in family]
        classes += family
        block = [statement for member in reversed(family) for statement in member.body]
    # A decorator may make `test_add_0` and `test_add_1` of `test_add`.
    function = _last(block, scope[-1]) or _last(block, re.sub(r"_\d+(_.*)?$", "", scope[-1]))
    return (classes, function) if isinstance(function, Function) else None


def _cases(
    function: Function,
    name: str,
    statements: Sequence[ast.stmt],
    parameters: Mapping[str, str | None],
) -> Iterator[Function]:
    """Yields the function with one row in each of its tables: its parameters' and its loops'."""
    known = {key: parse_expression(text) for key, text in parameters.items() if text}

    def rows(table: ast.expr) -> list[ast.expr]:
        if isinstance(table, ast.Name):
            named = _last(function.body, table.id) or _last(statements, table.id)
            table = named.value if isinstance(named, ast.Assign) else table
        listed = table.elts if isinstance(table, ast.List | ast.Tuple) else []
        return [] if any(isinstance(row, ast.Starred) for row in listed) else listed

    def marks(mark: ast.expr) -> list[ast.expr]:
        match mark:
            case ast.Call(ast.Attribute(attr="parametrize"), [header, table, *rest], named):
                names = parameter_names(header)
                chosen = agreeing_rows(names, rows(table), known)
                if not chosen and {*names} <= {*known}:
                    cells = [known[key] for key in names]
                    chosen = [ast.Tuple(cells, ast.Load()) if cells[1:] else cells[0]]
                named = [word for word in named if word.arg != "ids"]
                tables = [ast.List([row], ast.Load()) for row in chosen]
                return [ast.Call(mark.func, [header, one, *rest[:1]], named) for one in tables]
            case ast.Call(ast.Attribute(attr="expand"), [table], []):
                number = re.match(r"_(\d+)", name.removeprefix(function.name))
                chosen = rows(table)[int(number[1]) :][:1] if number else []
                return [ast.Call(mark.func, [ast.List(chosen, ast.Load())], [])] if chosen else []
        return []

    def loops(step: ast.stmt) -> Iterator[ast.stmt]:
        if isinstance(step, ast.For) and _is_check(step):
            for row in rows(step.iter):
                loop = clone(step)
                loop.iter = ast.List([row], ast.Load())
                yield loop

    decorators = product(*(marks(mark) or [mark] for mark in function.decorator_list))
    for chosen in decorators:
        bodies = product(*([*loops(step)] or [step] for step in function.body))
        for body in dict.fromkeys([*islice(bodies, MOST_CASES - 1), tuple(function.body)]):
            case = clone(function)
            case.decorator_list, case.body = [*chosen], [*body]
            yield case


def _is_check(step: ast.stmt) -> bool:
    calls = (ast.unparse(node.func) for node in ast.walk(step) if isinstance(node, ast.Call))
    has_assert = any(isinstance(node, ast.Assert) for node in ast.walk(step))
    return not isinstance(step, Function) and (has_assert or any(map(_CHECK.search, calls)))


def _beginnings(body: Sequence[ast.stmt]) -> Iterator[list[ast.stmt]]:
    ends = [end for end, step in enumerate(body[:-1], 1) if _is_check(step)]
    yield from ([*body[:end]] for end in [*ends[:MOST_ENDS], len(body)])


def _bare(case: Function, body: list[ast.stmt], extent: Extent) -> Function:
    """The test with that body, and without its name, which often names the faulty function."""
    shown = clone(case)
    shown.body = body
    marks = " ".join(map(ast.unparse, shown.decorator_list))
    # Other decorators pass arguments of their own.
    if extent == "fixtures" and all("mark." in ast.unparse(m) for m in shown.decorator_list):
        own = {"self", "request", *words(marks)}
        moved = [a.arg for a in shown.args.args if a.arg not in own]
        shown.args.args = [a for a in shown.args.args if a.arg in own - {"request"}]
        shown.args.args.append(ast.arg("request"))
        asked = "\n".join(f"{name} = request.getfixturevalue({name!r})" for name in moved)
        shown.body = [*code(asked), *body]
    shown.name = f"test_issue_{zlib.crc32(ast.unparse(shown).encode()) % 10_000}"
    return shown


def _module(
    statements: Sequence[ast.stmt],
    classes: Sequence[ast.ClassDef],
    function: Function,
    shown: Function,
    extent: Extent,
) -> str:
    """The text of `statements` with `shown` in place of `function`, less what is not needed."""
    kept: set[ast.stmt] = {function, *classes}
    headers = [node for c in classes for node in (*c.bases, *c.keywords, *c.decorator_list)]
    wanted = _uses(shown).union(*map(_uses, headers))
    members = {statement for kind in classes for statement in kind.body}
    imported = set[str]().union(*(binds(s) for s in statements if _is_import(s)))

    def is_kept(statement: ast.stmt) -> bool:
        bound = binds(statement)
        if bound & wanted or _is_automatic(statement):
            return True
        if _is_test(statement) or _is_import(statement):
            return extent != "needed" and _is_import(statement)
        if extent != "needed":
            return True
        if statement in members:  # A framework reads attributes such as Django's `fixtures`.
            return isinstance(statement, ast.Assign) and len(ast.unparse(statement)) < _SMALL
        # It may change a value that is used, as `@app.route` and `app.mount(...)` do.
        acting = getattr(statement, "decorator_list", [] if bound else [statement])
        return any(needs(node) & wanted - imported for node in acting)

    future = [s for s in statements if getattr(s, "module", None) == "__future__"]
    pool = [s for s in (*statements, *members) if s not in future]
    while more := [s for s in pool if s not in kept and is_kept(s)]:
        kept.update(more)
        wanted = wanted.union(*map(_uses, more))

    def written(block: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
        for statement in (s for s in block if s in kept):
            if isinstance(statement, ast.ClassDef) and statement in classes:
                name, body = statement.name, [*written(statement.body)] or [ast.Pass()]
                statement = type(statement)(**{**vars(statement), "body": body})
                if name not in wanted:
                    statement.name = shown.name.title().replace("_", "")
            yield shown if statement is function else statement

    body = _merged([*written(statements)])
    if any(getattr(node, "annotation", None) for s in body for node in ast.walk(s)):
        body = [*_merged(future), *body]
    return text_of(body)


@lru_cache(maxsize=4096)
def _uses(root: ast.AST) -> set[str]:
    """The names that a node may refer to: as variables, attributes of `self`, or fixtures."""
    names = {*needs(root)}
    for node in ast.walk(root):
        match node:
            case ast.Attribute(ast.Name("self" | "cls") | ast.Call(ast.Name("super")), name):
                names.add(name)
            case ast.FunctionDef() | ast.AsyncFunctionDef() if _takes_fixtures(node):
                names.update(argument.arg for argument in node.args.args)
            case ast.Call(ast.Attribute(attr="usefixtures" | "getfixturevalue"), given):
                names.update(words(" ".join(map(ast.unparse, given))))
    return names


def _takes_fixtures(function: Function) -> bool:
    marks = map(ast.unparse, function.decorator_list)
    return function.name.startswith("test") or any("fixture" in mark for mark in marks)


def _is_import(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Import | ast.ImportFrom)


def _is_test(statement: ast.stmt) -> bool:
    """Whether pytest would collect it."""
    if isinstance(statement, ast.ClassDef):
        return statement.name.startswith("Test") or any(map(_is_test, statement.body))
    if isinstance(statement, Function):
        is_fixture = any("fixture(" in f"{ast.unparse(m)}(" for m in statement.decorator_list)
        return statement.name.startswith("test") and not is_fixture
    return False


def _is_automatic(statement: ast.stmt) -> bool:
    """Whether pytest or unittest uses it although nothing names it."""
    marks = getattr(statement, "decorator_list", [])
    is_autouse = any("autouse=True" in ast.unparse(mark) for mark in marks)
    return is_autouse or any(map(_HOOK.fullmatch, binds(statement)))


def _merged(statements: Sequence[ast.stmt]) -> list[ast.stmt]:
    """Joins neighbouring imports from one module."""
    merged: list[ast.stmt] = []
    for statement in statements:
        match merged[-1:], statement:
            case [ast.ImportFrom(module, names, level)], ast.ImportFrom(other, [name], depth):
                if (module, level) == (other, depth) and "*" not in (name.name, names[0].name):
                    merged[-1] = ast.ImportFrom(module, [*names, name], level)
                    continue
        merged.append(statement)
    return merged
