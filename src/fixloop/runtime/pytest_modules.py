"""Recognises a reproducer that is a pytest module, and runs it among the project's tests."""

import ast
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from fixloop.runtime.environment import Environment
from fixloop.runtime.testrun import is_test_module, pytest_arguments
from fixloop.sandbox import Result
from fixloop.source.parsing import parse_python
from fixloop.source.syntax import Definition, Function
from fixloop.source.tree import File, Tree

_PATH_COMMENT = re.compile(r"\s*# *((?:[\w.-]+/)*)[\w-]+\.py *\r?\n")
_ROOT = PurePosixPath()


def is_pytest_module(source: str) -> bool:
    """Whether the source defines tests and leaves it to pytest to run them."""
    try:
        module = parse_python(source.removeprefix("\ufeff"))
    except (SyntaxError, ValueError, RecursionError):
        return False
    tests = {name for statement in module.body if (name := _test_name(statement))}
    calls = (node.func for node in ast.walk(module) if isinstance(node, ast.Call))
    uncalled = tests - {callee.id for callee in calls if isinstance(callee, ast.Name)}
    return bool(uncalled) and not any(_acts(statement, tests) for statement in module.body)


def _test_name(statement: ast.stmt) -> str | None:
    if isinstance(statement, Function):
        return statement.name if statement.name.startswith("test") else None
    if isinstance(statement, ast.ClassDef) and any(map(_test_name, statement.body)):
        return statement.name
    return None


def _acts(statement: ast.stmt, tests: set[str]) -> bool:
    """Whether a top-level statement checks something or runs the tests, as a script's would."""
    if isinstance(statement, Definition):
        return False
    match statement:
        case ast.If(ast.Compare(ast.Name("__name__"))):
            return "pytest" not in ast.unparse(statement)
    for node in ast.walk(statement):
        match node:
            case ast.Assert() | ast.Raise() | ast.Attribute(attr="main" | "TextTestRunner"):
                return True
            case ast.Name(name, ast.Load()) if name in {*tests, "globals", "main"}:
                return True
    return False


def folder_for(source: str, tree: Tree) -> PurePosixPath:
    """The folder in which a pytest module runs, which decides the conftest files that it sees.

    A first line such as `# tests/api/test_it.py` names it. Otherwise it is the folder that has
    most of the module's fixtures and helper modules, and of those the one with most tests.
    """
    source = source.removeprefix("\ufeff")
    if (named := _PATH_COMMENT.match(source)) and named[1]:
        folder = PurePosixPath(named[1])
        if ".." not in folder.parts and not any(str(f) in tree for f in (folder, *folder.parents)):
            return folder
    tests = [PurePosixPath(p).parent for p in tree if p.endswith(".py") and is_test_module(p)]
    conftests = {
        PurePosixPath(path).parent: {
            *re.findall(r"(?:def +|name *= *.|import |, )(\w+)", file.text)
        }
        for path, file in tree.items()
        if path.rpartition("/")[2] == "conftest.py"
    }
    # The root is above every test, so only its own count.
    size = Counter(tests) + Counter(above for folder in tests for above in folder.parents[:-1])
    module = parse_python(source)
    fixtures, helpers = _fixtures(module), {*_helpers(module)}

    def rank(folder: PurePosixPath) -> tuple[int, int, int]:
        above = [folder, *folder.parents]
        known = set[str]().union(*(conftests.get(place, ()) for place in above))
        # What is at the root can be imported from any folder.
        paths = [above[up] / name for up, name in helpers if up < len(above) - 1]
        found = sum(f"{path}.py" in tree or f"{path}/__init__.py" in tree for path in paths)
        return len(fixtures & known) + found, size[folder], len(folder.parts)

    return max(sorted({*tests, *conftests}), key=rank, default=_ROOT)


def _fixtures(module: ast.Module) -> set[str]:
    """The names that the module may ask for as fixtures."""
    names = set()
    for node in ast.walk(module):
        match node:
            case ast.arg(name) if name not in ("self", "cls"):
                names.add(name)
            case ast.Call(ast.Attribute(attr="usefixtures" | "getfixturevalue"), given):
                names.update(str(part.value) for part in given if isinstance(part, ast.Constant))
    return names


def _helpers(module: ast.Module) -> Iterator[tuple[int, str]]:
    """The modules that it may import from beside it: how many folders up, and the path there."""
    for node in ast.walk(module):
        if isinstance(node, ast.ImportFrom) and node.level:
            for name in [node.module] if node.module else [alias.name for alias in node.names]:
                yield node.level - 1, name.replace(".", "/")
        elif isinstance(node, ast.ImportFrom | ast.Import):
            names = [node.module] if isinstance(node, ast.ImportFrom) else []
            for dotted in names or [alias.name for alias in node.names]:
                yield 0, str(dotted).replace(".", "/")


def run_modules(
    environment: Environment, tree: Tree, sources: Sequence[str], seconds: float, **options: object
) -> Result:
    """Runs pytest modules in one session. `guest.fixloop_module` has the options and events."""
    names = [f"test_reproducer{number or ''}.py" for number in range(len(sources))]
    paths = [str(folder_for(s, tree) / name) for s, name in zip(sources, names, strict=True)]
    added = {path: File(source.encode()) for path, source in zip(paths, sources, strict=True)}
    arguments = ["--assert=plain", *pytest_arguments(environment, paths)]
    request = {"arguments": arguments, "paths": paths, "seed": 0, **options}
    files = {"request.json": json.dumps(request)}
    return environment.run("fixloop_module", {**tree, **added}, files, seconds)
