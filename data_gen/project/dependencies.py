"""Finds the packages that a project needs to run, and those that its tests need."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from fixloop.data_gen.project.manifests import (
    Table,
    at,
    lines_of,
    poetry_requirements,
    read_ini,
    read_toml,
)
from fixloop.data_gen.project.requirements import name_of, requirements_in, text_of
from fixloop.source.tree import Tree

_FOR_TESTS = re.compile(r"(^|[^a-z])(unit|py)?test(s|ing|env)?($|[^a-z])")
_OTHER_CHECKS = re.compile(r"typ(e|ing)|lint|doc|integration|e2e|min|lowest|oldest|bench|cov")
_NOT_RUNTIME = re.compile(f"{_OTHER_CHECKS.pattern}|dev|all|gpu|cuda")
_FILE = re.compile(r"(?:(?:tests?|ci)/)?(?:[\w.-]*requirements[\w.-]*|requirements/[\w.-]+)\.txt")
# Tests rarely need these. If one does, environment repair adds it.
_TOOLS = re.compile(
    r"(tox|nox|sphinx|mkdocs|flake8|types|pre-commit|mypy|pylint|coverage|furo)(-.*)?|.*-stubs|"
    r"black|isort|ruff|pyright|pyflakes|pycodestyle|pydocstyle|pep8|bandit|codecov|coveralls|"
    r"covdefaults|twine|build|wheel|pip|ipython|ipdb|check-manifest|bump2?version|"
    r"pytest-(cov|xdist|sugar|randomly|random-order|runner|flake8|black|mypy|html)|"
    r"pytest-(pep8|pylint|pycodestyle|pydocstyle|flakes|ruff|checkdocs|enabler)"
)


@dataclass(frozen=True)
class Dependencies:
    running: tuple[str, ...]
    testing: tuple[str, ...]
    others: tuple[str, ...]
    """Every other package that the project names. A failed import is looked up here first."""


def find_dependencies(tree: Tree, table: Table, name: str, extras: Collection[str]) -> Dependencies:
    groups = _groups(tree, table, name)

    def expand(lines: Iterable[object], seen: frozenset[str] = frozenset()) -> Iterator[str]:
        for line in requirements_in(lines, tree, name):
            if name_of(line) != canonicalize_name(name):
                yield line
                continue
            for extra in {*map(canonicalize_name, Requirement(line).extras)} - seen:
                yield from expand(groups.get(extra, []), seen | {extra})

    def of(chosen: Iterable[str]) -> list[str]:
        return sorted({line for group in chosen for line in expand(groups.get(group, []))})

    running = sorted({*expand(lines_of(table.get("dependencies")))})
    testing = of(map(canonicalize_name, extras))
    if not extras:
        named = [g for g in groups if _FOR_TESTS.search(g) and not _OTHER_CHECKS.search(g)]
        # With no list of test requirements, take pytest's plugins from the development list.
        plugins = [line for line in of(g for g in groups if "dev" in g) if "pytest" in line]
        testing = [line for line in of(named) or plugins if not is_tool(name_of(line))]
        # Its developers install it with these extras, as in `-e .[full]`.
        own = requirements_in(["-r requirements.txt", *groups.get("dev", [])], tree, name)
        asked = [Requirement(line) for line in own if name_of(line) == canonicalize_name(name)]
        wanted = {canonicalize_name(extra) for line in asked for extra in line.extras}
        testing += [
            line
            for line in of(e for e in wanted if not _NOT_RUNTIME.search(e))
            if not is_tool(name_of(line))
        ]
        # A package's own requirements.txt is often its developers' frozen environment.
        if not running and ("name" not in table or "requirements" in text_of(tree, "setup.py")):
            listed = expand(["-r requirements.txt"])
            testing += [line for line in listed if not is_tool(name_of(line))]
    return Dependencies(tuple(running), tuple(testing), tuple(of(groups)))


def is_tool(name: str) -> bool:
    return bool(_TOOLS.fullmatch(name))


def group_names(tree: Tree, table: Table) -> list[str]:
    return [*_groups(tree, table, "project")]


def requirement_files(tree: Tree) -> list[str]:
    return [*filter(_FILE.fullmatch, tree)]


def declared_lines(tree: Tree, table: Table) -> list[str]:
    """Every line of every list of requirements, as it is written."""
    lines = [line for group in _groups(tree, table, "project").values() for line in group]
    lines += [line for path in requirement_files(tree) for line in text_of(tree, path).splitlines()]
    return [*map(str, lines_of(table.get("dependencies")) + lines)]


def _groups(tree: Tree, table: Table, project: str) -> dict[str, list[object]]:
    """Reads every named list of requirements. One list includes another as `project[name]`."""
    pyproject = read_toml(tree, "pyproject.toml")
    tool = at(pyproject, "tool")
    poetry = at(tool, "poetry")
    groups: dict[str, list[object]] = {}

    def add(name: str, lines: object, included: Iterable[str] = ()) -> None:
        group = groups.setdefault(canonicalize_name(name), [])
        for line in [*lines_of(lines), *({"include-group": other} for other in included)]:
            is_group = isinstance(line, dict)
            group.append(f"{project}[{line.get('include-group', '')}]" if is_group else line)

    for named in (
        at(table, "optional-dependencies"),
        at(pyproject, "dependency-groups"),
        at(tool, "pdm", "dev-dependencies"),
    ):
        for name, lines in named.items():
            add(name, lines)
    for name, group in at(poetry, "group").items():
        add(name, poetry_requirements(at(group, "dependencies"), optional=True))
    add("dev", poetry_requirements(at(poetry, "dev-dependencies"), optional=True))
    add("dev", at(tool, "uv").get("dev-dependencies"))
    add("dev", [*at(read_toml(tree, "Pipfile"), "dev-packages")])
    add("requirements.txt", [*at(read_toml(tree, "Pipfile"), "packages")])
    add("tests-require", table.get("tests-require"))
    for name, hatch in at(tool, "hatch", "envs").items():
        lines = [*hatch.get("dependencies", []), *hatch.get("extra-dependencies", [])]
        add(f"hatch-{name}".replace("default", "dev"), lines, hatch.get("features", []))
    for tox in _tox_environments(tree, tool):
        included = [*lines_of(tox.get("extras")), *lines_of(tox.get("dependency_groups"))]
        names = [n for line in included if ":" not in str(line) for n in str(line).split(",")]
        # A line such as `py38: mock` is for one environment, and is no requirement.
        lines = [line for line in lines_of(tox.get("deps")) if isinstance(line, str)]
        add("testenv", lines, map(str.strip, names))
    for path in requirement_files(tree):
        add(path.replace("/", "-"), [f"-r {path}"])
    return {name: lines for name, lines in groups.items() if lines}


def _tox_environments(tree: Tree, tool: Table) -> list[Table]:
    return [
        at(read_ini(tree, "tox.ini"), "testenv"),
        at(read_toml(tree, "tox.toml"), "env_run_base"),
        at(tool, "tox", "env_run_base"),
    ]
