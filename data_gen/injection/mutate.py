"""`tasks mutate`: injects bugs into projects by mutation until there are enough valid tasks."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from fixloop.config import MutateSettings
from fixloop.config.eval import Decoding
from fixloop.console.progress import Progress, say
from fixloop.data_gen.injection.balance import Balance, Pick
from fixloop.data_gen.injection.candidates import Candidate, Revert
from fixloop.data_gen.injection.drafts import Drafts
from fixloop.data_gen.injection.indirect import uses_private_names
from fixloop.data_gen.injection.inject import LEAKS, Injector, Made
from fixloop.data_gen.injection.reverts import Checkout, Reverts, find_checkout
from fixloop.data_gen.issues.rewrite import Original, rewritten
from fixloop.data_gen.project import sources
from fixloop.data_gen.project.resuming import measure_once
from fixloop.errors import BadInput
from fixloop.models.factory import Model, identify, open_model
from fixloop.parallel.pool import executor, in_order
from fixloop.sandbox import SANDBOX
from fixloop.source.git import GitError
from fixloop.source.secrets import announce, check_keep, report
from fixloop.source.tree import Tree, pack_chunks
from fixloop.storage.store import REJECTED, Output, begun_with, digest, open_output
from fixloop.tasks.projects import save_project
from fixloop.tasks.taskset import TASKS, Entry, RejectedTask, TaskSet

BATCH = 32
"""How many candidates share one start of the validator."""
_REWRITING = Decoding(turn_tokens=1024, temperature=0.7)
_WRITING_BUGS = Decoding(temperature=1.0)
_Job = tuple[int, list[Candidate], dict[str, int]]
"""A project's index, some of its candidates, and how many tasks of each class are wanted."""


def mutate(settings: MutateSettings, folder: Path) -> TaskSet:
    """Builds a task set, balanced over projects and bug classes.

    The same seed gives the same set.
    """
    begun = begun_with(folder)
    is_older = bool(begun) and "mix" not in begun  # Begun when the easy mix was the only one.
    if is_older and "mix" not in settings.model_fields_set:
        settings = settings.model_copy(update={"mix": "easy"})
    copies = [sources.copy_source(source, settings.keep) for source in settings.sources]
    projects = [(name, copy.tree) for name, copy in copies]
    check_keep(settings.keep, (path for _, tree in projects for path in tree))
    withheld = {path for _, copy in copies for path in copy.withheld}
    announce(withheld)
    checkouts = _checkouts(settings, begun.get("history", {}))
    identity = settings.model_dump(exclude={"mix"} if is_older and settings.mix == "easy" else None)
    identity |= {
        "classes": settings.wanted_classes,
        "sources": [f"{name} {digest(pack_chunks(tree))}" for name, tree in projects],
        "rewrite": settings.rewrite and identify(settings.rewrite),
        "bug_model": settings.bug_model and identify(settings.bug_model),
        "history": {str(at): checkout.head for at, checkout in checkouts.items()} or None,
        "sandbox": SANDBOX.kind,
    }
    with open_output(folder, "tasks", identity) as output, ExitStack() as stack:
        if output.manifest.result is None:
            choice, author = settings.rewrite, settings.bug_model
            model = writer = None
            if author:
                writer = stack.enter_context(open_model(author, _WRITING_BUGS))
            if choice:  # One card may not hold two copies of a model.
                is_open = choice == author
                model = writer if is_open else stack.enter_context(open_model(choice, _REWRITING))
            named = zip(settings.sources, projects, strict=True)
            injectors = list(in_order(lambda p: _prepare(p[0], *p[1], settings, folder), named))
            reverts = {}
            for at, checkout in checkouts.items():
                project = injectors[at].baseline.project
                reverts[at] = Reverts(
                    checkout, project.name, project.source, copies[at][1], settings
                )
            drafts = Drafts(reverts, writer, settings.seed)
            fill(output, injectors, settings, model, withheld=withheld, drafts=drafts)
    return TaskSet(folder)


