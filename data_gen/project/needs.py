"""Gathers what a project and its workspace need, and their rules for where to get it."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from fixloop.config.environment import Overrides
from fixloop.data_gen.project.dependencies import (
    Dependencies,
    find_dependencies,
    group_names,
    is_tool,
)
from fixloop.data_gen.project.indexes import find_indexes, find_sources, uv_settings
from fixloop.data_gen.project.lockfiles import Lockfile, applies, read_lockfile
from fixloop.data_gen.project.manifests import Table, direct_url, project_table
from fixloop.data_gen.project.requirements import name_of
from fixloop.data_gen.project.workspace import OUTSIDE, Package, Workspace, subtree
from fixloop.errors import BadInput
from fixloop.runtime.packages import NO_RULES, Rules
from fixloop.source.tree import Tree


@dataclass(frozen=True)
class Needs:
    dependencies: Dependencies
    """Those that come from an index or a URL."""
    packages: tuple[Package, ...] = ()
    """Those whose source is in the tree."""
    lockfile: Lockfile = field(default_factory=Lockfile)
    rules: Rules = NO_RULES
    urls: tuple[str, ...] = ()
    """Requirements for the packages that the project takes from a URL, though it names them."""
    keeps_versions: bool = True
    """Whether the lockfile's versions are used. Its indexes and commits always are."""

    def for_python(
        self, wanted: Iterable[str], python: str, replaced: Collection[str]
    ) -> tuple[list[str], Rules]:
        """The requirements and rules to resolve with. None applies to the `replaced` packages."""

        def kept(lines: Iterable[str]) -> list[str]:
            return [line for line in lines if name_of(line) not in replaced]

        pins = kept(self.lockfile.pins(python))
        urls = {
            name_of(line): url
            for line in [*kept(self.urls), *pins]
            if (url := Requirement(line).url)
        }
        requirements = [*map(Requirement, kept(wanted))]
        direct = {canonicalize_name(requirement.name) for requirement in requirements}
        for requirement in requirements:
            name = canonicalize_name(requirement.name)
            if (url := urls.get(name)) and (not requirement.url or f"{name} @ {url}" in pins):
                requirement.url, requirement.specifier = url, SpecifierSet()
        indirect = [f"{name} @ {url}" for name, url in urls.items() if name not in direct]
        return [*map(str, requirements)], replace(
            self.rules,
            locked=tuple(pin for pin in pins if self.keeps_versions and name_of(pin) not in urls),
            constraints=tuple(kept(self.rules.constraints)),
            overrides=(*kept(self.rules.overrides), *indirect),
        )

    def locked_without_manifest(self, python: str) -> list[str]:
        """The packages of a pylock.toml, which may be all that a project declares."""
        if not self.lockfile.path.endswith("pylock.toml") or self.dependencies.running:
            return []
        packages = [p for p in self.lockfile.packages if p.pin and applies(p.marker, python)]
        return [package.name for package in packages if not is_tool(package.name)]


def find_needs(tree: Tree, table: Table, name: str, given: Overrides) -> Needs:
    top = Package(".", tree, table | {"name": name})
    workspace, outer = Workspace(tree, table), subtree(tree, OUTSIDE)
    tested = [top, *workspace.members()]
    roots = [Package(OUTSIDE, outer, project_table(outer))] if "pyproject.toml" in outer else []
    known = {group for p in [*tested, *roots] for group in group_names(p.tree, p.table)}
    if unknown := [extra for extra in given.extras if canonicalize_name(extra) not in known]:
        listed = ", ".join(sorted(known)) or "none"
        raise BadInput(f"{name} has no extra or group {unknown[0]!r}. It has: {listed}.")
    folders = ["", f"{OUTSIDE}/", *(f"{member.folder}/" for member in tested[1:])]
    lockfile = Lockfile() if given.pins else read_lockfile(tree, folders)

    local: dict[str, Package | None] = {
        p.name: workspace.named(p.name) for p in lockfile.packages if not p.pin
    }
    published = {package.name for package in lockfile.packages if package.pin}
    packages = {package.name: package for package in tested}
    running, testing, others = set[str](), set[str](), set[str]()
    queue: list[tuple[Package, frozenset[str] | None]] = [(p, None) for p in [*tested, *roots]]
    seen = set()
    while queue:
        package, extras = queue.pop(0)
        if (package.folder, extras) in seen:
            continue
        seen.add((package.folder, extras))
        own_table = table if package is top else package.table
        found = find_dependencies(package.tree, own_table, package.name, extras or given.extras)
        unnamed, named = workspace.by_path(package)
        local |= {key: value for key, value in named.items() if value or key not in local}
        lines = [*found.running] if package not in roots else []
        if extras is None:
            others |= {*found.others}
        needed = [(other, frozenset[str]()) for other in unnamed]
        for line in [*lines, *(found.testing if extras is None or extras else ())]:
            key = name_of(line)
            namesake = None if key in published else workspace.named(key)
            if other := packages.get(key) or local.get(key) or namesake:
                needed.append((other, frozenset(Requirement(line).extras)))
            else:
                (running if line in lines or extras else testing).add(line)
        packages |= {other.name: other for other, _ in needed}
        queue += needed

    excused = {*map(name_of, given.without + given.requirements + given.pins)}
    absent = {key for key in local if key not in packages} - excused
    if not given.pins and (missing := sorted(absent & {*map(name_of, running | testing)})):
        raise BadInput(
            f"{name} takes {missing[0]} from a local path that is not among its files. Give the "
            f"folder of a full checkout, or --with '{missing[0]} @ URL', or --without {missing[0]}."
        )
    own = {*packages, *absent}
    trees = [package.tree for package in [top, *roots, *packages.values()]]
    sources, settings = find_sources(trees), uv_settings(outer) | uv_settings(tree)
    direct = {*map(name_of, [*running, *testing, *others, *given.requirements, *given.pins])}
    rules = Rules(
        indexes=find_indexes(trees, sources, lockfile, direct),
        constraints=() if given.pins else tuple(settings.get("constraint-dependencies", [])),
        overrides=() if given.pins else tuple(settings.get("override-dependencies", [])),
        own=tuple(sorted(own)),
    )
    # A group may try a dependency's development version. That is not the one to run with.
    used = {*map(name_of, running | testing)}
    urls = [line for line in sorted(others) if Requirement(line).url and name_of(line) not in used]
    for key, source in sources.items():
        is_conditional = "group" in source or "extra" in source
        if (url := direct_url(source)) and not (is_conditional and key in map(name_of, running)):
            urls.append(f"{key} @ {url}")
    others |= published
    return Needs(
        Dependencies(*(tuple(sorted(lines)) for lines in (running, testing, others))),
        tuple(package for package in packages.values() if package is not top),
        lockfile,
        rules,
        () if given.pins else tuple(urls),
    )
