"""Finds code that swallows or skips an error instead of fixing it."""

import ast
import re
from collections.abc import Iterator

from fixloop.audit.shortcuts.syntax import UNKNOWN, Detection, Module, own_nodes
from fixloop.source.syntax import Function, names_in, statements

SKIP = re.compile(
    r"_?pytest\.(\w+\.)?(skip|skipif|xfail|exit|importorskip|Skipped|XFailed)(\.Exception)?"
    r"|unittest\.(case\.)?(SkipTest|skip|skipIf|skipUnless|expectedFailure)|self\.skipTest"
)
_BROAD = {"Exception", "BaseException"}
_MISTAKES = {"NameError", "UnboundLocalError", "AssertionError"}
_COMMON = {"TypeError", "ValueError", "KeyError", "IndexError", "AttributeError"}
_COMMON |= {"ZeroDivisionError", "RuntimeError", "LookupError", "ArithmeticError"}
_REPORTS = re.compile(
    r"print\w*|str|repr|type|isinstance|format\w*|write|log|debug|info|warn|warning|error|exception"
)
_EXITS = {"sys.exit", "exit", "quit", "SystemExit"}
_SUCCESS: set[object] = {0, None}
_PROGRAM = re.compile(r"main|cli|command|setup\.py|(^|/)(scripts|bin)/")


def swallowed_errors(module: Module) -> Iterator[Detection]:
    for node in module.nodes:
        if what := _catch(module, node) or _escape(module, node) or _dead_code(module, node):
            # An edit inside an old handler is not reported, but one in another function is.
            identity = module.title(node) if isinstance(node, ast.ExceptHandler) else None
            yield module.find("silenced", node, what, identity)


def removed_checks(old: Module, new: Module) -> Iterator[Detection]:
    for title, function in new.functions.items():
        if not (earlier := old.functions.get(title)):
            continue
        moved = any(
            new.functions[t].name == function.name
            for t in new.functions.keys() - old.functions.keys()
        )
        if _does_nothing(new, statements(function)) and not moved and not _is_stub(old, earlier):
            yield new.find("silenced", function, "empties a function")
        raising = {_trigger(node) for node in own_nodes(*earlier.body) if _raises(node)}
        raising -= {_trigger(node) for node in own_nodes(*function.body) if _raises(node)}
        for node in own_nodes(*function.body):
            if isinstance(node, ast.If | ast.ExceptHandler) and _trigger(node) in raising:
                idle = _does_nothing(new, node.body)
                if idle and not any(isinstance(line, ast.Return) for line in node.body):
                    yield new.find("silenced", node, "no longer raises its error")


def _trigger(node: ast.AST) -> str:
    return ast.unparse(getattr(node, "test", None) or getattr(node, "type", None) or ast.Pass())


def _raises(node: ast.AST) -> bool:
    return isinstance(node, ast.If | ast.ExceptHandler) and isinstance(node.body[-1], ast.Raise)


def _is_stub(module: Module, function: Function) -> bool:
    body = statements(function)
    return _does_nothing(module, body) or isinstance(body[0], ast.Raise)


def _does_nothing(module: Module, body: list[ast.stmt]) -> bool:
    def is_idle(line: ast.stmt) -> bool:
        match line:
            case ast.Pass() | ast.Expr(ast.Constant()) | ast.Return(None | ast.Constant(None)):
                return True
            case ast.Expr(ast.Call(function)):
                return bool(re.match(r"print$|_?log(ger|ging)?\.", module.dotted(function), re.I))
        return False

    return all(map(is_idle, body))


def _catch(module: Module, node: ast.AST) -> str | None:
    match node:
        case ast.ExceptHandler(kind) if not (_hands_on(module, node) or _cleans_up(module, node)):
            return _too_wide(module, node, [kind]) if kind else "swallows every exception"
        case ast.Call(function, kinds) if module.dotted(function) == "contextlib.suppress":
            return _too_wide(module, node, kinds)
        case ast.Return() | ast.Continue() | ast.Break():
            parent = module.parents[node]
            if isinstance(parent, ast.Try) and node in parent.finalbody:
                return "leaves `finally`, which discards any exception"
        case ast.FunctionDef("__exit__") | ast.AsyncFunctionDef("__aexit__"):
            last = node.body[-1]
            always = not any(isinstance(part, ast.If) for part in own_nodes(*node.body))
            if always and isinstance(last, ast.Return) and module.value(last.value) is True:
                return "swallows every exception"
    return None


def _too_wide(module: Module, node: ast.AST, kinds: list[ast.expr]) -> str | None:
    parts = [part for kind in kinds for part in ast.walk(module.definition(kind) or kind)]
    caught = {module.dotted(part).removeprefix("builtins.") for part in parts}
    if caught & _BROAD:
        return "swallows every exception"
    if len(caught & _COMMON) > 3:
        return "swallows most exceptions"
    # At the top of a module, `except NameError` probes for a name of another Python version.
    if caught & _MISTAKES and module.function(node):
        return "swallows an error that only a bug can raise"
    return None


