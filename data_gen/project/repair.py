"""Environment repair: diagnoses a failing test run, and proposes better environments."""

import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace

from packaging.utils import canonicalize_name

from fixloop.data_gen.project.layout import Guess
from fixloop.data_gen.project.metadata import version_module
from fixloop.data_gen.project.plugins import plugins_named_by
from fixloop.data_gen.project.requirements import name_of
from fixloop.runtime.testrun import NOT_RUN, SuiteRun, file_of
from fixloop.source.tree import Tree

DESELECT = "--deselect="
SKIPPED_SHARE = 0.1
"""A missing package that only causes skips is installed if it skips this share of the tests."""

# Import names whose PyPI package has a different name.
_PACKAGES = {
    **{"attr": "attrs", "bs4": "beautifulsoup4", "cv2": "opencv-python-headless"},
    **{"Crypto": "pycryptodome", "dateutil": "python-dateutil", "dotenv": "python-dotenv"},
    **{"git": "gitpython", "jwt": "pyjwt", "OpenSSL": "pyopenssl", "PIL": "pillow"},
    **{"pkg_resources": "setuptools<81", "serial": "pyserial", "skimage": "scikit-image"},
    **{"sklearn": "scikit-learn", "yaml": "pyyaml", "zmq": "pyzmq", "ruamel": "ruamel.yaml"},
}
# Never looked up on an index: modules of other Python versions, and a project's own folders.
_NEVER = {"cPickle", "cStringIO", "StringIO", "ConfigParser", "Queue", "urllib2", "urlparse"}
_NEVER |= {"annotationlib", "compression", "distutils", "imp", "test", "tests", "src", "utils"}
_NEVER |= sys.stdlib_module_names
_OUTDATED = re.compile(
    r"PluginValidationError|PytestRemovedIn|module 'pytest' has no|from '_?pytest|named '_pytest|"
    r"exceptions must be derived from Warning|'yield' keyword is allowed"
)
_SAME_NAMES = re.compile(r"unique basename|ImportPathMismatchError|No module named 'tests?\.")
_WARNING = re.compile(r"\b(Pytest\w*Warning|(?:Pending)?DeprecationWarning|FutureWarning)\b")

Remedy = tuple[str, Guess]
"""A description of a repair, and the guess with that repair applied."""


def remedies(guess: Guess, tree: Tree, run: SuiteRun) -> Iterator[Remedy]:
    """Yields repairs for a failing run, the likeliest first."""
    if run.ended_by:
        flags = (*guess.draft.pytest_args, DESELECT + run.ended_by)
        yield f"without {run.ended_by}, which hangs or crashes", _drafting(guess, pytest_args=flags)
    complaints = _complaints(run)
    wanted = _wanted_modules(tree, run)
    for module in [*wanted]:
        if local := _from_the_project(guess, tree, module):
            wanted.remove(module)
            yield local
    if not guess.overrides.pins:
        packages = [package for module in wanted if (package := _package(guess, tree, module))]
        packages += _named_by_failures(guess, tree, run)
        packages = [*dict.fromkeys(packages + plugins_named_by(complaints + run.output))]
        for some in [packages] * (len(packages) > 1) + [[package] for package in packages]:
            yield f"with {', '.join(some)}", _adding(guess, some)
    if guess.needs.packages and _SAME_NAMES.search(complaints + run.output):
        flags = (*guess.draft.pytest_args, "--import-mode=importlib")
        yield "by path, since members' tests share names", _drafting(guess, pytest_args=flags)
    if found := sorted({*_WARNING.findall(complaints)}):
        kinds = ["pytest.PytestWarning" if kind.startswith("Pytest") else kind for kind in found]
        flags = (*guess.draft.pytest_args, *(f"-Wdefault::{kind}" for kind in kinds))
        yield f"allowing {', '.join(found)}", _drafting(guess, pytest_args=flags)
    if _OUTDATED.search(complaints) and not guess.overrides.pins:
        for older in ("pytest<9", "pytest<8", "pytest<7"):
            yield f"with {older}", replace(guess, testing=(*guess.testing, older))
    broken = [test for test, reason in run.failed.items() if reason not in NOT_RUN]
    if (not run.complete and not run.passed) or count_tests(tree, broken) > len(run.passed):
        yield from _other_pythons(guess)
        yield from _unlocked(guess)


def loosened(guess: Guess) -> Iterator[Remedy]:
    """Yields looser requirements, for when the current ones cannot be resolved or installed."""
    if guess.testing and not guess.overrides.pins:
        names = tuple(dict.fromkeys(map(name_of, guess.testing)))
        yield "with any version of the tests' packages", replace(guess, testing=names)
        yield "with only the packages that the tests import", replace(guess, testing=())
    yield from _other_pythons(guess)
    yield from _unlocked(guess)


