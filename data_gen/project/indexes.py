"""Finds the indexes and URLs that a project takes its packages from."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Literal

from packaging.utils import canonicalize_name

from fixloop.console.escaping import URL_LOGIN, without_passwords
from fixloop.data_gen.project.dependencies import requirement_files
from fixloop.data_gen.project.lockfiles import Lockfile, applies
from fixloop.data_gen.project.manifests import Table, at, read_toml
from fixloop.data_gen.project.requirements import text_of
from fixloop.errors import BadInput
from fixloop.source.indexes import PYPI
from fixloop.source.pythons import PYTHON
from fixloop.source.tree import Tree
from fixloop.tasks.task import Index

_Role = Literal["first", "default", "explicit", "flat"]
_OPTION = re.compile(r"(?m)^\s*(-i|--index-url|--extra-index-url|-f|--find-links)[ =]+(\w+://\S+)")
_NOT_FOR_TESTS = re.compile(r"docs?\b|gpu|cuda|rocm|nightly|upstream|lint|bench")
_ROLES: dict[str, _Role] = {"-i": "default", "--index-url": "default", "--extra-index-url": "first"}


def find_indexes(
    trees: Sequence[Tree], sources: Table, lockfile: Lockfile, direct: Collection[str]
) -> tuple[Index, ...]:
    """The indexes that the `trees` or the lockfile name, with the `direct` dependencies on each."""
    found: dict[str, tuple[str, _Role]] = {}
    for name, url, role in (index for tree in trees for index in _declared(tree)):
        found.setdefault(name or f"index-{len(found)}", (_public(url), role))
    tied = {
        package: source["index"]
        for package, source in sources.items()
        if "index" in source and package in direct
    }
    if unknown := sorted({*tied.values()} - {*found}):
        raise BadInput(f"A dependency comes from the index {unknown[0]!r}, which is not defined.")
    for package in lockfile.packages:
        if package.index and package.name not in tied and (url := _public(package.index)) != PYPI:
            name = next((n for n, (known, _) in found.items() if known == url), None)
            if not name:
                found[f"index-{len(found)}"] = (url, "first")
            elif found[name][1] == "explicit" and package.name in direct:
                tied[package.name] = name
    indexes = []
    for name, (url, role) in found.items():
        packages = tuple(sorted(package for package, index in tied.items() if index == name))
        safe_name = re.sub(r"[^\w.-]", "-", name)
        if role != "explicit" and (url, role) != (PYPI, "default"):
            indexes.append(Index(name=safe_name, url=url, role=role))
        if packages and role != "flat":
            indexes.append(Index(name=safe_name, url=url, role="explicit", packages=packages))
    return tuple(indexes)


def find_sources(trees: Sequence[Tree]) -> Table:
    """Where each dependency comes from, in the form of an entry of [tool.uv.sources]."""
    found: Table = {}
    for tree in reversed(trees):
        tool = at(read_toml(tree, "pyproject.toml"), "tool")
        poetry = at(tool, "poetry")
        tables = [at(poetry, "dependencies"), at(poetry, "dev-dependencies")]
        tables += [at(group, "dependencies") for group in at(poetry, "group").values()]
        for table in [*tables, at(tool, "uv", "sources")]:
            for name, given in table.items():
                options = given if isinstance(given, list) else [given]
                if source := next(filter(_is_for_here, options), None):
                    index = source.get("source", "pypi")
                    tie = {} if index.lower() == "pypi" else {"index": index}
                    found[canonicalize_name(name)] = source | tie
    return found


def uv_settings(tree: Tree) -> Table:
    return at(read_toml(tree, "pyproject.toml"), "tool", "uv") | read_toml(tree, "uv.toml")


def _is_for_here(source: object) -> bool:
    return isinstance(source, dict) and applies(source.get("marker", ""), PYTHON)


def _declared(tree: Tree) -> Iterator[tuple[str | None, str, _Role]]:
    uv, tool = uv_settings(tree), at(read_toml(tree, "pyproject.toml"), "tool")
    for index in uv.get("index", []):
        if index.get("format") == "flat":
            yield index.get("name"), index["url"], "flat"
        elif index.get("explicit"):
            yield index.get("name"), index["url"], "explicit"
        else:
            yield index.get("name"), index["url"], "default" if index.get("default") else "first"
    for settings in (at(uv, "pip"), uv):
        yield from ((None, url, "first") for url in settings.get("extra-index-url", []))
        yield from ((None, url, "flat") for url in settings.get("find-links", []) if "://" in url)
        yield from ((None, url, "default") for url in filter(None, [settings.get("index-url")]))
    # A supplemental source comes first too: after PyPI, a stranger could take its packages' names.
    for source in [*at(tool, "poetry").get("source", []), *at(tool, "pdm").get("source", [])]:
        name, url = source["name"], source.get("url", PYPI)
        if source.get("priority") == "explicit":
            yield name, url, "explicit"
        elif source.get("type") == "find_links":
            yield name, url, "flat"
        else:
            yield name, url, "default" if name.lower() == "pypi" else "first"
    for path in (path for path in requirement_files(tree) if not _NOT_FOR_TESTS.search(path)):
        for option, url in _OPTION.findall(text_of(tree, path)):
            if "${" not in _public(url):
                yield None, url, _ROLES.get(option, "flat")


def _public(url: str) -> str:
    if "://" not in url and not url.startswith("/"):
        raise BadInput(f"The index {url} is a relative path. Give its wheels with --with.")
    url = URL_LOGIN.sub("", url).rstrip("/")
    return url if without_passwords(url) == url else url.partition("?")[0]
