"""Joins task sets into one, so that a run can cover several."""

import shutil
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from fixloop.errors import BadInput
from fixloop.storage.store import open_output, write_whole
from fixloop.tasks.taskset import HISTORY, TASKS, TaskSet


def join(sets: Sequence[TaskSet], folder: Path, only: Collection[str] | None = None) -> TaskSet:
    """Joins the sets into `folder`. `only` names the tasks to keep, if not all."""
    entries = [e for tasks in sets for e in tasks.entries.values() if only is None or e.id in only]
    counts = Counter(entry.id for entry in entries)
    if twice := [task_id for task_id, count in counts.items() if count > 1]:
        raise BadInput(f"The task {twice[0]} is in more than one of these sets. Name it once.")
    kinds = "+".join(sorted({tasks.sandbox for tasks in sets}))
    identity = {"joined": [tasks.digest for tasks in sets], "sandbox": kinds}
    identity |= {} if only is None else {"only": sorted(counts)}
    with open_output(folder, "tasks", identity) as output:
        if output.manifest.result is None:
            for tasks in sets:
                _copy_files(tasks, folder)
            lines = (e.model_dump_json() + "\n" for e in entries)
            write_whole(folder / TASKS, "".join(lines).encode())
            output.finish({"tasks": len(counts)} | about_secrets(sets))
    return TaskSet(folder)


def about_secrets(sets: Sequence[TaskSet]) -> dict[str, list[str]]:
    """Merges the sets' records of what was withheld, kept and masked, for `tasks check` to read."""
    return {
        key: found
        for key in ("withheld", "keep", "rewritten")
        if (found := sorted({path for tasks in sets for path in tasks.result.get(key, ())}))
    }


def _copy_files(tasks: TaskSet, folder: Path) -> None:
    """Copies projects, git packs and branches. They are content-addressed, so equal names merge."""
    for part in ("projects", HISTORY):
        for file in filter(Path.is_file, (tasks.folder / part).rglob("*")):
            copy = folder / file.relative_to(tasks.folder)
            copy.parent.mkdir(parents=True, exist_ok=True)
            if file.name in ("packed-refs", "shallow") and copy.exists():
                lines = {*copy.read_bytes().splitlines(True), *file.read_bytes().splitlines(True)}
                write_whole(copy, b"".join(sorted(lines)))
            else:
                shutil.copyfile(file, copy)
