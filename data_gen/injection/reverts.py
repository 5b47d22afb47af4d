"""Makes bugs by undoing a project's real commits on today's tree.

The task gets no history and no changelog, since either would describe the fix.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from fixloop.config import MutateSettings
from fixloop.data_gen.injection.candidates import Candidate, Revert, Unusable, is_in_split
from fixloop.data_gen.project.layout import source_files
from fixloop.data_gen.real.mining.kinds import kind_of
from fixloop.runtime.testrun import is_test_file
from fixloop.source.git import GitError, Repository, is_url, open_repository, run_git
from fixloop.source.patch import diff
from fixloop.source.patch.footprint import footprint
from fixloop.source.secrets import Redacted
from fixloop.source.secrets.names import is_for_credentials
from fixloop.source.tree import File, Tree
from fixloop.storage.scratch import scratch
from fixloop.storage.store import digest
from fixloop.tasks.overlap import changed_functions
from fixloop.tasks.taskset import Origin

COMMITS = 500
"""How many of the newest commits to the project's Python files are tried."""
MOST_FILES, MOST_LINES = 6, 200
_CHANGELOG = re.compile(
    r"(?i)(^|/)(change[-_]?(log|s)|history|news|releases?([-_]?notes)?|whats[-_]?new)"
    r"(\.(md|rst|txt)|(\.d|fragments)?/([^/]*\.(md|rst)|\d+\.(bug)?fix$|\d+\.feature$)|$)"
)


class Checkout(NamedTuple):
    """Where a project's history is."""

    repository: Repository
    prefix: str
    """The project's folder in the repository, with a final slash. Empty for the root."""
    head: str


def find_checkout(source: str, head: str | None = None) -> Checkout | None:
    """The history of a folder or a git URL, up to `head` if it has that. None if there is none."""
    folder = Path(source).resolve()
    if folder.is_dir() and any((top / ".git").exists() for top in (folder, *folder.parents)):
        asked = ["-C", source, "rev-parse", "--absolute-git-dir", "--show-prefix"]
        git_folder, prefix, *_ = [*os.fsdecode(run_git(*asked, trusted=True)).splitlines(), ""]
        repository = Repository(Path(git_folder))
    elif is_url(source):
        repository, prefix = open_repository(source, refresh=True), ""
    else:
        return None
    head = (head and repository.resolve(head)) or repository.resolve("HEAD")
    return Checkout(repository, prefix, head) if head else None


