"""What every kind of sandbox does to start a job: its files, its variables, its pipes."""

import os
from contextlib import ExitStack, suppress
from dataclasses import replace

from fixloop.errors import MachineFault
from fixloop.sandbox.job import SUPPORT, WORK, Job, Result
from fixloop.source.tree import Tree, check_paths, pack

NOBODY = 65534
PRIVATE = (WORK, SUPPORT, "/tmp")
"""The folders that a job may write in. Each job has its own copies."""
VARIABLES = {"PATH": "/usr/bin:/bin", "HOME": "/tmp", "LANG": "C.UTF-8", "TZ": "UTC"}

# A failed set-up and a failed job both exit 1. Only a job that started has printed this.
_STARTED = "<started>"
_LAUNCH = f"""
tar -xf - -C .. || exit
[ -x "$(command -v "$1")" ] || {{ echo "cannot run $1"; exit 1; }}
printf "{_STARTED}" && exec "$@" </dev/null
"""
SHELL = ("/bin/sh", "-c", _LAUNCH, "sh")
"""The command prefix that, run in WORK, unpacks the archive on stdin and then execs the job."""


def check_tree(tree: Tree) -> None:
    # A task with a history has a file of this name, which points git to it.
    check_paths({path: file for path, file in tree.items() if path != ".git"})


def archive(job: Job) -> bytes:
    check_tree(job.tree)
    check_paths(support := {**job.support, **job.caches})
    files = {f"{WORK[1:]}/{path}": file for path, file in job.tree.items()}
    return pack(files | {f"{SUPPORT[1:]}/{path}": file for path, file in support.items()})


def started(result: Result) -> Result:
    """The job's own result. Raises MachineFault if it never began."""
    _, mark, printed = result.output.partition(_STARTED)
    if not mark and not result.exceeded:
        raise MachineFault(f"The sandbox did not start: {result.output.strip()}")
    return replace(result, output=printed)


def pipe(reader: ExitStack, writer: ExitStack) -> tuple[int, int]:
    read, write = os.pipe()
    reader.callback(os.close, read)
    writer.callback(os.close, write)
    if os.geteuid() == 0:
        with suppress(OSError):  # Where there is no `nobody`, leaving root will fail, and say so.
            os.fchown(write, NOBODY, NOBODY)  # Lets the job open /dev/stdout.
    return read, write


def memory_file(stack: ExitStack, data: bytes) -> int:
    file = stack.enter_context(os.fdopen(os.memfd_create("fixloop"), "w+b"))
    file.write(data)
    file.seek(0)
    return file.fileno()
