"""Opens a task set by the name that a user gives. A packaged one is built on first use."""

import fcntl
from functools import partial
from pathlib import Path

from fixloop.console.progress import Progress, say
from fixloop.parallel.pool import in_order
from fixloop.storage.cache import section
from fixloop.storage.store import digest_files, open_output
from fixloop.tasks.taskset import TASKS, Entry, TaskSet

MANIFESTS = Path(__file__).parents[1] / "manifests"


def open_tasks(name: str) -> TaskSet:
    """A packaged name always means the packaged set. A folder of that name is `./bench50`."""
    for manifest in MANIFESTS.glob("*.json"):
        if name == manifest.stem:
            return open_manifest(manifest)
    for manifest in MANIFESTS.glob("*.jsonl"):
        if name == manifest.stem:
            from fixloop.data_gen.sets.packaged_real import open_mined

            return open_mined(manifest)
    return TaskSet(Path(name))


def open_manifest(path: Path) -> TaskSet:
    from fixloop.data_gen.sets.pinning import Pinned, rebuild

    pinned = Pinned.model_validate_json(path.read_bytes())
    python, identity = pinned.python(), pinned.identity
    folder = section("packaged") / f"{path.stem}-{identity}-{python.replace('.', '')}"
    with folder.with_suffix(".lock").open("w") as guard:
        fcntl.flock(guard, fcntl.LOCK_EX)  # A second command waits for the first to build it.
        with open_output(folder, "tasks", {"manifest": identity, "python": python}) as output:
            if output.manifest.result is None:
                say(f"Building {path.stem} from its releases. This is done once.")
                done = {entry.id for entry in output.resume(TASKS, Entry)}
                count = sum(len(project.tasks) for project in pinned.projects)
                build = partial(rebuild, python=python, folder=folder)
                with Progress(path.stem, count, len(done)) as progress:
                    for entries in in_order(build, pinned.projects):
                        for entry in (entry for entry in entries if entry.id not in done):
                            output.append(TASKS, entry)
                            progress.advance()
                stored = digest_files(folder / TASKS)
                output.finish({"tasks": count, "identity": {stored: identity}})
    return TaskSet(folder)
