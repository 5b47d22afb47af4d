"""Opens a task set by the name that a user gives. A packaged one is built on first use."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from fixloop import __version__
from fixloop.console.progress import Progress, say
from fixloop.parallel.pool import in_order
from fixloop.storage.cache import locked, section
from fixloop.storage.store import Output, digest, digest_files, open_output, read_records
from fixloop.tasks.taskset import TASKS, Entry, TaskSet

MANIFESTS = Path(__file__).parents[1] / "manifests"


def open_tasks(name: str) -> TaskSet:
    """A packaged name always means the packaged set. A folder of that name is `./bench50`."""
    openers = {".json": open_injected, ".jsonl": open_mined}
    for manifest in MANIFESTS.iterdir():
        if name == manifest.stem:
            return openers[manifest.suffix](manifest)
    return TaskSet(Path(name))


def open_injected(manifest: Path) -> TaskSet:
    """Opens a set of injected bugs, which is built from its projects' releases."""
    from fixloop.data_gen.sets.pinning import Pinned, rebuild

    pinned = Pinned.model_validate_json(manifest.read_bytes())
    name, python, identity = manifest.stem, pinned.python(), pinned.identity
    folder = section("packaged") / f"{name}-{identity}-{python.replace('.', '')}"

    def build(output: Output) -> None:
        done = {entry.id for entry in output.resume(TASKS, Entry)}
        count = sum(len(project.tasks) for project in pinned.projects)
        with Progress(name, count, len(done)) as progress:
            for entries in in_order(
                partial(rebuild, python=python, folder=folder), pinned.projects
            ):
                for entry in (entry for entry in entries if entry.id not in done):
                    output.append(TASKS, entry)
                    progress.advance()
        output.finish({"tasks": count, "identity": {digest_files(folder / TASKS): identity}})

    return _built_once(name, folder, {"manifest": identity, "python": python}, build)


def open_mined(manifest: Path) -> TaskSet:
    """Opens a set of mined bugs, which is built from the clones in $FIXLOOP_CLONES, or GitHub."""
    from fixloop.data_gen.real.clones import find_clone
    from fixloop.data_gen.real.recorder import Recorder
    from fixloop.data_gen.sets.real_pinning import PinnedTask, rebuild

    name, identity = manifest.stem, digest(__version__, manifest.read_bytes())

    def build(output: Output) -> None:
        pinned, recorder = [*read_records(manifest, PinnedTask)], Recorder(output, pinned=True)
        repos = sorted({each.origin.repo for each in pinned})
        clones = {repo: find_clone([repo]) for repo in repos}
        todo = [each for each in pinned if each.id not in recorder.kept]
        with Progress(name, len(pinned), len(recorder.kept)) as progress:
            for made in in_order(lambda each: rebuild(each, clones[each.origin.repo]), todo):
                recorder.add(made)
                progress.advance()
        recorder.finish(clones, "The manifest lists no task.")

    return _built_once(name, section(name) / identity, {name: identity}, build)


def _built_once(
    name: str, folder: Path, identity: dict[str, str], build: Callable[[Output], None]
) -> TaskSet:
    with locked(folder), open_output(folder, "tasks", identity) as output:
        if output.manifest.result is None:
            say(f"Building {name}. This is done once.")
            build(output)
    return TaskSet(folder)
