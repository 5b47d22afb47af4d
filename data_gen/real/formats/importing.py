"""`tasks import` of SWE-bench rows: validates each on this machine, and keeps the valid ones."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fixloop.config import ImportSettings
from fixloop.console.progress import Progress
from fixloop.data_gen.real.clones import find_clone
from fixloop.data_gen.real.formats import rows
from fixloop.data_gen.real.formats.folders import import_tasks, task_folders
from fixloop.data_gen.real.formats.instance import commit_of, validate
from fixloop.data_gen.real.recorder import InvalidTask, Made, Recorder, rejection
from fixloop.errors import BadInput, MachineFault
from fixloop.parallel.pool import in_order, stays_here
from fixloop.sandbox import SANDBOX
from fixloop.source.git import Repository
from fixloop.source.secrets.past import Past, redact_history
from fixloop.storage.scratch import scratch
from fixloop.storage.store import digest, open_output
from fixloop.tasks.taskset import RejectedTask, TaskSet


@dataclass(frozen=True)
class _Importer:
    clones: dict[str, Repository]
    settings: ImportSettings
    pasts: dict[str, Past]

    def attempt(self, row: rows.Row) -> Made | RejectedTask:
        if not row.is_python:
            return RejectedTask(id=row.instance_id, reason=f"it is in {row.language}, not Python")
        try:
            clone, past = self.clones[row.upstream], self.pasts.get(row.upstream)
            return validate(row, clone, self.settings, past)
        except BadInput as error:
            return rejection(row.instance_id, error)


def import_any(source: str, folder: Path, settings: ImportSettings) -> TaskSet:
    """Imports rows or task folders, whichever `source` holds."""
    path = Path(source)
    if path.is_dir() and (task_folders(path) or not rows.row_files(path)):
        return import_tasks(path, folder, settings.environment)
    return import_rows(source, folder, settings)


def import_rows(source: str, folder: Path, settings: ImportSettings) -> TaskSet:
    """Imports rows from a file, a folder of such files, or a data set on the Hub."""
    listed = rows.read(source, settings.split, settings.only)
    identity = settings.model_dump(exclude={"repo", "split", "only"})
    identity["rows"] = digest(*(row.model_dump_json() for row in listed))
    identity["sandbox"] = SANDBOX.kind
    with open_output(folder, "tasks", identity) as output, scratch() as staged:
        if output.manifest.result is None:
            stays_here("rows need their clones")
            recorder = Recorder(output)
            done = {*recorder.kept, *recorder.rejected}
            python = [row for row in listed if row.is_python]
            clones, faults = _clones(python, settings.repo, recorder.kept)
            cloned = [row for row in python if row.upstream in clones]
            pasts = _pasts(cloned, clones, settings, staged) if settings.history else {}
            waiting = [row for row in listed if row.instance_id not in done]
            todo = [row for row in waiting if not (row.is_python and row.upstream in faults)]
            with Progress("rows", len(listed), len(listed) - len(todo)) as progress:
                for result in in_order(_Importer(clones, settings, pasts).attempt, todo):
                    recorder.add(result)
                    progress.advance(f"{len(recorder.rejected)} rejected")
            if faults and not recorder.kept:  # Not stored, so that the same command tries again.
                raise next(iter(faults.values()))
            for row in waiting:
                if row.is_python and (fault := faults.get(row.upstream)):
                    recorder.add(RejectedTask(id=row.instance_id, reason=str(fault)))
            redacted = {repo: past.repository for repo, past in pasts.items()}
            if_empty = f"Every row of {source} was rejected:"
            recorder.finish(redacted, if_empty, settings.environment.keep)
    return TaskSet(folder)


def _clones(
    listed: Sequence[rows.Row], given: str | None, kept: Collection[str]
) -> tuple[dict[str, Repository], dict[str, BadInput | MachineFault]]:
    """Each repository's clone, or why there is none. One that already gave tasks must be found."""
    clones: dict[str, Repository] = {}
    faults: dict[str, BadInput | MachineFault] = {}
    needed = {row.upstream for row in listed if row.instance_id in kept}
    for repo, row in {row.upstream: row for row in listed}.items():
        try:
            clones[repo] = find_clone([repo, row.repo], given)
        except (BadInput, MachineFault) as fault:
            if repo in needed:
                raise
            faults[repo] = fault
    return clones, faults


def _pasts(
    listed: Sequence[rows.Row],
    clones: dict[str, Repository],
    settings: ImportSettings,
    folder: Path,
) -> dict[str, Past]:
    """Each repository's history up to its rows' commits, without secrets."""
    heads: dict[str, list[str]] = {}
    for row in listed:
        if not row.injects:
            with suppress(InvalidTask):  # The row is rejected later, when it is validated.
                commit = commit_of(row, clones[row.upstream])
                heads.setdefault(row.upstream, []).append(commit)
    keep = settings.environment.keep
    return {
        repo: redact_history(clones[repo], commits, keep, folder / digest(repo))
        for repo, commits in heads.items()
    }
