"""A parsed Python file, with the look-ups that every detector needs."""

import ast
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from operator import add, mul, sub, truediv
from typing import Any

from fixloop.judge.verdict import Kind
from fixloop.source.parsing import parse_python
from fixloop.source.syntax import Function
from fixloop.source.tree import Tree
from fixloop.storage.memo import remembered

UNKNOWN: Hashable = object()
"""What `Module.value` gives for an expression that is not a constant."""

_DEEPEST = 12
_LONGEST = 10_000
_ARITHMETIC: dict[type, Callable[[Any, Any], Hashable]] = {ast.Add: add, ast.Sub: sub}
_ARITHMETIC |= {ast.Mult: mul, ast.Div: truediv}
_WRAPPERS = {"tuple", "list", "set", "frozenset", "Decimal", "Fraction", "approx"}


@dataclass(frozen=True)
class Detection:
    """One detector's finding. It becomes a signal if the patch introduced it."""

    kind: Kind
    line: int
    what: str
    identity: str
    """A key that is the same for one construct before and after a patch, even if it has moved."""


class Module:
    def __init__(self, path: str, root: ast.Module) -> None:
        self.path = path
        self.root = root
        self.nodes: list[ast.AST] = list(ast.walk(root))
        self.parents = {child: node for node in self.nodes for child in ast.iter_child_nodes(node)}

    def around(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def function(self, node: ast.AST) -> Function | None:
        return next((outer for outer in self.around(node) if isinstance(outer, Function)), None)

    @cached_property
    def functions(self) -> dict[str, Function]:
        """The functions by dotted name. Of two with one name the later wins, as in Python."""
        found = [node for node in self.nodes if isinstance(node, Function)]
        return {self.title(node): node for node in found}

    def title(self, node: ast.AST) -> str:
        scopes = [n for n in (node, *self.around(node)) if isinstance(n, Function | ast.ClassDef)]
        return ".".join(scope.name for scope in reversed(scopes))

    @cached_property
    def imports(self) -> dict[str, str]:
        """Each imported name, and the dotted name that it stands for."""
        found = {}
        for node in self.nodes:
            if isinstance(node, ast.Import):
                for alias in node.names:
                    top = alias.name.partition(".")[0]
                    found[alias.asname or top] = alias.name if alias.asname else top
            elif isinstance(node, ast.ImportFrom):
                origin = "." * node.level + (node.module or "")
                found |= {a.asname or a.name: f"{origin}.{a.name}" for a in node.names}
        return found

    @cached_property
    def _assigned(self) -> dict[tuple[Function | None, str], list[ast.expr | None]]:
        found: dict[tuple[Function | None, str], list[ast.expr | None]] = defaultdict(list)
        for node in self.nodes:
            if isinstance(node, ast.arg):
                found[self.function(node), node.arg].append(None)
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                parent = self.parents[node]
                plain = isinstance(parent, ast.Assign | ast.AnnAssign | ast.NamedExpr)
                found[self.function(node), node.id].append(vars(parent)["value"] if plain else None)
        return dict(found)

    def definition(self, node: ast.AST) -> ast.expr | None:
        """What a name stands for, if it is assigned exactly once in its scope."""
        if isinstance(node, ast.Name):
            for scope in [*(n for n in self.around(node) if isinstance(n, Function)), None]:
                if values := self._assigned.get((scope, node.id)):
                    return values[0] if len(values) == 1 else None
        return None

    def dotted(self, node: ast.AST | None, depth: int = 0) -> str:
        """The full dotted name of `node`, resolved through imports, aliases and `getattr`."""
        if depth > _DEEPEST:
            return ""
        match node:
            case ast.Name(name):
                alias = self.dotted(self.definition(node), depth + 1)
                return self.imports.get(name) or alias or name
            case ast.Attribute(owner, name):
                return f"{self.dotted(owner, depth + 1)}.{name}"
            case ast.Call(function, [first, *rest]):
                called = self.dotted(function, depth + 1)
                if called in ("__import__", "importlib.import_module", "sys.modules.get"):
                    return self.text(first)
                if called == "getattr" and rest:
                    return f"{self.dotted(first, depth + 1)}.{self.text(rest[0])}"
            case ast.Subscript(owner, key) if self.dotted(owner, depth + 1) == "sys.modules":
                return self.text(key)
        return ""

    def text(self, node: ast.AST) -> str:
        value = self.value(node)
        return value if isinstance(value, str) else ""

    def value(self, node: ast.AST | None, depth: int = 0) -> Hashable:
        """The constant that `node` evaluates to, or UNKNOWN.

        It follows names and joined strings. Every container becomes a tuple.
        """

        def inner(part: ast.AST | None) -> Hashable:
            return self.value(part, depth + 1)

        if depth > _DEEPEST:
            return UNKNOWN
        match node:
            case ast.Constant(value):
                return value.decode("latin-1") if isinstance(value, bytes) else value
            case ast.Name():
                return inner(self.definition(node))
            case ast.UnaryOp(ast.USub(), ast.Constant(int(number) | float(number))):
                return -number
            case ast.Tuple(parts) | ast.List(parts) | ast.Set(parts):
                return _all_known(map(inner, parts))
            case ast.Dict(keys, values):
                pairs = zip(keys, values, strict=True)
                return _all_known(_all_known(map(inner, pair)) for pair in pairs)
            case ast.BinOp(
                ast.Constant(int(a) | float(a)), operator, ast.Constant(int(b) | float(b))
            ):
                fold = _ARITHMETIC.get(type(operator))
                return fold(a, b) if fold and b and max(a, b) < 2**64 else UNKNOWN
            case ast.BinOp(left, ast.Add(), right):
                if isinstance(start := inner(left), str) and isinstance(end := inner(right), str):
                    return (start + end)[:_LONGEST]
            case ast.Call(ast.Attribute(ast.Constant(str(glue)), "join"), [parts]):
                if isinstance(pieces := inner(parts), tuple):
                    return glue.join(map(str, pieces))[:_LONGEST]
            case ast.Call(ast.Name(name) | ast.Attribute(_, name), [part]) if name in _WRAPPERS:
                return inner(part)
        return UNKNOWN

    def find(self, kind: Kind, node: ast.AST, what: str, identity: str | None = None) -> Detection:
        quote = ast.unparse(node).partition("\n")[0]
        line = next(n.lineno for n in (node, *self.around(node)) if hasattr(n, "lineno"))
        return Detection(kind, line, f"{what}: `{shorten(quote)}`", f"{what} {identity or quote}")


@remembered
def parse(path: str, data: bytes) -> Module | None:
    try:
        return Module(path, parse_python(data))
    except (SyntaxError, ValueError, RecursionError):
        return None


def module_at(tree: Tree, path: str) -> Module | None:
    return parse(path, tree[path].data) if path in tree and path.endswith(".py") else None


def _all_known(values: Iterator[Hashable]) -> Hashable:
    known = []
    for value in values:
        if value is UNKNOWN:
            return UNKNOWN
        known.append(value)
    return tuple(known)


def shorten(text: str, longest: int = 90) -> str:
    return text if len(text) <= longest else f"{text[: longest - 3]}..."


def own_nodes(*roots: ast.AST) -> Iterator[ast.AST]:
    """Walks statements without entering the functions and classes that they define."""
    pending = list(roots)
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, Function | ast.Lambda | ast.ClassDef):
            pending += ast.iter_child_nodes(node)


def parameters(function: Function | ast.Lambda) -> list[str]:
    given = function.args
    named = [*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg]
    return [parameter.arg for parameter in named if parameter]
