"""Unrolls a test's loops and assertion helpers, and folds a slice back into few lines."""

import ast
from collections.abc import Iterator, Sequence

from fixloop.data_gen.reproducers.slicing.checks import is_check
from fixloop.data_gen.reproducers.slicing.names import assign, binds, needs, substitute
from fixloop.data_gen.reproducers.slicing.suite import Module
from fixloop.source.syntax import Function

MAX_ROWS = 16
_DEPTH = 3
_LITERAL = ast.Constant | ast.List | ast.Tuple | ast.Dict | ast.Set | ast.UnaryOp


def unrolled(block: Sequence[ast.stmt], module: Module) -> list[ast.stmt]:
    """Unrolls a block, so that as many checks as possible are at the top level."""
    done: list[ast.stmt] = []

    def lookup(name: str) -> ast.stmt | None:
        return next((s for s in reversed(done) if name in binds(s)), None) or module.lookup(name)

    def add(statement: ast.stmt, depth: int) -> None:
        steps: list[ast.stmt] | None = None
        match statement:
            case ast.For(target, table, body, []) if not _jumps(body):
                named = lookup(table.id) if isinstance(table, ast.Name) else None
                table = named.value if isinstance(named, ast.Assign) else table
                if isinstance(table, ast.List | ast.Tuple) and table.elts and is_check(statement):
                    steps = [s for row in table.elts[:MAX_ROWS] for s in assign(target, row) + body]
            case ast.Expr(ast.Call(ast.Name("print"))):
                steps = []
            case ast.Expr(ast.Call(ast.Name(name)) as call):
                steps = _called(lookup(name), call)
            case ast.Assign([ast.Name(name)], ast.Name(same)) if name == same:
                steps = []
        if steps is None or depth == _DEPTH:
            done.append(statement)
        for step in steps if steps and depth < _DEPTH else []:
            add(step, depth + 1)

    for statement in block:
        add(statement, 0)
    return done


def _jumps(body: Sequence[ast.stmt]) -> bool:
    jumps = ast.Return | ast.Break | ast.Continue | ast.Yield
    steps = (s for s in body if not isinstance(s, Function | ast.ClassDef))
    return any(isinstance(node, jumps) for step in steps for node in ast.walk(step))


def _called(helper: ast.stmt | None, call: ast.Call) -> list[ast.stmt] | None:
    """The body of a helper that makes checks, with the call's arguments."""
    if not isinstance(helper, ast.FunctionDef) or not is_check(helper) or _jumps(helper.body):
        return None
    names = [argument.arg for argument in helper.args.args]
    values = dict(zip(reversed(names), reversed(helper.args.defaults), strict=False))
    values |= dict(zip(names, call.args, strict=False))
    values |= {str(word.arg): word.value for word in call.keywords}
    if {*values} != {*names} or helper.args.vararg or helper.args.kwarg:
        return None
    direct = {name: value for name, value in values.items() if isinstance(value, ast.Name)}
    steps = [s for name in names if name not in direct for s in assign(name, values[name])]
    return steps + [substitute(statement, direct) for statement in helper.body]


def folded(steps: Sequence[ast.stmt]) -> list[ast.stmt]:
    """Inlines each variable that is used once, if nothing could change its value in between."""
    steps = list(steps)
    for place in reversed(range(len(steps) - 1)):
        match steps[place]:
            case ast.Assign([ast.Name(name)], value):
                later = steps[place + 1 :]
                users = [at for at, step in enumerate(later) for _ in _uses(step, name)]
                if len(users) == 1 and _can_move(name, value, later[: users[0] + 1]):
                    later[users[0]] = substitute(later[users[0]], {name: value})
                    steps[place:] = later
    return steps


def _uses(step: ast.stmt, name: str) -> Iterator[ast.Name]:
    return (node for node in ast.walk(step) if isinstance(node, ast.Name) and node.id == name)


def _can_move(name: str, value: ast.expr, way: Sequence[ast.stmt]) -> bool:
    *between, user = way
    if name not in needs(user) or len(ast.unparse(user)) + len(ast.unparse(value)) > 160:
        return False
    if isinstance(value, _LITERAL) and not needs(value):
        return isinstance(user, ast.Assign | ast.Expr | ast.Assert | ast.Try)
    is_short = len(ast.unparse(user)) + len(ast.unparse(value)) < 100
    return not between and is_short and isinstance(user, ast.Assert)
