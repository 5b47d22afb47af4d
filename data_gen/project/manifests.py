"""Reads pyproject.toml, setup.cfg, setup.py and PKG-INFO into the form of a [project] table."""

import ast
import configparser
import email
import re
import tomllib
from collections.abc import Mapping
from typing import Any

from fixloop.data_gen.project.requirements import text_of
from fixloop.errors import BadInput
from fixloop.source.syntax import parse
from fixloop.source.tree import Tree

Table = dict[str, Any]


def read_toml(tree: Tree, path: str) -> Table:
    try:
        return tomllib.loads(text_of(tree, path))
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{path} is not valid TOML: {error}") from error


def read_ini(tree: Tree, path: str) -> dict[str, dict[str, str]]:
    parser = configparser.ConfigParser(interpolation=None, strict=False, allow_no_value=True)
    try:
        parser.read_string(text_of(tree, path), path)
    except (configparser.Error, AttributeError) as error:
        raise BadInput(f"{path} cannot be read: {error}") from error
    return {name: {k: v or "" for k, v in keys.items()} for name, keys in parser.items()}


def at(table: Any, *keys: str) -> Table:
    """The table at `keys`, or an empty one."""
    for key in keys:
        table = table.get(key, {})
    return dict(table)


def lines_of(value: Any) -> list[Any]:
    return value.strip().splitlines() if isinstance(value, str) else list(value or [])


def project_table(tree: Tree) -> Table:
    """Merges the project's manifests into one [project] table.

    Each key comes from the first file that gives it. `package-dirs` is fixloop's own key.
    """
    pyproject = read_toml(tree, "pyproject.toml")
    tables = [
        at(pyproject, "project"),
        _built(tree),
        _poetry(at(pyproject, "tool", "poetry")),
        _setuptools(_setup_cfg(tree)),
        _setuptools(_setup_call(tree)),
        _tools(at(pyproject, "tool")),
    ]
    return {key: value for table in reversed(tables) for key, value in table.items() if value}


def poetry_requirements(table: Mapping[str, Any], optional: bool = False) -> list[str]:
    found = []
    for name, wanted in table.items():
        # A list gives one version for each Python, and the resolver finds that too.
        options = wanted if isinstance(wanted, dict) else {"version": wanted}
        if name != "python" and (optional or not options.get("optional")):
            extras = f"[{','.join(options['extras'])}]" if options.get("extras") else ""
            marker = f"; {options['markers']}" if "markers" in options else ""
            limits = "" if "python" in options else _poetry_limits(options.get("version"))
            found.append(f"{name}{extras}{limits}{marker}")
    return found


def direct_url(source: Table) -> str | None:
    """The requirement URL for a source table with a `git` or `url` key, as uv and Poetry write."""
    folder = f"#subdirectory={source['subdirectory']}" if source.get("subdirectory") else ""
    if repository := source.get("git"):
        repository = re.sub(r"^([\w.-]+@[\w.-]+):", r"ssh://\1/", repository.removeprefix("git+"))
        reference = next(filter(None, map(source.get, ("rev", "tag", "branch"))), None)
        return f"git+{repository}{f'@{reference}' if reference else ''}{folder}"
    return f"{source['url']}{folder}" if source.get("url") else None


def _poetry_limits(version: object) -> str:
    if not isinstance(version, str) or "|" in version or version == "*":
        return ""
    if not (short := re.fullmatch(r"([~^]) *(\d+(?:\.\d+)*)\w*", version)):
        return f"=={version}" if version[:1].isdigit() else version
    parts = [*map(int, short[2].split("."))]
    first = next((place for place, part in enumerate(parts) if part), len(parts) - 1)
    fixed = first if short[1] == "^" else min(1, len(parts) - 1)
    return f">={version[1:].strip()},<{'.'.join(map(str, [*parts[:fixed], parts[fixed] + 1]))}"


def _poetry(poetry: Table) -> Table:
    needs = at(poetry, "dependencies")
    return {
        **{key: poetry.get(key) for key in ("name", "version", "license", "classifiers")},
        "requires-python": _poetry_limits(needs.get("python")),
        "dependencies": poetry_requirements(needs),
        "optional-dependencies": poetry.get("extras"),
        "scripts": poetry.get("scripts"),
        "entry-points": poetry.get("plugins"),
        "package-dirs": [entry["from"] for entry in poetry.get("packages", []) if "from" in entry],
    }


