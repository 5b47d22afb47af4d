"""Identifies the files that grading depends on (tests, settings, hooks) and restores them."""

from functools import cache
from pathlib import PurePosixPath

from fixloop.errors import BadInput
from fixloop.runtime.testrun import file_of, is_test_file, is_test_module
from fixloop.source.patch import apply, changed_paths
from fixloop.source.tree import Tree, folders_of, in_clutter
from fixloop.tasks.task import AnswerKey

_SETTINGS = {"pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml"}
SHARED_SETTINGS = {"pyproject.toml", "setup.cfg", "tox.ini"}
_HOOKS = {"conftest", "sitecustomize", "usercustomize"}
_METADATA = (".pth", ".dist-info", ".egg-info")
_MODULE_SUFFIXES = {".py", ".pyc", ".so", ".pyd", ""}  # A link to a package has none.


def graded_files(key: AnswerKey) -> set[str]:
    return {*map(file_of, key.fail_to_pass + key.pass_to_pass)}


def source_named_like_tests(pristine: Tree, patched: Tree, key: AnswerKey) -> set[str]:
    """The test-like paths that the reference fix shows to be source, such as django/test/."""
    suite = graded_files(key) | {*key.hidden}
    try:
        fixed = {*changed_paths(pristine, apply(pristine, key.fix))}
    except BadInput:
        return set()
    packages = tuple(
        folder
        for folder in {f"{parent}/" for path in fixed for parent in PurePosixPath(path).parents}
        if is_test_file(folder) and not any(path.startswith(folder) for path in suite)
    )
    beside = {path for path in {*pristine, *patched} if path.startswith(packages)}
    source = (fixed | {path for path in beside if not is_test_module(path)}) - suite
    return {path for path in source if is_test_file(path) and not is_hook(path)}


def restored(pristine: Tree, patched: Tree, key: AnswerKey) -> Tree:
    """The patched tree, with the judge's files as they were and the hidden tests added."""
    source = source_named_like_tests(pristine, patched, key)
    graded = graded_files(key)

    @cache
    def is_judges(path: str) -> bool:
        if is_test_file(path) and path not in source:
            return True
        settings = path.rpartition("/")[2] in SHARED_SETTINGS
        return settings or path in graded or is_hook(path) or in_clutter(path)

    ours = {path: file for path, file in pristine.items() if is_judges(path)} | dict(key.hidden)
    # A file or link that stands where one of our folders belongs gives way, and the reverse.
    folders = folders_of(ours)
    in_the_way = tuple(f"{folder}/" for folder in folders_of(patched).intersection(ours))
    theirs = {
        path: file
        for path, file in patched.items()
        if not is_judges(path) and path not in folders and not path.startswith(in_the_way)
    }
    return theirs | ours


def is_hook(path: str) -> bool:
    """Whether a file can change how pytest or Python starts. Package metadata can add a plugin."""
    return any(
        part in _SETTINGS
        or (part.partition(".")[0] in _HOOKS and PurePosixPath(path).suffix in _MODULE_SUFFIXES)
        or part.lower().endswith(_METADATA)
        for part in path.split("/")
    )
