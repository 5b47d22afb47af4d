"""Compiles the changed Python files, with the project's own interpreter."""

import json

from fixloop.runtime.workspace import Workspace, stable
from fixloop.source.patch import changed_paths
from fixloop.source.tree import File, Tree


def syntax_errors(workspace: Workspace) -> list[str]:
    """One line for each changed file that does not compile."""
    tree = workspace.tree
    changed = changed_paths(workspace.task.tree, tree)
    return compile_errors(workspace, {path: tree[path] for path in changed if path in tree})


def compile_errors(workspace: Workspace, given: Tree) -> list[str]:
    """One line for each of the files that is Python, and does not compile."""
    files = {path: file for path, file in given.items() if _is_code(path, file)}
    if not files:
        return []
    request = {"request.json": json.dumps([*files])}
    result = workspace.environment.run("fixloop_compile", files, request)
    if result.exit_code == 0 and not result.exceeded:
        return []
    return stable(result.output, workspace.environment).splitlines() or ["The compiler stopped."]


def _is_code(path: str, file: File) -> bool:
    if file.mode == "120000":
        return False
    first_line = file.data.partition(b"\n")[0]
    return path.endswith((".py", ".pyw")) or (first_line[:2] == b"#!" and b"python" in first_line)
