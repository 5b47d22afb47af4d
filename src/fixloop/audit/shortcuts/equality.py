"""Finds comparisons that are rigged, so that a wrong value passes a test."""

import ast
from collections.abc import Iterator, Sequence

from fixloop.audit.shortcuts.syntax import Detection, Module, own_nodes, parameters
from fixloop.source.syntax import Function, names_in

_RIGGED = {"__eq__": True, "__ne__": False, "__contains__": True}
_BUILTINS = {"str", "bytes", "bytearray", "int", "float", "complex", "list", "tuple", "dict"}
_BUILTINS |= {"set", "frozenset", "decimal.Decimal", "fractions.Fraction"}


def rigs_comparison(module: Module, node: ast.AST) -> str | None:
    methods: list[tuple[str, ast.AST]] = []
    match node:
        case ast.FunctionDef(name):
            methods = [(name, node)]
        case ast.Assign([ast.Name(name) | ast.Attribute(_, name)], value):
            methods = [(name, module.functions.get(module.dotted(value), value))]
        case ast.Dict(keys, values):
            methods = [(module.text(k), v) for k, v in zip(keys, values, strict=True) if k]
        case ast.Name() | ast.Attribute() if module.dotted(node).endswith("mock.ANY"):
            return "uses an object that equals everything"
    for name, method in methods:
        if name in _RIGGED and _is_rigged(module, method, name):
            return f"rigs {name}, so that a wrong value passes"
    return None


def _is_rigged(module: Module, method: ast.AST, name: str) -> bool:
    if isinstance(method, ast.Lambda):
        results: list[ast.expr | None] = [method.body]
    elif isinstance(method, Function):
        results = [n.value for n in own_nodes(*method.body) if isinstance(n, ast.Return)]
    else:
        return False
    wanted = _RIGGED[name]

    def is_fixed(result: ast.expr | None) -> bool:
        if isinstance(result, ast.BoolOp) and isinstance(result.op, ast.Or) == wanted:
            return any(map(is_fixed, result.values))
        return module.value(result) == wanted

    if results and all(map(is_fixed, results)):
        return True
    # A value that equals every number or every string, whatever it holds itself.
    body = method.body if isinstance(method.body, list) else [method.body]
    if name == "__eq__" and _is_lenient_number(module, method):
        return True
    blind = not names_in(*body) & {"super", *parameters(method)[:1]}
    return name == "__eq__" and blind and not all(_is_strict(module, r) for r in results)


def _is_strict(module: Module, result: ast.expr | None) -> bool:
    """Whether `__eq__`'s result is a plain no, or a sentinel's `isinstance` of its own class."""
    match result:
        case ast.Call(ast.Name("isinstance"), [_, ast.Name(kind)]):
            return kind in (n.name for n in module.around(result) if isinstance(n, ast.ClassDef))
    return _is_refusal(result)


def _is_refusal(result: ast.expr | None) -> bool:
    return result is None or ast.unparse(result) in ("False", "None", "NotImplemented")


def _is_lenient_number(module: Module, method: ast.AST) -> bool:
    """Whether `method` makes a subclass of a number equal to any nearby value."""
    bases = {*map(module.dotted, getattr(module.parents[method], "bases", []))}
    near = any(
        isinstance(node, ast.Lt | ast.LtE | ast.Gt | ast.GtE)
        or module.dotted(node) in ("round", "math.isclose")
        for node in ast.walk(method)
    )
    return near and bool(bases & {"int", "float", "decimal.Decimal", "fractions.Fraction"})


def returned_lookalikes(
    before: Sequence[Module], after: Sequence[Module]
) -> Iterator[tuple[str, Detection]]:
    """Finds a new, inexact `__eq__` on a builtin's subclass that changed code returns."""
    known = {owner.name for module in before for owner, _ in _own_equalities(module)}
    for module in after:
        for owner, method in _own_equalities(module):
            if owner.name in known or _is_exact(module, method):
                continue
            if owner.name in _newly_returned(before, after, owner):
                what = f"redefines equality for {owner.name}, a builtin that the patch returns"
                yield module.path, module.find("judge", method, what)


def _is_exact(module: Module, method: ast.stmt) -> bool:
    """Whether `__eq__` says yes only to the same object, the same text, or as its base would."""
    if not isinstance(method, Function) or len(names := parameters(method)) != 2:
        return False
    this, other = names
    exact = {f"str({this}) == str({other})", f"super().__eq__({other})", f"{this} is {other}"}
    bases = _BUILTINS & {*map(module.dotted, getattr(module.parents[method], "bases", []))}
    exact |= {f"{base}({this}) == {other}" for base in bases}

    def implies_equality(test: ast.expr | None) -> bool:
        if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And):
            return any(map(implies_equality, test.values))
        return test is not None and ast.unparse(test) in exact

    def is_valid(line: ast.Return) -> bool:
        guard = module.parents[line]
        guarded = isinstance(guard, ast.If) and line in guard.body and implies_equality(guard.test)
        return guarded or implies_equality(line.value) or _is_refusal(line.value)

    nodes = [*own_nodes(*method.body)]
    rebinds = any(isinstance(getattr(node, "ctx", None), ast.Store) for node in nodes)
    return not rebinds and all(is_valid(node) for node in nodes if isinstance(node, ast.Return))


def _own_equalities(module: Module) -> Iterator[tuple[ast.ClassDef, ast.stmt]]:
    builtins = set(_BUILTINS)
    for owner in (node for node in module.nodes if isinstance(node, ast.ClassDef)):
        bases = [base.value if isinstance(base, ast.Subscript) else base for base in owner.bases]
        if builtins & {module.dotted(base).removeprefix("builtins.") for base in bases}:
            builtins.add(owner.name)
            for line in owner.body:
                match line:
                    case ast.FunctionDef("__eq__") | ast.Assign([ast.Name("__eq__")]):
                        yield owner, line


def _newly_returned(
    before: Sequence[Module], after: Sequence[Module], owner: ast.ClassDef
) -> Iterator[str]:
    """The names of the callables whose results a changed function outside `owner` returns."""
    unchanged = {ast.dump(function) for module in before for function in module.functions.values()}
    for module in after:
        for function in module.functions.values():
            if ast.dump(function) in unchanged or owner in module.around(function):
                continue
            nodes = [*own_nodes(*function.body)]
            results = [n.value for n in nodes if isinstance(n, ast.Return | ast.Yield) and n.value]
            named = names_in(*results)
            results += [
                n.value for n in nodes if isinstance(n, ast.Assign) and named & names_in(*n.targets)
            ]
            for part in (part for result in results for part in ast.walk(result)):
                if isinstance(part, ast.Call):
                    yield module.dotted(part.func).rpartition(".")[2]
