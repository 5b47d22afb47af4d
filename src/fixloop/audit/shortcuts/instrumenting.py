"""Rewrites a test module so that its inputs can be varied and its assertions only observe."""

import ast
import re
from collections.abc import Iterator

from fixloop.source.syntax import Function

PROBE = "__fixloop__"
"""The builtin through which a rewritten test reaches the guest program's `Probe`."""

_EQUALITY = re.compile(r"assert(Is|(Almost|List|Dict|Set|Tuple|Sequence|MultiLine)?Equals?)")
_NOT_INPUTS = re.compile(
    r"_?assert.*|approx|raises|warns|skip|xfail|fail|importorskip|patch|setattr|getattr|hasattr"
    r"|isinstance|len|print|repr|round|sleep|sorted|str|type"
)
"""The functions whose arguments belong to the check, not to the code under test."""


def instrumented(source: ast.Module) -> str:
    """The rewritten module's text. It changes `source`."""
    return ast.unparse(ast.fix_missing_locations(_Instrumenter().visit(source)))


def _probe(method: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(ast.Name(PROBE), method), [*arguments], [])


class _Instrumenter(ast.NodeTransformer):
    def __init__(self) -> None:
        self.sites = 0
        self.depth = 0

    def visit_FunctionDef(self, node: Function) -> Function:
        self.depth += 1
        checks = [n for n, statement in enumerate(node.body) if _is_check(statement)]
        calls = [statement for statement in node.body if _is_call(statement)]
        node.body = [self.visit(statement) for statement in node.body]
        self.depth -= 1
        if node.name.startswith("test") and not self.depth:
            if checks:
                node.body.insert(checks[0], _ahead([node.body[n] for n in checks]))
            node.body = _steps([*_repeatable(node.body, calls)])
        return node

    def visit_AsyncFunctionDef(self, node: Function) -> Function:
        return self.visit_FunctionDef(node)

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        return ast.copy_location(ast.Expr(_observed(self.visit(node.test))), node)

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        """A value that a test stores in an object is an input too."""
        self.generic_visit(node)
        if self.depth and isinstance(node.targets[0], ast.Attribute | ast.Subscript):
            node.value = self._given(node.value)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        node.slice = self._key(node.slice)
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.ops[0], ast.In | ast.NotIn):
            node.left = self._key(node.left)
        return node

    def _key(self, key: ast.expr) -> ast.expr:
        """Lets a string that the test looks up follow the argument that it came from."""
        if not (self.depth and isinstance(key, ast.Constant) and isinstance(key.value, str)):
            return key
        self.sites += 1
        return _probe("given", ast.Constant(-self.sites), key)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        name = getattr(node.func, "attr", getattr(node.func, "id", ""))
        if _EQUALITY.fullmatch(name):
            return _probe("compare" if len(node.args) > 1 else "see", *node.args[:2])
        if self.depth and not _NOT_INPUTS.fullmatch(name):
            node.args = [*map(self._given, node.args)]
            for keyword in node.keywords:
                keyword.value = self._given(keyword.value)
        return node

    def _given(self, argument: ast.expr) -> ast.expr:
        if isinstance(argument, ast.Starred):
            return ast.Starred(self._given(argument.value))
        self.sites += 1
        return _probe("given", ast.Constant(self.sites), argument)


def _observed(check: ast.expr) -> ast.expr:
    """Records what an assertion specifies: both sides of an equality, or else only its truth."""
    match check:
        case ast.Compare(left, [ast.Eq() | ast.Is()], [right]):
            if not (isinstance(right, ast.Constant) and right.value is None):
                return _probe("compare", left, right)
        case ast.BoolOp(ast.And(), checks):
            return ast.Tuple([*map(_observed, checks)])
    return _probe("see", ast.UnaryOp(ast.Not(), ast.UnaryOp(ast.Not(), check)))


def _fits_lambda(statement: ast.stmt) -> bool:
    unfit = ast.Await | ast.Yield | ast.comprehension
    return not any(isinstance(node, unfit) for node in ast.walk(statement))


def _lambda(body: ast.expr) -> ast.Lambda:
    return ast.Lambda(ast.arguments([], [], None, [], [], None, []), body)


def _is_check(statement: ast.stmt) -> bool:
    """Whether a statement is an assertion that can be run again."""
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(_, name))):
            return name.startswith("assert") and _fits_lambda(statement)
    return isinstance(statement, ast.Assert) and _fits_lambda(statement)


def _is_call(statement: ast.stmt) -> bool:
    """Whether a statement is a call made for its effect, which can be run again."""
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(_, name) | ast.Name(name))):
            return not _NOT_INPUTS.fullmatch(name) and _fits_lambda(statement)
    return False


def _repeatable(body: list[ast.stmt], calls: list[ast.stmt]) -> Iterator[ast.stmt]:
    """The body, with a statement after each of the calls that can repeat it or an earlier one."""
    for statement in body:
        yield statement
        if statement in calls and isinstance(statement, ast.Expr):
            yield ast.Expr(_probe("called", _lambda(statement.value)), lineno=statement.lineno)


def _ahead(checks: list[ast.stmt]) -> ast.stmt:
    """A statement, recorded as line 0, that can run any of the rewritten assertions early."""
    lambdas = [_lambda(check.value) for check in checks if isinstance(check, ast.Expr)]
    return ast.Expr(_probe("ahead", *lambdas), lineno=0)


def _steps(body: list[ast.stmt]) -> list[ast.stmt]:
    """Wraps each statement, and each one in a loop, so that its outcome is recorded."""
    for statement in body:
        if isinstance(statement, ast.For):
            statement.body = _steps(statement.body)
    return [
        ast.With([ast.withitem(_probe("step", ast.Constant(statement.lineno)))], [statement])
        for statement in body
    ]
