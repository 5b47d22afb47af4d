"""Runs git, and reads the user's clones with git's plumbing commands.

Every git process starts in `start_git`. Its environment is scrubbed unless the caller says that
the repository is `trusted`. `Repository` does, so never point one at an agent's workspace.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, cast, get_args

from fixloop.console.escaping import URL_LOGIN, without_passwords
from fixloop.console.progress import say
from fixloop.errors import BadInput, MachineFault
from fixloop.source.tree import File, Mode, Tree, check_paths, check_size, in_clutter
from fixloop.storage.cache import section
from fixloop.storage.scratch import scratch
from fixloop.storage.store import digest

_URL = re.compile(r"(https?|ssh|git|file)://|[\w.-]+@[\w.-]+:")
# Inside a git hook, these would point every command at the hook's own repository.
_REDIRECTS = {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"}
_VARIABLES = {"GIT_TERMINAL_PROMPT": "0", "GIT_NO_REPLACE_OBJECTS": "1", "LC_ALL": "C"}
_SCRUBBED_OPTIONS = ["--no-pager", "-c", "core.fsmonitor=false", "-c", "core.useReplaceRefs=false"]
_SCRUBBED_VARIABLES = {
    # With no protocol allowed, a partial clone cannot fetch through a command in its config.
    "GIT_ALLOW_PROTOCOL": "",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_FLUSH": "1",
}


class GitError(BadInput):
    """Git refused a command."""


@dataclass(frozen=True)
class Commit:
    id: str
    parents: tuple[str, ...]
    time: datetime
    message: str


@dataclass(frozen=True)
class Repository:
    folder: Path
    """The git folder: a clone's .git, or a bare repository."""

    def run(self, *arguments: str, stdin: bytes = b"") -> bytes:
        return run_git(f"--git-dir={self.folder}", *arguments, stdin=stdin, trusted=True)

    def lines(self, *arguments: str) -> list[str]:
        return os.fsdecode(self.run(*arguments)).splitlines()

    def resolve(self, revision: str) -> str | None:
        commit = f"{revision}^{{commit}}"
        try:
            return self.lines("rev-parse", "--verify", "--end-of-options", commit)[0]
        except GitError:
            return None

    def commits(self, *revisions: str) -> list[Commit]:
        """The commits that `git rev-list` gives for the arguments `revisions`, newest first."""
        form = "--format=%P%n%ct%n%B%x00"
        listing = self.run("rev-list", "--encoding=UTF-8", form, *revisions, "--")
        found = []
        for block in listing.decode(errors="replace").split("\0\n")[:-1]:
            header, parents, seconds, message = block.split("\n", 3)
            time = datetime.fromtimestamp(int(seconds), UTC)
            found.append(Commit(header.split()[1], tuple(parents.split()), time, message.strip()))
        return found

    def changed_paths(self, old: str, new: str) -> list[str]:
        listing = self.run("diff-tree", "-r", "-z", "--name-only", "--no-renames", old, new)
        return os.fsdecode(listing).split("\0")[:-1]

    def tree(self, commit: str) -> Tree:
        """A commit's files.

        It avoids `git archive`, which lets .gitattributes drop or rewrite them.
        """
        listed = []
        for line in os.fsdecode(self.run("ls-tree", "-r", "-l", "-z", commit)).split("\0")[:-1]:
            about, _, path = line.partition("\t")
            mode, kind, blob, size = about.split()
            if kind == "blob" and not in_clutter(path):
                if not size.isdigit():
                    raise GitError(f"{self.folder} lacks the file {path} of {commit[:12]}.")
                listed.append((path, mode if mode in get_args(Mode) else "100644", blob, int(size)))
        check_size(f"The commit {commit[:12]}", len(listed), sum(size for *_, size in listed))
        wanted = "".join(f"{blob}\n" for _, _, blob, _ in listed)
        data, at, tree = self.run("cat-file", "--batch", stdin=wanted.encode()), 0, {}
        for path, mode, _, length in listed:
            at = data.index(b"\n", at) + 1
            tree[path] = File(data[at : at + length], cast(Mode, mode))
            at += length + 1
        check_paths(tree)
        return dict(sorted(tree.items()))

    @contextmanager
    def reader(self) -> Iterator[Callable[[str], bytes]]:
        """A function that gives an object's content by its id, through one git process."""
        arguments = [f"--git-dir={self.folder}", "cat-file", "--batch"]
        with start_git(*arguments, trusted=True, stderr=None) as process:

            def read(name: str) -> bytes:
                assert process.stdin and process.stdout
                process.stdin.write(f"{name}\n".encode())
                process.stdin.flush()
                if len(header := process.stdout.readline().split()) != 3:
                    raise GitError(f"{self.folder} lacks the object {name}.")
                return process.stdout.read(int(header[2]) + 1)[:-1]

            yield read

    def tags(self, heads: Sequence[str]) -> dict[str, str]:
        """Maps each tag on an ancestor of `heads` to its id, whatever its date says."""
        merged = [f"--merged={head}" for head in heads]
        form = "--format=%(refname) %(objectname)"
        return dict(line.split() for line in self.lines("for-each-ref", form, *merged, "refs/tags"))


