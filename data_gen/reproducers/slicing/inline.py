"""Inlines a test into one block, after its parameters, fixtures, class and set-up."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice, product

from fixloop.data_gen.reproducers.slicing.checks import Plain
from fixloop.data_gen.reproducers.slicing.names import (
    assign,
    binds,
    clone,
    code,
    renamed,
    substitute,
)
from fixloop.data_gen.reproducers.slicing.suite import Module
from fixloop.source.parsing import parse_expression
from fixloop.source.syntax import Function, names_in

Block = list[ast.stmt]
MAX_CASES = 24
_SET_UP = ("setUpClass", "setup_class", "setUp", "setup_method", "setup")
_PATCH = re.compile(r"\b(freeze_time|travel|patch|patch\.object|patch\.dict)$")
_FOLDER = "{0} = pathlib.Path(tempfile.mkdtemp())"
_BUILT_IN = {"tmp_path": _FOLDER, "tmpdir": _FOLDER, "request": "", "subtests": ""}


def blocks(
    module: Module, scope: Sequence[str], parameters: Mapping[str, str | None]
) -> Iterator[Block]:
    """Yields one block for each possible case of the test, or none if a fixture has no source."""
    classes = _classes(module, scope[:-1])
    members = {name: s for kind in classes for s in kind.body for name in binds(s)}
    test = members.get(scope[-1]) if scope[:-1] else module.lookup(scope[-1])
    if not isinstance(test, ast.FunctionDef):
        return
    set_up = [s for name in _SET_UP if isinstance(s := members.get(name), ast.FunctionDef)]
    helpers = [s for n, s in members.items() if not n.startswith("test") and not _fixture_call(s)]
    aliases = {
        s.names[0].asname or s.names[0].name: f"pytest.{s.names[0].name}"
        for s in module.statements
        if isinstance(s, ast.ImportFrom) and s.module == "pytest"
    }
    names = (argument.arg for argument in reversed(test.args.args))
    defaults = dict(zip(names, reversed(test.args.defaults), strict=False))
    patches = [
        start
        for decorator in chain(*(node.decorator_list for node in classes), test.decorator_list)
        if isinstance(decorator, ast.Call) and _PATCH.search(ast.unparse(decorator.func))
        for start in code("{}.start()", decorator)
    ]
    for values in islice(_cases(module, [*classes, test], parameters), MAX_CASES):
        fixtures = _Fixtures(module, members, defaults | values)
        used = [s.name for s in fixtures.automatic] + [a.arg for a in test.args.args]
        steps = [step for name in used for step in fixtures.provide(name)]
        if not fixtures.missing:
            block = [*helpers, *(s for method in set_up for s in method.body), *steps]
            block += [*patches, *(s for s in test.body if not isinstance(s, ast.Return))]
            whole = Plain(aliases).visit(clone(ast.Module(block, [])))
            taken = {name for s in whole.body[len(helpers) :] for name in names_in(s)}
            taken |= {name for name in members if module.lookup(name)}
            yield _WithoutSelf(taken, len(helpers)).rewrite(whole.body)


def _classes(module: Module, scope: Sequence[str]) -> list[ast.ClassDef]:
    """The test's class and those of its bases that the suite defines, the furthest first."""
    found = module.lookup(scope[0]) if scope else None
    for name in scope[1:]:
        found = next((s for s in getattr(found, "body", []) if binds(s) == {name}), None)
    classes = [found] if isinstance(found, ast.ClassDef) else []
    for kind in classes:
        bases = (module.lookup(ast.unparse(base)) for base in kind.bases)
        classes += [b for b in bases if isinstance(b, ast.ClassDef) and b not in classes]
    return classes[::-1]


def _cases(
    module: Module,
    marked: Sequence[ast.ClassDef | ast.FunctionDef],
    parameters: Mapping[str, str | None],
) -> Iterator[dict[str, ast.expr]]:
    """Yields parameter values: those pytest reported or, for non-literals, each parametrize row."""
    known = {name: parse_expression(text) for name, text in parameters.items() if text}
    tables = []
    for decorator in chain.from_iterable(node.decorator_list for node in marked):
        match decorator:
            case ast.Call(ast.Attribute(attr="parametrize"), [header, table, *_]):
                names = parameter_names(header)
                if not {*names} <= {*known}:
                    rows = [*_rows(module, names, table)]
                    tables.append([row for row in rows if _agrees(row, known)] or rows)
    for chosen in product(*tables):
        yield known | {name: value for row in chosen for name, value in row.items()}


def _rows(module: Module, names: list[str], table: ast.expr) -> Iterator[dict[str, ast.expr]]:
    if isinstance(table, ast.Name) and isinstance(named := module.lookup(table.id), ast.Assign):
        table = named.value
    for row in table.elts if isinstance(table, ast.List | ast.Tuple) else []:
        if values := _values(names, row):
            yield values


def parameter_names(header: ast.expr) -> list[str]:
    return ast.unparse(header).translate(dict.fromkeys(b"'\"()[],", " ")).split()


