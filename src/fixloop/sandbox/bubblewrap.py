"""The bubblewrap sandbox: namespaces, read-only system folders, and a workspace in memory.

The workspace arrives as a tar stream and lives on a tmpfs, so nothing that a job creates (links,
FIFOs, git settings, unreadable folders) ever exists on the host. A large tree is read from a copy
on disk instead, beneath an overlay that sends all writes to a tmpfs. The host's kernel is shared:
this is no defence against a kernel exploit.
"""

import os
import re
import selectors
import shutil
import signal
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from fixloop.errors import MachineFault
from fixloop.sandbox.copies import is_large, lent
from fixloop.sandbox.job import WORK, Exposure, Job, Result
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
from fixloop.sandbox.masks import exposures, masked, system_paths
from fixloop.sandbox.supervise import supervise
from fixloop.source.tree import File

_USER = 1000
_ISOLATION = (
    "--unshare-user --unshare-pid --unshare-net --unshare-ipc --unshare-uts --disable-userns "
    "--die-with-parent --new-session --clearenv --cap-drop ALL "
    f"--uid {_USER} --gid {_USER} --hostname sandbox"
)
_FILES = {
    "/etc/hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
    "/etc/passwd": f"agent:x:{_USER}:{_USER}::/tmp:/bin/sh\n",
    "/etc/group": f"agent:x:{_USER}:\n",
}
_MOUNTER = "--unshare-user --uid 0 --gid 0 --cap-add ALL --die-with-parent --dev-bind / /"
_LAYERS = "layers"
_OVERLAY = f"""
(cd "$0/{_LAYERS}" && mkdir -m 755 upper scratch merged &&
 mount -nt overlay -o userxattr,lowerdir=..{WORK},upperdir=upper,workdir=scratch overlay merged
) && exec "$@"
"""
_INSTALL = "Install it with `sudo apt-get install bubblewrap` (Fedora: `dnf`; Arch: `pacman -S`)."


class Bubblewrap:
    kind = "bubblewrap"

    def exposes(self, mounts: Mapping[str, Path]) -> tuple[Exposure, ...]:
        return exposures(mounts)

    def run(self, job: Job) -> Result:
        if is_large(job.tree) and has_overlay():
            return self.run_on_copy(job)
        return self._run(job, None)

    def run_on_copy(self, job: Job) -> Result:
        with lent(job, self.kind) as copy:
            Path(copy.root, _LAYERS).mkdir(exist_ok=True)
            return self._run(replace(job, tree={}), Path(copy.root))

    def _run(self, job: Job, copy: Path | None) -> Result:
        with ExitStack() as ours, ExitStack() as theirs:
            output, output_end = pipe(ours, theirs)
            channel, channel_end = pipe(ours, theirs)
            status, status_end = pipe(ours, theirs)
            texts = {path: memory_file(theirs, text.encode()) for path, text in _FILES.items()}
            # This thread outlives the job, as --die-with-parent requires.
            process = subprocess.Popen(
                _command(job, copy, texts, channel_end, status_end),
                stdin=memory_file(theirs, archive(job)),
                stdout=output_end,
                stderr=output_end,
                pass_fds=[channel_end, status_end, *texts.values()],
                cwd="/",
                env={},  # --clearenv alone leaves ours readable in /proc/1/environ.
                process_group=ours.enter_context(_mortal_group()),
            )
            theirs.close()
            stop = partial(_kill, _first_process(status))
            return started(supervise(process, output, channel, job.limits, stop))


@cache
def has_overlay() -> bool:
    """Whether an overlay works here. Replacing a folder takes Linux 6.6, for a tmpfs's xattrs."""
    job = Job(["/bin/sh", "-c", "rm -r a && mkdir a && ! test -e a/b"], {"a/b": File(b"")})
    with suppress(MachineFault):
        return Bubblewrap().run_on_copy(job).exit_code == 0
    return False


@contextmanager
def _mortal_group() -> Iterator[int]:
    """A process group that is killed when this block ends, or fixloop does.

    --die-with-parent is not enough. If bwrap dies between forking the sandbox's init and letting
    it go on, as it does when nobody reads its status, that init waits for ever.
    The group also keeps Ctrl-C from the job, which would go on the record as having failed.
    """
    with subprocess.Popen(
        ["/bin/sh", "-c", "read _; kill -9 0"],
        stdin=subprocess.PIPE,
        cwd="/",
        env={},
        process_group=0,
    ) as leader:
        yield leader.pid


