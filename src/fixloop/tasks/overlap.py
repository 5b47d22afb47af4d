"""Detects train/test overlap, by the functions that each task's fix changes."""

import ast
from collections.abc import Iterable, Iterator

from packaging.utils import canonicalize_name

from fixloop.config.tasks import Split
from fixloop.errors import BadInput
from fixloop.source.patch import apply, changed_paths
from fixloop.source.syntax import Function, parse
from fixloop.source.tree import File, Tree
from fixloop.storage.memo import remembered
from fixloop.storage.store import digest
from fixloop.tasks.taskset import TaskSet

FLAG = "--allow-overlap"
_LISTED = 3


def changed_functions(before: Tree, after: Tree) -> tuple[str, ...]:
    """The changed functions, as `path::Class.method`.

    An inner function counts for its outer one.
    """
    found = set()
    for path in changed_paths(before, after):
        if path.endswith(".py"):
            old, new = (_functions(tree.get(path, File(b"")).data) for tree in (before, after))
            found |= {f"{path}::{name}" for name in {*old, *new} if old.get(name) != new.get(name)}
    return tuple(sorted(found))


@remembered
def _functions(source: bytes) -> dict[str, list[str]]:
    """A digest of each function, by name. A property's getter and setter share a name."""
    if not (module := parse(source)):
        return {}
    found: dict[str, list[str]] = {}
    for name, node in outer_functions(module):
        found.setdefault(name, []).append(digest(ast.dump(node)))
    return found


def outer_functions(node: ast.AST, prefix: str = "") -> Iterator[tuple[str, Function]]:
    """Functions and methods with their qualified names, but not the functions inside them."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, Function):
            yield prefix + child.name, child
        elif isinstance(child, ast.ClassDef):
            yield from outer_functions(child, f"{prefix}{child.name}.")
        elif not isinstance(child, ast.expr):
            yield from outer_functions(child, prefix)


def function_key(project: str, function: str) -> str:
    """A function's key, which is the same in every release, even after a move under src/."""
    return f"{canonicalize_name(project)}:{function.removeprefix('src/')}"


def split_of(key: str) -> Split:
    """A function's split. It depends on the key alone, so no seed or release changes it."""
    tenth = int(digest(key), 16) % 10
    return "train" if tenth < 7 else "validation" if tenth < 8 else "test"


def functions_of(tasks: TaskSet, task_id: str) -> tuple[str, ...]:
    """What a task's fix changes, each as `project:path::name`: the form that adapters record."""
    functions = tasks.entries[task_id].functions
    if not functions:
        tree = tasks.task(task_id).tree
        functions = changed_functions(tree, apply(tree, tasks.entries[task_id].fix))
    return tuple(function_key(tasks.project(task_id).name, name) for name in functions)


def check_overlap(
    trained_on: Iterable[str], tasks: TaskSet, allow: bool = False
) -> dict[str, tuple[str, ...]]:
    """Maps each overlapping task to its functions seen in training. Raises unless `allow`."""
    seen = set(trained_on)
    projects = {key.partition(":")[0] for key in seen}
    shared = {
        task_id: functions
        for task_id in tasks.entries
        if canonicalize_name(tasks.project(task_id).name) in projects
        if (functions := tuple(key for key in functions_of(tasks, task_id) if key in seen))
    }
    if shared and not allow:
        names = sorted({key for keys in shared.values() for key in keys})
        more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
        raise BadInput(
            f"{len(shared)} of {len(tasks.entries)} tasks are in functions that the adapter was "
            f"trained on: {', '.join(names[:_LISTED])}{more}. It has seen their correct code, so "
            "the score would flatter it. Use other projects, or make both sets with "
            f"`tasks mutate --split`. {FLAG} goes on, and the report will say so."
        )
    return shared
