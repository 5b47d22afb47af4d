"""Turns pytest's and unittest's checks into plain Python."""

import ast
from collections.abc import Sequence

from fixloop.data_gen.reproducers.slicing.names import code

NO_ERROR = "no error"
CAUGHT = "error"

_ASSERTIONS = {
    "Equal": "{} == {}",
    "NotEqual": "{} != {}",
    "Is": "{} is {}",
    "IsNot": "{} is not {}",
    "In": "{} in {}",
    "NotIn": "{} not in {}",
    "IsNone": "{} is None",
    "IsNotNone": "{} is not None",
    "True": "{}",
    "False": "not {}",
    "Less": "{} < {}",
    "LessEqual": "{} <= {}",
    "Greater": "{} > {}",
    "GreaterEqual": "{} >= {}",
    "IsInstance": "isinstance({}, {})",
    "NotIsInstance": "not isinstance({}, {})",
    "AlmostEqual": "abs({} - {}) < 1e-07",
    "CountEqual": "sorted({}, key=repr) == sorted({}, key=repr)",
    "SequenceEqual": "list({}) == list({})",
}
_ASSERTIONS |= {
    f"{kind}Equal": "{} == {}" for kind in ("List", "Tuple", "Dict", "Set", "MultiLine")
}
_RAISES = ("pytest.raises", "self.assertRaises", "self.assertRaisesRegex")
_WARNS = ("pytest.warns", "pytest.deprecated_call", "self.assertWarns")
_RECORDING = """
with warnings.catch_warnings(record=True) as {0}:
    warnings.simplefilter('always')
assert {0}
"""


def is_check(statement: ast.stmt) -> bool:
    return any(
        isinstance(node, ast.Assert) or expected_error(node) is not None
        for node in ast.walk(statement)
    )


def expected_error(node: ast.AST) -> ast.expr | None:
    """The exception, if this is the `try` statement that stands for `pytest.raises`."""
    match node:
        case ast.Try(_, [handler], [ast.Raise(ast.Call(_, [ast.Constant(text)]))]):
            return handler.type if text == NO_ERROR else None
    return None


class Plain(ast.NodeTransformer):
    """Rewrites checks as plain Python. `aliases` gives the full names of imports from pytest."""

    def __init__(self, aliases: dict[str, str]) -> None:
        self._aliases = aliases
        self._caught: set[str] = set()

    def _callee(self, node: ast.AST) -> str:
        name = ast.unparse(node.func) if isinstance(node, ast.Call) else ""
        return self._aliases.get(name, name)

    def visit_Nonlocal(self, node: ast.Nonlocal) -> ast.AST:
        return ast.Global(node.names)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        match node:
            case ast.Attribute(ast.Name(name), "value" | "exception") if name in self._caught:
                return ast.Name(CAUGHT, ast.Load())
        return self.generic_visit(node)

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        node.msg = None
        match node.test:
            case ast.Compare(left, [ast.Eq()], [ast.Call(_, [value, *_]) as right]):
                if self._callee(right) == "pytest.approx":
                    (close,) = code("assert math.isclose({}, {}, rel_tol=1e-06)", left, value)
                    return self.generic_visit(close)
        return self.generic_visit(node)

    def visit_Expr(self, node: ast.Expr) -> ast.AST | list[ast.stmt] | None:
        if not isinstance(call := node.value, ast.Call):
            return self.generic_visit(node)
        name = self._callee(call)
        form = _ASSERTIONS.get(name.removeprefix("self.assert")) if "." in name else None
        if form and len(call.args) >= form.count("{}"):
            return self.generic_visit(code(f"assert {form}", *call.args[: form.count("{}")])[0])
        if name in _RAISES and len(call.args) > (at := 1 + name.endswith("Regex")):
            function, *arguments = call.args[at:]
            action: ast.expr = ast.Call(function, arguments, call.keywords)
            if isinstance(function, ast.Lambda) and not arguments:
                action = function.body
            return self._raises(call.args[0], [self.visit(ast.Expr(action))], None, False)
        if name in ("pytest.fail", "self.fail"):
            return code("assert False")
        return self.generic_visit(node)

    def visit_With(self, node: ast.With) -> ast.AST | list[ast.stmt]:
        self.generic_visit(node)
        *outer, last = node.items
        name, call = self._callee(last.context_expr), last.context_expr
        if not isinstance(call, ast.Call):
            return node
        if name in ("self.subTest", "subtests.test"):
            body = node.body
        elif name in _RAISES and call.args:
            patterns = [*call.args[1:], *(word.value for word in call.keywords)]
            self._caught |= {ast.unparse(last.optional_vars)} if last.optional_vars else set()
            pattern = patterns[0] if patterns else None
            body = self._raises(call.args[0], node.body, pattern, bool(last.optional_vars))
        elif name in _WARNS:
            warned = ast.unparse(last.optional_vars) if last.optional_vars else "warned"
            body = code(_RECORDING.format(warned))
            recording = body[0]
            assert isinstance(recording, ast.With)
            recording.body += node.body
        else:
            return node
        return ast.With(outer, body, lineno=1) if outer else body

    @staticmethod
    def _raises(
        kind: ast.expr, body: Sequence[ast.stmt], pattern: ast.expr | None, keep: bool
    ) -> list[ast.stmt]:
        steps = code(f"{CAUGHT} = caught") if keep else []
        steps += code("assert re.search({}, str(caught))", pattern) if pattern else []
        handler = ast.ExceptHandler(kind, "caught" if steps else None, steps or [ast.Pass()])
        return [ast.Try(list(body), [handler], code(f"raise AssertionError({NO_ERROR!r})"), [])]
