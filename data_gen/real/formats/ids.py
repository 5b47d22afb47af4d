"""Maps the test ids of a SWE-bench row to pytest's test ids."""

import ast
import posixpath
import re
from collections.abc import Collection, Iterable

from fixloop.runtime.testrun import file_of, function_of, is_test_module
from fixloop.sandbox import WORK
from fixloop.source.syntax import parse
from fixloop.source.tree import Tree
from fixloop.tasks.overlap import outer_functions

# What unittest prints: `test_x (pkg.module.Class)`, and since 3.11 with `.test_x` after the class.
_UNITTEST = re.compile(r"(\w+) \(([\w.]+?)\.(\w+)(?:\.\1)?\)")
# Where the published images keep the project. A path can be a test's parameter.
_ROOTS = ("/testbed", "/app")


def is_noise(listed: str) -> bool:
    """Whether an id is a piece of pytest's progress output, like `[100%]`, and names no test."""
    return bool(re.match(r"\[\s*(\d+%?\]|$)", listed))


def located(listed: str, tree: Tree, changed: Collection[str] = ()) -> str:
    """The id with its path from the project's top, if pytest was started in another folder.

    If several files end in the path, it must be one of the `changed` files.
    """
    path, mark, name = listed.partition("::")
    if not mark or path in tree:
        return listed
    tail = re.sub(rf"^(?:{'|'.join(_ROOTS)})/|^(?:\.\.?/)+", "", path.replace("\\", "/"))
    for paths in ([tail] if tail in tree else [], changed, tree):
        if len(found := [each for each in paths if f"/{each}".endswith(f"/{tail}")]) == 1:
            return f"{found[0]}::{name}"
    return listed


def files_of(ids: Iterable[str], tree: Tree, changed: Collection[str] = ()) -> set[str]:
    """The files that the ids name. A bare name, as sympy's runner prints it, is looked for in
    the `changed` test files, or without those in all."""
    files, modules, bare = set(), set(), set()
    for listed in ids:
        if found := _UNITTEST.fullmatch(listed):
            modules.add(f"/{found[2].replace('.', '/')}.py")
        elif (path := file_of(located(listed, tree, changed))) in tree:
            files.add(path)
        elif listed.isidentifier():
            bare.add(listed)
    for path in filter(is_test_module, changed or tree) if bare else []:
        if bare.intersection(re.findall(r"\bdef (\w+)", tree[path].text)):
            files.add(path)
    return files | {path for path in tree if f"/{path}".endswith(tuple(modules))}


class Index:
    """Looks up pytest's tests by the names that other runners and log parsers give them."""

    def __init__(self, tests: Collection[str], tree: Tree) -> None:
        self._exact = set(tests)
        self._known: dict[str, list[str]] = {}
        summaries = {path: _summaries(tree, path) for path in {*map(file_of, tests)}}
        for test in sorted(tests):
            for alias in _aliases(test, summaries[file_of(test)]):
                self._known.setdefault(alias, []).append(test)

    def find(self, listed: str) -> list[str]:
        """The tests that match a listed id: several if it was cut at a space or is a bare name."""
        if listed in self._exact:
            return [listed]
        if function_of(listed) in self._exact:  # Its ids vary, so its cases are one test.
            return [function_of(listed)]
        if found := _UNITTEST.fullmatch(listed):
            listed = f"{found[1]} ({found[2]}.{found[3]})"
        return self._known.get(listed, [])


def _aliases(test: str, summaries: dict[str, str]) -> set[str]:
    plain = test.replace("::()", "")  # Before pytest 4, an id named the class's instance.
    path, *scope = plain.partition("[")[0].split("::")
    aliases = {plain.partition("[")[0], *scope[-1:]}
    for root in (WORK, *_ROOTS):
        moved = plain.replace(f"{WORK}/", f"{root}/")
        # Pytest may print an id as a relative path, in which `https://` becomes `https:/`.
        aliases |= _as_parsed(moved) | _as_parsed(posixpath.normpath(moved))
    if len(scope) > 1:
        aliases.add(plain.replace(f"::{scope[-2]}::", f"::{scope[-2]}::()::", 1))
        parts = path.removesuffix(".py").split("/")
        modules = (".".join(parts[start:]) for start in range(len(parts)))
        aliases |= {f"{scope[-1]} ({module}.{scope[-2]})" for module in modules}
        aliases |= {summaries.get(".".join(scope), plain)}
    return aliases


def _as_parsed(test: str) -> set[str]:
    """The forms in which the harnesses' log parsers record a pytest id."""
    cut = re.sub(r"(?s)(\[\S*) .*", r"\1", test)
    forms = {test, cut, test.partition(" ")[0], " ".join(test.split())}
    forms.add(cut.rstrip('"'))  # SWE-bench Pro's lists lost their ids' closing quotes.
    forms.add(re.sub(r"\[\d+m", "", cut))  # One parser takes `[5m` for a colour code.
    if found := re.match(r"(.*?)\[(.*)\]", cut):  # Another ends at the last `]`, and cuts paths.
        forms.add(f"{found[1]}[{re.sub(r'^/(?!/)[^*]*/(?=[^*]*$)', '/', found[2])}]")
    return forms


def _summaries(tree: Tree, path: str) -> dict[str, str]:
    """The first line of each docstring, which unittest prints in place of the test's name."""
    module = parse(tree[path].data) if path in tree and path.endswith(".py") else None
    texts = (
        {name: ast.get_docstring(node) for name, node in outer_functions(module)} if module else {}
    )
    return {name: text.partition("\n")[0].strip() for name, text in texts.items() if text}