def _unlocked(guess: Guess) -> Iterator[Remedy]:
    if path := guess.needs.lockfile.path:
        needs = replace(guess.needs, keeps_versions=False)
        yield f"without the versions in {path}", replace(guess, needs=needs)


def _other_pythons(guess: Guess) -> Iterator[Remedy]:
    for python in guess.pythons:
        yield f"on Python {python}", replace(_drafting(guess, python=python), pythons=())


def obstacles(run: SuiteRun) -> set[str]:
    """The kinds of error in a run, and its missing modules and plugins."""
    complaints = _complaints(run)
    found = re.findall(r"No module named '[\w.]+'|\w+(?:Error|Warning)\b", complaints)
    return {*found, *plugins_named_by(complaints), *filter(None, [run.ended_by])}


def _complaints(run: SuiteRun) -> str:
    return "\n".join([*run.failed.values(), "" if run.complete else run.output, ""])


def _wanted_modules(tree: Tree, run: SuiteRun) -> list[str]:
    """The failed imports that stop pytest or fail a test, or that many tests are skipped for."""
    stopped = {**run.failed, **{t: why for t, why in run.unrun.items() if why == "skipped"}}
    total = len(run.passed) + count_tests(tree, [*stopped])
    complaints = _complaints(run) + run.output
    wanted = re.findall(r"No module named '([\w.]+)'", complaints)
    versions = re.findall(r"import name '(_?version)' from [a-z ]*'([\w.]+)'", complaints)
    wanted += [f"{package}.{module}" for module, package in versions]
    held = {
        (module, test)
        for module, places in run.missing.items()
        for test, reason in stopped.items()
        if {test, file_of(test)} & places
        or module.lower() in f"{reason} {run.skips.get(test, '')}".lower()
    }
    if count_tests(tree, {test for _, test in held}) >= SKIPPED_SHARE * total:
        wanted += sorted(module for module, _ in held)
    return list(dict.fromkeys(wanted))


def _named_by_failures(guess: Guess, tree: Tree, run: SuiteRun) -> list[str]:
    """Declared packages that are imported optionally, and that a failure asks for by name."""
    declared, reasons = {*map(name_of, guess.others)}, canonicalize_name(_complaints(run))
    packages = filter(None, (_package(guess, tree, module) for module in sorted(run.missing)))
    return [package for package in packages if package in declared and package in reasons]


def count_tests(tree: Tree, tests: Iterable[str]) -> int:
    """Counts tests. An id that names a whole file counts as the tests defined in it."""
    return sum(max(1, tree[t].text.count("def test")) if t in tree else 1 for t in tests)


def _from_the_project(guess: Guess, tree: Tree, module: str) -> Remedy | None:
    """Repairs an import of the project's own module.

    The module is in a folder that is not on the path, or the build would have generated it.
    """
    draft, relative = guess.draft, module.replace(".", "/")
    package, _, last = relative.rpartition("/")
    for folder in draft.import_paths if "version" in last else []:
        home = f"{folder}/{package}".removeprefix("./")
        if f"{home}/__init__.py" in tree and f"{home}/{last}.py" not in tree:
            written = (f"{home}/{last}.py", version_module(draft.version))
            return f"with {written[0]}", _drafting(guess, generated=(*draft.generated, written))
    endings = (f"/{relative}.py", f"/{relative}/__init__.py")
    folders = [p.removesuffix(end) for p in tree for end in endings if p.endswith(end)]
    folders = [folder for folder in folders if f"{folder}/__init__.py" not in tree]
    if folders and not guess.overrides.import_paths:
        folder = min(folders, key=len)
        paths = tuple(dict.fromkeys([*draft.import_paths, folder]))
        return f"importing from {folder}", _drafting(guess, import_paths=paths)
    return None


def _package(guess: Guess, tree: Tree, module: str) -> str | None:
    top = module.partition(".")[0]
    is_own = any(f"/{top}/" in f"/{path}" or path == f"{top}.py" for path in tree)
    if top in _NEVER or top.startswith("_"):
        return None
    package = _PACKAGES.get(top, canonicalize_name(top))
    name = name_of(package)
    for spelling in (name, f"python-{name}", f"py{name}", f"{name}-python"):
        if spelling in map(name_of, guess.others):
            return spelling
    return None if is_own or name == canonicalize_name(guess.draft.name) else package


def _adding(guess: Guess, packages: list[str]) -> Guess:
    declared = {*map(name_of, guess.others)}
    return replace(
        guess,
        testing=(*guess.testing, *(p for p in packages if p in declared)),
        undeclared=(*guess.undeclared, *(p for p in packages if p not in declared)),
    )


def _drafting(guess: Guess, **changes: object) -> Guess:
    return replace(guess, draft=guess.draft.model_copy(update=changes))
