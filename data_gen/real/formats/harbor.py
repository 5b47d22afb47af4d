"""`tasks export --format harbor`: one Harbor task folder for each task."""

import json
import os
import re
import shlex
from pathlib import Path

from fixloop.console.progress import Progress
from fixloop.data_gen.real.formats.export import make_parent, require_empty
from fixloop.data_gen.templating import TEMPLATES
from fixloop.judge.restoring import restored
from fixloop.runtime.environment import built_files, metadata_files
from fixloop.runtime.launcher import variables
from fixloop.runtime.packages import with_hashes
from fixloop.runtime.services import SERVICES
from fixloop.runtime.testrun import LONGEST
from fixloop.source.tree import File, Tree, pack, read_tree, write_tree
from fixloop.storage.scratch import scratch
from fixloop.storage.store import digest
from fixloop.tasks.history import git_folder
from fixloop.tasks.task import AnswerKey, EnvironmentLock, Task
from fixloop.tasks.taskset import Entry, TaskSet

_WORK = "/testbed"
_PIP_FLAGS = {"default": "--index-url", "flat": "--find-links"}
_RENDERED = ("instruction.md", "task.toml", "environment/Dockerfile")
_SCRIPTS = ("solution/solve.sh", "tests/test.sh", "tests/grade.py")
_LAUNCHERS = ("environment/launch.sh", "tests/launch.sh")
"""One for the agent, and one that the agent cannot change."""


def export_harbor(tasks: TaskSet, folder: Path) -> None:
    require_empty(folder)
    make_parent(folder)
    with scratch(beside=folder) as staged, Progress("tasks", len(tasks.entries)) as progress:
        for entry in tasks.entries.values():
            files = _files(entry, tasks.task(entry.id), tasks.key(entry.id))
            write_tree(files, staged / "tasks" / _folder_name(entry.id))
            progress.advance()
        (staged / "tasks").replace(folder)


def _folder_name(task_id: str) -> str:
    """The task id as a folder name that Harbor can also use as an image name."""
    plain = re.sub(r"[^A-Za-z0-9_.-]+", "-", task_id).strip("_.-")[:100]
    return plain if plain == task_id else f"{plain or 'task'}-{digest(task_id)[:6]}"


def _files(entry: Entry, task: Task, key: AnswerKey) -> Tree:
    lock = task.environment
    paths = [os.path.normpath(f"{_WORK}/{path}") for path in lock.import_paths]
    values = {"entry": entry, "lock": lock, "work": _WORK, "paths": paths, "seconds": LONGEST}
    launchers = _LAUNCHERS if lock.env or lock.setup or lock.services else ()
    values |= {
        "launched": bool(launchers),
        "variables": variables(lock),
        "services": [SERVICES[name] for name, _ in lock.services],
        "packages": [f"{SERVICES[name].package}={version}" for name, version in lock.services],
    }
    graded = {
        "tests": [*key.fail_to_pass, *key.pass_to_pass],
        "arguments": lock.pytest_args,
        "import_paths": lock.import_paths,
    }
    tree = {**built_files(lock, task.tree), **task.tree}
    if task.history:
        tree |= {f".git/{path}": f for path, f in read_tree(git_folder(task.history)).items()}
    return {
        **{path: File(_render(path, values)) for path in _RENDERED},
        **{path: File(_render(path, values), "100755") for path in _SCRIPTS + launchers},
        # Archives keep modes and links, and hide the project's own ignore files from Harbor.
        "environment/repo.tar": File(pack(tree)),
        "environment/metadata.tar": File(pack(metadata_files(lock))),
        **_requirement_files(lock),
        "solution/fix.patch": File(key.fix.encode()),
        "tests/judge.tar": File(pack(restored(task.tree, {}, key))),
        "tests/graded.json": File(json.dumps(graded, indent=1).encode()),
    }


def _requirement_files(lock: EnvironmentLock) -> Tree:
    """PyPI's packages, and apart from them the others, which pip must check by their hashes."""
    private = with_hashes(lock)
    hashed = {line.partition(" --hash")[0] for line in private}
    files = {"requirements": [line for line in lock.requirements if line not in hashed]}
    if private:
        places = [f"{_PIP_FLAGS.get(i.role, '--extra-index-url')} {i.url}" for i in lock.indexes]
        files["private"] = [*dict.fromkeys(places), *private]
    return {
        f"environment/{name}.txt": File("\n".join([*lines, ""]).encode())
        for name, lines in files.items()
    }


def _render(path: str, values: dict[str, object]) -> bytes:
    template = TEMPLATES.get_template(f"harbor/{Path(path).name}.jinja")
    return f"{template.render(values, toml=_toml, quote=shlex.quote)}\n".encode()


def _toml(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", r"\u007f")
