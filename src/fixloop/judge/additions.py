"""Whether a new version of test code only adds to the old one, by their syntax trees."""

import ast
from itertools import zip_longest

from fixloop.source.syntax import Function, names_in


def extends(old: object, new: object) -> bool:
    """Whether `new` is `old` plus only more assertions, more cases, or lines at a test's end."""
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(extends, old, new))
    if not isinstance(old, ast.AST) or not isinstance(new, ast.AST):
        return old == new
    if isinstance(old, Function) and isinstance(new, Function) and old.name.startswith("test"):
        wanted = [line for line in old.body if not is_prose(line)]
        for line in new.body:
            if wanted and extends(wanted[0], line):
                del wanted[0]
            elif wanted and not is_prose(line) and not _is_assertion(line):
                return False
        # A `yield` anywhere would turn the test into a generator, whose body never runs.
        same_kind = type(old) is type(new) and _yields(old) == _yields(new)
        same_marks = extends(old.decorator_list, new.decorator_list)
        return not wanted and same_kind and same_marks and _keeps_arguments(old, new)
    if isinstance(old, ast.For) and isinstance(new, ast.For) and cases(old) and cases(new):
        same_loop = extends([old.target, *old.body], [new.target, *new.body])
        return same_loop and cases(old) <= cases(new)
    before, after = cases(old), cases(new)
    return before <= after if before and after else ast.dump(old) == ast.dump(new)


def _keeps_arguments(old: Function, new: Function) -> bool:
    """Whether a test keeps its arguments. It may add a fixture that shadows no name it used."""
    before, after = _defaults(old.args), _defaults(new.args)
    used = names_in(*old.body)
    return before.items() <= after.items() and not any(
        after[name] or name in used for name in after.keys() - before.keys()
    )


def _defaults(given: ast.arguments) -> dict[str, str | None]:
    """Each argument's name, and its default if it has one."""
    pairs = [
        *zip_longest(reversed([*given.posonlyargs, *given.args]), reversed(given.defaults)),
        *zip_longest([*given.kwonlyargs, given.vararg, given.kwarg], given.kw_defaults),
    ]
    return {name.arg: ast.dump(value) if value else None for name, value in pairs if name}


def _yields(node: ast.AST) -> bool:
    inner = (n for n in ast.iter_child_nodes(node) if not isinstance(n, Function | ast.Lambda))
    return isinstance(node, ast.Yield | ast.YieldFrom) or any(map(_yields, inner))


def is_prose(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _is_assertion(node: ast.AST) -> bool:
    match node:
        case ast.Expr(ast.Call(ast.Attribute(attr=name))):
            return name.startswith("assert")
    return isinstance(node, ast.Assert)


def cases(node: ast.AST) -> set[str]:
    """The rows of a `parametrize` mark, of a loop, or of a named table of tuples."""
    match node:
        case ast.Call(ast.Attribute(attr="parametrize"), [_, ast.List(rows) | ast.Tuple(rows)]):
            return {*map(ast.dump, rows)}
        case ast.For(_, ast.List(rows) | ast.Tuple(rows)):
            return {*map(ast.dump, rows)}
        case ast.Assign([ast.Name()], ast.List([ast.Tuple(), *_] as rows)):
            return {*map(ast.dump, rows)}
    return set()
