"""Turns one SWE-bench or SWE-smith row into a valid task, or gives the reason for rejecting it."""

from functools import partial

from pydantic import ValidationError

from fixloop.audit.leaks.tasks import answer_of, history_leaks
from fixloop.config import ImportSettings, Overrides
from fixloop.console.escaping import one_line
from fixloop.console.progress import say
from fixloop.data_gen.project.baseline import Baseline, Settled, patience, settle
from fixloop.data_gen.project.flaky import with_stable_ids
from fixloop.data_gen.project.metadata import licence_of
from fixloop.data_gen.real.bug import Bug, divide
from fixloop.data_gen.real.dating import as_of
from fixloop.data_gen.real.formats.ids import files_of
from fixloop.data_gen.real.formats.listed import Listed, match
from fixloop.data_gen.real.formats.rows import Row
from fixloop.data_gen.real.issue import issue_for
from fixloop.data_gen.real.recorder import InvalidTask, Made
from fixloop.data_gen.real.runs import failing_before, project_of
from fixloop.runtime.environment import build
from fixloop.runtime.packages import without_login
from fixloop.runtime.testrun import is_test_module, run_tests
from fixloop.source.git import GitError, Repository
from fixloop.source.patch import PatchError, apply_parts, changed_paths, repair_line_endings
from fixloop.source.secrets import Redactor
from fixloop.source.secrets.past import Past
from fixloop.source.tree import File, Tree, check_paths, in_clutter
from fixloop.storage.validation import explain
from fixloop.tasks.projects import Project
from fixloop.tasks.task import AnswerKey, EnvironmentLock, History, Task
from fixloop.tasks.taskset import Origin


def validate(
    row: Row, repository: Repository, settings: ImportSettings, past: Past | None = None
) -> Made:
    """Validates a row by running its tests.

    `past` is the repository's history without secrets. A task's history comes only from it.
    """
    commit = commit_of(row, repository)
    redactor = past.redactor.copy() if past else Redactor(settings.environment.keep)
    given = _bug(row, repository, repository.tree(commit))
    bug = given.redacted(redactor)
    base = past.id_of(commit) if past else commit
    baseline, listed = _baseline(row, bug, repository, commit, settings)
    failing = failing_before(bug, baseline)
    if listed.deciding.isdisjoint(failing):
        reason = "its FAIL_TO_PASS tests pass here without the fix, or flake with it"
        raise InvalidTask(reason, f"Only these fail without it: {', '.join([*failing][:10])}")
    statement = redactor.text(row.problem_statement).replace("\r\n", "\n").strip()
    told = {"issue": statement, "reproducer": None}
    if not told["issue"]:  # Many of SWE-smith's rows have none.
        if not row.injects:
            say(one_line(f"{row.instance_id} has no problem_statement, so one is generated."))
        told = vars(issue_for(bug, baseline, failing, row.instance_id))
    entry = bug.entry(id=row.instance_id, fail_to_pass=tuple(failing), **told)
    origin = Origin(
        repo=row.upstream,
        base_commit="" if row.injects else base,
        created_at=row.created_at,
        version=row.version,
        left_out=listed.left_out,
    )
    if past and not row.injects:
        history = History(past.repository.folder, base)
        task = Task(entry.id, "", bug.buggy, baseline.project.environment, history=history)
        answer = answer_of(task, AnswerKey(entry.fix, bug.hidden, entry.fail_to_pass, ()))
        origin = origin.model_copy(update={"history": not history_leaks(task, answer)})
    update = {"origin": origin, "bug_class": row.bug_class or entry.bug_class}
    project = project_of(bug, baseline, surveyed=False)
    rewritten = base != commit or bug.buggy != given.buggy
    withheld = tuple(sorted(redactor.withheld))
    return Made(entry.model_copy(update=update), project, bug.after, withheld, rewritten)


