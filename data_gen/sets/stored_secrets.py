"""Finds the secrets that a stored task set holds, by the rule that keeps them out of new ones."""

from functools import cache
from pathlib import Path

from fixloop.data_gen.project.sources import is_published
from fixloop.data_gen.sets.packaged import MANIFESTS
from fixloop.data_gen.sets.real_pinning import PinnedTask
from fixloop.source.git import Repository
from fixloop.source.patch import apply
from fixloop.source.secrets import Redactor
from fixloop.source.secrets.past import redact_history
from fixloop.source.tree import File
from fixloop.storage.scratch import scratch
from fixloop.storage.store import read_records
from fixloop.tasks.taskset import TaskSet


def stored_secrets(tasks: TaskSet) -> dict[str, list[str]]:
    """Maps each task to the places that hold a secret.

    A file that the user kept is not reported.
    """
    keep = tasks.result.get("keep", [])
    public = {
        pinned.origin.fix_commit
        for manifest in MANIFESTS.glob("*.jsonl")
        for pinned in read_records(manifest, PinnedTask)
    }
    holds_secret = cache(Redactor(keep).learn)

    @cache
    def in_history(store: Path) -> list[str]:
        repository = Repository(store)
        heads = repository.lines("for-each-ref", "--format=%(objectname)", "refs/heads")
        with scratch() as folder:
            paths = (
                redact_history(repository, heads, keep, folder).redactor.withheld if heads else ()
            )
        return [f"{path}, in the history" for path in sorted(paths)]

    found = {}
    for name, entry in tasks.entries.items():
        is_packaged = entry.origin and entry.origin.fix_commit in public
        if is_packaged or is_published(tasks.project(name).source):
            continue
        task, key = tasks.task(name), tasks.key(name)
        texts = {"the issue": task.issue, "the lock": "\n".join(task.environment.requirements)}
        files = {place: File(text.encode(errors="replace")) for place, text in texts.items()}
        trees = (task.tree, apply(task.tree, key.fix), key.hidden, files)
        paths = {path for tree in trees for path, file in tree.items() if holds_secret(path, file)}
        found[name] = sorted(paths) + (in_history(task.history.store) if task.history else [])
    return found