def _command(
    job: Job, copy: Path | None, texts: Mapping[str, int], channel: int, status: int
) -> list[str]:
    bwrap = _program("bwrap", _INSTALL)
    mounts = {**job.mounts, **({WORK: copy} if copy else {})}
    start, sources = _leave_root(bwrap, mounts) if os.geteuid() == 0 else ([bwrap], mounts)
    if below := sources.pop(WORK, None):
        start += _overlay(start[-1], below, job.limits.disk)
    command = [*start, *_ISOLATION.split(), "--json-status-fd", str(status)]
    command += [*_system_mounts(), "--proc", "/proc", "--dev", "/dev"]
    for folder in (*PRIVATE, "/dev/shm"):
        if below and folder == WORK:
            command += ["--bind", f"{below}/{_LAYERS}/merged", WORK]
        else:
            command += ["--size", str(job.limits.disk), "--tmpfs", folder]
    for inside, source in sources.items():
        command += ["--ro-bind", str(source), inside]
        command += _mask_packages(job.mounts[inside], inside)
    for path, fd in texts.items():
        command += ["--perms", "0444", "--file", str(fd), path]
    for name, value in {**VARIABLES, **job.variables, "FIXLOOP_CHANNEL": str(channel)}.items():
        command += ["--setenv", name, value]
    command += ["--chdir", WORK, "--remount-ro", "/dev", "--remount-ro", "/"]
    # Set inside: outside, the process limit would count the user's other processes.
    limits = [f"--nproc={job.limits.processes}", f"--data={job.limits.memory}", "--core=0"]
    limits.append(f"--fsize={job.limits.disk}")  # A memfd lies in no folder, and in no process.
    return [*command, "/usr/bin/prlimit", *limits, *SHELL, *job.command]


def _overlay(bwrap: str, copy: Path, disk: int) -> list[str]:
    """Arguments for an outer bwrap that mounts the overlay, and then starts the job's.

    Bubblewrap's own `--tmp-overlay` needs version 0.11, and takes no size limit.
    """
    flags = [*_MOUNTER.split(), "--size", str(disk), "--tmpfs", f"{copy}/{_LAYERS}"]
    return [*flags, "/bin/sh", "-c", _OVERLAY, str(copy), bwrap]


def _leave_root(bwrap: str, mounts: Mapping[str, Path]) -> tuple[list[str], dict[str, Path]]:
    """A command that starts bubblewrap as `nobody`, since the process limit does not bind root.

    `nobody` cannot reach into /root, so an outer mount namespace first shows it each folder.
    """
    sources = {inside: Path(f"/tmp/{number}") for number, inside in enumerate(mounts)}
    prefix = [bwrap, "--die-with-parent", "--dev-bind", "/", "/", "--tmpfs", "/tmp"]
    prefix += ["--ro-bind", bwrap, "/tmp/bwrap"]
    for inside, source in mounts.items():
        prefix += ["--ro-bind", str(source), str(sources[inside])]
    setpriv = _program("setpriv", "Install util-linux, or run fixloop as an ordinary user.")
    # The outer bwrap gives up the right to kill `nobody`, so --die-with-parent needs this shell,
    # which keeps it, in between.
    prefix += ["/bin/sh", "-c", '"$@"; exit', "sh"]
    prefix += [setpriv, f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    return [*prefix, "/tmp/bwrap"], sources


@cache
def _system_mounts() -> tuple[str, ...]:
    flags: list[str] = []
    for path in system_paths():
        if path.is_symlink():
            flags += ["--symlink", os.readlink(path), str(path)]
        elif path.exists():
            flags += ["--ro-bind", str(path), str(path), *_mask_packages(path, str(path))]
    return tuple(flags)


def _mask_packages(source: Path, inside: str) -> list[str]:
    targets = [f"{inside}/{found.relative_to(source)}" for found in masked(source)]
    return [flag for target in targets for flag in ("--tmpfs", target, "--remount-ro", target)]


def _program(name: str, remedy: str) -> str:
    if found := shutil.which(name):
        return found
    raise MachineFault(f"The sandbox needs `{name}`, which is not on PATH. {remedy}")


def _first_process(status: int) -> int | None:
    """A handle on the sandbox's init, or None if it never started or has ended already."""
    report = b""
    while b"\n" not in report and (chunk := os.read(status, 4096)):
        report += chunk
    if found := re.search(rb'"child-pid": (\d+)', report):
        with suppress(ProcessLookupError):
            return os.pidfd_open(int(found[1]))
    return None


def _kill(init: int | None) -> None:
    """Returns when init has ended, which it does after every other process of its namespace.

    Killing bwrap itself could leave the job running.
    """
    if init is None:
        return
    with suppress(ProcessLookupError):
        signal.pidfd_send_signal(init, signal.SIGKILL)
    with selectors.DefaultSelector() as ended:
        ended.register(init, selectors.EVENT_READ)
        ended.select()
    os.close(init)
