"""`real30`: thirty mined bugs, built from their manifest on first use."""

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

MANIFEST = Path(__file__).parents[1] / "manifests" / "real30.jsonl"


def open_real30(manifest: Path = MANIFEST) -> TaskSet:
    """Opens `real30`, building it if needed from the clones in $FIXLOOP_CLONES, or from GitHub."""
    identity = digest(__version__, manifest.read_bytes())
    folder = section("real30") / identity
    with folder.with_suffix(".lock").open("w") as guard:
        fcntl.flock(guard, fcntl.LOCK_EX)  # A second command waits for the first to build it.
        with open_output(folder, "tasks", {"real30": identity}) as output:
            if output.manifest.result is None:
                say("Building real30. This is done once.")
                _build([*read_records(manifest, PinnedTask)], Recorder(output, pinned=True))
    return TaskSet(folder)


def _build(pinned: list[PinnedTask], recorder: Recorder) -> None:
    clones = {repo: find_clone([repo]) for repo in sorted({each.origin.repo for each in pinned})}
    todo = [each for each in pinned if each.id not in recorder.kept]
    with Progress("real30", len(pinned), len(recorder.kept)) as progress:
        for made in in_order(lambda each: rebuild(each, clones[each.origin.repo]), todo):
            recorder.add(made)
            progress.advance()
    recorder.finish(clones, "The manifest lists no task.")
