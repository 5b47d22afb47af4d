"""Runs a job without namespaces: in a temporary folder on the host, under the warden process.

On its own this enforces the limits and cleans up, but hides nothing. `Landlock` adds isolation.
"""

import marshal
import mmap
import os
import re
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from fixloop.errors import MachineFault
from fixloop.sandbox.copies import is_large, lent
from fixloop.sandbox.free_space import FreeSpace
from fixloop.sandbox.job import SUPPORT, WORK, Exposure, Job, Limit, Limits, Result
from fixloop.sandbox.launch import (
    NOBODY,
    PRIVATE,
    SHELL,
    VARIABLES,
    archive,
    memory_file,
    pipe,
    started,
)
from fixloop.sandbox.masks import exposures
from fixloop.sandbox.supervise import measure_descendants, supervise

# The warden imports the broker by its full name, which must not start the rest of fixloop.
_WARDEN = f"""
import sys
broker = sys.modules["fixloop.sandbox.broker"] = type(sys)("broker")
exec({Path(__file__).with_name("broker.py").read_text()!r}, vars(broker))
exec({Path(__file__).with_name("warden.py").read_text()!r})
"""

Confinement = tuple[int, list[tuple[str, int]], bytes, dict[str, int]]
"""A Landlock ruleset, the paths that the warden adds to it with their rights, a seccomp filter,
and the numbers of system calls."""


class Bare:
    kind = "none"

    def exposes(self, mounts: Mapping[str, Path]) -> tuple[Exposure, ...]:
        return exposures(mounts)

    def confinement(self, job: Job, root: str, closing: ExitStack) -> Confinement | None:
        return None

    def run(self, job: Job) -> Result:
        if missing := [source for source in job.mounts.values() if not source.exists()]:
            raise MachineFault(f"The sandbox did not start: {missing[0]} does not exist.")
        temporary = os.path.realpath(tempfile.gettempdir())
        if not (is_large(job.tree) and _stamps_every_write(temporary)):
            return self._run(job, temporary, f"{temporary}/fixloop-job-{secrets.token_hex(6)}")
        with lent(job, self.kind) as copy:
            before = copy.stamps()
            result = self._run(replace(job, tree={}), temporary, copy.root, keeps_work=True)
            copy.is_intact = copy.stamps() == before
            return result

    def _run(self, job: Job, temporary: str, root: str, keeps_work: bool = False) -> Result:
        links = {path: str(source) for path, source in job.mounts.items() if path != str(source)}
        job = _moved(job, root, [*PRIVATE, *links])
        space = FreeSpace(temporary, job.limits.disk)
        with ExitStack() as ours, ExitStack() as theirs, ExitStack() as lifeline:
            output, output_end = pipe(ours, theirs)
            channel, channel_end = pipe(ours, theirs)
            lifeline_end, _ = pipe(theirs, lifeline)
            confinement = self.confinement(job, root, theirs)
            order = {
                "root": root,
                "folders": [root + folder for folder in PRIVATE],
                "kept": root + WORK if keeps_work else None,
                "links": {root + path: source for path, source in links.items()},
                "user": NOBODY if confinement and os.geteuid() == 0 else None,
                "lifeline": lifeline_end,
                "limits": _resource_limits(job.limits),
                "confinement": confinement,
                "command": [*SHELL, *job.command],
                "variables": {**job.variables, "FIXLOOP_CHANNEL": str(channel_end)},
            }
            orders = memory_file(theirs, marshal.dumps(order))
            process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _WARDEN, str(orders)],
                stdin=memory_file(theirs, archive(job)),
                stdout=output_end,
                stderr=output_end,
                pass_fds=[orders, channel_end, lifeline_end, *(confinement or ())[:1]],
                cwd="/",
                env={name: os.environ[name] for name in {"LD_LIBRARY_PATH"} & {*os.environ}},
                start_new_session=True,
            )
            theirs.close()
            watch = _watcher(process.pid, root, job.limits, space)
            result = supervise(process, output, channel, job.limits, lifeline.close, watch)
        space.check(result)
        printed, sent = result.output.replace(root, ""), result.channel.replace(root.encode(), b"")
        return started(replace(result, output=printed, channel=sent))


@cache
def _stamps_every_write(folder: str) -> bool:
    """Whether even a prompt write through `mmap` changes a file's ctime. On a tmpfs it does not."""
    with suppress(OSError), tempfile.TemporaryFile(dir=folder) as file:
        os.write(file.fileno(), b"\0")
        before = os.fstat(file.fileno()).st_ctime_ns
        time.sleep(0.011)  # One tick of the slowest kernel clock. No job starts sooner.
        with mmap.mmap(file.fileno(), 1) as mapped:
            mapped[0] += 1
        return os.fstat(file.fileno()).st_ctime_ns != before
    return False


def _moved(job: Job, root: str, folders: list[str]) -> Job:
    """The job, with the paths that a namespace would have given it put under `root`."""

    def move(text: str, folders: list[str]) -> str:
        names = "|".join(map(re.escape, folders))
        return re.sub(rf"(?<![\w/.~-])(?=({names})(?![\w.-]))", lambda _: root, text)

    variables = {**VARIABLES, "TMPDIR": "/tmp", "USER": "agent", **job.variables}
    # Requests name the workspace, in pytest's arguments and in some test ids.
    requests = {
        path: file._replace(data=os.fsencode(move(os.fsdecode(file.data), [WORK, SUPPORT])))
        for path, file in job.support.items()
        if path.endswith(".json")
    }
    return replace(
        job,
        # Only words that are paths: a script's text is its own.
        command=[move(word, folders) if word.startswith("/") else word for word in job.command],
        variables={name: move(value, folders) for name, value in variables.items()},
        support={**job.support, **requests},
    )


def _resource_limits(limits: Limits) -> dict[str, int]:
    # The kernel counts all of the user's threads, so this only caps a flood until the next check.
    threads = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[2])
    return {
        "RLIMIT_NPROC": threads + 2 * limits.processes,
        "RLIMIT_DATA": limits.memory,
        "RLIMIT_FSIZE": limits.disk,
        "RLIMIT_CORE": 0,
    }


def _watcher(
    warden: int, root: str, limits: Limits, space: FreeSpace
) -> Callable[[], Limit | None]:
    next_walk = 0.0

    def watch() -> Limit | None:
        nonlocal next_walk
        space.sample()
        threads = measure_descendants(warden, lambda child: child.num_threads())
        if sum(threads.values()) > limits.processes:
            return "processes"
        if (began := time.monotonic()) >= next_walk:
            if any(_size(root + folder) > limits.disk for folder in PRIVATE):
                return "disk"
            next_walk = began + 20 * (time.monotonic() - began)  # A twentieth of the time at most.
        return None

    return watch


def _size(top: str) -> int:
    total, folders = 0, [top]
    while folders:
        with suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                with suppress(OSError):
                    total += 512 * entry.stat(follow_symlinks=False).st_blocks
                    folders += [entry.path] if entry.is_dir(follow_symlinks=False) else []
    return total