def _checkouts(settings: MutateSettings, begun_at: dict[str, Any]) -> dict[int, Checkout]:
    """The histories to revert commits from, by the source's index. A resumed set keeps its own.

    A URL's whole history is cloned only if the class is asked for by name.
    """
    found: dict[int, Checkout] = {}
    if "reverted_commit" not in settings.wanted_classes:
        return found
    for at, source in enumerate(settings.sources):
        if not sources.is_published(source) and (settings.classes or Path(source).is_dir()):
            try:
                if checkout := find_checkout(source, begun_at.get(str(at))):
                    found[at] = checkout
            except GitError as error:
                say(f"No commit of {sources.describe(source)} can be reverted. {error}")
    if settings.classes and not found:
        raise BadInput("reverted_commit needs a git history: give a clone's folder or a git URL.")
    return found


def _prepare(
    source: str, name: str, tree: Tree, settings: MutateSettings, folder: Path
) -> Injector:
    baseline = measure_once(folder, tree, name, settings, sources.describe(source))
    say(baseline.summary())
    return Injector(baseline, save_project(folder, baseline.project, tree), settings)


def fill(
    output: Output,
    injectors: Sequence[Injector],
    settings: MutateSettings,
    model: Model | None = None,
    objection: Callable[[Made], str | None] = lambda made: None,
    withheld: Iterable[str] = (),
    drafts: Drafts | None = None,
) -> None:
    """Adds tasks until the folder is complete.

    `objection` may give a reason to drop a valid one.
    """
    stored: dict[str, Made | RejectedTask] = {
        row.id: row for row in output.resume(REJECTED, RejectedTask)
    }
    stored |= {entry.id: Made(entry) for entry in output.resume(TASKS, Entry)}
    done = sum(isinstance(row, Made) for row in stored.values())
    at_once = _look_ahead(settings.count - done, 1, len(injectors))
    with Progress("tasks", settings.count, done, at_once) as progress:
        for row in _search(injectors, settings, stored, model, objection, drafts or Drafts()):
            output.append(*((TASKS, row.entry) if isinstance(row, Made) else (REJECTED, row)))
            if isinstance(row, Made):
                progress.advance()
    _finish(output, settings, withheld)


def _search(
    injectors: Sequence[Injector],
    settings: MutateSettings,
    stored: dict[str, Made | RejectedTask],
    model: Model | None,
    objection: Callable[[Made], str | None],
    drafts: Drafts,
) -> Iterator[Made | RejectedTask]:
    """Yields the result of each candidate that is not in `stored`, until there are enough tasks."""
    trees = [injector.baseline.tree for injector in injectors]
    found = [injector.candidates() + drafts.of(at) for at, injector in enumerate(injectors)]
    balance = Balance(found, settings.two_bug_share)
    ahead: dict[str, Made | RejectedTask] = {}
    with closing(executor(partial(_attempt, injectors), portable=True)) as pool:
        while balance.total < settings.count and (pick := balance.next()):
            name = pick.candidate.id
            if name not in stored and name not in ahead:
                tasks = _look_ahead(settings.count - balance.total, pool.workers, len(trees))
                written = drafts.write([pick, *balance.likely(tasks, ahead)], trees)
                ahead |= {row.id: row for row in written if isinstance(row, RejectedTask)}
                likely = [each for each in written if isinstance(each, Pick)]
                due = balance.due(tasks)
                jobs = [(job[0], pool.submit(job)) for job in _jobs(likely, due, pool.workers)]
                results = [(row, trees[at]) for at, job in jobs for row in job.result()]
                made = [(row, tree) for row, tree in results if isinstance(row, Made)]
                tasks_made = (
                    rewrite_issues(model, made, settings.seed) if model else [r for r, _ in made]
                )
                ahead |= {row.id: row for row, _ in results if isinstance(row, RejectedTask)}
                ahead |= {row.entry.id: row for row in tasks_made}
            if not (row := stored.pop(name, None)):
                row = ahead.pop(name)
                if isinstance(row, Made):
                    row = _labelled(row)
                    if first := balance.repeated_by(row.entry):
                        row = RejectedTask(
                            id=name, reason="it is a duplicate", evidence=f"of {first}"
                        )
                    elif reason := _beyond_symptom(row.entry, settings) or objection(row):
                        row = RejectedTask(id=name, reason=reason, evidence=row.entry.issue)
                yield row
            balance.record(pick, row.entry if isinstance(row, Made) else None)