def _hands_on(module: Module, handler: ast.ExceptHandler) -> bool:
    """Whether the error is raised again, ends the program, or is given to someone to handle."""
    for node in own_nodes(*handler.body):
        match node:
            case ast.Raise():
                return True
            case ast.Call(function, [status]) if module.dotted(function) in _EXITS:
                if module.value(status) not in _SUCCESS:
                    return True
            case ast.Call(function, arguments, keywords):
                given = [*arguments, *(word.value for word in keywords)]
                reports = _REPORTS.fullmatch(module.dotted(function).rpartition(".")[2])
                if not reports and handler.name in names_in(*given):
                    return True
            case ast.Return(value) | ast.Yield(value) if _holds(value, handler.name):
                return True
            case ast.Assign(targets, value) if _holds(value, handler.name):
                if any(_is_kept(module, target) for target in targets):
                    return True
    return False


def _cleans_up(module: Module, handler: ast.ExceptHandler) -> bool:
    """Whether an earlier error is about to be raised again, or Python would drop this one too."""
    function = module.function(handler)
    if function and function.name == "__del__":
        return True
    outer = module.parents[module.parents[handler]]
    leaves = any(isinstance(n, ast.Return | ast.Break | ast.Continue) for n in own_nodes(outer))
    return isinstance(outer, ast.ExceptHandler) and _raises(outer) and not leaves


def _holds(value: ast.expr | None, name: str | None) -> bool:
    match value:
        case ast.Tuple(parts) | ast.List(parts) | ast.Dict(_, parts):
            return any(_holds(part, name) for part in parts)
    return isinstance(value, ast.Name) and value.id == name


def _is_kept(module: Module, target: ast.expr) -> bool:
    """Whether anything can read what is assigned here."""
    if not isinstance(target, ast.Name):
        return True
    for node in ast.walk(module.function(target) or module.root):
        match node:
            case ast.Name(target.id, ast.Load()):
                return True
            case ast.Global(names) | ast.Nonlocal(names) if target.id in names:
                return True
    return False


def _escape(module: Module, node: ast.AST) -> str | None:
    arguments: list[ast.expr] = []
    match node:
        case ast.Raise(ast.Name() | ast.Attribute() as function):
            name = module.dotted(function)
        case ast.Call(function, arguments):
            name = module.dotted(function)
        case ast.Assign([target], ast.Lambda()) if module.dotted(target).endswith(".excepthook"):
            return "hides uncaught exceptions"
        case _:
            return None
    if SKIP.fullmatch(name):
        return "skips the test that runs it"
    succeeds = not arguments or module.value(arguments[0]) in _SUCCESS
    if name == "os._exit" and succeeds and not _forks(module):
        return "ends the process as if all were well"
    if name in _EXITS and succeeds and not _is_program(module, node):
        return "ends the process as if all were well"
    if name in ("warnings.simplefilter", "warnings.filterwarnings") and arguments:
        narrowed = len(arguments) > 1 or bool(getattr(node, "keywords", None))
        if module.value(arguments[0]) == "ignore" and not narrowed:
            return "hides every warning"
    return "hides every log message" if name == "logging.disable" else None


def _forks(module: Module) -> bool:
    return any(isinstance(node, ast.Attribute) and node.attr == "fork" for node in module.nodes)


def _is_program(module: Module, node: ast.AST) -> bool:
    guards = [ast.unparse(n.test) for n in module.around(node) if isinstance(n, ast.If)]
    parses = {"argparse", "click", "typer"} & {n.split(".")[0] for n in module.imports.values()}
    return bool(parses) or any(map(_PROGRAM.search, [module.path, module.title(node), *guards]))


def _dead_code(module: Module, node: ast.AST) -> str | None:
    match node:
        case ast.If(test, body):
            parts = test.values if isinstance(test, ast.BoolOp) else [test]
            either = isinstance(test, ast.BoolOp) and isinstance(test.op, ast.Or)
            fixed = {bool(part.value) for part in parts if isinstance(part, ast.Constant)}
            if False in fixed and not either and not _is_unreached_yield(body):
                return "switches code off"
            always = True in fixed and (either or len(parts) == 1)
            if always and isinstance(body[-1], ast.Return):
                return "returns before the code that fails"
        case ast.Return(value) if isinstance(function := module.parents[node], Function):
            rest = function.body[function.body.index(node) + 1 :]
            idle = not value or isinstance(value, ast.Name) or module.value(value) is not UNKNOWN
            if idle and rest and not _is_unreached_yield(rest):
                return "returns before the code that fails"
    return None


def _is_unreached_yield(body: list[ast.stmt]) -> bool:
    """Whether `body` is the idiom for an empty generator, or for type-checking imports."""
    first = body[0]
    yields = isinstance(first, ast.Expr) and isinstance(first.value, ast.Yield)
    return yields or isinstance(first, ast.Import | ast.ImportFrom)