def agreeing_rows(
    names: list[str], rows: Sequence[ast.expr], known: Mapping[str, ast.expr]
) -> list[ast.expr]:
    """The rows of a parametrize table that have most of the values which pytest reported."""
    scores = [
        sum(_agrees({name: cell}, known) for name, cell in _values(names, row).items())
        for row in rows
    ]
    return [row for row, score in zip(rows, scores, strict=True) if score == max(scores)]


def _values(names: list[str], row: ast.expr) -> dict[str, ast.expr]:
    if isinstance(row, ast.Call) and ast.unparse(row.func).endswith("param"):
        cells = row.args
    else:
        cells = row.elts if isinstance(row, ast.List | ast.Tuple) and names[1:] else [row]
    return dict(zip(names, cells, strict=True)) if len(cells) == len(names) else {}


def _agrees(row: Mapping[str, ast.expr], known: Mapping[str, ast.expr]) -> bool:
    return all(ast.unparse(row[name]) == ast.unparse(known[name]) for name in row if name in known)


def _fixture_call(statement: ast.stmt | None) -> str:
    decorators = statement.decorator_list if isinstance(statement, Function) else []
    return next((text for text in map(ast.unparse, decorators) if "fixture" in text), "")


class _Fixtures:
    def __init__(
        self, module: Module, members: Mapping[str, ast.stmt], values: Mapping[str, ast.expr]
    ) -> None:
        self._module, self._members, self._values = module, members, values
        self._provided = {"self", "cls"}
        self.missing = False
        self.automatic = [
            s
            for s in (*module.statements, *members.values())
            if isinstance(s, ast.FunctionDef) and "autouse=True" in _fixture_call(s)
            # A conftest file's autouse fixtures are mostly for doctests or for cleaning up.
            if s in members.values() or not s.args.args
        ]

    def provide(self, name: str) -> Block:
        if name in self._provided:
            return []
        self._provided.add(name)
        fixture = self._members.get(name) or self._module.lookup(name)
        call = _fixture_call(fixture)
        if name in self._values and "params=" not in call:
            return assign(name, self._values[name])
        if not (call and isinstance(fixture, ast.FunctionDef)):
            self.missing |= name not in _BUILT_IN
            return code(_BUILT_IN.get(name, "").format(name))
        steps = [step for argument in fixture.args.args for step in self.provide(argument.arg)]
        if name in self._values:
            fixture = substitute(fixture, {"request.param": self._values[name]})
        return steps + _until_given(name, fixture.body)


def _until_given(name: str, body: Sequence[ast.stmt]) -> Block:
    """A fixture's statements, with its `return` or `yield` as an assignment. Tear-down is cut."""
    steps: Block = []
    for place, statement in enumerate(body):
        match statement:
            case ast.Return(ast.Name(own)) | ast.Expr(ast.Yield(ast.Name(own))) if any(
                own in binds(step) for step in steps
            ):
                return [renamed(step, own, name) for step in steps]
            case ast.Return(value) | ast.Expr(ast.Yield(value)):
                return steps + (assign(name, value) if value else [])
            case ast.With(items, inner) if "yield" in ast.unparse(statement):
                for item in items:
                    steps += assign(item.optional_vars or "_", item.context_expr)
                return _until_given(name, [*steps, *inner])
            case ast.If(ast.Compare(ast.Constant(left), [ast.Eq()], [ast.Constant(right)])):
                chosen = statement.body if left == right else statement.orelse
                return _until_given(name, [*steps, *chosen, *body[place + 1 :]])
            case ast.If(test, inner, other):
                inner = _until_given(name, inner) or [ast.Pass()]
                steps.append(ast.If(test, inner, _until_given(name, other)))
            case _:
                steps.append(statement)
    return steps


class _WithoutSelf(ast.NodeTransformer):
    """Rewrites the attributes and methods of a test's class as variables and functions."""

    def __init__(self, taken: set[str], members: int) -> None:
        self._taken, self._members = taken, members

    def _name(self, attribute: str) -> str:
        return f"the_{attribute}" if attribute in self._taken else attribute

    def rewrite(self, block: Block) -> Block:
        for member in block[: self._members]:
            if isinstance(member, Function | ast.ClassDef):
                member.name = self._name(member.name)
            if isinstance(member, Function):
                member.decorator_list = []
                member.args.args = [a for a in member.args.args if a.arg not in ("self", "cls")]
            elif isinstance(member, ast.Assign):
                for target in member.targets:
                    if isinstance(target, ast.Name):
                        target.id = self._name(target.id)
        return [self.visit(statement) for statement in block]

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        has_its_own = any(argument.arg in ("self", "cls") for argument in node.args.args)
        return node if has_its_own else self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        match node.value:
            case ast.Name("self" | "cls"):
                return ast.Name(self._name(node.attr), node.ctx)
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(ast.Attribute(ast.Name("tmpdir") as folder, "join"), [name]):
                return ast.BinOp(folder, ast.Div(), name)
        return self.generic_visit(node)
