"""The packaged sets of mined bugs, each built from its manifest on first use."""

import fcntl
from pathlib import Path

from fixloop import __version__
from fixloop.console.progress import Progress, say
from fixloop.data_gen.real.clones import find_clone
from fixloop.data_gen.real.recorder import Recorder
from fixloop.data_gen.sets.real_pinning import PinnedTask, rebuild
from fixloop.parallel.pool import in_order
from fixloop.storage.cache import section
from fixloop.storage.store import digest, open_output, read_records
from fixloop.tasks.taskset import TaskSet


def open_mined(manifest: Path) -> TaskSet:
    """Opens a set, building it if needed from the clones in $FIXLOOP_CLONES, or from GitHub."""
    name, identity = manifest.stem, digest(__version__, manifest.read_bytes())
    folder = section(name) / identity
    with folder.with_suffix(".lock").open("w") as guard:
        fcntl.flock(guard, fcntl.LOCK_EX)  # A second command waits for the first to build it.
        with open_output(folder, "tasks", {name: identity}) as output:
            if output.manifest.result is None:
                say(f"Building {name}. This is done once.")
                _build(name, [*read_records(manifest, PinnedTask)], Recorder(output, pinned=True))
    return TaskSet(folder)


def _build(name: str, pinned: list[PinnedTask], recorder: Recorder) -> None:
    clones = {repo: find_clone([repo]) for repo in sorted({each.origin.repo for each in pinned})}
    todo = [each for each in pinned if each.id not in recorder.kept]
    with Progress(name, len(pinned), len(recorder.kept)) as progress:
        for made in in_order(lambda each: rebuild(each, clones[each.origin.repo]), todo):
            recorder.add(made)
            progress.advance()
    recorder.finish(clones, "The manifest lists no task.")