def start_git(
    *arguments: str,
    trusted: bool = False,
    cwd: Path | None = None,
    stderr: int | IO[bytes] | None = subprocess.PIPE,
) -> "subprocess.Popen[bytes]":
    """Starts git with pipes for stdin and stdout, so that the caller can stream.

    By default git gets none of the user's variables or settings, cannot fetch, and starts in `/`.
    With `trusted` it gets the user's environment, which their logins and ignore rules need.
    """
    if not (program := shutil.which("git")):
        raise MachineFault("This command needs git. Install it.")
    if trusted:
        variables = {name: value for name, value in os.environ.items() if name not in _REDIRECTS}
    else:
        variables = {"PATH": os.environ.get("PATH", os.defpath), **_SCRUBBED_VARIABLES}
        arguments, cwd = (*_SCRUBBED_OPTIONS, *arguments), cwd or Path("/")
    return subprocess.Popen(
        [program, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=stderr,
        cwd=cwd,
        env=variables | _VARIABLES,
    )


def run_git(
    *arguments: str,
    stdin: bytes = b"",
    trusted: bool = False,
    cwd: Path | None = None,
    strict: bool = False,
    failure: str = "git:",
) -> bytes:
    """Runs git and returns its stdout. If it fails, raises GitError with `failure` and its stderr.

    With `strict`, an ignore file that git cannot read is an error, not just a warning.
    """
    with start_git(*arguments, trusted=trusted, cwd=cwd) as process:
        try:
            stdout, stderr = process.communicate(stdin)
        finally:
            process.kill()  # If fixloop is interrupted. It does nothing once git has ended.
    said = stderr.decode(errors="replace").strip()
    is_unreadable = strict and re.search(r"unable to access '.*(?<!attributes)':", said)
    if process.returncode or is_unreadable:
        for url in filter(is_url, arguments):
            said = said.replace(url, public_url(url))
        raise GitError(f"{failure} {without_passwords(said)}".strip())
    return stdout


def create(folder: Path, sha256: bool = False) -> Repository:
    """Creates an empty repository, unaffected by the user's git templates and settings."""
    for name in ("objects/pack", "refs/heads"):
        (folder / name).mkdir(parents=True)
    (folder / "HEAD").write_text("ref: refs/heads/main\n")
    extension = "[extensions]\n\tobjectformat = sha256\n" if sha256 else ""
    (folder / "config").write_text(f"[core]\n\trepositoryformatversion = {sha256:d}\n{extension}")
    return Repository(folder)


def commit_tree(repository: Repository, tree: Tree, branch: str) -> str:
    """Adds a commit without parents. Equal trees give equal ids."""
    stream = [b"commit refs/heads/%b\n" % branch.encode()]
    stream.append(b"committer fixloop <> 946684800 +0000\ndata 15\nInitial commit\n\n")
    for path, file in tree.items():
        quoted = b"".join(b"\\%03o" % byte for byte in os.fsencode(path))
        header = b'M %b inline "%b"\ndata %d\n' % (file.mode.encode(), quoted, len(file.data))
        stream += [header, file.data, b"\n"]
    repository.run("fast-import", "--quiet", stdin=b"".join(stream))
    return repository.lines("rev-parse", f"refs/heads/{branch}")[0]


def is_url(source: str) -> bool:
    return bool(_URL.match(source))


def open_repository(source: str, refresh: bool = False) -> Repository:
    """Opens a clone's folder or a URL. A URL is cloned into the cache, and fetched on `refresh`."""
    if is_url(source):
        return _cloned(source, refresh)
    if not Path(source).is_dir():
        raise BadInput(f"{public_url(source)} is neither a folder nor a git URL.")
    try:
        asked = run_git(
            "-C", source, "rev-parse", "--absolute-git-dir", "--show-prefix", trusted=True
        )
    except GitError as error:
        raise BadInput(f"{source} is not a git repository that can be read: {error}") from error
    folder, prefix, *_ = [*os.fsdecode(asked).splitlines(), ""]
    if prefix:
        raise BadInput(f"{source} is a folder inside a repository. Name the repository's root.")
    return Repository(Path(folder))


def public_url(source: str) -> str:
    """A URL without its login and its query, either of which may hold a token."""
    return re.sub(r"[?#].*", "", URL_LOGIN.sub("", source))


def name_of(source: str) -> str:
    """The last part of a repository's URL or folder."""
    parts = re.split(r"[/:]", public_url(source) if is_url(source) else os.path.abspath(source))
    return next((part.removesuffix(".git") for part in parts[::-1] if part not in ("", ".git")), "")


def _cloned(url: str, refresh: bool) -> Repository:
    clone, name = Repository(section("clones") / digest(url)), name_of(url)
    if not clone.folder.exists():
        say(f"Cloning {name}.")
        with scratch(beside=clone.folder) as staged:
            try:
                run_git(
                    "clone", "--quiet", "--bare", "--", url, str(staged / "clone"), trusted=True
                )
                Repository(staged / "clone").run("config", "remote.origin.url", public_url(url))
            except GitError as error:
                raise BadInput(f"Cannot clone {name}. Use a local clone.\n{error}") from error
            if not clone.folder.exists():  # Another command may have cloned it meanwhile.
                (staged / "clone").rename(clone.folder)
    elif refresh:
        try:
            clone.run(
                "fetch", "--quiet", "--tags", "--force", "--", url, "refs/heads/*:refs/heads/*"
            )
        except GitError:
            say(f"Cannot reach {name}. Going on with the clone in the cache.")
    return clone