@dataclass(frozen=True)
class Reverts:
    """The commits of one project that can be undone."""

    checkout: Checkout
    project: str
    repo: str
    """The source, as a task records it."""
    copy: Redacted
    settings: MutateSettings

    def drafts(self) -> list[Candidate]:
        """Lists the commits that only edit a few of today's source files, in a seeded order."""
        sources, found = {*source_files(self.copy.tree)}, []
        changelogs = tuple(filter(_CHANGELOG.search, self.copy.tree))
        for commit, changes in self._changes():
            own = [path for path in changes if _is_source(path)]
            if 0 < len(own) <= MOST_FILES and all(changes[p] == "M" and p in sources for p in own):
                revert = Revert(Origin(repo=self.repo, base_commit="", fix_commit=commit))
                name = (
                    f"{self.project}-{digest(commit, *(self.copy.tree[p].data for p in own))[:10]}"
                )
                # A commit that came with tests is the likelier to break one.
                handicap = 0 if any(map(is_test_file, changes)) else 1
                found.append(Candidate(name, own[0], (revert,), handicap, changelogs))
        return sorted(found, key=lambda draft: digest(str(self.settings.seed), draft.id))

    def write(self, draft: Candidate) -> Candidate:
        """Undoes a draft's commit by a three-way merge, or raises `Unusable`."""
        (revert,) = draft.mutations
        assert isinstance(revert, Revert)
        repository, prefix, _ = self.checkout
        id, today = revert.origin.fix_commit, self.copy.tree
        (commit,) = repository.commits("--max-count=1", id)
        changed = repository.changed_paths(commit.parents[0], id)
        inside = (path.removeprefix(prefix) for path in changed if path.startswith(prefix))
        files = {path: self._undone(path, id) for path in inside if _is_source(path)}
        files = {path: file for path, file in files.items() if file != today[path]}
        fixed = {path: today[path] for path in files}
        if not files:
            raise Unusable("the commit is undone already", id)
        if (lines := footprint(diff(files, fixed)).lines) > MOST_LINES:
            raise Unusable("the commit is too large", f"{id} changes {lines} lines")
        tests = "\n".join(f.text for p, f in today.items() if is_test_file(p) and p.endswith(".py"))
        # Only the code decides: a message seldom says whether a change of behaviour was a fix.
        if kind_of("fix", files, fixed, tests) != "fix":
            raise Unusable("the tests need a name that the commit adds", id)
        functions = changed_functions(files, fixed)
        if not all(is_in_split(self.project, name, self.settings) for name in functions or [id]):
            raise Unusable("the commit is outside the split", id)
        if self._has_secret(files, commit.parents[0]):
            raise Unusable("the old code holds a secret", id)
        origin = revert.origin.model_copy(update={"created_at": commit.time.isoformat()})
        return replace(draft, mutations=(Revert(origin, tuple(files.items()), functions),))

    def _changes(self) -> Iterator[tuple[str, dict[str, str]]]:
        """Each commit, with git's status letter for each of the project's paths that it changes."""
        repository, prefix, head = self.checkout
        newest = f"--max-count={COMMITS}"
        commits = repository.run("rev-list", "--no-merges", newest, head, "--", f":/{prefix}*.py")
        form = ["-r", "-z", "--name-status", "--no-renames"]
        fields = iter(
            os.fsdecode(repository.run("diff-tree", "--stdin", *form, stdin=commits)).split("\0")[
                :-1
            ]
        )
        found: dict[str, dict[str, str]] = {}
        for field in fields:
            if len(field) > 1:
                changes = found[field] = {}
            elif (path := next(fields)).startswith(prefix):
                changes[path.removeprefix(prefix)] = field
        yield from found.items()

    def _undone(self, path: str, commit: str) -> File:
        today = self.copy.tree[path]
        after, before = (
            self._read(at, self.checkout.prefix + path) for at in (commit, f"{commit}^")
        )
        if b"\r\n" in today.data and b"\r\n" not in after:  # Git converts them on checkout.
            after, before = after.replace(b"\n", b"\r\n"), before.replace(b"\n", b"\r\n")
        with scratch() as folder:
            sides = {"today": today.data, "after": after, "before": before}
            for name, data in sides.items():
                (folder / name).write_bytes(data)
            try:
                merged = run_git("merge-file", "--stdout", *(str(folder / name) for name in sides))
            except GitError as error:
                raise Unusable("later commits changed its lines", f"{commit} in {path}") from error
        return today._replace(data=merged)

    def _has_secret(self, files: Tree, parent: str) -> bool:
        """Whether redaction would change the files, knowing that day's credentials as well."""
        redactor = self.copy.redactor.copy()
        listing = self.checkout.repository.run("ls-tree", "-r", "-z", "--full-tree", parent)
        for line in os.fsdecode(listing).split("\0")[:-1]:
            about, _, path = line.partition("\t")
            if " blob " in about and is_for_credentials(path):
                redactor.learn(path, File(self._read(parent, path)))
        redactor.learn_trees(files)
        return redactor.tree(files) != files

    def _read(self, commit: str, path: str) -> bytes:
        return self.checkout.repository.run("cat-file", "blob", f"{commit}:{path}")


def _is_source(path: str) -> bool:
    is_other = is_test_file(path) or path == "setup.py" or path.startswith(("doc/", "docs/"))
    return path.endswith(".py") and not is_other
