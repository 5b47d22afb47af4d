"""`tasks mine`: turns a repository's fix commits into tasks, newest first."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from fixloop.config import MineSettings
from fixloop.console.escaping import printable
from fixloop.console.progress import Progress, say
from fixloop.data_gen.real.clones import slug_of
from fixloop.data_gen.real.mining.commits import bug_of, candidates
from fixloop.data_gen.real.mining.kinds import kind_of
from fixloop.data_gen.real.mining.trial import Miner
from fixloop.data_gen.real.recorder import Made, Recorder
from fixloop.errors import BadInput
from fixloop.parallel.pool import in_order, stays_here
from fixloop.sandbox import SANDBOX
from fixloop.source.git import Commit, Repository, open_repository, public_url
from fixloop.source.patch.diff import added_lines
from fixloop.source.secrets import announce, check_keep
from fixloop.source.secrets.past import Past, redact_history
from fixloop.storage.scratch import scratch
from fixloop.storage.store import MANIFEST, digest, open_output
from fixloop.tasks.taskset import RejectedTask, TaskSet

_PATHS = 10


def mine(source: str, folder: Path, settings: MineSettings) -> TaskSet:
    """Mines tasks from a clone's folder or a git URL, using its history without secrets."""
    # A resumed run uses the same commits as the run that it resumes.
    repository = open_repository(source, refresh=not (folder / MANIFEST).exists())
    if not (head := repository.resolve(settings.rev)):
        raise BadInput(f"{public_url(source)} has no commit {settings.rev!r}.")
    repo, keep = slug_of(source, repository), settings.environment.keep
    with scratch() as staged:
        past = redact_history(repository, [head], keep, staged)
        check_keep(keep, past.paths)
        announce(past.redactor.withheld)
        head = past.id_of(head)
        identity = settings.model_dump() | {"repo": repo, "rev": head, "sandbox": SANDBOX.kind}
        with open_output(folder, "tasks", identity) as output:
            if output.manifest.result is None:
                _mine(Recorder(output), Miner(past.repository, repo, settings), past, head)
    return TaskSet(folder)


def _mine(recorder: Recorder, miner: Miner, past: Past, head: str) -> None:
    stays_here("commits need their clone")
    settings = miner.settings
    _fill(recorder, miner, head, {new: old for old, new in past.rewritten.items()})
    recorder.finish(
        {miner.repo: miner.repository},
        f"None of the last {settings.last} commits of {miner.repo} makes a task. One must fix "
        "a bug, and change both source and tests. --last looks further back.",
        settings.environment.keep,
        past.redactor.withheld,
    )
    if (kept := len(recorder.kept)) < settings.count:
        say(f"Only {kept} of {settings.count} tasks are valid. --last looks further back.")


def _fill(recorder: Recorder, miner: Miner, head: str, old_ids: dict[str, str]) -> None:
    """Tries commits until there are enough tasks.

    `old_ids` maps each rewritten commit to its id in the user's clone, which reports use.
    """
    count = miner.settings.count
    tried = {
        *recorder.rejected,
        *(origin.fix_commit for origin in recorder.kept.values() if origin),
    }
    sorted_out = _sorted_out(miner.repository, head, miner.settings.last, old_ids)
    untried = (each for each in sorted_out if old_ids.get(each[0].id, each[0].id) not in tried)

    def attempt(each: tuple[Commit, str | None]) -> Made | RejectedTask:
        commit, reason = each
        own_id = old_ids.get(commit.id, commit.id)
        result = RejectedTask(id=own_id, reason=reason) if reason else miner.attempt(commit, own_id)
        if isinstance(result, RejectedTask):
            evidence = f"{_summary(miner.repository, commit)}\n{result.evidence}".strip()
            return result.model_copy(update={"evidence": evidence})
        return replace(result, rewritten=commit.parents[0] in old_ids)

    with Progress("tasks", count, len(recorder.kept)) as progress:
        # Try no more commits at once than there are tasks still wanted, so no work is wasted.
        while batch := list(islice(untried, count - len(recorder.kept))):
            for result in in_order(attempt, batch):
                recorder.add(result)
                if isinstance(result, Made):
                    progress.advance(f"{len(recorder.rejected)} commits rejected")


def _summary(repository: Repository, commit: Commit) -> str:
    paths = sorted(repository.changed_paths(commit.parents[0], commit.id))
    listed = ", ".join(paths[:_PATHS]) + f" and {len(paths) - _PATHS} more" * (len(paths) > _PATHS)
    subject = commit.message.partition("\n")[0]
    return f"{printable(subject)}\nIt changes {printable(listed)}."


def _sorted_out(
    repository: Repository, head: str, last: int, old_ids: dict[str, str]
) -> Iterator[tuple[Commit, str | None]]:
    """Yields each commit, with the reason if its code or message already rules it out."""
    seen: dict[str, str] = {}
    for commit in candidates(repository, head, last):
        try:
            bug = bug_of(repository, commit.parents[0], commit.id)
        except BadInput as error:
            yield commit, str(error)
            continue
        new_tests = "\n".join(added_lines(bug.buggy, bug.before))
        change = digest(*added_lines(bug.buggy, bug.fixed), "", *added_lines(bug.fixed, bug.buggy))
        if (kind := kind_of(commit.message, bug.buggy, bug.fixed, new_tests)) != "fix":
            yield commit, f"not a fix: {kind}"
        elif seen.setdefault(change, commit.id) != commit.id:
            same = old_ids.get(seen[change], seen[change])
            yield commit, f"the same fix as {same}"
        else:
            yield commit, None
