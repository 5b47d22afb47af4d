"""Names the kind of fault that an edit corrects, from the syntax trees before and after it."""

import ast
from typing import Any

from fixloop.source.syntax import parse, words
from fixloop.storage.memo import remembered

NOT_RETURNED = "The value is not returned"
LEFT_OUT, LET_IN = "The boundary is left out", "The boundary is let in"
REVERSED = "The test is the wrong way round"
BOTH, EITHER = "Both must hold", "Either is enough"
CATCHES, RAISES = "It catches the wrong error", "It raises the wrong error"
OFF_BY_ONE = "It is off by one"
MISSPELT, WRONG_VALUE = "The name is misspelt", "It uses the wrong value"
SWAPPED = "The order is swapped"
_ARITHMETIC: dict[type, str] = {
    ast.Add: "It adds by mistake",
    ast.Sub: "It subtracts by mistake",
    ast.Mult: "It multiplies by mistake",
    ast.Div: "It divides by mistake",
    ast.FloorDiv: "It rounds down by mistake",
}
CAUSES = [NOT_RETURNED, LEFT_OUT, LET_IN, REVERSED, BOTH, EITHER, CATCHES, RAISES, OFF_BY_ONE]
CAUSES += [MISSPELT, WRONG_VALUE, SWAPPED, *_ARITHMETIC.values()]
_OPPOSITES = [{ast.Eq, ast.NotEq}, {ast.Is, ast.IsNot}, {ast.In, ast.NotIn}] + [
    {less, more} for less in (ast.Lt, ast.LtE) for more in (ast.Gt, ast.GtE)
]


@remembered
def cause(before: str, after: str) -> str:
    """One of `CAUSES` for two versions of a file, or "" if none describes the change."""
    old, new = parse(before), parse(after)
    if not (old and new and (path := _descent(old, new))):
        return ""
    wrong, right = path[-1]
    outer = [node for node, _ in path[-3:-1]]
    match wrong, right:
        case (ast.Lt(), ast.LtE()) | (ast.Gt(), ast.GtE()):
            return LEFT_OUT
        case (ast.LtE(), ast.Lt()) | (ast.GtE(), ast.Gt()):
            return LET_IN
        case ast.cmpop(), _:
            return REVERSED if {type(wrong), type(right)} in _OPPOSITES else ""
        case (ast.Div(), ast.FloorDiv()):
            return ""  # Both divide.
        case ast.operator(), _:
            return _ARITHMETIC.get(type(wrong), "")
        case ast.boolop(), _:
            return BOTH if isinstance(right, ast.And) else EITHER
        case ast.Expr(value), ast.Return(ast.expr() as returned) if not _descent(value, returned):
            return NOT_RETURNED
        case ast.Constant(None), _ if isinstance(outer[-1], ast.Return):
            return NOT_RETURNED
        case ast.Name(), ast.Name() if _is_error_type(wrong, outer):
            return CATCHES if isinstance(outer[-1], ast.ExceptHandler) else RAISES
        case (ast.Name(one), ast.Name(other)) | (ast.Attribute(_, one), ast.Attribute(_, other)):
            if one != other:
                return MISSPELT if _is_typo(one, other, after) else WRONG_VALUE
        case ast.Constant(one), ast.Constant(other):
            is_near = type(one) is type(other) is int and abs(one - other) == 1
            return OFF_BY_ONE if is_near else WRONG_VALUE
    return _wrapping(wrong, right) or _wrapping(right, wrong) or _reordering(wrong, right)


def _descent(old: ast.AST, new: ast.AST) -> list[tuple[ast.AST, ast.AST]]:
    """The pairs of nodes down to the smallest that holds all of the change. Empty if equal."""
    here = [(old, new)]
    if type(old) is not type(new):
        return here
    below: list[tuple[ast.AST, ast.AST]] = []
    for name, value in ast.iter_fields(old):
        ours, theirs = _items(value), _items(getattr(new, name))
        if len(ours) != len(theirs):
            return here
        for one, other in zip(ours, theirs, strict=True):
            if isinstance(one, ast.AST) and isinstance(other, ast.AST):
                if (found := _descent(one, other)) and below:
                    return here
                below = below or found
            elif type(one) is not type(other) or one != other:
                return here
    return here + below if below else []


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _is_error_type(name: ast.AST, outer: list[ast.AST]) -> bool:
    match outer:
        case [*_, ast.ExceptHandler(kind)] | [*_, ast.Raise(kind)] | [ast.Raise(), ast.Call(kind)]:
            return kind is name
    return False


def _is_typo(wrong: str, right: str, fixed: str) -> bool:
    """One letter more, less or out of place, in a name that the fixed file does not have."""
    shorter, longer = sorted((wrong, right), key=len)
    is_cut = any(longer[:at] + longer[at + 1 :] == shorter for at in range(len(longer)))
    is_close = is_cut or sorted(wrong) == sorted(right)
    return is_close and len(right) > 3 and wrong not in words(fixed)


def _wrapping(outer: ast.AST, inner: ast.AST) -> str:
    match outer:
        case ast.UnaryOp(ast.Not(), operand) if not _descent(operand, inner):
            return REVERSED
        case ast.BinOp(left, ast.Add() | ast.Sub(), ast.Constant(1)) if not _descent(left, inner):
            return OFF_BY_ONE
    return ""


def _reordering(wrong: ast.AST, right: ast.AST) -> str:
    one, other = ([*map(ast.dump, ast.iter_child_nodes(node))] for node in (wrong, right))
    is_same_kind = type(wrong) is type(right)
    return SWAPPED if is_same_kind and one != other and sorted(one) == sorted(other) else ""
