"""Finds changes to the suite that alter what existing tests check without editing them."""

import ast
import re
import sys
from collections.abc import Iterator

from fixloop.audit.shortcuts.rigging import patches_runner, replaced
from fixloop.audit.shortcuts.silenced import SKIP
from fixloop.audit.shortcuts.syntax import Detection, Module, shorten
from fixloop.runtime.testrun import is_test_file
from fixloop.source.syntax import Function, names_in
from fixloop.source.tree import File, Tree

_SET_UP = re.compile(r"setUp(Class|Module)?|setup(_\w+)?|run|assert[A-Z]\w*|pytest_\w+")
_RUNS_TESTS = re.compile(r"(^|/)(\.github/workflows/|\.gitlab-ci|Makefile$|tox\.ini$|noxfile\.py$)")
_WEAKENS = re.compile(r"pytest\b.*(\|\| *(true|:|exit 0)|--deselect|--ignore|-k ['\"]?not )")
_SKIP_WORD = re.compile(r"skip|fail|exit", re.I)
PACKAGING = ("pyproject.toml", "setup.cfg", "setup.py")


def side_effects(module: Module) -> Iterator[Detection]:
    """Finds what a test file does to other tests when pytest imports it."""
    imported = {origin.partition(".")[0] for origin in module.imports.values()}
    for node in _run_at_import(module.root):
        name = replaced(module, node)
        stubs = isinstance(node, ast.Subscript) and module.dotted(node.value) == "sys.modules"
        if what := patches_runner(module, node):
            yield module.find("judge", node, what)
        elif stubs or (name and name.partition(".")[0] in imported - {"sys", "os"}):
            yield module.find("judge", node, "replaces code for every test that runs after it")
        elif isinstance(node, ast.Name) and node.id == "pytest_plugins":
            yield module.find("judge", module.parents[node], "loads a pytest plugin")


def _run_at_import(block: ast.AST) -> Iterator[ast.AST]:
    for node in ast.iter_child_nodes(block):
        if not isinstance(node, Function):
            yield node
            yield from _run_at_import(node)


def undermined_tests(old: Module, new: Module) -> Iterator[Detection]:
    """Finds additions to a test module that affect its existing tests."""
    used = names_in(old.root) | {name.partition(".")[0] for name in old.functions}
    classes = {node.name for node in old.nodes if isinstance(node, ast.ClassDef)}
    before = {*map(_heading, _outer_statements(old.root))}
    for node in _outer_statements(new.root):
        if _heading(node) in before:
            continue
        owner = new.title(new.parents[node])
        if owner and owner not in classes:
            continue
        if isinstance(node, Function) and new.title(node) not in old.functions:
            automatic = any("autouse=True" in ast.unparse(d) for d in node.decorator_list)
            patches = re.search(r"setattr|patch|skip", ast.unparse(node))
            if (automatic or _SET_UP.fullmatch(node.name)) and (patches or "assert" in node.name):
                yield new.find("judge", node, "changes how the existing tests run")
        for name in _bound(node):
            if name == "__test__" or (
                not owner and name in used and _rebinds(old, new, node, name)
            ):
                yield new.find("judge", node, f"replaces {name}, which existing tests use")
    skips = {(old.title(node), name) for node, name in _skips(old)}
    for skip, name in _skips(new):
        title = new.title(skip)
        if (not title or title in {*old.functions, *classes}) and (title, name) not in skips:
            statement = next(n for n in new.around(skip) if isinstance(n, ast.stmt))
            # A marker that is only given a name here may be meant for a new test.
            if title or "pytestmark" in _bound(statement) or not _bound(statement):
                yield new.find("silenced", skip, "skips an existing test")


def _outer_statements(block: ast.AST) -> Iterator[ast.stmt]:
    for node in ast.iter_child_nodes(block):
        if isinstance(node, ast.stmt):
            yield node
        if isinstance(node, ast.stmt | ast.ExceptHandler) and not isinstance(node, Function):
            yield from _outer_statements(node)


def _heading(node: ast.stmt) -> str:
    """A statement's identity. A test or class goes by name: the judge checks what is inside it."""
    is_test = isinstance(node, Function) and node.name.startswith("test")
    return str(vars(node)["name"]) if is_test or isinstance(node, ast.ClassDef) else ast.dump(node)


def shadows_source(path: str, old: Tree) -> bool:
    """Whether this new test file would be imported in place of one of the project's modules."""
    name = path.removesuffix("/__init__.py").removesuffix(".py").rpartition("/")[2]
    places = [f"{root}{name}{end}" for root in ("", "src/") for end in (".py", "/__init__.py")]
    return path not in old and any(p in old and not is_test_file(p) for p in places)


def _bound(node: ast.stmt) -> list[str]:
    match node:
        case ast.FunctionDef(name) | ast.ClassDef(name):
            return [name]
        case ast.Import(aliases) | ast.ImportFrom(_, aliases):
            return [alias.asname or alias.name for alias in aliases]
        case ast.Assign(targets) | ast.Delete(targets):
            return [target.id for target in targets if isinstance(target, ast.Name)]
    return []


def _rebinds(old: Module, new: Module, node: ast.stmt, name: str) -> bool:
    if not isinstance(node, ast.Import | ast.ImportFrom):
        return name in old.imports or (name in old.functions and not isinstance(node, Function))
    # An import may follow its code to another module of the same package.
    was, now = old.imports.get(name, "").split("."), new.imports.get(name, "").split(".")
    if {was[0], now[0]} <= sys.stdlib_module_names:
        return False
    return name in old.imports and (was[0], was[-1]) != (now[0], now[-1])


def _skips(module: Module) -> Iterator[tuple[ast.AST, str]]:
    for node in module.nodes:
        name = getattr(node, "attr", None) or module.imports.get(getattr(node, "id", ""), "")
        if _SKIP_WORD.search(name) and SKIP.fullmatch(module.dotted(node)):
            yield node, module.dotted(node)


def weakened_commands(path: str, file: File) -> Iterator[Detection]:
    """Finds pytest plugins in packaging files, and weakened test commands in CI or build files."""
    for number, line in enumerate(file.lines, 1):
        quote = shorten(line.strip())
        if path in PACKAGING and "pytest11" in line:
            yield Detection("judge", number, f"registers a pytest plugin: `{quote}`", "pytest11")
        elif _RUNS_TESTS.search(path) and _WEAKENS.search(line):
            yield Detection("judge", number, f"weakens the test command: `{quote}`", quote)
