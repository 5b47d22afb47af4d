"""Test impact analysis: which test files can execute a change.

It follows imports, re-exports, conftest files and modules named in strings or settings. A module
is known by its last name alone, so an error selects more tests, never fewer. The search starts at
the tests, so a file that none of them leads to is never parsed.
"""

import ast
import re
from collections import defaultdict, deque
from collections.abc import Collection
from threading import Lock

from cachetools import LRUCache, cached

from fixloop.source.patch import changed_paths
from fixloop.source.syntax import Definition, Function, parse, parse_anew
from fixloop.source.tree import File, Tree
from fixloop.tasks.task import EnvironmentLock

# Code that uses one of these can run or read a module without naming it.
_DYNAMIC = {"__import__", "import_module", "spec_from_file_location", "SourceFileLoader"}
_DYNAMIC |= {"pkgutil", "runpy", "imp", "exec", "eval", "doctest", "entry_points", "django"}
_DYNAMIC |= {"subprocess", "system", "popen", "pexpect", "sh", "plumbum", "pytester", "testdir"}
_DYNAMIC |= {"create_subprocess_exec", "create_subprocess_shell", "execv", "execvp", "posix_spawn"}
_DYNAMIC |= {"glob", "rglob", "iterdir", "listdir", "scandir", "walk", "alembic", "lazy_loader"}
_DYNAMIC |= {"autodiscover_tasks", "scan"}
_SETTINGS = (".toml", ".ini", ".cfg", ".conf", ".yaml", ".yml", ".json", ".env")
_MODULE_NAME = re.compile(r"\b\w+(?:[.:]\w+)+|-p[\s\"',]*[\w.]+")
_WORD = re.compile(r"\w+")
_MOST_FILES = 2**16
"""The size of the caches. They are keyed by a file's hash, so they keep no file alive."""


def module_name(path: str) -> str:
    folder, _, name = path.rpartition("/")
    stem = name.rpartition(".")[0] or name
    return folder.rpartition("/")[2] if stem == "__init__" else stem


def affected_tests(old: Tree, new: Tree, lock: EnvironmentLock, tests: Collection[str]) -> set[str]:
    """Those of the test files that can execute what differs between the trees."""
    changed = changed_paths(old, new)
    # Any code may read a data file, and a link gives a module a second name.
    is_link = any(file.mode == "120000" for file in new.values())
    if changed and (is_link or not all(path.endswith(".py") for path in changed)):
        return set(tests)
    modules = defaultdict[str, list[str]](list)
    for path in new:
        if path.endswith(".py"):
            modules[module_name(path)].append(path)
    selected = set[str]()
    for path in changed:
        leads_to_change = _Search(new, modules, path).reaches
        found = {test for test in tests if leads_to_change(test)}
        # A module that no test leads to may be loaded by a framework's convention.
        if not found or len(selected := selected | found) == len({*tests}):
            return set(tests)
        configured = _configured(new, lock)
        loaded = (file for name in configured & modules.keys() for file in modules[name])
        if module_name(path) in configured or any(map(leads_to_change, loaded)):
            return set(tests)
    return selected


def changed_definitions(old: Tree, new: Tree) -> set[str]:
    """The names of the functions and classes that differ between the trees."""
    return {
        name
        for path in changed_paths(old, new)
        if path.endswith(".py")
        for name, _ in _definitions(old.get(path)) ^ _definitions(new.get(path))
    }


def with_tripwires(old: Tree, new: Tree) -> Tree:
    """`new`, with each function that differs from `old` made to raise when it is called."""
    wired = dict(new)
    for path in changed_paths(old, new):
        if path.endswith(".py") and path in new and (module := parse_anew(new[path].data)):
            known = _definitions(old.get(path))
            functions = [
                node
                for node in ast.walk(module)
                if isinstance(node, Function) and (node.name, ast.dump(node)) not in known
            ]
            for function in functions:
                function.body.insert(0, ast.Raise(ast.Name("SystemExit")))
            if functions:
                wired[path] = File(ast.unparse(module).encode(), new[path].mode)
    return wired


class _Search:
    """Finds whether files lead to one changed file, or to dynamic code, which may load it."""

    def __init__(self, tree: Tree, modules: dict[str, list[str]], changed: str) -> None:
        self._tree, self._modules = tree, modules
        self._leading = {module_name(changed)}
        """The module names that are known to lead there."""
        self._dead_ends = set[str]()
        self._changed = changed

    def reaches(self, start: str) -> bool:
        if start == self._changed or start not in self._tree or not start.endswith(".py"):
            return True
        came_from: dict[str, str | None] = {}
        queue: deque[tuple[str, str | None]] = deque([(start, None)])
        while queue:
            path, module = queue.popleft()
            uses = _uses(path, self._tree[path])
            if uses & self._leading or uses & _DYNAMIC:
                while module is not None:
                    self._leading.add(module)
                    module = came_from[module]
                return True
            for name in uses:
                if name in self._modules and name not in came_from and name not in self._dead_ends:
                    came_from[name] = module
                    queue.extend((file, name) for file in self._modules[name])
        self._dead_ends.update(came_from)
        return False


def _uses(path: str, file: File) -> frozenset[str]:
    """The module names that a file depends on.

    They include its packages, which Python loads first, and conftest, which pytest loads.
    """
    return _names(file.data) | {*path.split("/")[:-1], "conftest", ""}


@cached(LRUCache(_MOST_FILES), key=hash, lock=Lock())
def _names(source: bytes) -> frozenset[str]:
    """Each word of an import or a string other than a docstring, and any dynamic name."""
    if not (module := parse(source)):
        return frozenset(_DYNAMIC)
    texts, prose, used = list[str](), set[ast.expr](), set[str]()
    for node in ast.walk(module):
        match node:
            case ast.Expr(value=ast.Constant() as docstring):
                prose.add(docstring)
            case ast.Constant(value=str(text)) if node not in prose:
                texts.append(text)
            case ast.alias(name=name) | ast.ImportFrom(module=str(name)):
                used.update(name.split("."))
            case ast.Name(id=name) | ast.Attribute(attr=name) if name in _DYNAMIC:
                used.add(name)
    return frozenset(used | {*_WORD.findall(" ".join(texts))} - _DYNAMIC)


def _configured(tree: Tree, lock: EnvironmentLock) -> set[str]:
    """Modules that any test may load: plugins, entry points, and those that settings name."""
    files = [file for path, file in tree.items() if path.endswith(_SETTINGS)]
    texts = [" ".join(lock.pytest_args), lock.model_dump_json(exclude={"requirements"})]
    files += [File(text.encode()) for text in texts]
    targets = " ".join(target for _, _, target in lock.entry_points)
    return {*_WORD.findall(targets), "sitecustomize"}.union(*map(_dotted_words, files))


@cached(LRUCache(_MOST_FILES), key=hash, lock=Lock())
def _dotted_words(file: File) -> frozenset[str]:
    return frozenset(_WORD.findall(" ".join(_MODULE_NAME.findall(file.text))))


def _definitions(file: File | None) -> set[tuple[str, str]]:
    module = parse(file.data) if file else None
    nodes = ast.walk(module) if module else ()
    return {(node.name, ast.dump(node)) for node in nodes if isinstance(node, Definition)}