def _built(tree: Tree) -> Table:
    built = email.message_from_string(text_of(tree, "PKG-INFO"))
    extras: dict[str, list[str]] = {}
    for line in map(str, built.get_all("Requires-Dist", [])):
        extra = re.search(r"""(?:;|\band)\s*extra *== *['"](.+?)['"]\s*$""", line)
        if extra or "extra" not in line.partition(";")[2]:
            extras.setdefault(extra[1] if extra else "", []).append(
                line[: extra.start()] if extra else line
            )
    return {
        "name": built["Name"],
        "version": built["Version"],
        "requires-python": built["Requires-Python"],
        "license": built["License-Expression"] or built["License"],
        "classifiers": built.get_all("Classifier"),
        "dependencies": extras.pop("", None),
        "optional-dependencies": extras,
    }


def _setup_cfg(tree: Tree) -> Table:
    sections = read_ini(tree, "setup.cfg")
    options: Table = at(sections, "metadata") | at(sections, "options")
    folders = re.findall(r"(?m)^\s*= *(\S+)", options.pop("package_dir", ""))
    files = re.fullmatch(r"\s*file:(.*)", options.get("install_requires", ""))
    if files:
        options["install_requires"] = [f"-r {path.strip()}" for path in files[1].split(",")]
    return options | {
        "extras_require": sections.get("options.extras_require"),
        "entry_points": sections.get("options.entry_points"),
        "package_dir": {"": folders[0]} if folders else {},
    }


def _setup_call(tree: Tree) -> Table:
    """The arguments of `setup()` that are literals, or are put together from named literals."""
    module = parse(text_of(tree, "setup.py"))
    names: Table = {}
    found: Table = {}

    def value(node: ast.expr | None) -> Any:
        match node:
            case ast.Constant(constant):
                return constant
            case ast.Name(name):
                return names.get(name)
            case ast.List(items) | ast.Tuple(items):
                return [item for item in map(value, items) if isinstance(item, str)]
            case ast.Dict(keys, items):
                pairs = zip(map(value, keys), map(value, items), strict=True)
                return {key: item for key, item in pairs if isinstance(key, str) and item}
            case ast.BinOp(left, ast.Add(), right):
                return [x for side in map(value, (left, right)) if type(side) is list for x in side]
            case ast.BinOp(ast.Constant(str(form)), ast.Mod(), right) if form.count("%s") == 1:
                given = value(right)  # As in `"mpmath>=%s" % oldest`.
                return form.replace("%s", given) if isinstance(given, str) else None
        return None

    for node in ast.walk(module) if module else []:
        match node:
            case ast.Assign([ast.Name(name)], assigned):
                names.setdefault(name, value(assigned))
            case ast.Call(ast.Name("setup") | ast.Attribute(_, "setup"), _, keywords):
                found = {keyword.arg or "": value(keyword.value) for keyword in keywords}
    return found


def _setuptools(options: Table) -> Table:
    extras = {
        name: lines_of(lines) for name, lines in (options.get("extras_require") or {}).items()
    }
    needs = lines_of(options.get("install_requires"))
    # The old way to write a marker: an extra named `:python_version<"3.8"`.
    needs += [f"{line}; {name[1:]}" for name in extras if name[:1] == ":" for line in extras[name]]
    points = options.get("entry_points")
    return {
        **{key: options.get(key) for key in ("name", "version", "license")},
        "classifiers": lines_of(options.get("classifiers")),
        "requires-python": options.get("python_requires"),
        "dependencies": needs,
        "optional-dependencies": extras,
        "tests-require": lines_of(options.get("tests_require")),
        "entry-points": {
            group: dict(re.findall(r"([^\s=]+) *= *(\S+)", "\n".join(lines_of(lines))))
            for group, lines in (points if isinstance(points, dict) else {}).items()
        },
        "package-dirs": [f for name, f in (options.get("package_dir") or {}).items() if not name],
    }


def _tools(tool: Table) -> Table:
    setuptools = at(tool, "setuptools")
    packages = setuptools.get("packages")
    folders = at(packages, "find").get("where", []) if isinstance(packages, dict) else []
    folders = [*folders, at(setuptools, "package-dir").get("")]
    folders += [at(tool, "pdm", "build").get("package-dir")]
    wheel = at(tool, "hatch", "build", "targets", "wheel")
    folders += [package.rpartition("/")[0] for package in wheel.get("packages", [])]
    files = lines_of(at(setuptools, "dynamic", "dependencies").get("file"))
    flit = at(tool, "flit", "metadata")
    return {
        "name": flit.get("dist-name") or flit.get("module"),
        "dependencies": [f"-r {path}" for path in files] or flit.get("requires"),
        "optional-dependencies": flit.get("requires-extra"),
        "package-dirs": [*filter(None, folders)],
    }
