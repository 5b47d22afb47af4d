"""Lists the mutations of a source file. Each replaces one span of bytes, so formatting is kept."""

import ast
import random
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from fixloop.config import BugClass
from fixloop.data_gen.injection.artefacts import EditArtefacts
from fixloop.data_gen.injection.operators import (
    DIVISION,
    INDEX,
    KEY,
    OPERATORS,
    RECURSION,
    STOP,
    ZERO,
)
from fixloop.data_gen.injection.sites import Scope, Site
from fixloop.source.parsing import parse_shared
from fixloop.source.syntax import Function, names_in, parse
from fixloop.source.tree import File, source_encoding
from fixloop.tasks.overlap import outer_functions


@dataclass(frozen=True)
class Mutation:
    """One edit to a source file that may make a bug."""

    bug_class: BugClass
    function: str
    """The mutated function, as `Class.method`. An inner function counts as the outer one."""
    line: int
    start: int
    end: int
    text: bytes
    """The text that replaces `start` to `end`. All three refer to the source as UTF-8, no BOM."""
    aim: str | None = None
    """The exception that it is likely to cause, if that is a rare one."""
    statement: int = 0
    """The first line of the mutated statement."""
    path: str | None = None
    """The mutated file, if it is not the candidate's first."""
    is_unspecified: bool = False
    """Whether it removes the body of a function that has no docstring."""

    @property
    def name(self) -> str:
        return self.function.rpartition(".")[2]

    def apply(self, source: bytes) -> bytes:
        """Returns the mutated source, in its original encoding."""
        file = File(source)
        plain = file.utf8
        return file.with_source((plain[: self.start] + self.text + plain[self.end :]).decode()).data


def apply_all(source: bytes, chosen: Iterable[Mutation]) -> bytes:
    for mutation in sorted(chosen, key=lambda mutation: -mutation.start):
        source = mutation.apply(source)
    return source


def unreadable(source: bytes) -> str | None:
    """Why the source cannot be mutated (it cannot be read or written back), or None."""
    if b"\0" in source:
        return "it has null bytes, as UTF-16 does, and Python reads no such source"
    try:
        encoding = source_encoding(source)
        source.decode(encoding)
    except (SyntaxError, LookupError, UnicodeError) as error:
        return f"it does not decode ({error})"
    if encoding != File(source).encoding:
        return f"an edit would change its other bytes, in {encoding}"
    try:
        parse_shared(source)
    except (SyntaxError, ValueError, RecursionError) as error:
        cause = str(error).replace("(<unknown>, ", "(")
        return f"no installed Python can parse it: {cause}"
    return None


def mutations(source: bytes, seed: object) -> Iterator[Mutation]:
    """Yields mutations inside function bodies. The caller checks that its pick still parses."""
    if unreadable(source) or not (module := parse(source)):
        return
    # Columns in a syntax tree count UTF-8 bytes, from after any byte order mark.
    source = File(source).utf8
    starts = line_starts(source)
    neighbours, artefacts = _neighbours(module), EditArtefacts(source, module)
    for name, outer in outer_functions(module):
        chance = random.Random(f"{seed}:{name}")
        for function in (node for node in ast.walk(outer) if isinstance(node, Function)):
            scope = Scope(
                source, starts, _variables(function), neighbours, _risks(function), chance
            )
            for statement, site in _sites(function.body, function, scope, 0):
                for bug_class, operator in OPERATORS.items():
                    for (start, end), text, aim in operator(site):
                        new = text.encode()
                        if new != source[start:end] and not artefacts.left_by(start, end, new):
                            line = bisect_right(starts, start)
                            yield Mutation(bug_class, name, line, start, end, new, aim, statement)


def line_starts(source: bytes) -> list[int]:
    """The offset of each line, and last the end of the source."""
    return [0, *accumulate(map(len, source.splitlines(keepends=True)))]


def _variables(function: Function) -> dict[str, int]:
    bound: dict[str, int] = {}
    for node in ast.walk(function):
        if isinstance(node, ast.arg) and node.arg not in ("self", "cls"):
            bound[node.arg] = function.lineno
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            bound[node.id] = min(node.lineno, bound.get(node.id, node.lineno))
    return bound


def _neighbours(module: ast.Module) -> dict[str, list[str]]:
    found: dict[str, set[str]] = {}
    for node in ast.walk(module):
        match node:
            case ast.Attribute(ast.Name(owner), name) if "__" not in name:
                found.setdefault(owner, set()).add(name)
            case ast.Subscript(ast.Name(owner), ast.Constant(str(key))) if key.isidentifier():
                found.setdefault(f"{owner}[]", set()).add(key)
    return {owner: sorted(names) for owner, names in found.items()}


def _risks(function: Function) -> dict[str, str]:
    risks: dict[str, str] = {}
    for node in ast.walk(function):
        match node:
            case ast.BinOp(ast.Constant(str() | bytes())):
                pass
            case ast.BinOp(_, op, right) | ast.AugAssign(_, op, right) if isinstance(op, DIVISION):
                risks |= dict.fromkeys(names_in(right), ZERO)
            case ast.Call(ast.Name(name), arguments) if name in ("next", function.name):
                used = set[str]().union(*map(names_in, arguments))
                risks = dict.fromkeys(used, STOP if name == "next" else RECURSION) | risks
            case ast.Subscript(ast.Name(name), ast.Constant(int()) | ast.UnaryOp() | ast.BinOp()):
                risks.setdefault(name, INDEX)
            case ast.Subscript(ast.Name(name), ast.Name() | ast.Constant(), ast.Load()):
                risks.setdefault(name, KEY)
    return {name: risk for name, risk in risks.items() if name not in ("self", "len")}


def _sites(
    siblings: Sequence[ast.AST], parent: ast.AST, scope: Scope, outer: int
) -> Iterator[tuple[int, Site]]:
    """Yields each mutation site, with the first line of its statement."""
    # Ignore the docstring: a function left with nothing else would reveal the deletion.
    is_documented = isinstance(parent, Function) and ast.get_docstring(parent) is not None
    for node in siblings:
        # Inner functions are visited separately, and positions inside f-strings are unreliable.
        if isinstance(node, Function | ast.ClassDef | ast.JoinedStr):
            continue
        line = node.lineno if isinstance(node, ast.stmt) else outer
        yield line, Site(node, parent, len(siblings) - is_documented, scope)
        if not isinstance(node, ast.Raise):
            for name, value in ast.iter_fields(node):
                values = value if isinstance(value, list) else [value]
                children = [child for child in values if isinstance(child, ast.AST)]
                if name != "annotation":
                    yield from _sites(children, node, scope, line)
