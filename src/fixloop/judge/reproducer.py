"""Judges an agent's reproducer: whether it tells the bug from the fix by running the code."""

import re

from fixloop.runtime.script import reproduces, run_script
from fixloop.runtime.testrun import is_test_file
from fixloop.runtime.workspace import Workspace
from fixloop.source.patch import apply, changed_paths
from fixloop.source.tree import File, Tree
from fixloop.tasks.task import AnswerKey, Task

_READS_BYTECODE = re.compile(r"\bco_(?:code|consts|names)\b|\b(?:import|from) dis\b")


def is_valid_reproducer(script: str | None, task: Task, key: AnswerKey) -> bool:
    """Whether the script fails on the bug and passes on the fix, because of what the code does.

    One that only looks at the code, as by searching its text for the faulty line, is not valid.
    """
    environment, fixed = Workspace(task).environment, apply(task.tree, key.fix)
    if script is None or not reproduces(environment, script, task.tree, fixed):
        return False
    if script.strip() == (key.reproducer or "").strip():
        return True
    if _READS_BYTECODE.search(script):
        return False
    changed = changed_paths(task.tree, fixed)
    modules = [path for path in changed if _is_module(task.tree, path) and _is_module(fixed, path)]
    # Other changes, to data or of a file's name, cannot be hidden. So the script must need code.
    if len(modules) < len(changed) and run_script(environment, _gutted(fixed), script).passed:
        return False
    veiled = _veiled(task.tree, modules), _veiled(fixed, modules)
    if not modules or reproduces(environment, script, *veiled):
        return True
    # A project that reads its own source does not work veiled, and then the test shows nothing.
    return bool(key.reproducer and not reproduces(environment, key.reproducer, *veiled))


def _is_module(tree: Tree, path: str) -> bool:
    return path.endswith(".py") and path in tree and tree[path].mode != "120000"


def _veiled(tree: Tree, modules: list[str]) -> Tree:
    """The tree, in which these modules run as before but have no readable text."""
    run = "exec(compile(b''.fromhex('{}'), __file__, 'exec'))\n"
    return {**tree} | {
        path: File(run.format(tree[path].data.hex()).encode(), tree[path].mode) for path in modules
    }


def _gutted(tree: Tree) -> Tree:
    """The tree, in which the project's modules can be imported but define nothing."""
    modules = (path for path in tree if _is_module(tree, path) and not is_test_file(path))
    return {**tree} | dict.fromkeys(modules, File(b""))
