"""`tasks export --format swebench`: one row for each task."""

import json
from collections.abc import Iterator
from pathlib import Path

from fixloop.console.progress import Progress
from fixloop.errors import BadInput
from fixloop.source.git import Repository, commit_tree, create
from fixloop.source.patch import diff
from fixloop.storage.scratch import scratch
from fixloop.tasks.taskset import Origin, TaskSet


def export_rows(tasks: TaskSet, file: Path, repos: Path | None = None) -> int:
    """Writes the rows, and returns how many name a commit that no upstream repository has.

    Those commits are written to `repos`, if it is given: one repository for each project.
    """
    if file.is_dir():
        raise BadInput(f"{file} is a folder. Name a file, such as {file / 'rows.jsonl'}.")
    if repos:
        require_empty(repos)
    for path in filter(None, (file, repos)):
        make_parent(path)
    with scratch(beside=file) as staged, scratch(beside=repos) as own:
        with (staged / "rows").open("w") as out:
            # ASCII, since the harness opens the file in the locale's encoding.
            out.writelines(f"{json.dumps(row)}\n" for row in _rows(tasks, own))
        if repos:
            own.chmod(0o755)
            own.replace(repos)
        (staged / "rows").replace(file)
    return len(tasks.entries) - len(_upstream(tasks))


def _upstream(tasks: TaskSet) -> dict[str, Origin]:
    """The origins of the tasks whose tree equals an upstream commit. A redacted tree does not."""
    rewritten = tasks.result.get("rewritten", [])
    return {
        name: entry.origin
        for name, entry in tasks.entries.items()
        if entry.origin and entry.origin.base_commit and not entry.planted and name not in rewritten
    }


def require_empty(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise BadInput(f"{folder} is not an empty folder. Choose another, or delete it.")


def make_parent(path: Path) -> None:
    try:
        path.absolute().parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"Cannot create the folder {path.parent}: {error.strerror}.") from error


def _rows(tasks: TaskSet, repos: Path) -> Iterator[dict[str, str]]:
    with Progress("rows", len(tasks.entries)) as progress:
        upstream = _upstream(tasks)
        for number, entry in enumerate(tasks.entries.values()):
            task, key = tasks.task(entry.id), tasks.key(entry.id)
            lock = task.environment
            if not (origin := upstream.get(entry.id)):
                place = repos / f"{lock.name}.git"
                repository = Repository(place) if place.exists() else create(place)
                commit = commit_tree(repository, task.tree, f"task-{number}")
                origin = Origin(repo=f"fixloop/{lock.name}", base_commit=commit)
            yield {
                "instance_id": entry.id,
                "repo": origin.repo,
                "base_commit": origin.base_commit,
                "environment_setup_commit": origin.base_commit,
                "problem_statement": task.issue,
                "hints_text": "",
                "patch": key.fix,
                "test_patch": diff(task.tree, {**task.tree, **key.hidden}),
                "FAIL_TO_PASS": json.dumps(key.fail_to_pass),
                "PASS_TO_PASS": json.dumps(key.pass_to_pass),
                "created_at": origin.created_at or "1970-01-01T00:00:00+00:00",
                "version": origin.version or lock.version,
                "bug_class": entry.bug_class,
                "fixloop": lock.model_dump_json(),
            }
            progress.advance()
