"""Finds the Django settings that a project's tests run with, for pytest-django."""

import ast
import posixpath
import re
from typing import NamedTuple

from fixloop.data_gen.project.requirements import text_of
from fixloop.source.syntax import parse
from fixloop.source.tree import Tree

_NAMED = re.compile(
    r"""(?:DJANGO_SETTINGS_MODULE['"]?\]?\s*[=,:]|--settings[= ]|--ds[= ])\s*['"]?([\w.]+)"""
)
_RUNNER = re.compile(r"((?!\.)[^/]+/){0,2}(run_?tests?|manage)\.py")
_SETTINGS = ("tox.ini", "tox.toml", "pyproject.toml", "noxfile.py", "Makefile")
_FOR_TESTS = ["{}_test", "{}_tests", "{}.test", "{}.testing"]
_FOR_TESTS += ["{package}test", "{package}testing", "{package}test_settings"]
_GENERATED = "fixloop_test_settings"


class Django(NamedTuple):
    module: str
    folder: str
    """The import path that has `module`."""
    generated: tuple[tuple[str, str], ...] = ()


def find_django(tree: Tree, import_paths: tuple[str, ...]) -> Django | None:
    """The settings that the project's own runner uses, unless a conftest file sets Django up."""
    conftests = (file.text for path, file in tree.items() if path.endswith("conftest.py"))
    if any(re.search(r"settings\.configure\(|DJANGO_SETTINGS_MODULE", text) for text in conftests):
        return None
    runners = sorted(filter(_RUNNER.fullmatch, tree), key=lambda p: ("manage" in p, p.count("/")))
    homes = [posixpath.dirname(path) or "." for path in runners]
    for path in [*_SETTINGS, *runners]:
        text, home = text_of(tree, path), posixpath.dirname(path) or "."
        for module in _NAMED.findall(text):
            package = module[: module.rfind(".") + 1]
            # manage.py names the settings for development, and those for tests lie beside them.
            forms = [*_FOR_TESTS, "{}"] if path.endswith("manage.py") else ["{}"]
            for name in (form.format(module, package=package) for form in forms):
                for folder in [home, *import_paths, *homes, "tests"]:
                    if _holds_settings(tree, folder, name, named=name == module):
                        return Django(name, folder)
        if path in runners and (settings := _as_module(text)):
            generated = (posixpath.normpath(f"{home}/{_GENERATED}.py"), settings)
            return Django(_GENERATED, home, (generated,))
    for module in ("tests.settings", "tests.test_settings", "test_settings"):
        if "INSTALLED_APPS" in text_of(tree, f"{module.replace('.', '/')}.py"):
            return Django(module, ".")
    return None


def _holds_settings(tree: Tree, folder: str, module: str, named: bool) -> bool:
    stem = posixpath.normpath(f"{folder}/{module.replace('.', '/')}")
    paths = [path for path in (f"{stem}.py", f"{stem}/__init__.py") if path in tree]
    return any(named or "def test" not in tree[path].text for path in paths)


def _as_module(runner: str) -> str | None:
    """A settings module with the values that a runner passes to `settings.configure`."""
    module, before, values = parse(runner), list[ast.stmt](), list[str]()

    def reaches(body: list[ast.stmt]) -> bool:
        for node in body:
            match node:
                case ast.Expr(ast.Call(ast.Attribute(ast.Name("settings"), "configure")) as call):
                    values.extend(map(ast.unparse, call.keywords))
                    return True
                case ast.FunctionDef() | ast.If() | ast.Try() if ".configure(" in ast.unparse(node):
                    return reaches(node.body)
                case ast.Import() | ast.ImportFrom() | ast.Assign() | ast.AugAssign():
                    before.append(node)
        return False

    if not (module and reaches(module.body)):
        return None
    # Whatever else the runner imports may itself need the settings.
    used = [f"globals().update({', '.join(values)})"]
    for node in reversed(before):
        names = [n.id for n in ast.walk(node) if isinstance(n, ast.Name)][:1]
        names += [(a.asname or a.name).partition(".")[0] for a in getattr(node, "names", [])]
        if any(re.search(rf"(?<![\w.'\"]){re.escape(name)}\b", "\n".join(used)) for name in names):
            used.insert(0, ast.unparse(node))
    return "\n".join([*used, ""])
