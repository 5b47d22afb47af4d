"""Starts a job's servers, runs the project's setup command, and then becomes the job's program.

Each step that ends sends one line on the channel. The first is sent before any of the project's
code has run, so that code cannot pass its own failure off as the machine's.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fixloop.runtime.guest.fixloop_servers import launch_plan, servers
else:
    from fixloop_servers import launch_plan, servers

_SUPPORT = os.path.dirname(__file__)
_STEERS_TESTS = re.compile(
    r"(conftest|sitecustomize|test_.*|.*_tests?|tests)\.py"
    r"|\.?pytest\.(ini|toml)|pyproject\.toml|setup\.cfg|tox\.ini"
)


def _start_servers() -> None:
    for server in servers():
        os.makedirs(server.data, 0o700)
        prepared = server.plan["prepared"]
        if prepared:
            subprocess.check_call(["/bin/tar", "-xf", prepared, "-C", server.data], env={})
        server.start()


def _guarded() -> set[tuple[str, int]]:
    """The files that decide a verdict, each with its ctime, which no command can set back."""
    return {
        (path, os.lstat(path).st_ctime_ns)
        for top in (".", _SUPPORT)
        for folder, _, names in os.walk(top)
        for path in (os.path.join(folder, name) for name in names)
        if top == _SUPPORT or _STEERS_TESTS.fullmatch(os.path.basename(path))
    }


def set_up(command: str, seconds: float | None) -> str | None:
    """Runs the command. If it fails, prints its output and returns how it ended."""
    variables = {**os.environ, "PYTHONPATH": os.environ["FIXLOOP_PATH"]}
    before = _guarded()
    # A file and not a pipe: the command may leave a server of the project's own running.
    with tempfile.TemporaryFile() as log:
        shell = [shutil.which("bash") or "/bin/sh", "-ec", command]
        try:
            code = subprocess.call(shell, stdout=log, stderr=log, env=variables, timeout=seconds)
        except subprocess.TimeoutExpired:
            return "did not finish."
        if code:
            log.seek(max(log.seek(0, os.SEEK_END) - 8000, 0))
            print(log.read().decode(errors="replace").rstrip())
            return f"exits {code}."
    changed = sorted(before ^ _guarded())
    if changed:
        return f"changes {os.path.normpath(changed[0][0])}, which is part of the tests."
    return None


def main() -> None:
    plan, channel = launch_plan(), int(os.environ["FIXLOOP_CHANNEL"])
    started = time.monotonic()
    try:
        _start_servers()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
    os.write(channel, b"started\n")
    failure = set_up(plan["setup"], plan["go_on_after"]) if plan["setup"] else None
    os.write(channel, b"%.3f\n" % (time.monotonic() - started))
    if failure:
        print(plan["failed"], failure, flush=True)
        if not plan["go_on_after"]:
            sys.exit(1)
    os.execv(sys.executable, [sys.executable, *sys.argv[1:]])


if __name__ == "__main__":
    main()
