"""`tasks import` of rows: validates each on this machine, and keeps those that hold."""

from dataclasses import dataclass
from pathlib import Path

from fixloop.config import ImportSettings
from fixloop.data_gen.folders import import_tasks, task_folders
from fixloop.data_gen.real import rows
from fixloop.data_gen.real.clones import find_clone
from fixloop.data_gen.real.instance import validate
from fixloop.data_gen.real.ledger import Ledger, Made
from fixloop.errors import BadInput
from fixloop.git import Repository
from fixloop.parallel import in_order, stays_here
from fixloop.progress import Progress
from fixloop.sandbox import SANDBOX
from fixloop.store import digest, open_output
from fixloop.taskset import SetAside, TaskSet


@dataclass(frozen=True)
class _Importer:
    clones: dict[str, Repository]
    settings: ImportSettings

    def attempt(self, row: rows.Row) -> Made | SetAside:
        try:
            return validate(row, self.clones[row.upstream], self.settings)
        except BadInput as error:
            return SetAside(id=row.instance_id, reason=str(error))


def import_any(source: str, folder: Path, settings: ImportSettings) -> TaskSet:
    """Rows or task folders, whichever `source` holds."""
    path = Path(source)
    if path.is_dir() and (task_folders(path) or not rows.row_files(path)):
        return import_tasks(path, folder, settings.environment)
    return import_rows(source, folder, settings)


def import_rows(source: str, folder: Path, settings: ImportSettings) -> TaskSet:
    """`source` is a file of rows, a folder of such files, or a data set on the Hub."""
    listed = rows.read(source, settings.split, settings.only)
    identity = settings.model_dump(exclude={"repo", "split", "only"})
    identity["rows"] = digest(*(row.model_dump_json() for row in listed))
    identity["sandbox"] = SANDBOX.kind
    with open_output(folder, "tasks", identity) as output:
        if output.manifest.result is None:
            stays_here("rows need their clones")
            names = {row.upstream: [row.upstream, row.repo] for row in listed}
            clones = {repo: find_clone(each, settings.repo) for repo, each in names.items()}
            ledger = Ledger(output)
            done = {*ledger.kept, *ledger.set_aside}
            todo = [row for row in listed if row.instance_id not in done]
            with Progress("rows", len(listed), len(listed) - len(todo)) as progress:
                for result in in_order(_Importer(clones, settings).attempt, todo):
                    ledger.add(result)
                    progress.advance(f"{len(ledger.set_aside)} set aside")
            ledger.finish(clones, f"Every row of {source} was set aside:")
    return TaskSet(folder)