def commit_of(row: Row, repository: Repository) -> str:
    names = [row.commit, row.base_commit]
    if row.injects:  # SWE-smith's mirror has one commit, and on it a branch for each row.
        names += [row.instance_id, f"origin/{row.instance_id}"]
        names += ["HEAD"]  # A guess: the row is kept only if its patch applies and its tests pass.
    for name in filter(None, names):
        if found := repository.resolve(name):
            is_branch = name.removeprefix("origin/") == row.instance_id
            return repository.commits("--max-parents=0", found)[0].id if is_branch else found
    raise InvalidTask(
        f"the clone of {row.upstream} has no commit {row.commit}. Fetch all its history"
    )


def _bug(row: Row, repository: Repository, tree: Tree) -> Bug:
    applied = partial(_applied, row, repository)
    if row.injects:
        buggy = applied(tree, row.patch, "patch")
        hidden = {path: tree[path] for path in sorted(files_of(row.fail_to_pass, tree))}
        before, after = ({p: f for p, f in t.items() if p not in hidden} for t in (buggy, tree))
        return Bug(before, after, hidden)
    tested = applied(tree, row.test_patch or "", "test_patch")
    tests = changed_paths(tree, tested)
    return divide(tree, applied(tested, row.patch, "patch"), tests.__contains__)


def _applied(row: Row, repository: Repository, tree: Tree, patch: str, name: str) -> Tree:
    """Applies a row's patch. A binary file that it only names comes from the clone, by its hash."""
    try:
        patched, left_out = apply_parts(tree, repair_line_endings(patch, tree))
    except PatchError as error:
        raise InvalidTask(f"its {name} does not apply. {error}") from error
    files = dict(patched)
    for part in left_out:
        change = part.change
        if (
            change.new
            and not in_clutter(change.new)
            and (data := _blob(repository, change.new_blob))
        ):
            old = None if change.is_copy else files.pop(change.old or "", None)
            files[change.new] = File(data, change.mode or (old.mode if old else "100644"))
        else:
            say(
                one_line(
                    f"{row.instance_id}: its {name} is used without {part.path}, {part.reason}."
                )
            )
    check_paths(files)
    return files


def _blob(repository: Repository, name: str) -> bytes | None:
    try:
        return repository.run("cat-file", "blob", name)
    except GitError:
        return None


def _baseline(
    row: Row, bug: Bug, repository: Repository, commit: str, settings: ImportSettings
) -> tuple[Baseline, Listed]:
    tree = bug.after
    if not row.fail_to_pass:
        raise InvalidTask("its FAIL_TO_PASS is empty")
    files = files_of((*row.fail_to_pass, *row.pass_to_pass), tree, bug.hidden)
    files = files or {*filter(is_test_module, bug.hidden)}
    built, first = _settled(row, tree, files, as_of(repository, commit, tree, settings.environment))
    first = with_stable_ids(built, tree, first)
    listed = match(row, tree, bug.hidden, first, settings.drop_failing)
    limit = patience(first.seconds)
    second = run_tests(built, tree, files, listed.tests, limit, parameters=True, pristine=tree)
    if not second.complete:
        raise InvalidTask("with its own fix, its tests do not finish", second.output)
    unreliable = {*first.failed, *(listed.tests - second.passed)}
    project = Project(
        name=built.lock.name,
        environment=built.lock,
        passing=tuple(sorted(second.passed)),
        unreliable=tuple(sorted(unreliable)),
        source=row.upstream,
        licence=licence_of(tree),
    )
    return Baseline(project, tree, built, second.parameters, second.seconds, {}), listed


def _settled(row: Row, tree: Tree, files: set[str], overrides: Overrides) -> Settled:
    if not row.fixloop:
        return settle(tree, row.upstream.rpartition("/")[2], overrides, files)
    try:
        lock = EnvironmentLock.model_validate_json(row.fixloop)
    except ValidationError as error:
        raise InvalidTask(f"its `fixloop` field is not a lock: {explain(error)}") from error
    requirements = tuple(map(without_login, lock.requirements))
    built = build(lock.model_copy(update={"requirements": requirements}))
    return Settled(built, run_tests(built, tree, files))