def _look_ahead(wanted: int, workers: int, projects: int) -> int:
    """How many of the tasks that are still wanted to try for at once.

    Each result changes the later picks, so some tries are wasted. But starting a project's
    validator costs more than most bugs do.
    """
    return min(wanted, max(wanted // 2, 2 * workers), BATCH * max(workers, projects) // 2)


def _labelled(made: Made) -> Made:
    """Adds the task's difficulty and, for a reverted commit, its origin."""
    assert made.bug
    bug, entry = made.bug.candidate.mutations[0], made.entry.with_difficulty()
    origin = bug.origin if isinstance(bug, Revert) else None
    return replace(made, entry=entry.model_copy(update={"origin": origin}))


def _beyond_symptom(entry: Entry, settings: MutateSettings) -> str | None:
    """Why a task does not belong in a `symptom_only` set, or None."""
    if settings.symptom_only and entry.measured().names_function:
        return "its issue names the faulty function"
    if settings.symptom_only and uses_private_names(entry.reproducer or ""):
        return "its issue uses private names"
    return None


def rewrite_issues(model: Model, tasks: Sequence[tuple[Made, Tree]], seed: int) -> list[Made]:
    """Has a model rewrite the issues of new tasks, each given with its project's tree."""
    texts = rewritten(model, [original_issue(*task) for task in tasks], seed)
    results = []
    for (made, _), text in zip(tasks, texts, strict=True):
        update = {"issue": text, "rewritten": text != made.entry.issue}
        results.append(replace(made, entry=made.entry.model_copy(update=update)))
    return results


def original_issue(made: Made, fixed: Tree) -> Original:
    assert made.bug
    entry, candidate = made.entry, made.bug.candidate
    buggy = candidate.put_in(fixed)
    return Original(entry.id, entry.issue, made.bug.told, buggy, fixed, entry.functions)


def _jobs(picks: Sequence[Pick], due: Counter[tuple[str, int]], workers: int) -> Iterator[_Job]:
    size = min(BATCH, -(-len(picks) // workers))
    for project in dict.fromkeys(pick.project for pick in picks):
        own = [candidate for at, candidate in picks if at == project]
        wanted = {name: count for (name, at), count in due.items() if at == project}
        for start in range(0, len(own), size):
            yield project, own[start : start + size], wanted


def _attempt(injectors: Sequence[Injector], job: _Job) -> list[Made | RejectedTask]:
    return injectors[job[0]].attempt(*job[1:])


def _finish(output: Output, settings: MutateSettings, withheld: Iterable[str]) -> None:
    kept = [entry.rewritten for entry in output.resume(TASKS, Entry)]
    reasons, leak = Counter[str](), ""
    for row in output.resume(REJECTED, RejectedTask):
        reasons[row.reason] += 1
        if row.reason == LEAKS and not leak:
            leak = row.evidence
    listed = "; ".join(f"{reason} ({count})" for reason, count in reasons.most_common())
    if leak:
        say(f"Left out the tasks that leak. {leak}")
    if not kept:
        cause = listed or "no function has a place for one, with these classes and this split"
        raise BadInput(f"No injected bug made a valid task: {cause}.")
    if reasons:
        say(f"Dropped {reasons.total()} bugs: {listed}.")
    if settings.rewrite:
        say(f"The model's text passed the check for {sum(kept)} of {len(kept)} issues.")
    if len(kept) < settings.count:
        say(f"Only {len(kept)} of {settings.count} tasks are valid: no bug is left to try.")
    output.finish({"tasks": len(kept), "dropped": dict(reasons)} | report(withheld, settings.keep))
