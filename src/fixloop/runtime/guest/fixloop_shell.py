"""Runs one shell command in the workspace, and sends back the files that it changed."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
from collections.abc import Iterator


def _states(clutter: list[str]) -> dict[str, tuple[int, ...]]:
    """Each file's ctime, mtime and mode. No command can set a ctime back, so a change shows."""
    found: dict[str, tuple[int, ...]] = {}
    folders = ["."]
    for folder in folders:
        with contextlib.suppress(OSError):
            if not os.access(folder, os.R_OK | os.X_OK):
                os.chmod(folder, 0o755)  # Unreadable files would count as deleted.
            found.update(_listed(folder, clutter, folders))
    return found


def _listed(
    folder: str, clutter: list[str], folders: list[str]
) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Yields the states of a folder's files and links, and adds its subfolders to `folders`."""
    descriptor = os.open(folder, os.O_RDONLY)  # Spares each file a walk of the whole path.
    try:
        for entry in os.scandir(descriptor):
            path = f"{folder}/{entry.name}"
            if entry.is_dir(follow_symlinks=False):
                folders += [] if entry.name in clutter else [path]
            elif entry.is_symlink() or entry.is_file():
                status = entry.stat(follow_symlinks=False)
                yield path[2:], (status.st_ctime_ns, status.st_mtime_ns, status.st_mode)
    finally:
        os.close(descriptor)


def _run(command: str, seconds: float) -> int | None:
    shell = [shutil.which("bash") or "/bin/sh", "-c", command]
    process = subprocess.Popen(shell, start_new_session=True)
    try:
        return process.wait(seconds)
    except subprocess.TimeoutExpired:
        return None
    finally:
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)


def main() -> None:
    support = os.path.dirname(os.path.abspath(__file__))
    with open(os.path.join(support, "request.json")) as file:
        request = json.load(file)
    # The support folder has the project's metadata.
    os.environ["PYTHONPATH"] = f"{os.environ.pop('FIXLOOP_PATH')}:{support}"
    descriptor = int(os.environ.pop("FIXLOOP_CHANNEL"))
    before = _states(request["clutter"])
    exit_code = _run(request["command"], request["seconds"])
    after = _states(request["clutter"])
    with os.fdopen(descriptor, "wb") as channel:
        report = {"exit_code": exit_code, "deleted": sorted(before.keys() - after.keys())}
        channel.write(json.dumps(report).encode() + b"\n")
        with tarfile.open(fileobj=channel, mode="w|", format=tarfile.GNU_FORMAT) as archive:
            for path in sorted(path for path in after if after[path] != before.get(path)):
                if not os.path.islink(path):
                    os.chmod(path, after[path][2] | 0o400)
                archive.add(path, recursive=False)
    sys.stdout.flush()


if __name__ == "__main__":
    main()
