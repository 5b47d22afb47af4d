"""Records each commit or row as a task, or as rejected with the reason."""

from collections.abc import Iterable
from dataclasses import dataclass

from fixloop.console.escaping import printable
from fixloop.errors import BadInput
from fixloop.source.git import Repository
from fixloop.source.secrets import announce, report
from fixloop.source.tree import Tree
from fixloop.storage.store import REJECTED, Output, Record
from fixloop.tasks.history import save_history
from fixloop.tasks.projects import Project, save_project
from fixloop.tasks.taskset import TASKS, Entry, Origin, RejectedTask, history_store

_LISTED, _EVIDENCE = 8, 3000
_WITHHELD = "withheld.jsonl"


class InvalidTask(BadInput):
    """One commit or row makes no valid task. The run continues with the others."""

    def __init__(self, reason: str, evidence: str = "") -> None:
        super().__init__(reason)
        self.evidence = evidence


def rejection(name: str, error: BadInput) -> RejectedTask:
    evidence = error.evidence[-_EVIDENCE:] if isinstance(error, InvalidTask) else ""
    return RejectedTask(id=name, reason=str(error), evidence=evidence)


@dataclass(frozen=True)
class Made:
    """A valid task, with the project to store for it."""

    entry: Entry
    project: Project
    tree: Tree
    """The project's files, with the fix and the hidden tests."""
    withheld: tuple[str, ...] = ()
    """The paths that were left out of the tree or masked, as secret."""
    rewritten: bool = False
    """Whether redaction rewrote its base commit, so that the user's repository lacks it."""


class _Withheld(Record):
    id: str
    paths: tuple[str, ...]
    rewritten: bool


class Recorder:
    """Writes tasks and rejections to a task set's folder, and resumes from it."""

    def __init__(self, output: Output, pinned: bool = False) -> None:
        """A `pinned` set is a benchmark. Its bytes are fixed, so it stores no difficulty."""
        self._output, self._pinned = output, pinned
        self.kept = {entry.id: entry.origin for entry in output.resume(TASKS, Entry)}
        self.rejected = {each.id: each for each in output.resume(REJECTED, RejectedTask)}

    def add(self, result: Made | RejectedTask) -> None:
        if isinstance(result, RejectedTask):
            self._output.append(REJECTED, result)
            self.rejected[result.id] = result
        else:
            name = save_project(self._output.path, result.project, result.tree)
            if result.withheld or result.rewritten:
                paths = tuple(map(printable, result.withheld))
                row = _Withheld(id=result.entry.id, paths=paths, rewritten=result.rewritten)
                self._output.append(_WITHHELD, row)
            entry = result.entry.model_copy(update={"project": name})
            self._output.append(TASKS, entry if self._pinned else entry.with_difficulty())
            self.kept[result.entry.id] = result.entry.origin

    def finish(
        self,
        clones: dict[str, Repository],
        if_empty: str,
        keep: Iterable[str] = (),
        withheld: Iterable[str] = (),
    ) -> None:
        """Completes the task set. `clones` gives each history, by the name of its repository.

        `withheld` adds to the withheld paths that each task came with.
        """
        if not self.kept:
            raise BadInput("\n".join([if_empty, *describe([*self.rejected.values()])]))
        pasts: dict[str, list[Origin]] = {}
        for origin in self.kept.values():
            if origin and origin.history:
                pasts.setdefault(origin.repo, []).append(origin)
        for repo, origins in pasts.items():
            store = history_store(self._output.path, origins[0])
            save_history(clones[repo], [origin.base_commit for origin in origins], store)
        is_logged = (self._output.path / _WITHHELD).exists()
        rows = [*self._output.resume(_WITHHELD, _Withheld)] if is_logged else []
        announce(paths := {path for row in rows for path in row.paths})
        result = {"tasks": len(self.kept), "set_aside": len(self.rejected)}
        rewritten = sorted({row.id for row in rows if row.rewritten})
        secrets = report({*paths, *withheld}, keep) | (
            {"rewritten": rewritten} if rewritten else {}
        )
        self._output.finish({**result, **secrets})


def describe(rejected: list[RejectedTask]) -> list[str]:
    lines = [f"  {each.id}: {' '.join(each.reason.split())[:300]}" for each in rejected[:_LISTED]]
    rest = len(rejected) - _LISTED
    return lines + [f"  and {rest} more, in {REJECTED}"] * (rest > 0)
