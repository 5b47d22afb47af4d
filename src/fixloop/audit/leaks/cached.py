"""Stores each task's audit in the cache, under a digest of everything that the audit reads."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from fixloop import __version__
from fixloop.audit.finding import Finding
from fixloop.audit.leaks.library import library_stamp
from fixloop.runtime import environment
from fixloop.source.tree import Tree
from fixloop.storage.cache import section, unwritable
from fixloop.storage.store import digest, digest_files, write_whole
from fixloop.tasks.history import git_folder
from fixloop.tasks.task import AnswerKey, Task

Findings = tuple[Finding, ...]


def cached_findings(
    task: Task, key: AnswerKey, search: Callable[[Task, AnswerKey], Findings]
) -> Findings:
    """What `search` finds, or has found before in the same task and installed code."""
    libraries = map(library_stamp, environment.build(task.environment).exposed())
    folder = section("leak-audits") / digest(_audit_version(), *libraries)
    history = git_folder(task.history).name if task.history else None
    about = json.dumps([task.issue, history, key.fix, key.fail_to_pass, len(key.hidden)])
    stored = folder / digest(about, *_parts(key.hidden), *_parts(task.tree))
    with suppress(OSError, ValueError, TypeError):  # Not stored yet, or damaged.
        return tuple(map(Finding.model_validate, json.loads(stored.read_bytes())))
    findings = search(task, key)
    try:
        folder.mkdir(exist_ok=True)
        write_whole(stored, json.dumps([finding.model_dump() for finding in findings]).encode())
    except OSError as error:
        raise unwritable(error) from error
    return findings


@cache
def _audit_version() -> str:
    code = sorted(Path(__file__).parent.glob("*.py"))
    return digest(__version__, sys.version, digest_files(*code))


def _parts(tree: Tree) -> Iterator[str | bytes]:
    for path, file in sorted(tree.items()):
        yield from (path, file.mode, file.data)
